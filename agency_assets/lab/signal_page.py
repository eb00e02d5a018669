"""A signal study as a page with charts."""

import numpy as np
from markupsafe import Markup

from agency_assets.lab.rank_correlation import QUINTILES
from agency_assets.lab.signal_report import HORIZONS, Signal, SignalReport
from agency_assets.reporting.pages import render
from agency_assets.reporting.pages.charts import Series, bar_chart, line_chart

MOST_DETAILED = 5
_TRAILING_SESSIONS = 126


def _name(horizon: int) -> str:
    return f"{horizon} session{'s' * (horizon > 1)}"


def _trailing_mean(series: list[float]) -> list[float]:
    """NaN until half of the window is known."""
    window = np.ones(_TRAILING_SESSIONS)
    sums, counts = (np.convolve(one, window)[: len(series)] for one in (np.nan_to_num(series), np.isfinite(series)))
    return list(np.where(counts >= len(window) / 2, sums / np.maximum(counts, 1), np.nan).tolist())


def _against_their_mean(returns: list[float | None]) -> list[float | None]:
    known = [one for one in returns if one is not None]
    return [None if one is None else one - sum(known) / len(known) for one in returns]


def _charts(signal: Signal, report: SignalReport) -> list[Markup]:
    quintiles = [Series(_name(one.sessions), _against_their_mean(one.quintile_returns)) for one in signal.horizons]
    trailing = [Series(_name(n), _trailing_mean(ics)) for n, ics in report.daily_ics[signal.expression].items()]
    yearly = [Series(_name(n), [year.horizons[at].ic for year in signal.by_year]) for at, n in enumerate(HORIZONS)]
    names, axis = [str(number + 1) for number in range(QUINTILES)], "From the lowest signals to the highest"
    return [
        bar_chart("Return by quintile, less the quintiles' mean", names, quintiles, unit="percent", x_label=axis),
        bar_chart("Rank correlation by year", [year.name for year in signal.by_year], yearly),
        line_chart(f"Rank correlation, mean of the last {_TRAILING_SESSIONS} sessions", report.sessions, trailing),
    ]


def page_values(report: SignalReport) -> dict[str, object]:
    """What signal_body.html needs."""
    detailed = [one for one in report.signals if any(horizon.ic is not None for horizon in one.horizons)]
    return {"report": report, "details": [(one, _charts(one, report)) for one in detailed[:MOST_DETAILED]]}


def signal_page(report: SignalReport) -> str:
    return render("signal.html", **page_values(report))
