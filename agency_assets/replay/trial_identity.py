"""A trial is known by what it decides, so a change of code counts like a change of policy.

What a run traded, held and made in each session tells its decisions apart. Accounts that open on different days hold
different things, so their runs are one trial only if they had the same settings and code.
"""

from bisect import bisect_right
from collections.abc import Container, Iterable, Sequence
from datetime import date, datetime
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from agency_assets.core.contracts.validation import Trial
from agency_assets.core.performance import Run

_DIGITS = 8
"""A cent is 1e-7 of the usual account."""


def decisions_hash(run: Run, sessions: int | None = None) -> str:
    """Of its first sessions, or of all."""
    figures = np.array([run.gross_returns, run.turnover, run.exposure])[:, :sessions]
    return sha256(np.rint(figures * 10**_DIGITS).astype(np.int64).tobytes()).hexdigest()[:16]


def run_on(trial: Trial, sessions: Sequence[date]) -> Run:
    """In sessions that it did not cover, it is in cash. Purchases that were not kept are half its turnover."""
    by_session = {
        day.session: (
            day.gross_return,
            day.turnover,
            day.exposure,
            day.turnover / 2 if day.bought is None else day.bought,
        )
        for day in trial.days
    }
    return Run(*np.array([by_session.get(session, (0.0,) * len(Run._fields)) for session in sessions]).T)


def _settings_and_code(trial: Trial) -> tuple[str, str | None]:
    return trial.configuration_id, trial.code_version


def _covers(sessions: Sequence[date], sweep: Trial) -> bool:
    return sweep.first_session == sessions[0] and sweep.last_session <= sessions[-1]


def _continues(run: Run, sessions: Sequence[date], sweep: Trial) -> bool:
    shared = bisect_right(sessions, sweep.last_session)
    return _covers(sessions, sweep) and sweep.decisions_hash == decisions_hash(run, shared)


def repeats_a_sweep(trial: Trial, run: Run, sessions: Sequence[date], sweeps: Sequence[Trial]) -> bool:
    return any(
        _continues(run, sessions, one)
        if _covers(sessions, one)
        else _settings_and_code(one) == _settings_and_code(trial)
        for one in sweeps
    )


class _Replay(NamedTuple):
    trial: Trial
    sessions: list[date]
    run: Run

    def agrees_with(self, other: "_Replay") -> bool | None:
        """In the sessions that both have. None if they cannot be compared."""
        if self.sessions[0] != other.sessions[0]:
            return None
        shared = min(len(self.sessions), len(other.sessions))
        return decisions_hash(self.run, shared) == decisions_hash(other.run, shared)

    def belongs_to(self, group: Sequence["_Replay"]) -> bool:
        agreed = [self.agrees_with(one) for one in group]
        is_rerun = any(_settings_and_code(one.trial) == _settings_and_code(self.trial) for one in group)
        return False not in agreed and (is_rerun or True in agreed)

    @property
    def strategy(self) -> tuple[str, str | None]:
        return self.trial.strategy_hash, self.trial.code_version


class Tried:
    """A home's runs, the oldest first, beside the one that is being judged."""

    def __init__(self, trials: Sequence[Trial], present: Trial) -> None:
        self._sweeps = [one for one in trials if not one.days]
        self._replays, self._present = [_replay(one) for one in trials if one.days], _replay(present)
        self._groups = [[self._present]]
        # The longest first, since a short run may agree with two that later part ways.
        for replay in sorted(self._replays, key=lambda one: -len(one.sessions)):
            if group := next(filter(replay.belongs_to, self._groups), None):
                group.append(replay)
            else:
                self._groups.append([replay])

    def count(self) -> int:
        replays = [group[0] for group in self._groups]
        swept = (one for one in self._sweeps if not any(_continues(r.run, r.sessions, one) for r in replays))
        return len(replays) + len({one.run_id for one in swept})

    def others(self, sessions: Sequence[date]) -> list[Run]:
        """The longest replay of each other trial."""
        return [run_on(group[0].trial, sessions) for group in self._groups[1:]]

    def lockbox(self, tested: Sequence[date], looked_at: Container[date] = ()) -> tuple[int, int]:
        """How many strategies were tried on these sessions, and how many of the sessions are unseen.

        A session is seen if another strategy's run had shown it before this one was on record, or an adopted look had.
        """
        strategies, first_shown_by = self._strategies(), dict[date, int]()
        for replay in self._replays:
            if replay.strategy == self._present.strategy:
                break
            first_shown_by = dict.fromkeys(replay.sessions, strategies[replay.strategy]) | first_shown_by
        users = {strategies[one.strategy] for one in self._replays if one.sessions[-1] >= tested[0]}
        return len(users | {0}), sum(not first_shown_by.get(one) and one not in looked_at for one in tested)

    def _strategies(self) -> dict[tuple[str, str | None], int]:
        """Numbers them, the present one 0. Other reviews or data make no other strategy under the same code.

        Other code or settings are the same strategy if its longest run decided as one of that strategy's did.
        """
        runs = [*self._replays, self._present]
        longest = {one.strategy: one for one in sorted(runs, key=lambda one: len(one.sessions))}
        numbers = {self._present.strategy: 0}
        for name in dict.fromkeys(one.strategy for one in reversed(runs)):
            alike = (
                numbers[one.strategy] for one in runs if one.strategy in numbers and longest[name].agrees_with(one)
            )
            numbers.setdefault(name, min(alike, default=len(numbers)))
        return numbers


def _replay(trial: Trial) -> _Replay:
    sessions = [day.session for day in trial.days]
    return _Replay(trial, sessions, run_on(trial, sessions))


def on_record_since(trial: Trial, kept: Iterable[Trial]) -> datetime:
    """When its strategy was first tried, on any range."""
    return min(one.tried_at for one in (*kept, trial) if one.strategy_hash == trial.strategy_hash)
