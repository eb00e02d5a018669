"""Whether expressions predict returns. No figure is returned before its look is on record."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple
from uuid import uuid4

import numpy as np

from agency_assets.core import tables
from agency_assets.core.arrays import Array
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.validation import Look
from agency_assets.core.errors import AgencyError
from agency_assets.core.expression import COLUMNS, tidied
from agency_assets.core.ids import digest
from agency_assets.core.policy.bundle import Policy
from agency_assets.lab.newey_west import estimate
from agency_assets.lab.rank_correlation import MIN_TICKERS, Daily, Sorted, daily
from agency_assets.lab.signal_report import (
    HORIZONS,
    Group,
    Horizon,
    Signal,
    SignalReport,
    conclusion_of,
    judged,
    strongest,
    weakness,
)
from agency_assets.lab.signal_sample import SignalSample
from agency_assets.lab.snapshots import Snapshots
from agency_assets.replay import looks
from agency_assets.universe.survivorship import require_members, survivorship
from resources.runtime import clock

MAX_EXPRESSIONS = 500
_AT_ONCE = 16
"""So many signals' grids are in memory together."""


class _Measured(NamedTuple):
    expression: str
    horizons: list[Horizon]
    groups: tuple[list[Group], list[Group], list[Group]]
    daily_ics: dict[int, list[float]]
    why_unmeasured: str


class SignalStudy:
    """It keeps the last range's returns loaded, until the home's data or policy changes."""

    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots, self._home = snapshots, snapshots.home
        self._loaded: tuple[object, SignalSample] | None = None

    def run(
        self,
        expressions: Sequence[str] = (),
        first: date | None = None,
        last: date | None = None,
        *,
        every_feature: bool = False,
    ) -> SignalReport:
        """In the order given. With `every_feature`, those are added, and the strongest comes first."""
        policy, lake = self._home.policy(), self._home.lake
        wanted, sessions = self._wanted(expressions, every_feature, policy), self._sessions(first, last)
        earlier = looks.all_looks(lake)
        require_members(lake, policy, sessions)
        sample = self._sample(sessions, policy)
        measured = list(_measured(wanted, sample))
        fresh = self._looks(measured, sample, policy)
        looks.keep(lake, fresh)
        tries = looks.count_tries([*earlier, *fresh])
        signals = [_corrected(one, tries) for one in measured]
        if every_feature:
            signals.sort(key=lambda signal: weakness(strongest(signal.horizons)))
        span = sample.sessions[0], sample.sessions[-1]
        return SignalReport(
            name=f"{span[0]}-to-{span[1]}-{digest(str(wanted))[:8]}",
            conclusion=conclusion_of(signals, tries),
            caveats=self._caveats(sample, policy),
            first_session=span[0],
            last_session=span[1],
            tries=tries,
            signals=signals,
            sessions=sample.sessions,
            daily_ics={one.expression: one.daily_ics for one in measured},
        )

    def _wanted(self, expressions: Sequence[str], every_feature: bool, policy: Policy) -> list[str]:
        self._home.require_known_names(policy)
        imported = self._home.signal_names()
        features = [*COLUMNS, *policy.strategy.features, *imported] if every_feature else []
        wanted = list(dict.fromkeys([*map(tidied, expressions), *features]))
        if not wanted:
            raise AgencyError("Name an expression, such as agency signal momentum_12_1, or pass --all.")
        if len(expressions) > MAX_EXPRESSIONS:
            raise AgencyError(f"Those are {len(expressions):,} expressions. Give at most {MAX_EXPRESSIONS} at a time.")
        policy.strategy.require_known_names(imported, wanted)
        return wanted

    def _sessions(self, first: date | None, last: date | None) -> list[date]:
        if first and last and first > last:
            raise AgencyError(f"The range begins on {first}, after its end on {last}. Swap the dates.")
        oldest, newest = self._home.lake.bar_span()
        if not (sessions := nyse().between(max(first or oldest, oldest), min(last or newest, newest))):
            raise AgencyError(f"That range has no session with prices. This home's run from {oldest} to {newest}.")
        return sessions

    def _sample(self, sessions: Sequence[date], policy: Policy) -> SignalSample:
        key = self._snapshots.version(), sessions[0], sessions[-1], policy
        if self._loaded is None or self._loaded[0] != key:
            self._loaded = key, SignalSample(self._snapshots, sessions, policy)
        return self._loaded[1]

    def _looks(self, measured: Sequence[_Measured], sample: SignalSample, policy: Policy) -> list[Look]:
        rules, last = looks.rules_of(policy.strategy), sample.sessions[-1]
        common = {
            "looked_at": clock.now(),
            "policy_hash": digest(policy.model_dump_json()),
            "first_session": sample.sessions[0],
            "last_session": last,
            "seen_through": min(nyse().shift(last, max(HORIZONS) - 1), self._home.lake.bar_span()[1]),
        }
        found = []
        for one in measured:
            form = looks.stored_form(one.expression, policy.strategy)
            own = {"expression": one.expression, "form": form, "in_use_as": looks.rules_using(form, rules)}
            ics = {f"ic_{horizon.sessions}": horizon.ic for horizon in one.horizons}
            found.append(Look.model_validate({"look_id": uuid4().hex} | common | own | ics))
        return found

    def _caveats(self, sample: SignalSample, policy: Policy) -> list[str]:
        mode = self._home.mode
        return [
            "This is in sample and before costs. If a strategy adopts a signal, these sessions are no longer unseen.",
            *["The market is synthetic, so the result says nothing about real ones."] * (mode == "demo"),
            *survivorship(self._home.lake, [(policy, sample.sessions)]).caveats(mode),
            *["The home has no dividends, so returns are of prices alone."]
            * (not self._home.lake.row_count(tables.DIVIDENDS)),
        ]


def _measured(expressions: Sequence[str], sample: SignalSample) -> Iterator[_Measured]:
    for start in range(0, len(expressions), _AT_ONCE):
        some = expressions[start : start + _AT_ONCE]
        for expression, grid in zip(some, sample.signals(some), strict=True):
            days = _days(grid, sample.returns)
            themes = [
                Group(theme, horizons_of(_days(grid[:, columns], sample.theme_returns[theme])))
                for theme, columns in sample.themes.items()
            ]
            years, regimes = (
                [Group(name, horizons_of(days, within)) for name, within in windows.items()]
                for windows in (sample.years, sample.regimes)
            )
            ics = {horizon: own.ic.tolist() for horizon, own in days.items()}
            yield _Measured(expression, horizons_of(days), (years, themes, regimes), ics, _why_unmeasured(grid, days))


def _days(grid: Array, returns: dict[int, Sorted]) -> dict[int, Daily]:
    signal = Sorted(grid)
    return {horizon: daily(signal, own, horizon) for horizon, own in returns.items()}


def _mean(series: Array) -> float | None:
    known = series[~np.isnan(series)]
    return float(known.mean()) if len(known) else None


def horizons_of(days: dict[int, Daily], within: Array | bool = True) -> list[Horizon]:
    found = []
    for horizon, own in days.items():
        counts = within & ~np.isnan(own.ic)
        ic, quintiles = estimate(np.where(counts, own.ic, np.nan), horizon), own.quintile_returns[counts]
        found.append(
            Horizon(
                sessions=horizon,
                ic=ic.mean,
                t_stat=ic.t_stat,
                p_value=ic.p_value,
                corrected_p_value=None,
                ic_low=ic.low,
                ic_high=ic.high,
                quintile_returns=[_mean(one) for one in quintiles.T],
                spread=_mean(quintiles[:, -1] - quintiles[:, 0]),
                turnover=_mean(own.turnover[counts]),
                sessions_measured=ic.sessions,
                mean_tickers=_mean(own.tickers[counts]),
            )
        )
    return found


def _why_unmeasured(grid: Array, days: dict[int, Daily]) -> str:
    if np.isnan(grid).all():
        return "it has no value for any tradable ticker in this range"
    if days[HORIZONS[0]].tickers.max() < MIN_TICKERS:
        return f"no session had {MIN_TICKERS} tradable tickers with a value and a return"
    return "in each session, every ticker had the same value or the same return"


def _corrected(measured: _Measured, tries: int) -> Signal:
    """By Bonferroni, which needs no more of the earlier tries than their number."""
    horizons = [
        one if one.p_value is None else one._replace(corrected_p_value=min(one.p_value * tries * len(HORIZONS), 1.0))
        for one in measured.horizons
    ]
    finding, conclusion = judged(measured.expression, horizons, tries, measured.why_unmeasured)
    return Signal(measured.expression, finding, conclusion, horizons, *measured.groups)
