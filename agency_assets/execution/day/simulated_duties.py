"""A paper day without a broker: orders rest until the day's bars have arrived, and the day is then played through."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime

import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.broker import BrokerFrozenError, Simulation
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.operations import Level
from agency_assets.core.protocols import Lake
from agency_assets.core.records import Position
from agency_assets.execution.account.book import Book
from agency_assets.execution.day.daily_report import mark_and_report
from agency_assets.execution.day.trading_day import Duties
from agency_assets.execution.exits.exit_rules import Sale


def last_complete_session(book: Book, lake: Lake, last_bar: date, now: datetime) -> date:
    """A session waits for the bars of its holdings and orders, but only until the next plan is due."""
    last = min(nyse().on_or_before(last_bar), nyse().last_closed(now))
    if now < as_of(nyse().shift(last, 1)) and (needed := {*book.positions, *book.open_entries}):
        priced = lake.known(tables.BARS, nyse().close_of(last), last)["ticker"]
        return last if needed <= set(pc.unique(priced).to_pylist()) else nyse().shift(last, -1)
    return last


@dataclass
class SimulatedDuties(Duties):
    simulation: Simulation
    last_playable_session: Callable[[], date | None]

    @property
    def _takes_entries(self) -> bool:
        mark = self.book.last_mark
        return mark is not None and mark.session == nyse().shift(self.book.session, -1) and super()._takes_entries

    def follow_fills(self) -> None:
        """The one reprice needs quotes, so an entry rests for the day unless it is halted."""
        if self.book.open_entries and self.switch.level() >= Level.HALTED:
            self.trader.fills.settle()

    def _review(self, is_close: bool) -> None:
        """Exits happen when the day is played through."""

    def _consents(self, _position: Position, _sale: Sale) -> bool:
        """By then, nobody could answer in time."""
        return True

    def close_day(self) -> None:
        if (last := self.last_playable_session()) is None:
            return
        first = nyse().shift(self.book.last_mark.session, 1) if self.book.last_mark else last
        for session in nyse().between(first, last):
            self.simulation.open_session(session)
            self._play(is_close=False)
            self.simulation.run_to_close()
            self._play(is_close=True)
            mark_and_report(self.book, self.broker, self.context)

    def _play(self, is_close: bool) -> None:
        self._catch_up()
        if is_close:
            self.trader.fills.settle()
        # A freeze must not end the job here: the simulator would keep half a day, and play it again.
        if self.switch.level() < Level.FROZEN:
            with suppress(BrokerFrozenError):
                self.trader.monitor.review(self.context, is_close=is_close, is_flattening=self.is_flattening)
