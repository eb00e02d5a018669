"""The loopback providers, serving the history that a home has imported. Statements, news and quotes stay invented."""

from collections import defaultdict
from datetime import date, timedelta
from typing import NamedTuple

from tests.support.fake_providers import FakeProviders
from tests.support.homes import sql

_ANNOUNCED, _QUARTER_IS_REPORTED_AFTER = timedelta(days=14), timedelta(days=35)


class Bar(NamedTuple):
    open: float
    high: float
    low: float
    close: float
    volume: int


class History(NamedTuple):
    bars: dict[tuple[str, date], Bar]
    """As traded, to the cent."""
    splits: list[tuple[str, date, float]]
    dividends: list[tuple[str, date, float]]
    releases: list[tuple[str, date]]
    vix: list[tuple[date, float]]

    @property
    def tickers(self):
        return sorted({ticker for ticker, _ in self.bars})


def read_history(home, tickers, first, last):
    """Of those tickers that have a bar on each session on which any of them has one."""
    span = f"date between '{first}' and '{last}'"
    days, bars = defaultdict(int), {}
    for ticker, day, *prices, volume in sql(
        home, f"select ticker, date, open, high, low, close, volume from bars where {span} and ticker in {(*tickers,)}"
    ):
        days[ticker] += 1
        bars[ticker, day] = Bar(*(round(price, 2) for price in prices), int(volume))
    whole = tuple(ticker for ticker, count in days.items() if count == max(days.values()))
    near = f"ticker in {whole} and date between '{first - timedelta(days=400)}' and '{last + timedelta(days=60)}'"
    return History(
        {key: bar for key, bar in bars.items() if key[0] in whole},
        sql(home, f"select ticker, date, ratio from splits where {near}"),
        sql(home, f"select ticker, date, amount from dividends where {near}"),
        sql(home, f"select distinct ticker, date from earnings where {near} order by date"),
        sql(home, f"select date, close from vix where {span} order by date"),
    )


class HistoricalProviders(FakeProviders):
    def __init__(self, history, session):
        super().__init__(history.tickers, session)
        self.history, self.calendar = history, history.releases
        self.whole_bars = {key: bar[:4] for key, bar in history.bars.items()}

    def _answer(self, path, query, headers):
        answer = super()._answer(path, query, headers)
        if path != "/vix.csv":
            return answer
        rows = (f"{day:%m/%d/%Y}{f',{close}' * 4}\n" for day, close in self.history.vix if day <= self.session)
        return "DATE,OPEN,HIGH,LOW,CLOSE\n" + "".join(rows)

    def close(self, ticker, day):
        return self.history.bars[ticker, day].close

    def _bars(self, path, query):
        page = super()._bars(path, query)
        for ticker, bars in (page["bars"] or {}).items():
            for bar in bars:
                bar["v"] = self.history.bars[ticker, date.fromisoformat(bar["t"][:10])].volume
        return page

    def _actions(self, path, query):
        def announced(actions, size, **more):
            return [
                {"symbol": ticker, "ex_date": str(day), "process_date": str(day), size: amount, **more}
                for ticker, day, amount in actions
                if day <= self.session + _ANNOUNCED
            ]

        self.actions = {
            "forward_splits": announced(self.history.splits, "new_rate", old_rate=1),
            "cash_dividends": announced(self.history.dividends, "rate"),
        }
        return super()._actions(path, query)

    def _reports(self, cik):
        days = [day for ticker, day in self.history.releases if ticker == self.tickers[cik - 1] and day <= self.session]
        return [(day - _QUARTER_IS_REPORTED_AFTER, day) for day in days[-12:]]
