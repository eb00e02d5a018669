"""Rebuilds a home's recorded sessions, a long history on two cores."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from agency_assets.core.faults import Fault
from agency_assets.pipeline.batches import new_batch
from agency_assets.replay.reproduction import reproduction_faults
from resources.runtime.pipeline import producer_for
from resources.storage.home import Home

Rebuilt = tuple[int, list[Fault]]
"""How many sessions, and what is wrong with them."""


def _rebuild(root: Path, sessions: Sequence[date]) -> Iterator[Rebuilt]:
    home = Home(root, recover=False)
    for conditions, run in home.conditions_of(sessions) if sessions else ():
        batch = new_batch(home, run, replace(conditions, is_traded=True))  # So that no model is asked.
        yield len(run), list(reproduction_faults(batch, home.lake))


def rebuild_sessions(home: Home, sessions: Sequence[date]) -> Iterator[Rebuilt]:
    """For use under the home's lock."""
    odd, even = ([session for session in sessions if session.year % 2 == rest] for rest in (1, 0))
    with producer_for(len(sessions))(_rebuild, home.root, odd) as others:
        yield from _rebuild(home.root, even)
        yield from others
