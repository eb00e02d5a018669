import json
from datetime import date
from functools import partial
from types import SimpleNamespace

import dagster as dg
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.account import Holding, OtherHolding
from agency_assets.core.contracts.attribution import StageReturn
from agency_assets.core.errors import AgencyError, CheckFailedError
from agency_assets.core.policy.trading import ExitPolicy, SimulationPolicy
from agency_assets.core.records import Mark, MissedSplit, Posting
from agency_assets.execution.day.paper import perform
from agency_assets.ingest.sync.steps import sync
from agency_assets.lab.attribution import positions, rules, stages, study, wording
from agency_assets.lab.attribution.bridge import bridge_fault, bridge_of
from agency_assets.lab.attribution.paths import Paths
from agency_assets.lab.attribution.positions import Account, Books
from agency_assets.lab.attribution.store import stored_bridge_fault
from agency_assets.lab.attribution.study import Attributor
from tests.pipeline.test_dagster import materialize
from tests.support.daemon import buy
from tests.support.homes import replay, set_policy, sql
from tests.support.paper_world import TUESDAY, WEDNESDAY

DAYS = nyse().between(date(2024, 3, 4), date(2024, 3, 7))
NOTHING = dict.fromkeys(["benchmark", "idle_cash", "universe", "selection", "sizing", "exits", "costs"], 0)


class Market:
    """Closes of the day before and of three sessions. Each session opens at the close before, after any split."""

    def __init__(self, splits=(), dividends=(), companies=(), **closes):
        ratios = {(one["ticker"], one["date"]): one["ratio"] for one in splits}
        bars = [
            {"ticker": ticker, "date": day, "high": 999.0, "low": 1.0, "close": close, "volume": 1}
            | {"open": own[max(row - 1, 0)] / ratios.get((ticker, day), 1)}
            for ticker, own in closes.items()
            for row, (day, close) in enumerate(zip(DAYS, own, strict=False))
        ]
        self.closes = closes
        self.rows = {tables.BARS: bars, tables.SPLITS: splits, tables.DIVIDENDS: dividends, tables.COMPANIES: companies}
        self.paths = Paths(self, DAYS[0], DAYS[-1], SimulationPolicy())
        self.is_tradable = np.tile(np.array(self.paths.tickers) != "SPY", (len(DAYS), 1))

    def known(self, table, *_):
        return table.from_dicts(list(self.rows.get(table, ())))


def flow(row, kind, usd, ticker=None, qty=0, reason=None, cost=0, is_own=True):
    where = {"session": DAYS[row], "traded_on": DAYS[row], "trace_id": ticker if is_own else None, "ticker": ticker}
    return Posting.model_construct(**where, kind=kind, qty=qty, amount_usd=usd, cost_usd=cost, exit_reason=reason)


def books_of(market, *flows, unmarked=(), missed=()):
    """Of an account that is opened with $1,000. Each position's planned last day is the last session."""
    flows, marks = [flow(1, "deposit", 1000), *flows], []
    for row in (row for row in (1, 2, 3) if row not in unmarked):
        so_far = [one for one in flows if one.session <= DAYS[row]]
        held, others = [], []
        for trace, ticker in {(one.trace_id, one.ticker) for one in so_far if one.ticker}:
            if qty := sum(one.qty for one in so_far if (one.trace_id, one.ticker) == (trace, ticker)):
                fields = {"ticker": ticker, "qty": qty, "value_usd": qty * market.closes[ticker][row]}
                own = Holding.model_construct(**fields, trace_id=trace, max_hold_exit_date=DAYS[3])
                held.append(own) if trace else others.append(OtherHolding(**fields))
        nav = sum(one.amount_usd - one.cost_usd for one in so_far) + sum(one.value_usd for one in held + others)
        marks.append(Mark.model_construct(session=DAYS[row], nav_usd=nav, holdings=held, other_holdings=others))
    return Books(marks, flows, {}, missed)


def explain(market, *flows, first=1, **options):
    account = Account(books_of(market, *flows, **options), market.paths, DAYS[first], DAYS[3])
    universe = market.paths.legs(market.is_tradable)
    sales = list(rules.held_on(account, market.paths, universe))
    found = bridge_of(account, market.paths, market.paths.legs_of("SPY"), universe, sales)
    assert bridge_fault([step.usd for step in found.steps], account.profit_usd) is None
    prices = {one.rule: one for one in rules.rule_prices(sales, account)}
    return SimpleNamespace(steps={step.name: step.usd for step in found.steps}, prices=prices, bridge=found)


def test_each_step_equals_the_sum_done_by_hand():
    # The universe makes 5 %, nothing and 10 %; the benchmark 2 %, nothing and nothing.
    market = Market(SPY=[100, 102, 102, 102], A=[100, 120, 120, 144], B=[100, 90, 90, 90])
    buys = flow(1, "buy", -400, "A", 4, cost=1), flow(1, "buy", -200, "B", 2, cost=1)
    found = explain(market, *buys, flow(2, "sell", 240, "A", -2, "WEEKEND_GAP", cost=1))
    # Held on, A makes 176 and B -20. In the universe their dollars make 20 + 48 and 10 + 18.
    assert found.steps == {
        "benchmark": 20,
        "idle_cash": -8,
        "universe": 600 * 0.05 + 420 * 0.1 - 12,
        "selection": 300 * 108 / 400 - 300 * 48 / 200,
        "sizing": (108 - 48) - 9,
        "exits": -(48 - 24),
        "costs": -3,
    }
    trim = found.prices["WEEKEND_GAP"]
    assert (trim.trims, trim.forgone_usd, trim.points, trim.beyond_universe_usd, trim.low_usd) == (1, 48, 4.8, 24, None)


@pytest.mark.parametrize("unmarked", [(), (2,)])
def test_a_fully_invested_account_in_a_market_that_moves_as_one_has_only_the_benchmark(unmarked):
    market = Market(**{ticker: [100, 110, 99, 120] for ticker in ("SPY", "A", "B")})
    found = explain(market, flow(1, "buy", -700, "A", 7), flow(1, "buy", -300, "B", 3), unmarked=unmarked)
    assert found.steps == NOTHING | {"benchmark": 200}
    assert (found.bridge.compounding_usd, found.bridge.mean_exposure > 0.9) == (0, True)


@pytest.mark.parametrize(("price", "idle"), [(110, -100), (99, -210)])
def test_leaving_such_a_market_at_an_open_or_a_close_is_only_idle_cash(price, idle):
    market = Market(**{ticker: [100, 110, 99, 120] for ticker in ("SPY", "A", "B")})
    found = explain(market, flow(1, "buy", -1000, "A", 10), flow(2, "sell", 10 * price, "A", -10, "STOP_HIT"))
    assert found.steps == NOTHING | {"benchmark": 200, "idle_cash": idle}
    assert found.prices["STOP_HIT"].forgone_usd == -idle


def test_an_account_in_cash_loses_the_benchmark_and_a_deposit_counts_from_its_open():
    found = explain(Market(SPY=[100, 110, 110, 121], A=[9] * 4), flow(3, "deposit", 500), flow(2, "adjustment", -7))
    assert found.steps == NOTHING | {"benchmark": 210 + 50, "idle_cash": -260, "costs": -7}
    assert found.bridge.compounding_usd == -10.7


def test_a_range_that_begins_with_open_positions_takes_them_at_their_last_close():
    market = Market(SPY=[100] * 4, A=[100, 200, 220, 220], B=[100, 100, 90, 90])
    found = explain(market, flow(1, "buy", -400, "A", 4, cost=5), flow(1, "buy", -100, "B", 1), first=2)
    assert found.steps == NOTHING | {"selection": 80 - 10}


@pytest.mark.parametrize(("kind", "qty", "usd"), [("split", 4, 0), ("spinoff", 0, 200)])
def test_a_split_or_spin_off_moves_no_step_whether_held_or_sold_before(kind, qty, usd):
    action = {"ticker": "A", "date": DAYS[2], "ratio": 2, "kind": kind}
    market = Market([action], SPY=[100] * 4, A=[100, 100, 50, 50], B=[100] * 4)
    trades = flow(1, "buy", -800, "A", 8), flow(1, "sell", 400, "A", -4, "WEEKEND_GAP")
    found = explain(market, *trades, flow(2, kind, usd, "A", qty))
    assert (found.steps, found.prices["WEEKEND_GAP"].forgone_usd) == (NOTHING, 0)


def test_a_dividend_counts_for_the_universe_the_pick_and_the_shares_that_were_sold():
    market = Market(dividends=[{"ticker": "A", "date": DAYS[2], "amount": 2}], SPY=[9] * 4, A=[100] * 4, B=[100] * 4)
    trades = flow(1, "buy", -800, "A", 8), flow(1, "sell", 400, "A", -4, "WEEKEND_GAP")
    found = explain(market, *trades, flow(2, "dividend", 8, "A"), flow(2, "withholding", -1, "A"))
    assert found.steps == NOTHING | {"universe": 4, "selection": 8, "exits": -4, "costs": -1}


def test_shares_that_were_sold_before_a_failure_would_have_shared_its_loss():
    failed = {"ticker": "A", "delisted": DAYS[2], "delisting_cause": "failure"}
    market = Market(companies=[failed], SPY=[100] * 4, A=[100, 100], B=[100] * 4)
    trades = flow(1, "buy", -800, "A", 8), flow(1, "sell", 400, "A", -4, "WEEKEND_GAP")
    found = explain(market, *trades, flow(2, "delisting", 280, "A", -4))
    assert found.steps == NOTHING | {"universe": -60, "selection": -120, "exits": 60}
    assert [one.forgone_usd for one in found.prices.values()] == [-120, None]


def test_other_peoples_trades_and_a_missed_split_have_a_step_of_their_own():
    action = {"ticker": "A", "date": DAYS[2], "ratio": 2, "kind": "split"}
    market = Market([action], SPY=[100] * 4, A=[100, 100, 50, 50], B=[100, 100, 100, 130])
    market.is_tradable[:, market.paths.column["B"]] = False
    missed = MissedSplit(session=DAYS[2], trace_id="A", ticker="A", ex_date=DAYS[2], ratio=2, false_loss_usd=200)
    flows = flow(1, "buy", -400, "A", 4), flow(2, "buy", -100, "B", 1, cost=1, is_own=False)
    assert explain(market, *flows, missed=[missed]).steps == NOTHING | {"other": 29 - 200}


def test_a_sale_whose_price_the_bars_contradict_is_not_followed():
    market = Market(SPY=[100] * 4, A=[100] * 4)
    found = explain(market, flow(1, "buy", -400, "A", 4), flow(2, "sell", 40, "A", -4, "STOP_HIT"))
    assert found.prices["STOP_HIT"].forgone_usd is None


def entry(ticker, **fields):
    order = SimpleNamespace(session=DAYS[1], ticker=ticker, is_override=fields.pop("is_override", False))
    order.exit_plan = ExitPolicy(weekend_reduction_pct=0.75)
    blank = {"filled_qty": 0, "avg_fill_price": None, "block_reason": None, "approved_by": None}
    return SimpleNamespace(order=order, **blank | fields)


@pytest.mark.parametrize(
    ("mode", "price", "excess"), [("replay", 100, -0.1), ("replay", 90, 0.05), ("paper", 100, 0.05)]
)
def test_a_pick_made_after_the_open_is_not_judged_on_the_move_before_it(mode, price, excess):
    market = Market(SPY=[100] * 4, A=[100, 80, 88, 88], B=[100] * 4)
    bought = entry("A", filled_qty=1, avg_fill_price=price, is_override=True, approved_by="the operator")
    picks = stages.entry_picks([bought, entry("B", block_reason="rejected")], market.paths, mode)
    account = Account(books_of(market), market.paths, DAYS[1], DAYS[3])
    rows = stages.stage_returns(picks, market.is_tradable, market.paths, account)
    found = {one.name: one.excess_return for one in rows if one.horizon == 1}
    expected = {"fills": excess, "overrides": excess, "rejected": -0.05, "universe": None, "unanswered": None}
    assert found == pytest.approx(expected)
    assert "too few sessions" in wording.of_stages(rows)


def test_a_cut_entry_is_priced_at_its_full_size():
    market = Market(SPY=[100] * 4, A=[100, 110, 110, 110])
    account = Account(books_of(market, flow(1, "buy", -100, "A", 1)), market.paths, DAYS[1], DAYS[3])
    [case] = rules.cut_entries(account, [SimpleNamespace(trace_id="A", cuts="cut_for_weekend")], {"A": entry("A")})
    assert (case.amount_usd, case.forgone_usd) == (300, 30)


@pytest.fixture(scope="module")
def attributor(demo_history):
    return Attributor(demo_history)


def test_the_demos_bridge_agrees_with_its_tables(attributor, demo_history):
    found = attributor.attribute()
    steps = {step.name: step.usd for step in found.bridge}
    [(nav, costs, sales)] = sql(
        demo_history,
        "select (select arg_max(nav_usd, session) from position_health), sum(cost_usd), "
        "count(distinct (session, ticker, exit_reason)) filter (kind in ('sell', 'delisting')) from cash_flows",
    )
    assert list(steps) == list(NOTHING)
    assert (sum(steps.values()), found.profit_usd, steps["costs"]) == pytest.approx((*[nav - 100_000] * 2, -costs))
    early = sum(one.beyond_universe_usd or 0 for one in found.exits if one.rule != "MAX_HOLD")
    assert early == pytest.approx(-steps["exits"], abs=0.1)
    assert sum(one.count for one in found.exits if one.rule.isupper()) == sales
    assert "unrecorded" not in [one.limit for one in found.sizing]
    assert any(one.shrunk_at_entry for one in found.sizing)


def test_two_halves_have_the_profit_of_the_whole(attributor):
    halves = attributor.attribute(last=date(2024, 3, 12)), attributor.attribute(date(2024, 3, 13))
    assert sum(one.profit_usd for one in halves) == pytest.approx(attributor.attribute().profit_usd, abs=0.001)


def test_a_personas_excess_return_equals_a_query_of_the_bars(attributor, demo_history):
    frame = pd.DataFrame([dict(one) for one in attributor.attribute().stages if one.horizon == 1])
    expected = sql(
        demo_history,
        """with returns as (
            select session, ticker, close / open - 1 - avg(close / open - 1) over (partition by session) as excess
            from feature_snapshot join bars using (ticker)
            where date = session and tradability_status = 'OK' and volume > 0
            and (ticker, date) not in (select (ticker, date) from suspect_bars where verdict in ('wrong', 'undecided'))
        ), votes as (select session, ticker, unnest(persona_votes, recursive := true) from screen_result)
        select persona, avg(excess) from (
            select persona, avg(excess) as excess from votes join returns using (session, ticker)
            where signal = 'buy' group by persona, session
        ) group by 1""",
    )
    personas = frame[(frame.kind == "persona") & (frame.picks > 0)]
    assert dict(zip(personas.name, personas.excess_return, strict=True)) == pytest.approx(dict(expected))


def test_a_lost_fill_fails_the_bridge(attributor, monkeypatch):
    apply = positions._apply
    monkeypatch.setattr(positions, "_apply", lambda held, one, row: one.kind == "sell" or apply(held, one, row))
    with pytest.raises(CheckFailedError, match="The bridge adds up to"):
        attributor.attribute()


def test_bad_ranges_and_gaps_in_the_benchmark_are_refused(attributor, monkeypatch):
    with pytest.raises(AgencyError, match="is after --to"):
        attributor.attribute(DAYS[1], DAYS[0])
    with pytest.raises(AgencyError, match="no closed session"):
        attributor.attribute(date(2030, 1, 1))
    monkeypatch.setattr(study.Paths, "has_bars", lambda self, _: np.arange(len(self.sessions)) // 6 != 9)
    with pytest.raises(AgencyError, match="has no bar on"):
        attributor.attribute()


def test_a_home_that_never_traded_says_what_to_do(agency, empty_home):
    assert "Nothing has been traded" in agency("--home", empty_home.root, "attribution").err


def test_the_views_follow_the_history_and_their_check_finds_a_cent(agency, traded_home):
    home, stored = traded_home, "select round(sum(usd), 2) from attribution_bridge"
    found = json.loads(agency("--home", home.root, "attribution", "--json").out)
    assert sql(home, stored) == [(found["profit_usd"],)]
    assert found["conclusion"][0] in next(home.reports_folder.glob("attribution-*.html")).read_text()
    assert stored_bridge_fault(home) is None

    steps = home.lake.everything(tables.BRIDGE)
    usd = pa.array([one + 0.01 * (not n) for n, one in enumerate(steps["usd"].to_pylist())])
    home.lake.replace(tables.BRIDGE, steps.set_column(steps.column_names.index("usd"), "usd", usd))
    assert (
        not materialize(home, dg.AssetSelection.checks_for_assets(tables.BRIDGE.name), None)
        .get_asset_check_evaluations()[0]
        .passed
    )

    attributor = Attributor(home)
    attributor.attribute()
    replay(home, DAYS[0], DAYS[3])
    assert [home.lake.row_count(table) for table in tables.ATTRIBUTION_TABLES] == [0] * 4
    assert attributor.attribute().first_session == DAYS[0]
    result = materialize(home, tables.BRIDGE.name, None)
    assert [check.passed for check in result.get_asset_check_evaluations()] == [True]
    set_policy(home, "data", benchmark="NONE")
    with pytest.raises(AgencyError, match="NONE, which has no bar"):
        attributor.attribute()


def test_a_paper_session_is_explained_once_its_bars_have_arrived(planned):
    buy(planned)
    planned.set_time(TUESDAY, "16:25")
    perform(planned.home, "close_day")
    attributor = Attributor(planned.home)
    assert "but the bars end on" in attributor.attribute().caveats[0]
    with pytest.raises(AgencyError, match="has no bar on"):
        attributor.attribute(last=TUESDAY)
    planned.set_time(WEDNESDAY, "08:01")
    sync(planned.home, planned.now(), lambda _: None)
    found = attributor.attribute()
    assert found.profit_usd == round(float(planned.home.ledger.last(Mark).nav_usd) - found.deposits_usd, 2)
    assert sum(one.filled for one in found.sizing) == 1


@pytest.mark.parametrize(("p_value", "verdict"), [(0.024, "that may be luck."), (0.001, "rank still stands out.")])
def test_a_large_t_on_few_sessions_does_not_stand_out_among_many_groups(p_value, verdict):
    row = partial(StageReturn.model_construct, kind="stage", horizon=5, high=-0.1)
    others = [row(name="cio", low=-1, high=1, t_stat=0, p_value=1)] * 11
    assert wording.of_stages([row(name="rank", low=-1, t_stat=-3.1, p_value=p_value), *others]).endswith(verdict)
