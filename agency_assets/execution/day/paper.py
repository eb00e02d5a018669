"""Runs the steps of a paper home's trading day, one at a time, and tells whether one has anything to do."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime
from typing import NamedTuple

from agency_assets.compliance.approval import Signer
from agency_assets.core.broker import SIMULATOR_STATE, Broker, BrokerFrozenError, OrderRequest
from agency_assets.core.calendar import nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Level, Operations
from agency_assets.core.records import Mark, Opening
from agency_assets.execution.account import breaks
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.marks import closing_mark
from agency_assets.execution.day.approval_requests import Operator
from agency_assets.execution.day.approver import DryRunApprover
from agency_assets.execution.day.trading_day import Step, TradingDay
from agency_assets.execution.day.write_guard import WouldActError, dry_ledger, dry_switch, guarded_broker, refuse_to_act
from agency_assets.execution.planning.stored_plans import StoredPlans, conditions_for_exits
from resources.brokers.factory import paper_broker
from resources.runtime import clock
from resources.runtime.logs import log
from resources.runtime.pacing import WATCHING, OverBudgetError, Pace
from resources.storage import locks
from resources.storage.home import Home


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
        opening = home.ledger.last(Opening)
        return Operations.model_validate({"broker": opening.broker if opening else "simulated"})


@contextmanager
def trading_day_of(home: Home) -> Iterator[TradingDay]:
    require_paper(home)
    with locks.TRADING.held(home.root):
        day = _trading_day(home, is_dry=False)
        simulation = day.connection.simulation
        if simulation:  # Its step is mirrored only at the end, too late to hold an entry.
            home.ledger.update_mirror()
        # The simulator's state lies in the ledger's database, so both change together or not at all.
        with home.ledger.transaction() if simulation else nullcontext():
            yield day
            if simulation:
                home.ledger.remember(SIMULATOR_STATE, simulation.save())


def perform(home: Home, step: Step) -> None:
    before, _ = home.ledger.head()
    try:
        with trading_day_of(home) as day:
            day.run(step)
    finally:
        for row in home.ledger.rows(after=before):
            log(home.root, "recorded", job=step, kind=row.kind, seq=row.seq, session=row.session, trace_id=row.trace_id)


def is_due(home: Home, step: Step) -> bool:
    """Runs the step itself, up to the first thing that it would change."""
    try:
        _trading_day(home, is_dry=True).run(step)
    except (WouldActError, OverBudgetError):  # A job may wait where a dry run may not.
        return True
    return False


def _trading_day(home: Home, is_dry: bool) -> TradingDay:
    def unless_frozen(request: object = None, *_: object) -> None:
        is_entry = isinstance(request, OrderRequest) and request.order_class == "bracket"
        if home.kill_switch.level() >= (Level.NO_ENTRIES if is_entry else Level.FROZEN):
            raise BrokerFrozenError
        if is_dry:
            refuse_to_act()

    def last_close(ticker: str) -> float | None:
        return plans.context(book.session).facts(ticker).last_price

    operations, conditions = operations_for_exits(home), conditions_for_exits(home)
    plans, policy = StoredPlans(home, conditions), conditions.policy
    pace = Pace(home.root, WATCHING, may_wait=False) if is_dry else Pace(home.root)
    connection = paper_broker(home, operations, policy.simulation, last_close, pace)
    ledger = dry_ledger(home.ledger) if is_dry else home.ledger
    book = Book(ledger, connection.clock, policy.risk.reentry_cooldown_sessions)
    operator = Operator(book, signer_of(home), operations)
    return TradingDay(
        book,
        connection._replace(broker=guarded_broker(connection.broker, unless_frozen)),
        DryRunApprover(connection.clock, operator) if operations.is_dry_run else operator,
        plans,
        dry_switch(home.kill_switch) if is_dry else home.kill_switch,
        operations,
        guarded_broker(connection.broker, refuse_to_act) if is_dry else connection.broker,
    )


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
        breaks.open_account(book, broker, home.operations().broker)
        book.save_mark(closing_mark(book, broker, StoredPlans(home, conditions).context(session)))
