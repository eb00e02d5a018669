"""A symbol that Alpaca takes for malformed costs only itself."""

from datetime import timedelta

import pytest

from agency_assets.core.calendar import nyse
from agency_assets.ingest.sync.steps import sync
from tests.ingest import test_sync
from tests.ingest.test_sync import REVIEWED, held, synced
from tests.support.homes import bars, load, review, set_reviews, sql

world, home = test_sync.world, test_sync.home


def add_reviews(home, *tickers):
    set_reviews(home, **dict.fromkeys([*REVIEWED, *tickers], review()))


def asked_with(world, symbol):
    return [path for path, query in world.requests if symbol in query.get("symbols", "").split(",")]


@pytest.mark.parametrize("is_named", [True, False])
def test_invalid_symbols_are_set_aside_by_name_and_the_rest_arrive(home, world, is_named):
    world.names_invalid_symbol = is_named
    add_reviews(home, "AAA1", "ZZ9")
    load(home, "bars.csv", bars("AAA1", [50] * 300))
    [(dataset, problem)] = synced(home, world).items()
    assert (dataset, problem.split(":")[0]) == ("corporate_actions", "Alpaca does not accept the symbol AAA1, ZZ9")
    assert held(home)[0] == {"AAA1"}
    for table in ("bars", "quotes"):
        assert {("AAA",), ("BBB",), ("BRK-B",)} <= set(sql(home, f"select ticker from {table}"))
    assert sql(home, "select count(*) > 0 from news") == [(True,)]
    assert set(asked_with(world, "AAA1")) == {"/v1/corporate-actions"}
    assert (len(asked_with(world, "AAA1")) == 1) == is_named


@pytest.mark.parametrize("table", ["news", "quotes"])
def test_each_endpoint_sets_it_aside(home, world, table):
    add_reviews(home, "AAA1")
    result = sync(home, nyse().close_of(world.session) + timedelta(hours=5), lambda _: None, [table])
    assert [outcome.affected for outcome in result.outcomes.values()] == [{"AAA1"}]
    assert ("AAA",) in sql(home, f"select ticker from {table}")


def test_once_it_is_excluded_as_advised_it_is_only_mentioned(agency, home, world):
    add_reviews(home, "AAA1")
    assert "agency universe exclude AAA1 --reason" in synced(home, world)["corporate_actions"]
    assert agency("universe", "exclude", "AAA1", "--reason", "A typing error").code == 0
    result = sync(home, nyse().close_of(world.session) + timedelta(hours=5), lambda _: None)
    assert not result.is_degraded
    assert result.remarks[0].startswith("Set aside AAA1: Alpaca does not accept that symbol.")


def test_another_400_blames_no_symbol(home, world):
    world.faults = {"/v2/stocks/bars": 400}
    assert "answered 400" in synced(home, world)["bars"]
    assert world.counts()["/v2/stocks/bars"] == 1
