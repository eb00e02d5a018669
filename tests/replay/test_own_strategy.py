"""A strategy from its file to its trades."""

import re

import pytest

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Conditions, Policy
from agency_assets.core.policy.strategy import Strategy
from agency_assets.decision.strategy import strategy_hash
from agency_assets.execution.planning.stored_plans import conditions_for_exits
from agency_assets.features.assets import SNAPSHOT, look_ahead_faults
from agency_assets.llm.assets import library_of
from agency_assets.llm.exhibits import exhibits, resolve
from agency_assets.pipeline.batches import new_batch
from agency_assets.reporting.plan import plan_of
from tests.support.homes import analysed, day, replay, sql

FIRST, LAST = day("2024-12-23"), day("2025-01-08")
OWN = """
features:
  Pullback: close / highest(HIGH, 20) - 1
  steady: mean(rank(rsi_14), 10)
rank_by: rank(steady) + rank(-pullback)
personas:
  dip buyer:
    criteria: [{field: pullback, bad: 0, good: -0.01}]
seats:
  bear: {bias: 0, criteria: [{field: pullback, bad: 0, good: -0.01, in_favour: it fell 40 % or so}]}
"""


def write(home, text):
    (home.policy_folder / "strategy.yaml").write_text(text + "\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rank_by: 1 + hihgest(close, 5)", "rank_by, column 5 of '1 + hihgest(close, 5)': hihgest is no function. Did"),
        ("features: {a: 'lag(close, -1)'}", "features.a, column 12"),
        ("rank_by: lag(close, rsi_14)", "needs a plain whole number from 0 to 300"),
        ("rank_by: mean(lag(close, 200), 200)", "span 400 bars"),
        ("rank_by: close.real", "not part of the language"),
        ("rank_by: close ^ 2", "Write a power as **"),
        ("rank_by: (close", "never closed"),
        ("rank_by: trend_state", "no number"),
        ("rank_by: " + "-" * 400 + "close", "levels deep"),
        ("rank_by: " + "1+" * 300 + "1", "601 characters"),
        ("features: {a: b + 1, b: a}", "a -> b -> a"),
        ("features: {RSI_14: close}", "built in"),
        ("features: {f0: close, " + ", ".join(f"f{n + 1}: f{n} + f{n}" for n in range(20)) + "}", "over 500 terms"),
        ("personas: {a: {criteria: [{field: rsi14, bad: 1, good: 2}]}}", "Did you mean rsi_14?"),
        ("personas: {a: {criteria: [{field: rsi_14, bad: 1, good: 1}]}}", "the same number"),
        ("features: {a: mean(close, 5)}", "on a line of its own"),
        ("personas: {}", "at least 1"),
        ("rank_by: momentum_12", "Did you mean momentum_12_1?"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_stops_no_exit(empty_home, text, message):
    write(empty_home, text)
    with pytest.raises(AgencyError, match=f"strategy.yaml: .*{re.escape(message)}"):
        empty_home.require_known_names(empty_home.policy())
    assert conditions_for_exits(empty_home).policy.exits == Policy().exits


def test_the_default_is_written_out_and_is_in_no_hash_and_any_other_is_kept_whole(empty_home):
    assert "revenue grows fast" in (empty_home.policy_folder / "strategy.yaml").read_text()
    default = empty_home.policy()
    assert "strategy" not in default.model_dump()
    write(empty_home, OWN)
    own = empty_home.policy()
    assert strategy_hash(own) != strategy_hash(default)
    assert Conditions.of(own, "replay").policy_hash != Conditions.of(default, "replay").policy_hash
    assert Policy.model_validate_json(own.model_dump_json()) == own
    assert (own.strategy.seats["bear"].bias, own.strategy.seats["bull"]) == (0, Strategy().seats["bull"])


def test_an_own_strategy_trades_explains_itself_and_gives_one_session_the_rows_of_the_replay(untraded_home, agency):
    write(home := untraded_home, OWN)
    assert replay(home, FIRST, LAST) == []
    assert sql(home, "select count(*) > 0 from execution_result where filled_qty > 0") == [(True,)]
    assert sql(home, "select sum(unsupported_claim_count) from debate_thesis") == [(0,)]
    stored = home.lake.read(tables.SNAPSHOT, [day("2025-01-03")])
    assert analysed(home, "2025-01-03") == {row["ticker"]: row for row in stored.to_pylist()}
    [(ticker,), *_] = sql(home, "select ticker from screen_result where session = '2025-01-03' order by screen_rank")
    best = max(stored.to_pylist(), key=lambda row: row["rank_value"] or 0)
    assert analysed(home, "2025-01-03")[ticker]["rank_value"] == best["rank_value"]
    told = agency("why", ticker, "--session", "2025-01-03").out
    assert "pullback = " in told
    assert "rank(steady) + rank(-pullback) = " in told
    [case] = library_of(new_batch(home, [LAST], home.conditions())).on(lambda: stored.slice(0, 1))()
    assert "pullback=" in exhibits(case).snapshot_text()
    assert resolve("Pullback", exhibits(case)).number == stored["own_features"][0][0]["value"].as_py()


def test_a_signal_ranks_only_while_it_is_fresh_and_only_a_named_one_makes_a_session_stale(untraded_home, agency):
    def import_signal(name, dated):
        row = {"ticker": ticker, "date": day(dated), "name": name, "value": 1.0, "source": "test"}
        new = tables.SIGNALS.from_dicts([row | {"available_at": nyse().close_of(day(dated))}])
        home.lake.put({f"signals/{dated[:7]}.parquet": new})

    def stale():
        return new_batch(home, [LAST], home.conditions()).stale(SNAPSHOT)

    home = untraded_home
    ticker = next(name for name, row in analysed(home, "2025-01-02").items() if row["tradability_status"] == "OK")
    write(home, "rank_by: score\nmax_signal_age_days: 3")
    with pytest.raises(AgencyError, match="score is no price"):
        replay(home, day("2025-01-02"), LAST)
    import_signal("score", "2024-12-31")
    assert replay(home, day("2025-01-02"), LAST) == []
    ranked = (
        "select distinct ticker, day(session) from screen_result where drop_reason is distinct from 'no_rank_value'"
    )
    assert sorted(sql(home, ranked)) == [(ticker, 2), (ticker, 3)]
    assert "it has no value of score" in agency("why", ticker, "--session", LAST).out
    assert "rank_by has no value for any" in " ".join(plan_of(home, LAST).alarms)
    rows = home.lake.read(tables.SNAPSHOT, [day("2025-01-02")]).to_pylist()
    assert next(row for row in rows if row["ticker"] == ticker)["signals_available_at"] == nyse().close_of(
        day("2024-12-31")
    )
    rows[0]["signals_available_at"] = nyse().close_of(LAST)
    assert "uses a signal" in next(look_ahead_faults(tables.SNAPSHOT.from_dicts(rows))).detail
    import_signal("another", "2025-01-06")
    assert not stale()
    import_signal("score", "2025-01-06")
    assert stale()
