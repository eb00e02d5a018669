"""What a signal study found, as typed rows and in plain words."""

import math
from collections.abc import Sequence
from datetime import date
from typing import Any, Literal, NamedTuple

from agency_assets.lab.newey_west import lags_for
from agency_assets.lab.rank_correlation import MIN_TICKERS

HORIZONS = (1, 5, 20)
ALPHA = 0.05
Grouping = Literal["year", "theme", "regime"]
Finding = Literal["predicts", "could_be_luck", "no_evidence", "unknown"]
_MOST_NAMED = 3


class Horizon(NamedTuple):
    """Means over sessions. What is unknown is None."""

    sessions: int
    """The horizon: 1, 5 or 20."""
    ic: float | None
    t_stat: float | None
    p_value: float | None
    corrected_p_value: float | None
    """For every try in this home. None for a year, a theme or a regime, which only describe."""
    ic_low: float | None
    ic_high: float | None
    quintile_returns: list[float | None]
    """The lowest signals first."""
    spread: float | None
    """The top quintile's return less the bottom one's."""
    turnover: float | None
    sessions_measured: int
    mean_tickers: float | None


class Group(NamedTuple):
    name: str
    horizons: list[Horizon]


class Signal(NamedTuple):
    expression: str
    finding: Finding
    conclusion: str
    horizons: list[Horizon]
    by_year: list[Group]
    by_theme: list[Group]
    by_regime: list[Group]

    def groups(self) -> dict[Grouping, list[Group]]:
        return {"year": self.by_year, "theme": self.by_theme, "regime": self.by_regime}


class SignalRow(NamedTuple):
    """A `Horizon`, flat. For the whole range, `by` and `group` are "all"."""

    expression: str
    by: Grouping | Literal["all"]
    group: str
    sessions: int
    ic: float | None
    t_stat: float | None
    p_value: float | None
    corrected_p_value: float | None
    ic_low: float | None
    ic_high: float | None
    quintile_1: float | None
    quintile_2: float | None
    quintile_3: float | None
    quintile_4: float | None
    quintile_5: float | None
    spread: float | None
    turnover: float | None
    sessions_measured: int
    mean_tickers: float | None


class SignalReport(NamedTuple):
    name: str
    """The same for the same expressions and range."""
    conclusion: str
    caveats: list[str]
    first_session: date
    last_session: date
    tries: int
    """Distinct pairs of expression and range ever looked at in this home, these included."""
    signals: list[Signal]
    sessions: list[date]
    daily_ics: dict[str, dict[int, list[float]]]
    """By expression and horizon, each session's rank correlation, or NaN."""

    def rows(self, by: Grouping | Literal["all"] = "all") -> list[SignalRow]:
        return [
            _flat(signal.expression, by, group.name, one)
            for signal in self.signals
            for group in ([Group("all", signal.horizons)] if by == "all" else signal.groups()[by])
            for one in group.horizons
        ]

    def page(self) -> str:
        from agency_assets.lab.signal_page import signal_page

        return signal_page(self)


def _flat(expression: str, by: str, group: str, horizon: Horizon) -> SignalRow:
    fields: dict[str, Any] = horizon._asdict() | {"expression": expression, "by": by, "group": group}
    fields |= {f"quintile_{number}": mean for number, mean in enumerate(fields.pop("quintile_returns"), 1)}
    return SignalRow(**fields)


def weakness(horizon: Horizon) -> tuple[float, float]:
    """By the p-value, since the same t means less on fewer sessions."""
    return math.inf if horizon.p_value is None else horizon.p_value, -abs(horizon.ic or 0)


def strongest(horizons: Sequence[Horizon]) -> Horizon:
    return min(horizons, key=weakness)


def _tries_in_words(tries: int) -> str:
    return f"{tries:,} {'try' if tries == 1 else 'tries'} at {len(HORIZONS)} horizons"


def judged(expression: str, horizons: Sequence[Horizon], tries: int, why_unmeasured: str) -> tuple[Finding, str]:
    best = strongest(horizons)
    if best.ic is None:
        return "unknown", f"{expression} cannot be judged: {why_unmeasured}."
    span = f"{best.sessions} session{'s' * (best.sessions > 1)}"
    if best.p_value is None or best.corrected_p_value is None:
        is_short = best.sessions_measured <= 2 * lags_for(best.sessions_measured, best.sessions) + MIN_TICKERS
        why = "the range is too short to tell it from luck" if is_short else "it never varies"
        return "unknown", f"{expression} has a rank correlation of {best.ic:+.3f} over {span}, but {why}."
    figures = f"rank correlation {best.ic:+.3f}, t {best.t_stat:+.1f}"
    if best.p_value >= ALPHA:
        return "no_evidence", f"There is no evidence that {expression} predicts. It did best over {span} ({figures})."
    found = f"Higher values of {expression} came before {'higher' if best.ic > 0 else 'lower'} returns over {span}"
    if best.corrected_p_value >= ALPHA:
        return "could_be_luck", f"{found} ({figures}), but after {_tries_in_words(tries)} that could be luck."
    return "predicts", f"{found} ({figures}). That is more than luck would explain, after {_tries_in_words(tries)}."


def conclusion_of(signals: Sequence[Signal], tries: int) -> str:
    if len(signals) == 1:
        return signals[0].conclusion
    findings = [one.finding for one in signals]
    if findings.count("unknown") == len(signals):
        return f"None of these {len(signals)} signals can be judged. {signals[0].conclusion}"
    passed = [one.expression for one in signals if one.finding == "predicts"]
    names = f": {', '.join(passed[:_MOST_NAMED])}{' and others' * (len(passed) > _MOST_NAMED)}" * bool(passed)
    lucky, unknown = findings.count("could_be_luck"), findings.count("unknown")
    return (
        f"Of these {len(signals)} signals, {len(passed) or 'none'} predicted returns better than luck would explain, "
        f"after {_tries_in_words(tries)}{names}."
        + f" Another {lucky} would have passed as a single test." * bool(lucky)
        + f" {unknown} cannot be judged." * bool(unknown)
    )
