"""The validator's report as a page.

Another page shows parts of it by importing the macros of validation_parts.html, or all of it by including
validation_body.html, rendered with `validation_values`.
"""

import re
from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from agency_assets.core.contracts.validation import BacktestReport, GoNoGo, VerdictGate
from agency_assets.core.performance import growth_curve
from agency_assets.reporting import weekly
from agency_assets.reporting.pages import charts, number, percent, render
from agency_assets.reporting.pages.charts import Series

# A gate carries no unit, so the words of its name decide how its figures read.
_SHARE_WORDS = {"pct", "edge", "bars", "bull", "chop", "bear"}
_STATISTIC_WORDS = {"pbo", "sharpe", "significant", "sample"}


def validation_page(report: BacktestReport, verdict: GoNoGo) -> str:
    """One self-contained HTML file."""
    return render("validation.html", **validation_values(report, verdict))


def validation_values(report: BacktestReport, verdict: GoNoGo) -> dict[str, object]:
    return {
        "report": report,
        "verdict": verdict,
        "gates": gate_rows(verdict),
        "weekly": [weekly.paper_lines(verdict), weekly.replay_lines(verdict), weekly.needed_lines(verdict)],
        "judged": what_was_judged(report),
        "charts": _charts(report),
    }


def what_was_judged(report: BacktestReport) -> list[str]:
    if not report.first_session:
        return []
    tickers = f"Tickers that were ever tradable: {report.tickers:,}"
    said = [
        f"{report.first_session} to {report.session}: {report.sessions:,} sessions, {report.trades:,} closed trades.",
        f"{tickers}, of {report.tickers_with_bars:,} with prices." if report.tickers_with_bars else f"{tickers}.",
    ]
    tested, earlier = report.out_of_sample_sessions, report.sessions - report.out_of_sample_sessions
    if not report.out_of_sample_from:
        return [*said, f"Out of sample: {tested:,} sessions."]
    said.append(f"Out of sample: {tested:,} sessions, {report.out_of_sample_from} to {report.out_of_sample_to}.")
    if earlier := earlier - (report.left_out_sessions or 0):
        said.append(f"In sample only: the {earlier:,} sessions before those.")
    if report.left_out_sessions:
        edge = percent(report.left_out_yearly_edge, signed=True)
        said.append(
            f"Left out of the test, as too few for a whole fold: the last {report.left_out_sessions:,} sessions. "
            f"C's edge in them was {edge} a year."
        )
    if report.unseen_sessions is not None and (seen := tested - report.unseen_sessions):
        said.append(
            f"An earlier strategy or an adopted signal had been tried on {seen:,} of the out-of-sample sessions."
        )
    return said


def gate_rows(verdict: GoNoGo) -> list[tuple[VerdictGate, str, str]]:
    """Each gate with its value and limit as text; those that failed come first."""
    order = ("fail", "not_evaluated", "pass")
    return [(gate, *_gate_figures(gate)) for gate in sorted(verdict.gate_checks, key=lambda g: order.index(g.outcome))]


def _gate_figures(gate: VerdictGate) -> tuple[str, str]:
    words = set(re.split(r"[\W_]+", gate.name.lower()))
    is_statistic = bool(words & _STATISTIC_WORDS)
    is_whole = all(float(figure or 0).is_integer() for figure in (gate.value, gate.limit))
    is_share = not is_statistic and words & _SHARE_WORDS and abs(gate.limit) <= 1
    show, fewest = (percent, 1) if is_share else (number, 0 if is_whole and not is_statistic else 3)
    # A near miss must not look like a tie.
    digits = next((n for n in range(fewest, 7) if show(gate.value, n) != show(gate.limit, n)), fewest)
    return show(gate.value, digits), show(gate.limit, digits)


def _growth(returns: Sequence[float | None]) -> list[float]:
    return [*growth_curve(np.array(returns, float))]


def _charts(report: BacktestReport) -> dict[str, Markup]:
    days, folds, levels = report.days, report.folds, report.slippage_sensitivity
    sessions, returns = [day.session for day in days], [day.traded for day in days]
    benchmark = next((one.name for one in report.systems if not re.fullmatch("[A-D](_.*)?", one.name)), "Benchmark")
    traded = Series("C, the traded system", _growth(returns), "accent")
    matched = Series("D at C's exposure", _growth([day.matched_momentum for day in days]), "second")
    momentum = Series("D, plain momentum", _growth([day.momentum for day in days]), "third")
    market = Series(benchmark, _growth([day.benchmark for day in days]), "muted")
    return {
        "equity": charts.line_chart(
            "What $1 became, on a log scale", sessions, [traded, matched, momentum, market], unit="dollars", log=True
        ),
        "drawdown": charts.line_chart(
            "Drawdown: the fall from the highest value so far",
            sessions,
            [*map(charts.as_drawdown, (traded, matched, market))],
            unit="percent",
            area=True,
        ),
        "folds": charts.bar_chart(
            "Yearly edge in each fold",
            [str(n + 1) for n in range(len(folds))],
            [
                Series("Chosen, in sample", [fold.in_sample_yearly_edge for fold in folds], "muted"),
                Series("Chosen, out of sample", [fold.out_of_sample_yearly_edge for fold in folds], "third"),
                Series("C, out of sample", [fold.traded_yearly_edge for fold in folds], "accent"),
            ],
            unit="percent",
            x_label="Fold",
        ),
        "months": charts.monthly_table("C's net return, in per cent", sessions, returns),
        "slippage": charts.line_chart(
            "Yearly return, out of sample",
            [level.slippage for level in levels],
            [
                traded._replace(values=[level.yearly_return for level in levels]),
                matched._replace(values=[level.matched_momentum_yearly_return for level in levels]),
            ],
            unit="percent",
            x_unit="share",
            x_label="Slippage",
            dots=True,
        ),
        "pbo": charts.histogram(
            "Splits of the data, by how the in-sample winner ranked out of sample",
            report.pbo_logits,
            threshold=0,
            below="Overfit: in the worse half",
            above="In the better half",
            x_label="Logit of the rank",
        ),
        "calibration": charts.calibration_plot("How often the CIO was right, by confidence", report.calibration),
    }
