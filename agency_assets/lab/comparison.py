"""What a comparison found: each variant's days, trades and figures, and what may be concluded from them."""

from collections import defaultdict
from datetime import date
from typing import Literal, NamedTuple

import numpy as np
from markupsafe import Markup

from agency_assets.core.contracts.validation import Performance, Trial, VariantTrade
from agency_assets.core.gates import Mode
from agency_assets.core.performance import SESSIONS_PER_YEAR, Baseline, growth_curve
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.trading import LONGEST_PAPER_HOLD
from agency_assets.replay.trial_identity import run_on
from agency_assets.reporting.pages import percent, render
from agency_assets.reporting.pages.charts import Series, as_drawdown, line_chart
from agency_assets.universe.survivorship import Survivorship
from agency_assets.validation import statistics
from agency_assets.validation.measures import cost_rates, performance

_CONVINCING_DSR = 0.95
_MOST_LINES = 4


class Deflation(NamedTuple):
    trials: int
    variance: float
    """Of the trials' Sharpe ratios."""


class VariantFigures(Performance):
    """The edge is over momentum at the same exposure, per year, and its interval is of 95 %."""

    sample: Literal["in_sample"]  # type: ignore[assignment]
    run_id: str
    nav_usd: float
    trades: int
    earnings_refusals: int | None
    yearly_edge_low: float | None
    yearly_edge_high: float | None
    dsr: float | None
    trials: int
    """Those that the DSR counts."""
    not_evaluated: str | None
    """Why a statistic is null."""
    members: int | None
    members_without_prices: int | None


class VariantDay(NamedTuple):
    session: date
    nav_usd: float
    net_return: float
    exposure: float
    """At the previous close."""
    edge: float | None


class Backtest(NamedTuple):
    figures: VariantFigures
    days: list[VariantDay]
    trades: list[VariantTrade]
    caveats: list[str]

    @property
    def conclusion(self) -> str:
        return Comparison([self], self.figures.trials).conclusion

    def page(self) -> str:
        return Comparison([self], self.figures.trials).page()


class Comparison(NamedTuple):
    variants: list[Backtest]
    """The policy files first."""
    trials: int
    """All that the home has on record, these included."""

    @property
    def figures(self) -> list[VariantFigures]:
        return [one.figures for one in self.variants]

    @property
    def sessions(self) -> list[date]:
        return [day.session for day in self.variants[0].days]

    @property
    def ranked(self) -> list[Backtest]:
        """The largest edge first. One that never held anything has none."""
        judged = (one for one in self.variants if one.figures.dsr is not None)
        return sorted(judged, key=lambda one: -(one.figures.yearly_edge or 0))

    @property
    def caveats(self) -> list[str]:
        names = defaultdict[str, list[str]](list)
        for one in self.variants:
            for caveat in one.caveats:
                names[caveat].append(one.figures.name)
        count = len(self.variants)
        return [text if len(own) == count else f"For {', '.join(own)}: {text}" for text, own in names.items()]

    @property
    def headline(self) -> str:
        if not self.ranked:
            return "There is too little to judge."
        if any((one.dsr or 0) > _CONVINCING_DSR for one in self.figures):
            return "An edge over plain momentum stands out from chance, but only in sample."
        if any((one.figures.yearly_edge or 0) > 0 for one in self.ranked):
            return "No edge over plain momentum can be told from luck."
        return "Nothing here beat plain momentum."

    @property
    def explanation(self) -> str:
        if not self.ranked:
            return self.variants[0].figures.not_evaluated or ""
        convincing = (one for one in self.ranked if (one.figures.dsr or 0) > _CONVINCING_DSR)
        best = next(convincing, self.ranked[0]).figures
        edge, low, high = (
            percent(one, signed=True) for one in (best.yearly_edge, best.yearly_edge_low, best.yearly_edge_high)
        )
        return (
            f"{'The best is' if len(self.variants) > 1 else 'This is'} {best.name}, with an edge of {edge} a year over "
            f"momentum at the same exposure (95 % interval: {low} to {high}). Counting this home's {best.trials:,} "
            f"trial{'s' * (best.trials != 1)}, its deflated Sharpe ratio is {best.dsr:.2f}, where {_CONVINCING_DSR} "
            "would be convincing. All of this is in sample, and the best of several tries looks better than it is."
        )

    @property
    def conclusion(self) -> str:
        return f"{self.headline} {self.explanation}"

    def page(self) -> str:
        return render("comparison.html", comparison=self, charts=self.charts())

    def charts(self) -> dict[str, Markup]:
        """Of the first variant and the best others."""
        first, sessions = self.variants[0], self.sessions
        others = [one for one in (*self.ranked, *self.variants) if one is not first]
        shown = [*{one.figures.name: one for one in (first, *others)}.values()][:_MOST_LINES]
        daily = {one.figures.name: np.array([day.net_return for day in one.days]) for one in shown}
        growth = [Series(name, growth_curve(returns).tolist()) for name, returns in daily.items()]
        gains = [Series(name, (growth_curve(returns) - 1).tolist()) for name, returns in daily.items()]
        edges = [
            Series(one.figures.name, np.array([day.edge for day in one.days], float).cumsum().tolist()) for one in shown
        ]
        return {
            "returns": line_chart("Return after costs", sessions, gains, unit="percent"),
            "edges": line_chart("Edge over matched momentum, added up", sessions, edges, unit="percent"),
            "falls": line_chart(
                "Fall from the highest value so far", sessions, [*map(as_drawdown, growth)], unit="percent"
            ),
        }


def backtest_of(
    name: str,
    policy: Policy,
    trial: Trial,
    trades: list[VariantTrade],
    momentum: Baseline | None,
    deflation: Deflation,
    bias: Survivorship,
    mode: Mode,
) -> Backtest:
    sessions, cost = [day.session for day in trial.days], cost_rates(policy).expected
    run, navs = run_on(trial, sessions), np.array([day.nav_usd for day in trial.days], float)
    returns = navs / np.append(policy.simulation.starting_cash_usd, navs[:-1]) - 1
    edge = run.edge(momentum, cost) if momentum else None
    interval = None if edge is None else statistics.mean_interval(edge)
    low, high = (end * SESSIONS_PER_YEAR for end in interval) if interval else (None, None)
    dsr = None
    if edge is not None and interval and (moments := statistics.moments(edge)):
        dsr = statistics.deflated_sharpe(moments[0], len(edge), *moments[1:], deflation.variance, deflation.trials)
    why = "It never held anything." if not run.turnover.any() else f"It needs {statistics.MIN_TEST_PERIODS} sessions."
    figures = VariantFigures(
        **performance(name, name, run, cost, momentum).model_dump(exclude={"sample"}),
        sample="in_sample",
        run_id=trial.run_id,
        nav_usd=navs[-1],
        trades=len(trades),
        earnings_refusals=trial.earnings_refusals,
        yearly_edge_low=low,
        yearly_edge_high=high,
        dsr=dsr,
        trials=deflation.trials,
        not_evaluated=f"The edge cannot be judged. {why}" if dsr is None else None,
        members=bias.members,
        members_without_prices=bias.members_without_prices,
    )
    edges = [None] * len(sessions) if edge is None else edge.tolist()
    days = [*map(VariantDay, sessions, navs.tolist(), returns.tolist(), run.exposure.tolist(), edges)]
    caveats = [*bias.caveats(mode), *filter(None, [figures.not_evaluated])]
    if mode == "demo":
        caveats.append("The market is synthetic, so the result says nothing about real ones.")
    if (hold := policy.exits.max_hold_trading_days) > LONGEST_PAPER_HOLD:
        caveats.append(
            f"A paper home refuses a hold of {hold} sessions. No ticker is bought that would report within the hold."
        )
    return Backtest(figures, days, trades, caveats)
