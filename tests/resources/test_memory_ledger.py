"""What is kept in memory for speed reads the same as what is stored."""

import gc
import random
from contextlib import closing, suppress
from datetime import date, timedelta

import pytest

from agency_assets.core.calendar import as_of
from agency_assets.core.records import EthicsFlag, Note
from resources.storage.audit import Mirror
from resources.storage.ledger import SqliteLedger
from resources.storage.memory_ledger import MemoryLedger, scratch_ledger

DAYS = [date(2024, 3, 4) + timedelta(days=count) for count in range(5)]
NOW = as_of(DAYS[0])


@pytest.fixture
def stored(tmp_path):
    with closing(SqliteLedger(":memory:", Mirror(tmp_path / "audit.jsonl"))) as ledger:
        ledger.create()
        yield ledger


def answers(ledger, kind):
    return [
        ledger.between(kind, DAYS[1], DAYS[3]),
        ledger.closed_between(kind, DAYS[1], DAYS[3]),
        ledger.still_open(kind),
        [ledger.last(kind, before) for before in (*DAYS, date.max)],
        [ledger.last_of_trace(kind, trace) for trace in "abcdez"],
    ]


@pytest.mark.parametrize("kind", [EthicsFlag, Note])
def test_a_ledger_in_memory_answers_as_the_stored_one_does(stored, kind):
    draw, in_memory = random.Random(1), MemoryLedger()
    with stored.transaction():
        for number in map(str, range(60)):
            where = {"session": draw.choice(DAYS), "trace_id": draw.choice([None, *"abcde"])}
            flag = EthicsFlag(**where, ticker="AAA", raised_on=DAYS[0], words=[number], is_open=draw.random() < 0.6)
            for record in (flag, Note(**where, text=number)):
                stored.append(record, NOW)
                in_memory.append(record, NOW)
        uncommitted = answers(stored, kind)
    assert answers(in_memory, kind) == uncommitted == answers(stored, kind)


def test_a_record_that_was_rolled_back_is_never_read_again(stored):
    with suppress(ZeroDivisionError), stored.transaction():
        stored.append(Note(session=DAYS[0], text="lost"), NOW)
        raise ZeroDivisionError
    with stored.transaction():
        stored.leave_place()
        stored.fill_place(Note(session=DAYS[0], text="kept"), NOW)
        assert stored.last(Note).text == "kept"


def test_a_changed_record_is_stored_as_a_new_one_would_be():
    first, expected = Note(session=DAYS[0], text="old"), Note(session=DAYS[1], text="new")
    changed = first.changed(DAYS[1], {"text": "new"})
    assert (changed, changed.model_dump_json(), first.text) == (expected, expected.model_dump_json(), "old")


def test_garbage_is_collected_again_after_a_scratch_replay_fails():
    with suppress(ZeroDivisionError), scratch_ledger():
        raise ZeroDivisionError
    assert gc.isenabled()
