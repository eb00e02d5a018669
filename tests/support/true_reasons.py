"""What really happened in the simulated world, and whether it bears out a sale's reason. It asks no exit rule."""

from datetime import datetime, timedelta
from typing import NamedTuple

from agency_assets.core.calendar import NEW_YORK, nyse
from tests.support.scripted_paper import moment
from tests.support.scripted_replay import USUAL_FACTS

_A_CENT, _FEES = 0.0201, 0.0001
"""A cent after a split is two before it."""


class Split(NamedTuple):
    at: datetime
    is_applied: bool
    is_known: bool
    earlier_prices: dict
    """Of the orders that the broker rescaled."""
    false_loss_usd: float


class Truth:
    """Prices are those of the shares as they were bought, before any split that the broker applied."""

    def __init__(self, market, exits, risk):
        self._market, self._exits, self._risk = market, exits, risk
        self.releases, self.splits, self.lost_stops = {}, {}, []
        self._prices, self._drawdowns, self._mark = [], [], float(market.equity)

    def _nav(self):
        return float(self._market.equity) + sum(one.false_loss_usd for one in self.splits.values())

    def observe(self):
        now = self._market.now()
        self._prices += [(now, one, price * self.ratio(one, now)) for one, price in self._market.prices.items()]
        self._drawdowns.append((now, 1 - self._nav() / self._mark))

    def set_mark(self):
        self._mark = max(self._mark, self._nav())

    def split(self, ticker, is_applied, is_known, keeps_orders):
        """Nobody can tell an unknown split that the broker has not applied from a fall, so that loss counts."""
        market = self._market
        rescaled = {one.id: one.price for one in market.working(ticker) if keeps_orders}
        loss = market.positions[ticker] * market.prices[ticker] / 2 * (is_known and not is_applied)
        self.splits[ticker] = Split(market.now(), is_applied, is_known, rescaled, loss)
        if not keeps_orders:
            self.lost_stops.append((ticker, market.now()))

    def ratio(self, ticker, at):
        split = self.splits.get(ticker)
        return 2 if split and split.is_applied and at >= split.at else 1

    def price_of(self, order):
        earlier = self.splits[order.symbol].earlier_prices if order.symbol in self.splits else {}
        return earlier.get(order.id, order.price * self.ratio(order.symbol, order.created_at))

    def last_price_of(self, order):
        """The broker rounds an order that it rescales."""
        is_rescaled = order.symbol in self.splits and order.id in self.splits[order.symbol].earlier_prices
        return order.price * 2 if is_rescaled else self.price_of(order)

    def reasons_for(self, sale, stop_refusals):
        """Every reason that had become true when the broker got this order."""
        own = [one for one in self._market.orders if one.symbol == sale.symbol]
        first_stop, *_ = stops = [self.price_of(one) for one in own if one.type == "stop"]
        if sale.is_manual:
            return {"MANUAL"}
        if sale.type == "limit":
            return {"TAKE_PROFIT"}
        if sale.type == "stop":
            return {"CHANDELIER_STOP" if self.price_of(sale) > first_stop + _A_CENT else "STOP_HIT"}
        buys = [one for one in own if one.side == "buy" and one.filled_qty]
        paid, began, at = (
            sum(one.filled_usd for one in buys) / sum(one.filled_qty for one in buys),
            buys[0].created_at,
            sale.created_at,
        )
        prices = [price for when, ticker, price in self._prices if ticker == sale.symbol and began <= when <= at]
        trail = self._exits.chandelier_mult * USUAL_FACTS.atr
        sessions = nyse().between(began.astimezone(NEW_YORK).date(), at.astimezone(NEW_YORK).date())
        closes = [session for session in sessions if moment(session, "15:30") <= at]
        has_trailed = any(
            price <= max(*stops, max(prices[: n + 1]) - trail) + _A_CENT for n, price in enumerate(prices)
        )
        drawdown = max(loss for when, loss in self._drawdowns if when <= at)
        is_true = {
            "STOP_HIT": min(prices) <= first_stop + _A_CENT,
            "CHANDELIER_STOP": has_trailed and max(*stops, max(prices) - trail) > first_stop,
            "TAKE_PROFIT": max(prices) + _A_CENT >= paid * (1 + self._exits.profit_protection_pct),
            "MAX_HOLD": len(closes) > self._exits.max_hold_trading_days,
            "WEEKEND_GAP": any(session.weekday() == 4 for session in closes[1:]),
            "EARNINGS_RISK": any(self._is_release_near(sale.symbol, session) for session in closes),
            "DRAWDOWN": drawdown + _FEES >= self._risk.reduce_drawdown_pct,
            "SPLIT_RISK": (split := self.splits.get(sale.symbol)) and split.is_known and split.at <= at,
            "NO_SERVER_STOP": any(one == sale.symbol and when <= at for one, when in self.lost_stops + stop_refusals),
        }
        return {reason for reason, holds in is_true.items() if holds}

    def _is_release_near(self, ticker, session):
        if (release := self.releases.get(ticker)) is None:
            return False
        window = timedelta(hours=self._exits.earnings_exit_window_hours)
        return moment(release, "09:30") - moment(session, "16:00") <= window or release <= nyse().shift(session, 1)
