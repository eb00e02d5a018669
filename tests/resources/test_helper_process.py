import os
import sys
from contextlib import closing, suppress
from functools import partial

import pytest

from agency_assets.core.errors import AgencyError
from resources.runtime.helper_process import (
    HelperProcess,
    begin_or_redo,
    call_prepared,
    helper_at_hand,
    preparing,
    working_beside,
)

UNUSED_LIBRARY = "tabnanny"


def one_then_a_refusal():
    yield os.getpid()
    raise AgencyError("No more.")


def one_then_death():
    yield 1
    os._exit(1)


def only_in(pid):
    assert os.getpid() == pid
    return "here"


def test_a_helper_yields_its_items_and_then_raises_its_error():
    with closing(HelperProcess()) as helper:
        assert list(helper.iterate(range, 3)) == [0, 1, 2]
        items = helper.iterate(one_then_a_refusal)
        pid = next(items)
        assert pid != os.getpid()
        with pytest.raises(AgencyError, match="No more"):
            next(items)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_a_helper_that_dies_is_not_taken_for_finished():
    with closing(HelperProcess()) as helper, pytest.raises(AgencyError, match="helper process stopped"):
        list(helper.iterate(one_then_death))


def die_unless_in(pid):
    return "here" if os.getpid() == pid else os._exit(1)


def test_one_helper_serves_a_replay_and_then_its_report_which_is_redone_here_if_it_dies():
    with helper_at_hand(10_000):
        with working_beside(10_000, partial(partial, os.getpid)) as begin:
            pid = begin()()
        assert begin_or_redo(os.getpid)() == pid != os.getpid()
        assert begin_or_redo(die_unless_in, os.getpid())() == "here"


def test_a_failed_replay_ends_its_helper_before_anything_is_tidied_up():
    with helper_at_hand(10_000):
        with suppress(AgencyError), working_beside(10_000, partial(partial, os.getpid)) as begin:
            pid = begin()()
            raise AgencyError("Stopped.")
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_a_prepared_call_runs_in_the_helper_and_else_here():
    assert UNUSED_LIBRARY not in sys.modules
    with preparing(UNUSED_LIBRARY):
        assert call_prepared(os.getpid) != os.getpid()
        assert call_prepared({}.get, "absent") is None
        assert call_prepared(only_in, os.getpid()) == "here"
        with pytest.raises(ValueError, match="invalid literal"):
            call_prepared(int, "x")
    assert call_prepared(os.getpid) == os.getpid()
