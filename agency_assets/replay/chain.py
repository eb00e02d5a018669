"""The chain, declared once: what each table is built from, how, and which checks judge it.

Dagster's assets, the replay and `agency verify` all work from this list.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import is_among, values, without_sessions
from agency_assets.core.contracts.account import PortfolioState, SizedOrder
from agency_assets.core.faults import Fault, faults_where
from agency_assets.core.policy.models import ModelPolicy
from agency_assets.core.records import Build, Calibration, Plan
from agency_assets.decision.calibration import label_outcomes
from agency_assets.decision.cio import Cio
from agency_assets.decision.successors import compare
from agency_assets.execution.account import projections
from agency_assets.execution.planning import checks as account_checks
from agency_assets.execution.planning.plan import Decision, decisions_by_session, plan_orders, planned_ideas
from agency_assets.features.checks import data_quality_faults, look_ahead_faults
from agency_assets.features.snapshot import build_snapshot
from agency_assets.llm.council import Council
from agency_assets.llm.debate import debate, rate_sentiment
from agency_assets.llm.screen import screen
from agency_assets.pipeline.batch import Batch, Check, Stage
from agency_assets.universe.build import build_universe
from agency_assets.universe.checks import ethics_faults
from agency_assets.universe.drift import scan_drift


def _ethics_check(column: str, *advancing: str) -> Check:
    return Check(
        "ethics",
        f"No ticker that the ethics gate refuses has {column} {' or '.join(advancing)}.",
        lambda batch, rows: ethics_faults(rows, is_among(rows[column], *advancing), batch.ethics),
    )


def _order_stop_check(qty_column: str) -> Check:
    return Check(
        "stop_coverage",
        "Every order has a stop below its price and a target above.",
        lambda _, rows: account_checks.unprotected_order_faults(rows, qty_column),
    )


_NAV_CHECK = Check("nav", "Cash and holdings add up to the NAV.", lambda _, rows: account_checks.nav_faults(rows))


def _screen(batch: Batch, council: Council) -> pa.Table:
    return screen(batch.verified(tables.SNAPSHOT), batch.library, council, batch.policy.council)


def _sentiment(batch: Batch, council: Council) -> pa.Table:
    return rate_sentiment(batch.verified(tables.SCREEN), batch.finder(tables.SNAPSHOT), batch.library, council)


def _debate(batch: Batch, council: Council, sentiments: pa.Table) -> pa.Table:
    screened = without_sessions(batch.verified(tables.SCREEN), batch.unverified(tables.SENTIMENT))
    return debate(screened, batch.finder(tables.SNAPSHOT), sentiments, batch.library, council)


def _decide(
    batch: Batch, council: Council, sentiments: pa.Table, debates: pa.Table, models: ModelPolicy, screened: pa.Table
) -> pa.Table:
    fitted = batch.ledger.between(Calibration, date.min, batch.sessions[-1]) if models.council == "llm" else []
    curves = [curve for curve in fitted if curve.model_set == models.model_set]
    snapshots, hashes = batch.finder(tables.SNAPSHOT), batch.hashes(tables.SNAPSHOT)
    cio = Cio(snapshots, hashes, batch.ethics, batch.conditions, council, batch.library, sentiments, curves)
    return cio.decide(screened, debates)


def debate_alone(batch: Batch) -> pa.Table:
    """The decisions if the best-ranked tickers were debated, whatever the personas said of them."""
    screened, sentiments = batch.verified(tables.SCREEN), tables.SENTIMENT.schema.empty_table()
    best = screened.filter(values(screened, "screen_rank") <= batch.policy.council.shortlist_size)
    best = best.drop_columns(["shortlist_rank"]).append_column("shortlist_rank", best["screen_rank"])
    debates = debate(best, batch.finder(tables.SNAPSHOT), sentiments, batch.library, batch.council)
    return _decide(batch, batch.council, sentiments, debates, batch.policy.models, best)


def _successors(batch: Batch) -> pa.Table:
    seated, shadowing = batch.policy.models, batch.policy.models.with_successors()
    if seated.council == "rules" or shadowing == seated:
        return tables.SUCCESSORS.schema.empty_table()
    council = batch.seat(shadowing, "shadow_")
    names = {shadowing.pin(role).name for role, alias in seated.seats.items() if shadowing.seats[role] != alias}
    sentiments = _sentiment(batch, council)
    decisions = _decide(
        batch, council, sentiments, _debate(batch, council, sentiments), shadowing, batch.verified(tables.SCREEN)
    )
    seen = batch.verified(tables.SCREEN), batch.verified(tables.DECISION)
    return compare(*seen, _screen(batch, council), decisions, " + ".join(sorted(names)))


def plan_record(
    batch: Batch, session: date, decisions: list[Decision], orders: list[SizedOrder], is_verified: bool, build: Build
) -> Plan:
    return Plan(
        session=session,
        policy_hash=batch.conditions.policy_hash,
        is_halted=batch.conditions.is_halted,
        build=build,
        content_hashes={stage.table.name: batch.hashes(stage.table)[session] for stage in ANALYSIS},
        is_verified=is_verified,
        ideas=planned_ideas(decisions, orders),
    )


def _accounts(batch: Batch) -> dict[date, PortfolioState]:
    return {row["session"]: PortfolioState.model_validate(row) for row in batch.verified(tables.PORTFOLIO).to_pylist()}


def _sized_orders(batch: Batch) -> pa.Table:
    decisions = decisions_by_session(batch.verified(tables.DECISION))
    return tables.SIZED_ORDER.from_rows(
        [
            order
            for session, state in _accounts(batch).items()
            for order in plan_orders(decisions[session], state, batch.context(session))
        ]
    )


def _cap_faults(batch: Batch, rows: pa.Table) -> Iterator[Fault]:
    accounts, buys = _accounts(batch), defaultdict(list)
    for row in rows.drop_columns(["gates"]).sort_by("shortlist_rank").to_pylist():
        if row["action"] == "buy" or row["shares"]:
            buys[row["session"]].append(SizedOrder.model_construct(**row))
    for session, orders in buys.items():
        if session in accounts:
            yield from account_checks.cap_faults(orders, accounts[session], batch.policy.risk)
        else:
            yield Fault(session, "there is no verified portfolio_state to judge the caps by")


UNIVERSE = Stage(
    tables.UNIVERSE,
    raw_inputs=(
        tables.BARS,
        tables.SPLITS,
        tables.COMPANIES,
        tables.FUNDAMENTALS,
        tables.HOLDINGS,
        tables.LISTINGS,
        tables.TICKER_CHANGES,
    ),
    build=lambda batch: build_universe(batch.market, batch.fundamentals, batch.ethics, batch.funds, batch.conditions),
    checks=(_ethics_check("status", "APPROVED"),),
)
DRIFT = Stage(
    tables.DRIFT,
    inputs=(UNIVERSE,),
    raw_inputs=(tables.HOLDINGS,),
    build=lambda batch: scan_drift(batch.finder(tables.UNIVERSE), batch.funds, batch.market),
)
SNAPSHOT = Stage(
    tables.SNAPSHOT,
    inputs=(UNIVERSE,),
    raw_inputs=(
        tables.BARS,
        tables.SPLITS,
        tables.FUNDAMENTALS,
        tables.EARNINGS,
        tables.NEWS,
        tables.VIX,
        tables.MACRO_EVENTS,
        tables.REFERENCE_CLOSES,
        tables.SYNC_STATUS,
    ),
    build=lambda batch: build_snapshot(
        batch.verified(tables.UNIVERSE), batch.market, batch.fundamentals, batch.conditions
    ),
    checks=(
        Check("point_in_time", "Nothing used became available after as_of.", lambda _, rows: look_ahead_faults(rows)),
        _ethics_check("tradability_status", "OK"),
        Check(
            "data_quality",
            "Tradable rows meet the Great Expectations suite.",
            lambda batch, rows: data_quality_faults(rows, batch.policy, batch.call_slow_import),
        ),
    ),
)
SCREEN = Stage(
    tables.SCREEN,
    inputs=(SNAPSHOT,),
    build=lambda batch: _screen(batch, batch.council),
    checks=(_ethics_check("recommendation", "BUY_CANDIDATE", "DEEP_ANALYZE"),),
)
SENTIMENT = Stage(
    tables.SENTIMENT,
    inputs=(SCREEN, SNAPSHOT),
    raw_inputs=(tables.NEWS,),
    build=lambda batch: _sentiment(batch, batch.council),
)
DEBATE = Stage(
    tables.DEBATE,
    inputs=(SENTIMENT, SCREEN, SNAPSHOT),
    raw_inputs=(tables.NEWS,),
    build=lambda batch: _debate(batch, batch.council, batch.verified(tables.SENTIMENT)),
)
DECISION = Stage(
    tables.DECISION,
    inputs=(DEBATE, SENTIMENT, SCREEN, SNAPSHOT),
    build=lambda batch: _decide(
        batch,
        batch.council,
        batch.verified(tables.SENTIMENT),
        batch.verified(tables.DEBATE),
        batch.policy.models,
        batch.verified(tables.SCREEN),
    ),
    checks=(_ethics_check("action", "buy", "ESCALATE_HITL"),),
)
SUCCESSORS = Stage(tables.SUCCESSORS, inputs=(DECISION, SENTIMENT, SCREEN, SNAPSHOT), build=_successors)
PORTFOLIO = Stage(
    tables.PORTFOLIO,
    build=lambda batch: tables.PORTFOLIO.from_rows(
        projections.portfolio_states(batch.ledger, batch.sessions, batch.policy)
    ),
    checks=(_NAV_CHECK,),
)
SIZED_ORDER = Stage(
    tables.SIZED_ORDER,
    inputs=(DECISION, PORTFOLIO, SNAPSHOT, UNIVERSE),
    build=_sized_orders,
    checks=(
        Check("caps", "With the holdings and each other, the orders break no cap.", _cap_faults),
        _ethics_check("action", "buy"),
        _order_stop_check("shares"),
    ),
)
EXECUTION = Stage(
    tables.EXECUTION,
    build=lambda batch: tables.EXECUTION.from_rows(projections.execution_results(batch.ledger, batch.sessions)),
    checks=(_ethics_check("status", "SUBMITTED", "UNKNOWN", "FILLED", "PARTIAL"), _order_stop_check("filled_qty")),
)
HEALTH = Stage(
    tables.HEALTH,
    build=lambda batch: tables.HEALTH.from_rows(projections.health_reports(batch.ledger, batch.sessions)),
    checks=(
        Check(
            "stop_coverage",
            "Every holding has a stop at the broker, and none is past its last day.",
            lambda _, rows: account_checks.unprotected_holding_faults(rows),
        ),
        _NAV_CHECK,
        Check(
            "reconciled",
            "The ledger's cash and shares equal the broker's.",
            lambda _, rows: faults_where(
                rows, ~values(rows, "agrees_with_broker"), "the ledger and the broker disagree"
            ),
        ),
    ),
)
TRADES = Stage(
    tables.TRADES, build=lambda batch: tables.TRADES.from_rows(projections.trades(batch.ledger, batch.sessions))
)
CASH_FLOWS = Stage(
    tables.CASH_FLOWS,
    build=lambda batch: tables.CASH_FLOWS.from_rows(projections.cash_flows(batch.ledger, batch.sessions)),
)
OUTCOME = Stage(
    tables.OUTCOME,
    raw_inputs=(tables.BARS, tables.SPLITS),
    build=lambda batch: label_outcomes(batch.ledger, batch.sessions, batch.prices),
)

ANALYSIS = (UNIVERSE, DRIFT, SNAPSHOT, SCREEN, SENTIMENT, DEBATE, DECISION, SUCCESSORS)
"""These do not depend on the account, so a replay builds them ahead of trading."""
PROJECTIONS = (EXECUTION, HEALTH, TRADES, CASH_FLOWS)
"""These restate the ledger, so in a paper home they grow until their session is closed."""
OUTCOMES = (*PROJECTIONS, OUTCOME)
CHAIN = (*ANALYSIS, PORTFOLIO, SIZED_ORDER, *OUTCOMES)
