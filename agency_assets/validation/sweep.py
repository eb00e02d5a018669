"""Exact replays of one history under other exits, costs and systems. Each is stored by itself, so a sweep resumes."""

import shutil
import threading
from collections.abc import Generator, Sequence
from contextlib import closing
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from threadpoolctl import threadpool_limits

from agency_assets.core.arrays import Array
from agency_assets.core.performance import Run
from agency_assets.core.policy.bundle import Conditions, Policy
from agency_assets.replay.account_history import AccountHistory
from agency_assets.replay.prepared_year import PreparedYear
from agency_assets.replay.sessions import scratch_replay
from agency_assets.validation.history import replay_conditions
from agency_assets.validation.second_books import fills_of
from agency_assets.validation.variants import Configuration
from resources.brokers.historical_bars import HistoricalBars
from resources.runtime.cluster import PortableLake, map_trials
from resources.storage.files import replacing

FOLDER = "sweeps"


class Replayed(NamedTuple):
    """What a study needs of one replay."""

    returns: Array
    navs_usd: Array
    fills: Array
    unstored: Array
    """How many screens and how many debates it needed that the models never held."""
    account: AccountHistory | None = None
    """This and the CIO's decisions only where they were asked for. Neither is stored."""
    decisions: Sequence[dict[str, Any]] = ()

    @property
    def run(self) -> Run:
        return Run(*self.returns)


class Replays:
    """Prepared years, each with the policy that it is traded under. An archived year has the universe of its time."""

    def __init__(
        self, source: PortableLake, years: Sequence[tuple[PreparedYear, Policy]], last_session: date | None = None
    ) -> None:
        self.source, self.years, self._last_session = source, years, last_session or years[-1][0].sessions[-1]
        self._own = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Replays, (self.source, self.years, self._last_session)

    def _bars(self) -> HistoricalBars:
        """They are turned from session to session, so each thread of a Dask worker needs its own."""
        if not hasattr(self._own, "bars"):
            self._own.bars = HistoricalBars(self.source.lake, self._last_session, keeps_years=True)
        return cast(HistoricalBars, self._own.bars)

    def account(self, configuration: Configuration) -> tuple[AccountHistory, list[PreparedYear]]:
        """With the years as this account went through them."""
        years = [
            (year.traded_by(configuration.system), replay_conditions(configuration.applied_to(policy)))
            for year, policy in self.years
        ]
        return self._play(years), [year for year, _ in years]

    def under(self, policy: Policy, years: Sequence[PreparedYear] = ()) -> AccountHistory:
        """The years end on the last session, and were prepared under this policy but for sizing, exits or costs."""
        conditions = replay_conditions(policy)
        years = years or [year for year, _ in self.years]
        return self._play([(year.traded_by("C"), conditions) for year in years])

    def _play(self, years: Sequence[tuple[PreparedYear, Conditions]]) -> AccountHistory:
        # The matrices are small, and threads that wait for each other would take the other workers' cores.
        with threadpool_limits(1, "blas"):
            return scratch_replay(self.source.lake, years, years[-1][1].policy, self._bars())

    def run(self, configuration: Configuration, in_full: bool = False) -> Replayed:
        account, years = self.account(configuration)
        unstored = np.sum([year.unstored() for year in years], axis=0)
        found = Replayed(np.array(account.run), np.array(account.navs_usd), fills_of(account.postings), unstored)
        if not in_full:
            return found
        decisions = [row for year in years for row in year.decisions()]
        return found._replace(account=account._replace(postings=()), decisions=decisions)


def _run(replays: Replays, job: tuple[Configuration, bool]) -> Replayed:
    return replays.run(*job)


def stored_sweep(
    root: Path,
    fingerprint: str,
    replays: Replays,
    configurations: Sequence[Configuration],
    in_full: Configuration | None = None,
) -> Generator[tuple[Configuration, Replayed], None, None]:
    """In any order. Only the newest sweep's runs are kept."""
    folder = root / FOLDER / fingerprint
    for outdated in (other for other in folder.parent.glob("*") if other != folder):
        shutil.rmtree(outdated, ignore_errors=True)
    paths = {one: folder / f"{'-'.join(map(str, one))}.npz" for one in configurations if one != in_full}
    missing = {in_full: (in_full, True)} if in_full else {}
    # The slowest first, so that no core waits long at the end.
    for one in sorted(paths, key=lambda one: -one.holding_sessions):
        if stored := _stored(paths[one]):
            yield one, stored
        else:
            missing[one] = one, False
    sessions = sum(len(year.sessions) for year, _ in replays.years)
    with closing(map_trials(_run, replays, missing, sessions)) as results:
        for one, replayed in results:
            if one in paths:
                with replacing(paths[one]) as scratch, scratch.open("wb") as file:
                    np.savez_compressed(file, *replayed[:4])
            yield one, replayed


def _stored(path: Path) -> Replayed | None:
    """A zip file has checksums, so one that is damaged is noticed, and run again."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return Replayed(*arrays.values())
    except Exception:
        return None
