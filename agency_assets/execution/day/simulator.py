"""The simulated broker of a paper home. Its state lies in the ledger's database, and its prices in the lake."""

from datetime import date

from agency_assets.core import tables
from agency_assets.core.broker import Quote
from agency_assets.core.calendar import nyse
from agency_assets.core.policy.trading import SimulationPolicy
from agency_assets.execution.account.book import Book
from agency_assets.execution.day.simulated_duties import last_complete_session
from agency_assets.execution.day.trading_day import Plans
from resources.brokers.historical_bars import HistoricalBars
from resources.brokers.simulator import STATE_KEY, SimulatedBroker
from resources.runtime import clock
from resources.storage.home import Home


def waiting_simulator(home: Home, policy: SimulationPolicy) -> SimulatedBroker:
    bars = HistoricalBars(home.lake, nyse().last_closed(clock.now()))
    simulator = SimulatedBroker(bars, policy, home.ledger.recall(STATE_KEY))
    simulator.wait_for_bars(clock.now())
    return simulator


def last_playable_session(home: Home, book: Book) -> date | None:
    span = home.lake.span(tables.BARS)
    return last_complete_session(book, home.lake, span[1], clock.now()) if span else None


class SimulatorQuotes:
    """The last closes while the simulator waits for the day's bars, and its own prices once it plays them."""

    def __init__(self, simulator: SimulatedBroker, plans: Plans, session: date) -> None:
        self._simulator, self._plans, self._session = simulator, plans, session

    def quote(self, ticker: str) -> Quote | None:
        if not self._simulator.is_waiting:
            return self._simulator.quote(ticker)
        price = self._plans.context(self._session).facts(ticker).last_price
        return Quote(price, price) if price else None
