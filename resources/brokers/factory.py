"""The one place where a broker is made."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import TYPE_CHECKING, NamedTuple, cast

from agency_assets.core.broker import SIMULATOR_STATE, Connection, Quote
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Operations
from agency_assets.core.policy.trading import SimulationPolicy
from agency_assets.core.protocols import Lake, Ledger
from agency_assets.core.records import Opening
from resources.brokers.historical_bars import HistoricalBars
from resources.brokers.simulator import ACCOUNT_ID, SimulatedBroker
from resources.providers.settings import ProviderSettings
from resources.runtime import clock
from resources.runtime.pacing import Pace
from resources.runtime.secrets import Secrets
from resources.storage.home import Home

if TYPE_CHECKING:
    from resources.brokers.alpaca import AlpacaBroker


def alpaca_broker(settings: ProviderSettings, secrets: Secrets, pace: Pace | None = None) -> "AlpacaBroker":
    from resources.brokers.alpaca import AlpacaBroker  # Its SDK is slow to import.

    return AlpacaBroker(settings, secrets, pace=pace)


def simulator(
    lake: Lake, ledger: Ledger, policy: SimulationPolicy, last_session: date, bars: HistoricalBars | None = None
) -> Connection:
    """It goes on from the account that the ledger keeps, if there is one."""
    broker = SimulatedBroker(bars or HistoricalBars(lake, last_session), policy, ledger.recall(SIMULATOR_STATE))
    return Connection(broker, broker, broker, ACCOUNT_ID, broker)


def paper_broker(
    home: Home, operations: Operations, policy: SimulationPolicy, last_close: Callable[[str], float | None], pace: Pace
) -> Connection:
    """The one that operations.yaml names."""
    opening = home.ledger.last(Opening)
    if operations.broker == "simulated":
        if opening:
            raise AgencyError("This home is pinned to an Alpaca account. Set broker: alpaca in operations.yaml.")
        connection = simulator(home.lake, home.ledger, policy, nyse().last_closed(clock.now()))
        (waiting := cast(SimulatedBroker, connection.broker)).wait_for_bars(clock.now())
        return connection._replace(quotes=_LastCloses(waiting, last_close))
    from resources.brokers.alpaca import AlpacaQuotes

    if opening is None:
        raise AgencyError("No Alpaca account is pinned to this home yet. Run agency setup.")
    settings, max_age = home.provider_settings(with_ranges=False), timedelta(seconds=operations.max_quote_age_seconds)
    quotes, prices = (AlpacaQuotes(settings, home.secrets, max_age, None, pace, spreads) for spreads in (True, False))
    broker = alpaca_broker(settings, home.secrets, pace)
    return Connection(
        broker, quotes, clock, opening.account_id, None, prices, lambda: pace.wait(1), pace.make_room, prices.closes
    )


class _LastCloses(NamedTuple):
    """They stand in for quotes while the simulator waits for the day's bars."""

    simulator: SimulatedBroker
    last_close: Callable[[str], float | None]

    def quote(self, ticker: str) -> Quote | None:
        if not self.simulator.is_waiting:
            return self.simulator.quote(ticker)
        return Quote(price, price) if (price := self.last_close(ticker)) else None
