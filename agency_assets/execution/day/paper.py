"""Runs a paper home's duties, one at a time, and tells whether one has anything to do."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from agency_assets.compliance.approval import Signer
from agency_assets.core.broker import Broker, BrokerFrozenError
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Level, Operations
from agency_assets.core.records import Mark, Opening
from agency_assets.execution.account import breaks
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.marks import closing_mark
from agency_assets.execution.day.simulated_duties import SimulatedDuties
from agency_assets.execution.day.simulator import SimulatorQuotes, last_playable_session, waiting_simulator
from agency_assets.execution.day.trading_day import Duties, Step
from agency_assets.execution.day.write_guard import WouldActError, dry_ledger, dry_switch, guarded_broker, refuse_to_act
from agency_assets.execution.planning.stored_plans import StoredPlans, conditions_for_exits
from resources.brokers.simulator import ACCOUNT_ID, STATE_KEY, SimulatedBroker
from resources.runtime import clock
from resources.runtime.logs import log
from resources.storage import locks
from resources.storage.home import Home

if TYPE_CHECKING:
    from resources.brokers.alpaca import AlpacaBroker

_PAUSE_SECONDS = 0.5


def require_paper(home: Home) -> None:
    if home.mode != "paper":
        raise AgencyError(f"This is a {home.mode} home, and that needs a paper home: agency init --mode paper")


def signer_of(home: Home) -> Signer:
    def read() -> bytes:
        if (secret := home.secrets.get("signing_secret")) is None:
            raise AgencyError(f"There is no signing secret in {home.secrets.folder}. Run agency setup.")
        return secret.encode()

    return Signer(read)


def operations_for_exits(home: Home) -> Operations:
    """A file that is being edited must not stop an exit."""
    try:
        return home.operations()
    except AgencyError:
        return Operations(broker="alpaca" if home.ledger.last(Opening) else "simulated")


def alpaca_broker(home: Home) -> "AlpacaBroker":
    from resources.brokers.alpaca import AlpacaBroker

    return AlpacaBroker(home.provider_settings(), home.secrets)


@contextmanager
def duties_of(home: Home) -> Iterator[Duties]:
    require_paper(home)
    is_simulated = operations_for_exits(home).broker == "simulated"
    # The simulator's state lies in the ledger's database, so both change together or not at all.
    with locks.TRADING.held(home.root), home.ledger.transaction() if is_simulated else nullcontext():
        duties = _duties(home, is_dry=False)
        yield duties
        if isinstance(duties, SimulatedDuties):
            home.ledger.remember(STATE_KEY, cast(SimulatedBroker, duties.simulation).save())


def perform(home: Home, step: Step) -> None:
    before, _ = home.ledger.head()
    try:
        with duties_of(home) as duties:
            duties.do(step)
    finally:
        for row in home.ledger.rows(after=before):
            log(home.root, "recorded", job=step, kind=row.kind, seq=row.seq, session=row.session, trace_id=row.trace_id)


def is_due(home: Home, step: Step) -> bool:
    """Runs the duty itself, up to the first thing that it would change."""
    try:
        _duties(home, is_dry=True).do(step)
    except WouldActError:
        return True
    return False


def _duties(home: Home, is_dry: bool) -> Duties:
    def unless_frozen() -> None:
        if home.kill_switch.level() is Level.FROZEN:
            raise BrokerFrozenError
        if is_dry:
            refuse_to_act()

    operations, conditions = operations_for_exits(home), conditions_for_exits(home)
    ledger = dry_ledger(home.ledger) if is_dry else home.ledger
    cooldown = conditions.policy.risk.reentry_cooldown_sessions
    plans = StoredPlans(home, conditions, is_at_broker=operations.broker == "alpaca")
    shared: dict[str, Any] = {
        "signer": signer_of(home),
        "plans": plans,
        "switch": dry_switch(home.kill_switch) if is_dry else home.kill_switch,
        "operations": operations,
        "pause": refuse_to_act if is_dry else lambda: time.sleep(_PAUSE_SECONDS),
    }
    opening = home.ledger.last(Opening)
    if operations.broker == "simulated":
        if opening:
            raise AgencyError("This home is pinned to an Alpaca account. Set broker: alpaca in operations.yaml.")
        simulator = waiting_simulator(home, conditions.policy.simulation)
        book = Book(ledger, simulator, cooldown)
        return SimulatedDuties(
            book,
            guarded_broker(simulator, unless_frozen),
            SimulatorQuotes(simulator, plans, book.session),
            account_id=ACCOUNT_ID,
            simulation=simulator,
            last_playable_session=lambda: last_playable_session(home, book),
            **shared,
        )
    from resources.brokers.alpaca import AlpacaQuotes

    if opening is None:
        raise AgencyError("No Alpaca account is pinned to this home yet. Run agency setup.")
    max_age = timedelta(seconds=operations.max_quote_age_seconds)
    quotes = AlpacaQuotes(home.provider_settings(), home.secrets, max_age)
    broker = guarded_broker(alpaca_broker(home), unless_frozen)
    return Duties(Book(ledger, clock, cooldown), broker, quotes, account_id=opening.account_id, **shared)


class _StoppedClock(NamedTuple):
    moment: datetime

    def now(self) -> datetime:
        return self.moment


def pin_account(home: Home, broker: Broker) -> None:
    """Books the account's cash and holdings as they are now, as the close of the last session."""
    with locks.TRADING.held(home.root), home.ledger.transaction():
        if home.ledger.last(Mark):
            raise AgencyError("This home already has an account's history. Use a new home for another account.")
        conditions, session = home.conditions(), nyse().last_closed(clock.now())
        book = Book(home.ledger, _StoppedClock(nyse().close_of(session)), cooldown_sessions=0)
        breaks.open_account(book, broker)
        book.save_mark(closing_mark(book, broker, StoredPlans(home, conditions, is_at_broker=True).context(session)))
