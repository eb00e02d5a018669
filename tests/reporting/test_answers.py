"""The typed answers that the terminal, the desk and MCP render."""

from datetime import timedelta
from math import nan

import numpy as np
import pytest

from agency_assets.core import tables
from agency_assets.core.contracts.account import SizedOrder
from agency_assets.core.performance import drawdowns, growth_curve, outcome_of
from agency_assets.core.records import Mark
from agency_assets.execution.day.paper import perform
from agency_assets.reporting.account import inbox
from agency_assets.reporting.lookups import user_query
from agency_assets.reporting.performance import closed_trades
from agency_assets.reporting.plan import plan_of
from agency_assets.reporting.replay import replay_report
from agency_assets.reporting.story import story_of
from resources.storage.queries import Views
from tests.support.homes import edit_stored_row, sql, unmake


@pytest.fixture(scope="module")
def trade(demo_history):
    return next(one for one in closed_trades(demo_history.lake) if one.exit_session.month != one.entry_session.month)


def story(home, ticker, session):
    return story_of(home.lake, home.ledger, ticker, session)


def test_a_trades_story_passes_every_stage(demo_history, trade):
    told = story(demo_history, trade.ticker, trade.entry_session)
    assert all(told.passed.values())
    assert told.trade == trade
    assert float(sum(one.amount_usd - one.cost_usd for one in told.postings)) == pytest.approx(trade.pnl_usd)
    assert story(demo_history, trade.ticker, trade.exit_session).holding.trace_id == trade.trace_id
    assert story(demo_history, "NOPE", trade.entry_session) is None


@pytest.mark.parametrize(
    ("rows", "stage"),
    [
        ("universe_db where status = 'EXCLUDED'", "Universe"),
        ("feature_snapshot where tradability_status = 'HOLD_DATA_ISSUE'", "Data"),
        (
            "feature_snapshot anti join screen_result using (session, ticker) where tradability_status = 'OK'",
            "Shortlist",
        ),
        ("screen_result where drop_reason is not null", "Shortlist"),
        ("cio_decision where action = 'ESCALATE_HITL'", "CIO"),
        ("sized_order where shares = 0", "Sizing"),
    ],
)
def test_a_story_ends_at_the_stage_that_stopped_it(demo_history, rows, stage):
    [(ticker, session)] = sql(demo_history, f"select ticker, session from {rows} order by all limit 1")
    told = story(demo_history, ticker, session)
    assert told.reached("demo")[-1] == stage
    assert told.reached("paper")[-1] == ("Order" if stage == "CIO" else stage)


def test_a_story_needs_only_its_month_and_the_ledger(traded_home, trade):
    whole = story(traded_home, trade.ticker, trade.entry_session)
    unmake(traded_home, traded_home.lake.files(tables.TRADES))
    for table in (*tables.CHAIN_TABLES, tables.VERDICTS):
        for path in traded_home.lake.files(table):
            if path.stem != f"{trade.entry_session:%Y-%m}":
                path.write_bytes(b"torn")
    assert story(traded_home, trade.ticker, trade.entry_session) == whole


def test_a_row_that_breaks_its_contract_is_still_told(traded_home, trade):
    ticker, session = trade.ticker, trade.entry_session
    edit_stored_row(
        traded_home, tables.SIZED_ORDER, session, lambda row: row.update(shares=-1), lambda row: row["ticker"] == ticker
    )
    sized = story(traded_home, ticker, session).sized
    assert (type(sized), sized.shares, sized.gates[0].outcome) == (SizedOrder, -1, "pass")


def test_a_plan_has_its_orders_before_the_lake_does(traded_home, trade):
    unmake(traded_home, traded_home.lake.files(tables.EXECUTION))
    plan = plan_of(traded_home, trade.entry_session)
    bought = {idea.ticker: idea.filled_qty for idea in plan.ideas if idea.filled_qty}
    assert (bought[trade.ticker], plan.passed("Filled")) == (trade.shares, len(bought))


def test_a_replays_report_agrees_with_the_ledger(demo_history):
    policy = demo_history.policy()
    report = replay_report(demo_history.lake, demo_history.ledger, "demo", policy.data.benchmark)
    gain = float(demo_history.ledger.last(Mark).nav_usd) / policy.simulation.starting_cash_usd - 1
    agency = report.performance.agency
    assert agency.total_return == agency.outcome.total_return == pytest.approx(gain)
    assert sum(report.exits.values()) == report.closed_trades > 0


def test_a_drawdown_counts_from_the_first_dollar_and_skips_unknown_days():
    growth = growth_curve(np.array([-0.5, nan, 3, -0.25]))
    assert growth == pytest.approx([0.5, nan, 2, 1.5], nan_ok=True)
    assert drawdowns(growth) == pytest.approx([-0.5, nan, 0, -0.25], nan_ok=True)
    assert outcome_of(np.array([-0.5, 3]), fewest_for_yearly=3) == (1, None, -0.5)


def test_a_card_waits_until_it_expires(planned):
    perform(planned.home, "request_approvals")
    cards = inbox(planned.home.ledger, planned.now()).cards
    assert cards
    assert inbox(planned.home.ledger, max(card.expires_at for card in cards) + timedelta(seconds=1)).cards == []


def test_a_query_creates_only_the_views_that_it_names(empty_home):
    views = Views(empty_home.lake)
    views.execute_for_user("from TRADES join cio_decision using (trace_id)")
    assert views.connection.execute("show tables").fetchall() == [("cio_decision",), ("trades",)]


@pytest.mark.parametrize(
    "query",
    [
        "show tables",
        "describe",
        "from (describe) where name <> 'no trades'",
        "from information_schema.tables where table_name <> 'no trades'",
        "from duckdb_views() where not internal and view_name <> 'no trades'",
    ],
)
def test_a_query_of_the_catalogue_sees_every_view(empty_home, query):
    with user_query(empty_home.lake, query) as (_, rows):
        assert len([*rows]) == len(tables.ALL_VIEWS)


def test_a_misspelt_view_is_offered_its_name(agency, empty_home):
    assert 'Did you mean "cio_decision"' in agency("sql", "from trades, cio_decisio", "--home", empty_home.root).err


@pytest.mark.parametrize("view", ["cash_flows", "tax_report"])
def test_a_booking_names_the_session_of_its_decision(demo_history, view):
    query = f"""select bool_and(booked.entry_session is not distinct from decided.session),
        bool_or(booked.session > decided.session) from {view} booked left join cio_decision decided using (trace_id)"""
    assert Views(demo_history.lake).execute(query)[1] == [(True, True)]
