"""What both the command line and the desk say about a home."""

from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from agency_assets.core.money import dollars
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.models import ModelPolicy
from agency_assets.universe.checks import size_alarm
from resources.models.call_log import QUICK_SHARE
from resources.runtime import clock
from resources.storage.home import Home
from resources.storage.queries import Row, Views

_REFUSALS_SHOWN = 3
_DATA_ISSUE = "if(tradability_status = 'HOLD_DATA_ISSUE', data_quality_failures[1], null)"
_NOT_DEBATED = "if(recommendation = 'HOLD', 'personas_hold', 'shortlist_full')"
_FUNNEL = (
    ("Candidates", "universe_db", "true", None),
    ("Approved", "universe_db", "status = 'APPROVED'", "reason"),
    ("Tradable", "feature_snapshot", "tradability_status = 'OK'", _DATA_ISSUE),
    ("Screened", "screen_result", "true", None),
    ("Debated", "screen_result", "shortlist_rank is not null", _NOT_DEBATED),
    ("Buy decisions", "cio_decision", "action = 'buy'", "reason"),
    ("Sized", "sized_order", "action = 'buy'", "rejection_reason"),
    ("Filled", "execution_result", "filled_qty > 0", "coalesce(block_reason, lower(status))"),
)
_BENCHMARK = """
    with days as (
        select date, open, close, lag(close) over (order by date) as before from bars
        where ticker = $1 and date between $2 and $3
    )
    select (close + coalesce(amount, 0)) * coalesce(ratio, 1) / coalesce(before, open) as growth, date, amount
    from days
    left join (from dividends where ticker = $1 and date > $2) using (date)
    left join (from splits where ticker = $1 and date > $2) using (date)
    order by date
"""


class FunnelStep(NamedTuple):
    label: str
    passed: int
    refusals: dict[str, int]
    """The commonest, each with its count."""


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


def benchmark_days(views: Views, ticker: str, first: date, last: date) -> list[Row]:
    """Each day's `growth`, with dividends, of shares bought at the first open."""
    return views.rows(_BENCHMARK, ticker, first, last)


def review_warning(home: Home, policy: Policy) -> str | None:
    due = sum(
        review.reviewed_by != "operator" or policy.universe.is_review_falling_due(review.reviewed_on, clock.today())
        for review in policy.candidates.reviews.values()
    )
    if due and home.mode == "paper":
        return f"{due} reviews are unconfirmed or falling due. See: agency universe review"
    return None


class ModelAlarm(NamedTuple):
    text: str
    stops_calls: bool = False


def model_alarms(home: Home, models: ModelPolicy) -> Iterator[ModelAlarm]:
    if not (models.seats or models.research_seats):
        return
    spend = home.call_log.spend()
    if (state := spend.state(models)) != "OK":
        text = f"Model budget {state}: {dollars(spend.today_usd)} today, {dollars(spend.month_usd)} this month."
        yield ModelAlarm(text, stops_calls=spend.share(models) >= QUICK_SHARE)
    yield from map(ModelAlarm, models.retirement_warnings(clock.today()))


def plan_alarms(home: Home, policy: Policy, views: Views, session: date) -> Iterator[str]:
    market = views.row("from feature_snapshot where session = ? order by last_bar_date desc limit 1", session)
    if market.get("batch_status") == "DEGRADED":
        is_blocked = "'provider_failed' in data_quality_failures"
        held = f"select count(*) as n from feature_snapshot where session = ? and {is_blocked}"
        yield f"DEGRADED: a provider failed, and {views.row(held, session)['n']} tickers are held. See: agency doctor"
    if events := market.get("macro_events_next_48h"):
        yield f"Coming up: {', '.join(events)}."
    approved = views.row("select count(*) as n from universe_db where session = ? and status = 'APPROVED'", session)[
        "n"
    ]
    if alarm := size_alarm(approved, policy.universe):
        yield alarm
    yield from (one.text for one in model_alarms(home, policy.models))
    silent = (
        "select reasoning, count(*) as n "
        "from (select unnest(persona_votes, max_depth := 2) from screen_result where session = ?) "
    )
    if worst := views.row(silent + "where starts_with(reasoning, 'NO_VOTE') group by 1 order by n desc", session):
        yield f"{worst['n']} persona votes are missing. {worst['reasoning']}"
    marked = views.row("select marked_session from portfolio_state where session = ?", session).get("marked_session")
    if marked and market and marked < market["last_bar_date"]:
        yield f"It is sized on the account as it was on {marked}, the last session traded before it."
