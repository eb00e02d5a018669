"""The outside services on a clock that moves only when told to, with what each of them can see of Agency."""

from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from agency_assets.core.calendar import NEW_YORK, nyse
from tests.support.daemon import Receiver
from tests.support.fake_alpaca import FakeAlpaca
from tests.support.fake_telegram import FakeTelegram
from tests.support.month.history import HistoricalProviders
from tests.support.paper_world import PaperWorld

A_REQUEST_TAKES = 0.05
_PRICE_FROM = {"09:30": "open", "11:00": "low", "13:00": "high", "15:00": "close"}


def moment(day, new_york_time):
    return datetime.fromisoformat(f"{day} {new_york_time}").replace(tzinfo=NEW_YORK).astimezone(UTC)


class Message(NamedTuple):
    at: datetime
    channel: str
    text: str


class Gap(NamedTuple):
    """A time in which some of a ticker's shares had no working stop."""

    seconds: float
    ticker: str
    since: datetime


class MeteredAlpaca(FakeAlpaca):
    def __init__(self, world, others=None):
        super().__init__(world.now, others=others)
        self._world, self.arrivals, self.gaps, self._open_gaps = world, [], [], {}

    def _serve(self, handler):
        self._world.sleep(A_REQUEST_TAKES)
        self.arrivals.append(self.now())
        super()._serve(handler)

    @property
    def unprotected(self):
        stopped = dict.fromkeys(self.positions, 0)
        for order in self.working():
            if order.type == "stop" and order.is_active and order.symbol in stopped:
                stopped[order.symbol] += order.left
        return [ticker for ticker, qty in self.positions.items() if stopped[ticker] < qty]

    @property
    def is_busy(self):
        """Stops and targets rest for days; any other order is under way."""
        return any(order.side == "buy" or order.type == "market" for order in self.working())

    def spend(self, seconds, is_counted):
        """Called before the clock moves on by that much."""
        with self._lock:
            self._match()
            self._open_gaps = {ticker: self._open_gaps.get(ticker) for ticker in self.unprotected}
            for ticker, place in self._open_gaps.items():
                if place is None:
                    self._open_gaps[ticker] = place = len(self.gaps)
                    self.gaps.append(Gap(0, ticker, self.now()))
                self.gaps[place] = self.gaps[place]._replace(seconds=self.gaps[place].seconds + seconds * is_counted)

    def move_to(self, ticker, price):
        """Through every price between, so that a stop or a target on the way fills at its own."""
        start = self.prices[ticker]
        levels = [
            one.price for one in self.working(ticker) if one.price and (start - one.price) * (one.price - price) > 0
        ]
        for level in (*sorted(levels, reverse=price < start), price):
            self.set_price(ticker, level)


class _Telegram(FakeTelegram):
    def __init__(self, receive):
        super().__init__()
        self._receive = receive

    def _sendmessage(self, request):
        sent = super()._sendmessage(request)
        self._receive("telegram", request["text"])
        return sent


class _AlertAddress(Receiver):
    def __init__(self, receive):
        super().__init__()
        self._receive = receive

    def _serve(self, handler):
        super()._serve(handler)
        self._receive("address", self.messages[-1])


class MonthWorld(PaperWorld):
    """Each day's prices stand at its open, then its low, its high and its close: the order that a replay assumes."""

    def __init__(self, folder, history, sessions):
        self.folder, self.root, self._servers = folder, folder / "home", ExitStack()
        self.history, self.sessions, self.inbox, self.is_asleep = history, sessions, [], False
        self._now, before = moment(sessions[0], "07:00"), nyse().shift(sessions[0], -1)
        self.providers = HistoricalProviders(history, before)
        self.alpaca = MeteredAlpaca(self, others=self.providers)
        self.telegram, self.address = _Telegram(self._receive), _AlertAddress(self._receive)
        self._tickers = history.tickers
        self.alpaca.prices |= {ticker: history.bars[ticker, before].close for ticker in self._tickers}
        self._moves = [(moment(day, time), day, name) for day in sessions for time, name in _PRICE_FROM.items()]

    def __enter__(self):
        self._servers.enter_context(self.address)
        return super().__enter__()

    def _receive(self, channel, text):
        self.inbox.append(Message(self._now, channel, text))

    @property
    def price_moves(self):
        return [at for at, _, _ in self._moves]

    def now(self):
        return self._now

    def sleep(self, seconds):
        end = self._now + timedelta(seconds=seconds)
        while self._now < end:
            next_move = self._moves[0][0] if self._moves else end
            until = min(end, next_move, self._now + timedelta(seconds=0.25) if self.alpaca.is_busy else end)
            is_counted = not (self.is_asleep or self.alpaca.is_key_revoked)
            self.alpaca.spend((until - self._now).total_seconds(), is_counted)
            self._now = until
            if self._moves and self._moves[0][0] <= until:
                self._move_prices(*self._moves.pop(0)[1:])
        self.providers.session = nyse().last_closed(self._now)

    def _move_prices(self, day, name):
        prices = {ticker: getattr(self.history.bars[ticker, day], name) for ticker in self._tickers}
        if name != "open":
            for ticker, price in prices.items():
                self.alpaca.move_to(ticker, price)
            return
        self.alpaca.prices |= prices  # All at once, or an order would meet yesterday's price at today's open.
        for ticker, ex_date, _ in self.history.splits:
            if ex_date == day:
                self.alpaca.split(ticker, 1)  # The bars are as traded, so the price has fallen already.
        for ticker, price in prices.items():
            self.alpaca.set_price(ticker, price)
