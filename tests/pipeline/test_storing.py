"""A materialization that is refused, fails or comes out differently leaves what was stored."""

from dataclasses import replace

import pyarrow.compute as pc
import pytest

from agency_assets.core import tables
from agency_assets.core.records import Plan
from agency_assets.execution.assets import SIZED_ORDER
from agency_assets.execution.day.paper import perform
from agency_assets.execution.planning.proposals import proposals_of
from agency_assets.features.assets import SNAPSHOT
from agency_assets.pipeline.batches import batches, store_stage
from tests.support.homes import chain_rows, day, differing_tables, edit_stored_row, load, set_policy
from tests.support.paper_world import TUESDAY

SESSION = day("2024-03-11")


def store(home, stage, *sessions):
    [batch] = batches(home, sessions)
    return store_stage(home.lake, batch, stage)


def with_changed(stage, column, change):
    """The stage as other code would build it."""

    def build(batch):
        rows = stage.build(batch)
        return rows.set_column(rows.column_names.index(column), column, change(rows[column]))

    return replace(stage, build=build)


def test_a_refused_session_keeps_its_rows_and_verdicts_but_proposes_nothing(traded_home):
    assert proposals_of(next(batches(traded_home, [SESSION])))
    edit_stored_row(traded_home, tables.SNAPSHOT, SESSION, lambda row: row.update(rsi_14=1.0))
    before = chain_rows(traded_home)
    left = store(traded_home, SIZED_ORDER, day("2024-03-08"), SESSION)
    assert left == {SESSION: "feature_snapshot has changed since it was checked. Materialize that asset again first."}
    assert differing_tables(chain_rows(traded_home), before) == []
    assert proposals_of(next(batches(traded_home, [SESSION]))) == []


def test_only_the_traded_sessions_that_come_out_differently_are_left(traded_home):
    before = chain_rows(traded_home)
    load(traded_home, "vix.csv", "date,close\n2024-03-08,80\n", replace=True)
    left = store(traded_home, SNAPSHOT, day("2024-03-08"), SESSION)
    assert list(left) == [SESSION]
    assert "agency replay" in left[SESSION]
    assert differing_tables(chain_rows(traded_home), before) == []


def test_where_the_ledger_has_no_hash_the_stored_one_protects_a_traded_session(traded_home):
    other = with_changed(SIZED_ORDER, "position_value", lambda usd: pc.add(usd, 1))
    assert list(store(traded_home, other, SESSION)) == [SESSION]


def test_without_stored_hashes_orders_must_match_the_plans_ideas(traded_home):
    verdicts = traded_home.lake.read(tables.VERDICTS, [SESSION]).filter(pc.field("asset") != "sized_order")
    traded_home.lake.writer.write(tables.VERDICTS, [SESSION], verdicts)
    assert list(store(traded_home, with_changed(SIZED_ORDER, "shares", lambda n: pc.add(n, 1)), SESSION)) == [SESSION]
    assert store(traded_home, SIZED_ORDER, SESSION) == {}


def test_a_build_that_fails_changes_nothing(traded_home):
    before = chain_rows(traded_home)
    with pytest.raises(ZeroDivisionError):
        store(traded_home, replace(SIZED_ORDER, build=lambda _: 1 / 0), SESSION)
    assert differing_tables(chain_rows(traded_home), before) == []


def test_a_paper_session_can_be_planned_again_until_it_trades(planned, agency):
    home, first = planned.home, planned.home.ledger.last(Plan)
    set_policy(home, "risk", max_position_pct=0.02)
    assert agency("run", "--again").code == 0
    assert home.ledger.last(Plan).ideas != first.ideas

    perform(home, "request_approvals")
    [why] = store(home, with_changed(SNAPSHOT, "rsi_14", pc.sqrt), TUESDAY).values()
    assert "backup" in why
    assert "replay" not in why
    assert "has begun to trade" in agency("run", "--again").err
    assert store(home, SNAPSHOT, TUESDAY) == {}
