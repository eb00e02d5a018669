"""The kill switch and the exits, in a home whose files are damaged or whose disk is full."""

import errno
import resource
import subprocess
import threading
from pathlib import Path

import pytest

from agency_assets.core.operations import Level
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.records import Position
from agency_assets.execution.day.paper import perform
from agency_assets.operations import controls
from resources.storage import kill_switch
from resources.storage.audit import Mirror
from resources.storage.home import Home
from resources.storage.kill_switch import KillSwitch
from tests.support.daemon import approve_first, buy
from tests.support.paper_world import AGENCY


@pytest.fixture
def home(tmp_path):
    return Home.create(tmp_path / "home", "paper", Policy())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(
            ("home.yaml", text)
            for text in (None, b"", b"{}", b"mode: [", b"- 1", b"\xff\xfe\xfd", b"format_version: 2")
        ),
        *(("ledger.sqlite", text) for text in (None, b"", b"junk" * 2000)),
        ("audit.jsonl", b"junk\n"),
        (".views-of", b"\xff"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_halt_and_freeze_work_whichever_file_is_broken(agency, home, name, content):
    (home.root / name).unlink() if content is None else (home.root / name).write_bytes(content)
    for command, level in (("halt", Level.HALTED), ("freeze", Level.FROZEN), ("halt", Level.FROZEN)):
        outcome = agency(command)
        assert (outcome.code, KillSwitch(home.root).level()) == (0, level)
        assert outcome.out.startswith("The kill switch is set")


def test_halt_and_freeze_work_in_a_process_that_cannot_write_a_byte(home):
    def forbid_writing():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    home.kill_switch.trip("of a test", Level.NO_ENTRIES)
    for command, level in (("halt", Level.HALTED), ("freeze", Level.FROZEN)):
        ended = subprocess.run([AGENCY, command], preexec_fn=forbid_writing, capture_output=True, text=True)
        assert (ended.returncode, home.kill_switch.level()) == (0, level), ended.stderr


def fill_the_disk(patch, can_overwrite):
    def refusing(real):
        def unless_it_needs_room(path, mode="w", *arguments, **options):
            if mode not in ("r", "rb") and not (can_overwrite and mode == "r+b"):
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(path, mode, *arguments, **options)

        return unless_it_needs_room

    for name in ("open", "touch"):
        patch.setattr(Path, name, refusing(getattr(Path, name)))


@pytest.mark.parametrize("can_overwrite", [True, False])
@pytest.mark.parametrize("before", list(Level))
@pytest.mark.parametrize("wanted", [Level.NO_ENTRIES, Level.HALTED, Level.FROZEN])
def test_the_switch_rises_and_never_falls_where_no_file_can_be_made(home, monkeypatch, can_overwrite, before, wanted):
    home.kill_switch.trip("of something earlier", before)
    for _ in range(2):  # Lifting it leaves a new spare.
        with monkeypatch.context() as patch:
            fill_the_disk(patch, can_overwrite)
            home.kill_switch.trip("the disk is full", wanted)
        assert home.kill_switch.level() >= max(before, wanted)
        if can_overwrite and wanted > before:
            assert home.kill_switch.cause().startswith(f"L{wanted:d}, because the disk is full")
        home.kill_switch.lift()
        before = home.kill_switch.level()
        assert before is Level.RUNNING


def test_a_slow_halt_does_not_overwrite_a_freeze(home, monkeypatch):
    freeze, real = (
        threading.Thread(target=KillSwitch(home.root).trip, args=("of a leak", Level.FROZEN)),
        kill_switch.replacing,
    )

    def after_a_freeze_has_begun(path):
        monkeypatch.setattr(kill_switch, "replacing", real)
        freeze.start()
        freeze.join(0.3)
        return real(path)

    monkeypatch.setattr(kill_switch, "replacing", after_a_freeze_has_begun)
    home.kill_switch.trip("of a halt")
    freeze.join()
    assert home.kill_switch.level() is Level.FROZEN


HARMLESS = {
    "blank lines": lambda text: text + b"\n \n\n",
    "spaces": lambda text: text + b"  ",
    "no last newline": lambda text: text.rstrip(),
    "other line ends": lambda text: text.replace(b"\n", b"\r\n"),
}
DAMAGE = {
    "junk": lambda text: text + b"junk\n",
    "junk without a newline": lambda text: text + b"junk",
    "a changed first record": lambda text: text.replace(b'"at":"2', b'"at":"1', 1),
    "a lost first record": lambda text: text.partition(b"\n")[2],
    "a repeated last record": lambda text: text + text.splitlines(keepends=True)[-1],
}


@pytest.mark.parametrize("change", HARMLESS)
def test_a_harmless_change_to_the_mirror_stops_nothing(agency, home, tmp_path, change):
    path = home.ledger.mirror.path
    for attempt in range(2):
        controls.record(home, "resume", "test")
        path.write_bytes(HARMLESS[change](path.read_bytes()))
        assert (agency("verify").code, agency("backup", tmp_path / f"{attempt}.zip").code) == (0, 0)
    assert home.kill_switch.level() is Level.RUNNING


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_mirror_halts_is_left_alone_and_the_advice_mends_it(agency, home, damage):
    path = home.ledger.mirror.path
    for _ in range(2):
        controls.record(home, "resume", "test")
    path.write_bytes(damaged := DAMAGE[damage](path.read_bytes()))
    assert "Run agency repair" in agency("verify").err
    controls.record(home, "resume", "test")
    assert (home.ledger.head()[0], home.kill_switch.level()) == (3, Level.HALTED)
    assert "audit.jsonl does not agree with the ledger. Run agency repair" in agency("resume").err
    assert (path.read_bytes(), home.kill_switch.level()) == (damaged, Level.HALTED)
    assert "audit.jsonl" in agency("repair").out
    assert (agency("verify").code, agency("resume").code, home.audit_break()) == (0, 0, None)
    assert home.kill_switch.level() is Level.RUNNING


def break_the_mirror(home, monkeypatch, how):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if how == "unwritable":
        monkeypatch.setattr(Mirror, "extend", refuse)
    else:
        home.ledger.mirror.path.write_bytes(DAMAGE[how](home.ledger.mirror.path.read_bytes()))


@pytest.mark.parametrize("how", ["junk", "unwritable"])
def test_a_position_is_protected_and_sold_although_the_mirror_fails(planned, monkeypatch, how):
    held = buy(planned)
    break_the_mirror(planned.home, monkeypatch, how)
    planned.alpaca.cancel(held.stop_order_id)
    perform(planned.home, "manage_exits")
    assert planned.home.kill_switch.level() is Level.HALTED
    assert ".jsonl" in planned.home.kill_switch.cause()
    assert all(one.stop_order_id != held.stop_order_id for one in planned.home.ledger.still_open(Position))
    controls.flatten(planned.home, "test")
    assert (planned.home.ledger.still_open(Position), planned.alpaca.positions) == ([], {})


def test_no_entry_is_sent_when_the_mirror_fails_on_its_own_record(planned, monkeypatch):
    card, extend = approve_first(planned), Mirror.extend

    def until_the_entry(mirror, rows):
        rows = list(rows)
        if any(getattr(row, "kind", None) == "Entry" for row in rows):
            raise OSError(errno.ENOSPC, "No space left on device")
        extend(mirror, rows)

    monkeypatch.setattr(Mirror, "extend", until_the_entry)
    perform(planned.home, "place_orders")
    entry = planned.entry(card.ticker)
    assert (entry.block_reason, entry.is_open, planned.alpaca.orders) == ("kill_switch", False, [])


def test_a_query_names_a_damaged_schema_file_and_its_remedy(empty_home, agency):
    (empty_home.lake.root / "trades" / "_schema.parquet").write_bytes(b"PAR1")
    outcome = agency("--home", empty_home.root, "sql", "from trades")
    assert (outcome.code > 0, "_schema.parquet is missing or damaged" in outcome.err) == (True, True)
    assert "agency repair" in outcome.err
