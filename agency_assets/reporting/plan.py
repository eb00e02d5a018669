"""A session's way from the universe to its orders."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import date
from typing import NamedTuple

from pydantic_core import to_json

from agency_assets.core import tables
from agency_assets.core.contracts.common import CheckVerdict
from agency_assets.core.contracts.council import ScreenResult
from agency_assets.core.contracts.market import FeatureSnapshot
from agency_assets.core.drop_reasons import drop_in_words, ranks_alarm
from agency_assets.core.errors import AgencyError
from agency_assets.core.gates import Mode
from agency_assets.core.plain_words import in_words
from agency_assets.core.policy.bundle import Policy
from agency_assets.execution.account.projections import execution_results
from agency_assets.reporting.models import model_alarms
from agency_assets.universe.checks import size_alarm
from resources.storage.home import Home
from resources.storage.lake import ParquetLake
from resources.storage.queries import Views, newest_session

_REFUSALS_SHOWN = 3
_DATA_ISSUE = "if(tradability_status = 'HOLD_DATA_ISSUE', data_quality_failures[1], null)"
_NOT_DEBATED = "case recommendation when 'DROPPED' then null when 'HOLD' then 'personas_hold' else 'shortlist_full' end"
_FUNNEL = (
    ("Candidates", "universe_db", "true", None),
    ("Approved", "universe_db", "status = 'APPROVED'", "reason"),
    ("Tradable", "feature_snapshot", "tradability_status = 'OK'", _DATA_ISSUE),
    ("Screened", "screen_result", "drop_reason is null", "drop_reason"),
    ("Debated", "screen_result", "shortlist_rank is not null", _NOT_DEBATED),
    ("Buy decisions", "cio_decision", "action = 'buy'", "reason"),
    ("Sized", "sized_order", "action = 'buy'", "rejection_reason"),
    ("Filled", "execution_result", "filled_qty > 0", "coalesce(block_reason, status)"),
)
# Hides the view, which has a paper session only after its close. Passing Arrow rows would import pandas.
_ORDERS = """
    create temp table execution_result as select unnest(from_json(?, '[{"session": "date", "ticker": "text",
        "status": "text", "block_reason": "text", "filled_qty": "int", "avg_fill_price": "double"}]'), max_depth := 2)
"""
_IDEAS = """
    select ticker, d.action, d.reason, d.human_readable_reason, o.shares, o.limit_price, o.stop_loss_price,
        o.take_profit_price, o.rejection_reason, e.status, e.block_reason, e.filled_qty, e.avg_fill_price
    from (from cio_decision where session = $1) d
    left join (from sized_order where session = $1) o using (ticker)
    left join execution_result e using (ticker)
    order by d.shortlist_rank
"""
_MISSING_VOTES = """
    select reasoning, count(*) as n
    from (select unnest(persona_votes, max_depth := 2) from screen_result where session = ?)
    where starts_with(reasoning, 'NO_VOTE') group by 1 order by n desc limit 1
"""


class FunnelStep(NamedTuple):
    label: str
    passed: int
    refusals: dict[str, int]
    """The commonest, each with its count."""

    def in_words(self) -> dict[str, int]:
        words = drop_in_words if self.label == "Screened" else in_words
        return {words(reason): count for reason, count in self.refusals.items()}


class Idea(NamedTuple):
    """A debated ticker: the CIO's decision, its sizing and its order."""

    ticker: str
    action: str
    reason: str
    human_readable_reason: str
    shares: int | None
    limit_price: float | None
    stop_loss_price: float | None
    take_profit_price: float | None
    rejection_reason: str | None
    status: str | None
    block_reason: str | None
    filled_qty: int | None
    avg_fill_price: float | None


class DayPlan(NamedTuple):
    session: date
    funnel: list[FunnelStep]
    screened: list[ScreenResult]
    ideas: list[Idea]
    alarms: list[str]
    failed_checks: list[CheckVerdict]

    def passed(self, label: str) -> int:
        return next(step.passed for step in self.funnel if step.label == label)

    @property
    def buys(self) -> list[str]:
        return [idea.ticker for idea in self.ideas if idea.shares]

    @property
    def dropped(self) -> str:
        """A sentence on the best-ranked tickers that could not be bought. Empty if there are none."""
        counts = Counter(row.drop_reason for row in self.screened if row.drop_reason)
        reasons = ", ".join(f"{drop_in_words(reason)} ({count})" for reason, count in counts.most_common())
        return f"Dropped before the council was asked: {reasons}." if counts else ""


def funnel(views: Views, first: date, last: date) -> list[FunnelStep]:
    steps = []
    for label, table, passes, reason in _FUNNEL:
        groups = views.rows(
            f"select {passes} as passed, {reason or 'null'} as reason, count(*) as n from {table} "
            "where session between ? and ? group by all order by n desc, reason",
            first,
            last,
        )
        refusals = [(group["reason"], group["n"]) for group in groups if not group["passed"] and group["reason"]]
        passed = sum(group["n"] for group in groups if group["passed"])
        steps.append(FunnelStep(label, passed, dict(refusals[:_REFUSALS_SHOWN])))
    return steps


def plan_of(home: Home, session: date, read_policy: Callable[[Home], Policy] = Home.policy) -> DayPlan:
    views = Views(home.lake, session)
    views.rows(_ORDERS, to_json(execution_results(home.ledger, [session])).decode())
    failed = [one for one in views.stored(CheckVerdict, session) if not one.passed]
    screened = sorted(views.stored(ScreenResult, session), key=lambda row: row.screen_rank)
    plan = DayPlan(session, funnel(views, session, session), screened, views.typed(Idea, _IDEAS, session), [], failed)
    try:
        return plan._replace(alarms=[*_alarms(home, read_policy(home), views, plan)])
    except AgencyError as error:  # A broken policy does not hide a stored plan.
        return plan._replace(alarms=[str(error)])


def _alarms(home: Home, policy: Policy, views: Views, plan: DayPlan) -> Iterator[str]:
    freshest = "from feature_snapshot where session = ? order by last_bar_date desc limit 1"
    market = next(iter(views.typed(FeatureSnapshot, freshest, plan.session)), None)
    if market and market.batch_status == "DEGRADED":
        held = "select count(*) from feature_snapshot where session = ? and 'provider_failed' in data_quality_failures"
        yield f"A provider failed and blocks {views.value(held, plan.session)} tickers. See: agency doctor"
    if market and market.macro_events_next_48h:
        yield f"Coming up: {', '.join(market.macro_events_next_48h)}."
    if alarm := size_alarm(plan.passed("Approved"), policy.universe):
        yield alarm
    if alarm := ranks_alarm(row.drop_reason for row in plan.screened):
        yield alarm
    yield from (one.text for one in model_alarms(home, policy.models))
    for worst in views.rows(_MISSING_VOTES, plan.session):
        yield f"{worst['n']} persona votes are missing. {worst['reasoning']}"
    marked = views.value("select marked_session from portfolio_state where session = ?", plan.session)
    if marked and market and marked < market.last_bar_date:
        yield f"It is sized on the account as it was on {marked}, the last session traded before it."


def is_planned(lake: ParquetLake, session: date) -> bool:
    return bool(Views(lake, session).value("select count(*) from universe_db where session = ?", session))


def next_step_without_a_plan(lake: ParquetLake, mode: Mode) -> str:
    if not (span := lake.span(tables.BARS)):
        return "There are no prices yet. Load some with agency import FOLDER, or agency sync."
    if mode == "paper":
        return "No session has been planned yet. agency up plans at 08:00 New York time; agency run does it now."
    return f"Nothing has been traded. Try: agency replay --from {span[0]} --to {span[1]}"


def newest_planned(lake: ParquetLake, mode: Mode) -> date:
    if (session := newest_session(lake, tables.UNIVERSE)) is None:
        raise AgencyError(next_step_without_a_plan(lake, mode))
    return session
