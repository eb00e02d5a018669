"""The sweep is the real replay, and a second set of books agrees with it."""

import shutil
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow.compute as pc
import pytest

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.trading import ExitPolicy
from agency_assets.validation import history
from agency_assets.validation.backtest import backtest, prepare_replays, stored_years
from agency_assets.validation.go_no_go import judge
from agency_assets.validation.second_books import SecondBooks, fills_of
from agency_assets.validation.sweep import Replays, stored_sweep
from agency_assets.validation.variants import Configuration, configuration_of, grid
from resources.brokers.simulator import SimulatedBroker
from resources.runtime.cluster import PortableLake
from resources.storage.home import Home
from resources.storage.lake import ParquetLake
from tests.support.homes import load, replay, set_policy, sql

SESSIONS = nyse().between(date(2024, 3, 1), date(2024, 3, 28))
OWN = configuration_of(Policy(), "C")
VARIANTS = [
    Configuration("C", 3, 1.5, 2),
    Configuration("C", 15, 3, 3),
    Configuration("C", 10, 1.5, 3),
    OWN._replace(slippage_bps=100),
    OWN,
]


@pytest.fixture(scope="module")
def replays(demo_data):
    return prepare_replays(demo_data, SESSIONS)


@pytest.fixture(scope="module")
def traded(demo_data, tmp_path_factory):
    """Read-only."""
    replay(home := Home(shutil.copytree(demo_data.root, tmp_path_factory.mktemp("swept") / "home")), *SESSIONS[::19])
    return home


def test_the_grid_is_cs_at_conservative_slippage_and_the_rest_keeps_the_policys_settings():
    found = grid(Policy(exits=ExitPolicy(max_hold_trading_days=4)))
    assert (len(grid(Policy())), len(found), found[0]) == (42, 43, ("C", 4, 2, 2, 20))
    assert [one for one in found if not one.is_of_the_grid] == [
        *((system, 4, 2, 2, 5) for system in "AB"),
        *(("C", 4, 2, 2, bps) for bps in (5, 10, 50, 100)),
    ]


def test_five_variants_have_the_daily_nav_of_a_replay_under_the_same_policy(replays, untraded_home, tmp_path):
    swept = dict(stored_sweep(tmp_path, "any", replays, VARIANTS))
    assert len({found.navs_usd[-1] for found in swept.values()}) == 5
    for (_, hold, stop, target, bps), found in swept.items():
        exits = {"max_hold_trading_days": hold, "initial_stop_atr_mult": stop, "take_profit_r_mult": target}
        set_policy(untraded_home, "exits", **exits)
        set_policy(untraded_home, "simulation", slippage_bps=bps)
        replay(untraded_home, SESSIONS[0], SESSIONS[-1])
        navs = sql(untraded_home, "select nav_usd from position_health order by session")
        assert found.navs_usd.tolist() == [nav for (nav,) in navs]


def test_a_sweep_that_is_cut_short_or_damaged_resumes(replays, tmp_path, monkeypatch):
    cut_short = stored_sweep(tmp_path, "any", replays, VARIANTS[:3])
    first = dict(next(cut_short) for _ in range(2))
    cut_short.close()
    [damaged] = tmp_path.glob("sweeps/any/C-15-*")
    damaged.write_bytes(damaged.read_bytes()[:-200])
    ran, run = [], Replays.run
    monkeypatch.setattr(Replays, "run", lambda self, one, full: ran.append(one) or run(self, one, full))
    whole = dict(stored_sweep(tmp_path, "any", replays, VARIANTS[:3]))
    assert ran == [VARIANTS[1], VARIANTS[0]]
    assert all(np.array_equal(found.run, whole[one].run) for one, found in first.items())


def test_a_buys_undebated_and_b_without_the_personas(replays, traded):
    query = "select ticker, recommendation, screen_rank from screen_result where drop_reason is null and session = '{}'"
    shortlists = sql(traded, query.format(SESSIONS[0]) + " order by 3")
    [(year, _)] = replays.years
    _, [debating] = replays.account(OWN._replace(system="B"))
    debated = {row["ticker"] for row in debating.decisions() if row["session"] == SESSIONS[0]}
    assert debated == {ticker for ticker, _, _ in shortlists[:5]}
    account, [screening] = replays.account(OWN._replace(system="A"))
    bought = {one.ticker for one in account.postings if (one.kind, one.session) == ("buy", SESSIONS[0])}
    assert set() < bought <= {ticker for ticker, said, _ in shortlists if said == "BUY_CANDIDATE"}
    assert screening.decisions() == year.decisions() == []


def test_the_decisions_are_those_that_a_replay_stores(replays, traded):
    _, [year] = replays.account(OWN)
    names = ("session", "ticker", "action", "calibrated_confidence")
    stored = sql(traded, f"select {', '.join(names)} from cio_decision")
    assert sorted(tuple(row[name] for name in names) for row in year.decisions()) == sorted(stored) != []


def test_stored_answers_trade_as_they_did_and_a_debate_that_was_never_stored_is_a_counted_hold(
    replays, traded, tmp_path
):
    def on_stored(home, sessions=SESSIONS):
        years = stored_years(home.lake, sessions, home.policy())
        return Replays(PortableLake(home.lake), [(year.prepared, year.policy) for year in years])

    same = on_stored(traded).run(OWN)
    assert (same.navs_usd.tolist(), same.unstored.tolist()) == (replays.run(OWN).navs_usd.tolist(), [0, 0])

    with_gap = on_stored(traded, SESSIONS[:3] + SESSIONS[8:]).run(OWN)
    in_gap = with_gap.fills[np.isin(with_gap.fills["session"], np.array(SESSIONS[3:8], "M8[D]"))]
    assert (len(with_gap.navs_usd), set(np.sign(in_gap["shares"]))) == (len(SESSIONS), {-1})

    home = Home(shutil.copytree(traded.root, tmp_path / "home"))
    home.lake.writer.write(tables.DECISION, SESSIONS, tables.DECISION.schema.empty_table())
    silent = on_stored(home).run(OWN)
    assert (len(silent.fills), silent.unstored[1] > len(SESSIONS)) == (0, True)


def test_the_second_books_agree_through_splits_dividends_gaps_and_a_delisting(replays, untraded_home):
    home, patient = untraded_home, OWN._replace(holding_sessions=20, stop_atr=6, target_r=9)
    fills, when = replays.run(patient).fills, SESSIONS[3]
    held = [
        name
        for name in dict.fromkeys(fills["ticker"])
        if fills["shares"][(fills["ticker"] == name) & (fills["session"] <= np.datetime64(when))].sum() > 0
        and fills["session"][fills["ticker"] == name][0] < np.datetime64(when)
    ]
    split, spun, gone = held[:3]
    load(home, "splits.csv", f"ticker,date,ratio,kind\n{split},{when},0.7,split\n{spun},{when},1.03,spinoff\n")
    load(home, "dividends.csv", f"ticker,date,amount\n{split},{when},0.125\n{spun},{when},0.3333\n")
    load(home, "companies.csv", f"ticker,name,delisted\n{gone},Gone,{when}\n")
    lake = Silenced(home.lake, {gone: (when, date.max), spun: (when, SESSIONS[4])})
    account, _ = Replays(PortableLake(lake), replays.years).account(patient)
    assert {one.kind for one in account.postings} == {
        "deposit",
        "buy",
        "sell",
        "split",
        "spinoff",
        "dividend",
        "delisting",
    }
    books = SecondBooks(lake, SESSIONS, sorted(home.policy().candidates.reviews))
    assert books.navs_usd(fills_of(account.postings), home.policy().simulation).tolist() == account.navs_usd


class Silenced(ParquetLake):
    """These tickers have no bars between these days."""

    def __init__(self, lake, gaps):
        super().__init__(lake.root)
        self._gaps = gaps

    def known(self, table, *span, **named):
        rows = super().known(table, *span, **named)
        for ticker, (first, last) in self._gaps.items() if table is tables.BARS else ():
            rows = rows.filter((pc.field("ticker") != ticker) | (pc.field("date") < first) | (pc.field("date") > last))
        return rows


@pytest.mark.parametrize(("lost_usd", "outcome"), [("0", "pass"), ("0.01", "fail")])
def test_a_broker_that_loses_a_cent_of_each_sale_fails_the_integrity_gate(
    untraded_home, monkeypatch, lost_usd, outcome
):
    def record(broker, kind, amount, *more, real=SimulatedBroker._record, **named):
        real(broker, kind, amount - Decimal(lost_usd) * (kind == "sell"), *more, **named)

    monkeypatch.setattr(SimulatedBroker, "_record", record)
    monkeypatch.setattr(history, "judgeable_sessions", lambda *_: SESSIONS[:10])
    monkeypatch.setattr(history, "look_ahead_faults", lambda *_: [])
    set_policy(untraded_home, "validation", sweep_holding_sessions=[])
    found = judge(untraded_home, backtest(untraded_home, SESSIONS[9]))
    assert [gate.outcome for gate in found.gate_checks if gate.name == "books_agree"] == [outcome]
    assert (found.finding == "unsound") == (outcome == "fail")
