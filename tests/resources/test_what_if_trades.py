"""Shadow trades and research trades end where the same bracket ends at the simulated broker."""

from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from agency_assets.core import tables
from agency_assets.core.bracket import bracket_at
from agency_assets.core.broker import OrderRequest
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.contracts.research import Rule
from agency_assets.core.fill_model import DayBar
from agency_assets.core.money import tick_down
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.trading import SimulationPolicy
from agency_assets.core.spacing import Spacing
from agency_assets.core.suspect_bars import HINDSIGHT, judge_bars
from agency_assets.decision.shadow_cio.outcomes import ShadowTrades
from agency_assets.decision.shadow_cio.proposal import spacings
from agency_assets.market.history import Histories
from agency_assets.market.market import Market
from agency_assets.market.what_if import Exits, follow
from agency_assets.research.backtest import trades_of
from resources.brokers.historical_bars import HistoricalBars
from resources.brokers.simulator import SimulatedBroker

SESSIONS = nyse().between(date(2024, 3, 1), date(2024, 4, 12))
POLICY = SimulationPolicy(starting_cash_usd=10_000_000)
SHARES = 6_000


class Rows:
    """A lake in memory, of AAA and a calm ticker that goes on trading."""

    def __init__(self, prices, volumes=None, splits=(), dividends=(), company=None):
        bars = [
            dict(zip(DayBar._fields, own, strict=True)) | {"date": day, "volume": volume}
            for day, own, volume in zip(SESSIONS, prices, volumes or [1000] * len(prices), strict=False)
        ]
        bars += [one | dict.fromkeys(DayBar._fields, 10) | {"ticker": "CALM", "volume": 1000} for one in bars]
        given = {tables.BARS: bars, tables.SPLITS: splits, tables.DIVIDENDS: dividends}
        given[tables.COMPANIES] = [company] if company else []
        self.rows = {table: self._table(table, rows) for table, rows in given.items()}
        self.rows[tables.SUSPECT_BARS] = judge_bars(*list(self.rows.values())[:3])

    def _table(self, table, rows):
        moment = nyse().close_of if table is tables.BARS else as_of
        known = [{"ticker": "AAA", "available_at": moment(one.get("date", SESSIONS[0]))} | one for one in rows]
        return pa.Table.from_pylist(known, table.schema)

    def known(self, table, moment, since=None):
        rows = self.rows[table].filter(pc.field("available_at") <= moment)
        return rows.filter(pc.field("date") >= since) if since else rows


def eventful(seed):
    """A walk with gaps, days without trades, a wrong bar, a split or spin-off, a dividend, and often an ending."""
    rng, count = np.random.default_rng(seed), len(SESSIONS)
    path = rng.choice([0.8, 12, 150]) * np.exp(rng.normal(0, 0.015, 4 * count).cumsum()).reshape(count, 4)
    prices, volumes = path.round(4), np.where(rng.random(count) < 0.1, 0, 1000)
    split, paid, wrong, last = rng.integers(3, count - 3, 4)
    kind, ratio = [("split", 2.0), ("split", 1.5), ("split", 0.1), ("spinoff", 1.25)][rng.integers(4)]
    prices[split:] /= ratio
    dividend = {"date": SESSIONS[paid], "amount": round(prices[paid, 0] / 100, 4)}
    prices[wrong] *= rng.choice([0.1, 100])
    company = None
    if cause := [None, "failure", "takeover"][rng.integers(3)]:
        volumes[last:] = 0
        company = {"delisted": nyse().shift(SESSIONS[last], int(rng.choice([-1, 0, 4, 60]))), "delisting_cause": cause}
    splits = [{"date": SESSIONS[split], "ratio": ratio, "kind": kind}]
    return Rows(prices.tolist(), volumes.tolist(), splits, [dividend], company)


class Sold(NamedTuple):
    day: date
    price: float
    net_return: float


def at_the_broker(lake, first, exits, limit=None):
    broker = SimulatedBroker(HistoricalBars(lake, SESSIONS[-1]), POLICY)
    for age, session in enumerate(SESSIONS[SESSIONS.index(first) : -1]):
        broker.open_session(session)
        if not age:
            if not (quote := broker.quote("AAA")):
                return None
            opening, paid = quote.price, min(quote.price, limit or quote.price)
            levels = exits.spacing.levels(paid)
            broker.submit(OrderRequest("entry", "bracket", "AAA", SHARES, paid, *levels))
        broker.run_to_close()
        if broker.positions() and exits.trails and (quote := broker.quote("AAA")):
            # Set directly, since the broker refuses a new stop above the close, which a resting one may be.
            [stop] = [order for order in broker._orders.working() if order.type == "stop"]
            high = broker._bars.bar("AAA").high if age or paid == opening else max(paid, quote.price)
            stop.price = max(stop.price, tick_down(high * (1 - exits.spacing.stop_pct)))
        if broker.positions() and age == exits.holding_sessions:
            broker.cancel(broker.open_orders()[0].id)
            broker.submit(OrderRequest("exit", "market", "AAA", broker.positions()["AAA"].qty))
        if not broker.positions():
            sales = [one for one in broker.activities(session) if one.kind in ("sell", "delisting")]
            gain = float(broker.account().cash_usd) - float(POLICY.starting_cash_usd)
            return Sold(session, sales[0].price, gain / (SHARES * paid)) if sales else None
    return None


def proposals(sessions, stop=95.0, target=108.0, holding=7, spacing=None):
    levels = {"ticker": "AAA", "reference_price": 100.0, "stop_loss": stop, "target_price": target}
    return pa.Table.from_pylist(
        [levels | {"session": day, "holding_period": holding, "spacing": spacing} for day in sessions]
    )


def test_a_shadow_trade_ends_on_the_day_and_at_the_price_of_the_simulated_broker():
    reasons = set()
    for seed in range(30):
        lake, firsts = eventful(seed), SESSIONS[seed % 5 : -9 : 5]
        market, exits = Market(lake, SESSIONS), Exits(Spacing(1 - 95 / 100, 108 / 100 - 1), 7)
        results = ShadowTrades(market).follow(proposals(firsts), POLICY)
        history = Histories(market, HINDSIGHT).of("AAA")
        for first, ended, net_return in zip(firsts, results.exit_day.tolist(), results.returns, strict=True):
            sold = at_the_broker(lake, first, exits)
            assert ended == (sold and sold.day), (seed, first)
            if sold:
                trade = follow(history, market.window.tolist().index(first), exits, POLICY)
                assert (trade.exit_price, net_return) == (sold.price, pytest.approx(sold.net_return, abs=1e-5))
                reasons.add(trade.exit_reason)
    assert reasons == {"STOP_HIT", "TAKE_PROFIT", "MAX_HOLD", "DELISTED"}


def test_a_research_trade_ends_on_the_day_and_at_the_price_of_the_simulated_broker():
    rule = Rule(entry="below_price", level=1, trailing_stop_pct=0.06, take_profit_pct=0.04, max_hold_sessions=9)
    compared = 0
    for seed in range(30, 60):
        lake = eventful(seed)
        history = Histories(Market(lake, SESSIONS), as_of(SESSIONS[-1])).of("AAA")
        limits = np.append(np.nan, history.prices[:-1, 3])
        for trade in trades_of(rule, history, limits, 0, POLICY):
            first, limit = history.days[trade.entry_row].item(), tick_down(limits.item(trade.entry_row))
            sold = at_the_broker(lake, first, Exits(Spacing(0.06, 0.04), 9, trails=True), limit)
            ended = trade.exit_row and (history.days[trade.exit_row].item(), trade.exit_price)
            assert ended == (sold and sold[:2]), (seed, first)
            compared += 1
    assert compared > 80


@pytest.mark.parametrize("atr", [0.1, 4.0])
@pytest.mark.parametrize(("low", "high", "level"), [(95, 110, "stop_loss_price"), (110, 130, "take_profit_price")])
def test_after_a_gap_a_shadow_trade_has_the_bracket_of_a_real_order_at_the_open(atr, low, high, level):
    lake = Rows([[100] * 4, [110] * 4, [110, high, low, 110], *[[110] * 4] * 3])
    planned, [spacing] = bracket_at(100, atr, Policy()), spacings(pa.table({"atr_14": [atr]}), Policy()).to_pylist()
    proposed = proposals(SESSIONS[1:2], planned.stop_loss_price, planned.take_profit_price, spacing=spacing)
    free = SimulationPolicy(commission_bps=0, slippage_bps=0)
    [made] = ShadowTrades(Market(lake, SESSIONS[5:6])).follow(proposed, free).returns
    assert 110 * (1 + made) == pytest.approx(getattr(bracket_at(110, atr, Policy()), level), abs=1e-3)


def test_a_trade_that_is_followed_for_one_day_ends_at_its_close():
    market = Market(Rows([[100] * 4, [100, 101, 100, 101]]), SESSIONS[2:3])
    history = Histories(market, HINDSIGHT).of("AAA")
    assert follow(history, len(history.days) - 1, Exits(Spacing(0.05), 0), POLICY).exit_price == 101


def outcome(closes, session):
    market = Market(Rows([[close] * 4 for close in closes]), [SESSIONS[session]])
    results = ShadowTrades(market).follow(proposals(SESSIONS[1:2], holding=4), POLICY)
    return results.known_on.tolist()[0], results.exit_day.tolist()[0]


def test_a_wrong_bar_stops_no_shadow_trade():
    assert outcome([100, 100, 100, 10, 100, 100, 100], 7) == (SESSIONS[6], SESSIONS[5])


@pytest.mark.parametrize("bars_stored", [4, 5, 8])
def test_an_exit_on_a_suspect_bar_is_known_only_once_later_bars_have_settled_it(bars_stored):
    closes = [100, 100, 100, 40, 40, 40, 40, 40]
    assert outcome(closes[:bars_stored], 4) == (None, None)
    assert outcome(closes, 8) == (SESSIONS[5], SESSIONS[3])
