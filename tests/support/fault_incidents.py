"""Faults that last. Each breaks something on entry, and is mended on leaving as an operator would mend it."""

import errno
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest.mock import Mock, patch

from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Level
from resources.runtime import outcomes


def _revoked_key(simulation):
    return patch.object(simulation.alpaca, "is_key_revoked", True)


def _lasting_rate_limit(simulation):
    return patch.object(simulation.alpaca, "requests_per_minute", 0)


@contextmanager
def _unavailable(requests, simulation):
    for request in requests:
        simulation.alpaca.fail(request, 503, times=10**6)
    yield
    simulation.alpaca._faults.clear()


@contextmanager
def _freeze(simulation):
    simulation.switch.trip("the operator ordered it", Level.FROZEN)
    if simulation.is_selling:
        simulation.happen("freeze_in_a_sale")
    yield
    simulation.resume()


@contextmanager
def _lasting_full_disk(simulation):
    no_room = OSError(errno.ENOSPC, "the disk is full")
    with patch.object(simulation, "stays_full", True), patch.object(outcomes, "write_text", side_effect=no_room):
        yield


@contextmanager
def _broken_file(reader, simulation, excused=False):
    problem = f"the file of {reader} is not valid YAML"
    with ExitStack() as broken:
        for home in simulation.homes:
            broken.enter_context(patch.object(home, reader, Mock(side_effect=AgencyError(problem))))
        broken.enter_context(patch.object(simulation, "excuses", [problem] * excused))
        yield


@contextmanager
def _last_line_of_mirror(line, simulation):
    path = simulation.ledger.mirror.path
    is_garbage = line.strip() or not path.read_bytes().endswith(b"\n")  # A line break completes a torn line.
    with path.open("ab") as mirror:
        mirror.write(line)
    yield
    if is_garbage:
        path.unlink()
        simulation.ledger.update_mirror()
        simulation.resume()


def _unreadable_facts(simulation):
    return patch.object(simulation.plans, "facts", None)


STOPPING_EXITS = {
    "revoked_key": _revoked_key,
    "lasting_503": partial(_unavailable, ["/"]),
    "lasting_rate_limit": _lasting_rate_limit,
    "lasting_full_disk": _lasting_full_disk,
    "broken_providers": partial(_broken_file, "provider_settings", excused=True),
    "freeze": _freeze,
}
INCIDENTS = STOPPING_EXITS | {
    "503_for_writes": partial(_unavailable, ["POST", "PATCH", "DELETE"]),
    "blank_audit_line": partial(_last_line_of_mirror, b"\n"),
    "garbage_audit_line": partial(_last_line_of_mirror, b"\xff garbage\n"),
    "unreadable_facts": _unreadable_facts,
    "broken_policy": partial(_broken_file, "conditions"),
    "broken_operations": partial(_broken_file, "operations"),
}
