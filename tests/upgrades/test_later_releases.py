"""Releases that add a column or a setting, or that change the rules, made by editing a copy of the source."""

import json
from datetime import date

import duckdb
import pytest
from filelock import FileLock

from agency_assets.compliance.cards import Cards
from agency_assets.core import tables
from agency_assets.core.ids import digest
from agency_assets.core.policy.bundle import RULES_VERSION
from agency_assets.core.records import Notice, Plan, Posting
from agency_assets.execution.day.paper import perform
from agency_assets.operations import controls
from resources.storage.home import Home
from tests.support.homes import edit_stored_row, sql
from tests.support.paper_world import TUESDAY, WEDNESDAY
from tests.support.released_homes import LaterRelease

NEW_FEATURE = (
    (
        "agency_assets/core/contracts/market.py",
        r"(    rsi_14: )",
        r'    rsi_7: float | None = col("A quicker RSI.")\n\1',
    ),
    (
        "agency_assets/features/technical.py",
        r'( +"rsi_14": )',
        r'        "rsi_7": cells.latest(run(talib.RSI, market.close, period=7)),\n\1',
    ),
)
NEW_NESTED_COLUMN = (
    "agency_assets/core/contracts/account.py",
    r"(    has_server_stop: )",
    r'    remark: str | None = col("Any.", default=None)\n\1',
)
NEW_SETTING = (
    "agency_assets/core/policy/trading.py",
    r"(    min_stop_pct: )",
    r'    spare: int = setting(3, "Unused.")\n\1',
)
NEW_RULES = (
    ("agency_assets/core/policy/bundle.py", r"RULES_VERSION = \d+", "RULES_VERSION = 999"),
    ("agency_assets/execution/planning/sizing.py", r"int\(budget / ", "int(budget * 0.9 / "),
)
DECISIONS_BY_RULES_VERSION = {1: "90487b3daaa60b38", 2: "ab9af20290a185f9"}


@pytest.fixture
def holding(planned):
    """One position, and other cards that wait."""
    perform(planned.home, "request_approvals")
    controls.answer(planned.home, Cards(planned.home.ledger).open()[0].id, "test", approves=True)
    perform(planned.home, "place_orders")
    return planned


def trade_into_wednesday(world, release):
    """Gives what status, and then verify, print."""
    waiting = Cards(world.home.ledger).open("pending")[0]
    status = release.run("status", f"approve {waiting.id}", "place_orders", f"run --session {TUESDAY}")
    assert world.alpaca.stops(waiting.ticker)
    world.set_time(TUESDAY, "15:35")
    release.run("closing_exits")
    world.set_time(WEDNESDAY, "08:01")
    verified = release.run("close_day", "sync", "run", "verify")
    assert [one.exit_reason for one in world.home.ledger.between(Posting, TUESDAY, date.max) if one.qty < 0] == []
    return status, verified


def notices(home):
    return [one.text for one in home.ledger.between(Notice, date.min, date.max) if "paper record" in one.text]


def test_new_columns_and_settings_need_no_migration_and_restart_nothing(holding, tmp_path, agency):
    home, hashes = holding.home, holding.home.ledger.last(Plan).content_hashes
    edits = *NEW_FEATURE, NEW_NESTED_COLUMN, NEW_SETTING
    release = LaterRelease(tmp_path / "release", *edits, environment=holding.environment)
    query = "select count(*) > 0 as has_rows, count(rsi_7) as filled from feature_snapshot"
    assert json.loads(release.run(f"sql '{query}' --format json")) == [{"has_rows": True, "filled": 0}]
    status, verified = trade_into_wednesday(holding, release)
    assert ("restarts" in status, notices(home)) == (False, [])
    assert f"All 2 sessions from {TUESDAY} to {WEDNESDAY} reproduce" in verified
    assert home.ledger.between(Plan, TUESDAY, TUESDAY)[-1].content_hashes == hashes
    with duckdb.connect(home.database, read_only=True) as analyst:
        assert analyst.sql("select count(distinct session) from feature_snapshot where rsi_7 > 0").fetchall() == [(2,)]
    assert "A newer release has added columns" in agency("status").err


def test_a_release_that_adds_a_column_waits_for_an_older_agency_up(empty_home, tmp_path):
    release = LaterRelease(tmp_path / "release", *NEW_FEATURE)
    with FileLock(empty_home.root / ".up-lock"), pytest.raises(AssertionError, match="older release still runs it"):
        release.run("status")
    assert Home(empty_home.root).lake.stored_columns(tables.SNAPSHOT) == tables.SNAPSHOT.columns


def test_new_rules_restart_the_paper_record_and_leave_traded_sessions_alone(holding, tmp_path, agency):
    home, sized = holding.home, holding.home.lake.read(tables.SIZED_ORDER, [TUESDAY])
    release = LaterRelease(tmp_path / "release", *NEW_RULES, environment=holding.environment)
    status, verified = trade_into_wednesday(holding, release)
    assert "This release changes the trading rules" in status
    assert len(notices(home)) == 1
    assert home.lake.read(tables.SIZED_ORDER, [TUESDAY]).equals(sized)
    earlier, later = home.ledger.between(Plan, TUESDAY, WEDNESDAY)
    assert (earlier.rules_version, later.rules_version) == (RULES_VERSION, 999)
    assert earlier.strategy_id != later.strategy_id
    assert "1 sessions have earlier rules. They were not recomputed" in verified
    assert "newer trading rules" in agency("status").err
    with pytest.raises(AssertionError, match="was traded under earlier rules"):
        release.run(f"run --session {TUESDAY} --again")
    edit_stored_row(home, tables.SNAPSHOT, TUESDAY, lambda row: row.update(rsi_14=1.0))
    with pytest.raises(AssertionError, match="feature_snapshot no longer is as the ledger recorded it"):
        release.run("verify")


def test_changed_decisions_come_with_a_new_rules_version(demo_history):
    """If this fails, raise RULES_VERSION, say so in the changelog, and put the new value here."""
    decided = sql(demo_history, "select session, ticker, action from cio_decision order by all")
    traded = sql(demo_history, "select session, ticker, qty, round(price, 4), exit_reason from cash_flows order by all")
    assert digest(str((decided, traded)))[:16] == DECISIONS_BY_RULES_VERSION[RULES_VERSION]
