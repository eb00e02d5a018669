"""A paper day as duties. Each looks at the ledger, the broker and the clock, and does what is due now.

None remembers anything, so any of them may run at any time, twice, or after any crash.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal, Protocol

from agency_assets.compliance.approval import Signer
from agency_assets.compliance.cards import ASKED_AGAIN, Cards, approval_of
from agency_assets.compliance.notices import last_control, tell
from agency_assets.core.broker import Broker, BrokerFrozenError, Quotes
from agency_assets.core.calendar import nyse
from agency_assets.core.operations import Level, Operations, day_ends
from agency_assets.core.records import Entry, Position
from agency_assets.execution.account import breaks
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.break_alerts import BreakAlerts
from agency_assets.execution.account.reconcile import catch_up
from agency_assets.execution.day.approval_requests import ApprovalRequests
from agency_assets.execution.day.daily_report import mark_and_report
from agency_assets.execution.day.trader import Trader
from agency_assets.execution.exits.exit_rules import Sale
from agency_assets.execution.planning.proposals import Proposal
from agency_assets.portfolio.session_context import SessionContext

Step = Literal["request_approvals", "place_orders", "follow_fills", "manage_exits", "closing_exits", "close_day"]
_PAUSES_FOR_THE_BROKER = 20


class Plans(Protocol):
    def context(self, session: date) -> SessionContext:
        """Under today's policy, so that an exclusion acts at once. It never fails, since exits need it."""

    def proposals(self, session: date) -> list[Proposal]: ...


class Switch(Protocol):
    def level(self) -> Level: ...

    def trip(self, cause: str, level: Level) -> None: ...


@dataclass
class Duties:
    book: Book
    broker: Broker
    quotes: Quotes
    signer: Signer
    account_id: str
    plans: Plans
    switch: Switch
    operations: Operations
    pause: Callable[[], None]
    """Gives the broker half a second."""

    def __post_init__(self) -> None:
        self.cards, self._is_pinned_account = Cards(self.book.ledger), False
        self.watch = BreakAlerts(
            self.book, self.broker, self.pause, lambda cause: self.switch.trip(cause, Level.NO_ENTRIES)
        )
        self.trader = Trader(
            self.book, self.broker, self.quotes, self.signer, self.account_id, self.switch.level, self._consents
        )
        self.approval_requests = ApprovalRequests(self.book, self.cards, self.trader.entries, self.operations)

    def do(self, step: Step) -> None:
        with suppress(BrokerFrozenError):
            getattr(self, step)()

    @property
    def _now(self) -> datetime:
        return self.book.clock.now()

    @property
    def context(self) -> SessionContext:
        return self.plans.context(self.book.session)

    @property
    def _takes_entries(self) -> bool:
        session = self.book.session
        return self.operations.entries_open(session) <= self._now < self.operations.closing_begins(session)

    @property
    def is_flattening(self) -> bool:
        """The file alone sells nothing: that takes the operator's confirmed order."""
        if self.switch.level() is not Level.FLATTENING:
            return False
        order = last_control(self.book.ledger, "flatten", "resume")
        return order is not None and order.action == "flatten" and order.at <= self._now

    def _require_pinned_account(self) -> None:
        # Not a cached_property, whose lock would make every thread wait for this call.
        self._is_pinned_account = self._is_pinned_account or self.broker.account().id == self.account_id
        if self._is_pinned_account:
            return
        cause = "the keys belong to another account than this home's"
        self.switch.trip(cause, Level.FROZEN)
        tell(self.book.ledger, self._now, f"wrong_account/{self.book.session}", f"Frozen: {cause}. Run agency setup.")
        raise BrokerFrozenError

    def _catch_up(self) -> None:
        self._require_pinned_account()
        catch_up(self.book, self.broker)

    def request_approvals(self) -> None:
        is_stopped = self.switch.level() > Level.RUNNING
        self.cards.lapse(
            self._now, "kill_switch" if is_stopped else "away" if self.approval_requests.is_operator_away else None
        )
        if is_stopped or not self._takes_entries:
            return
        for proposal in self.plans.proposals(self.book.session):
            earlier = self.book.ledger.last_of_trace(Entry, proposal.plan.trace_id)
            if earlier is None or earlier.block_reason == ASKED_AGAIN:
                self._catch_up()
                self.approval_requests.ask_to_buy(proposal, self.context)

    def place_orders(self) -> None:
        approved = self.cards.open("approved")
        for card in approved:
            if card.order:
                self._catch_up()
                planned = {proposal.plan.trace_id for proposal in self.plans.proposals(card.session)}
                self.trader.gate.place(card.order, approval_of(card), self.context, card.trace_id in planned)
            self.cards.mark_used(card, self._now)
        if approved:
            self.follow_fills()

    def follow_fills(self) -> None:
        if not self.book.open_entries and not self._has_sales_under_way:
            return
        self._catch_up()
        self._finish(self._settle())

    def _settle(self) -> bool:
        may_wait = self._takes_entries and self.switch.level() < Level.HALTED
        return self.trader.fills.settle(timedelta(minutes=self.operations.fill_timeout_minutes) if may_wait else None)

    @property
    def _has_sales_under_way(self) -> bool:
        return any(position.pending_exit for position in self.book.positions.values())

    def _finish(self, has_ending_entry: bool, *, waits_after_hours: bool = False) -> None:
        """A cancel or a sale takes a moment, during which shares have no stop. That is not left to the next tick."""
        if self.switch.level() is Level.FROZEN:
            return
        is_open = nyse().is_open(self._now)
        self.trader.monitor.resume_sales(is_market_open=is_open)
        for _ in range(_PAUSES_FOR_THE_BROKER if is_open or waits_after_hours else 0):
            if not has_ending_entry and not (is_open and self._has_sales_under_way):
                return
            self.pause()
            has_ending_entry = self._settle()
            self.trader.monitor.resume_sales(is_market_open=is_open)

    def manage_exits(self) -> None:
        if not self._is_closing:
            self._review(is_close=False)

    def closing_exits(self) -> None:
        if self._is_closing:
            self._review(is_close=True)

    @property
    def _is_closing(self) -> bool:
        return nyse().is_open(self._now) and self._now >= self.operations.closing_begins(self.book.session)

    def _review(self, is_close: bool) -> None:
        self._catch_up()
        self.watch.stops()
        breaks.book_splits(self.book, self.broker, self.context)
        if self.switch.level() < Level.FROZEN:
            has_ending_entry = self._settle()
            if nyse().is_open(self._now):
                self.trader.monitor.review(self.context, is_close=is_close, is_flattening=self.is_flattening)
            self._finish(has_ending_entry)
        self.watch.stops(even_during_a_sale=True)
        # Overnight, a split may reach the account before it can be booked.
        if nyse().is_open(self._now):
            self.watch.others()
            self.watch.agreement()

    def _consents(self, position: Position, sale: Sale) -> bool:
        return self.approval_requests.may_sell(position, sale, self.context.policy)

    def close_day(self) -> None:
        if self._now < day_ends(self.book.session):
            return
        self._catch_up()
        with suppress(BrokerFrozenError):
            self._finish(self._settle(), waits_after_hours=True)
        breaks.book_splits(self.book, self.broker, self.context)
        breaks.book_rounding(self.book, self.broker)
        self.watch.agreement()
        mark_and_report(self.book, self.broker, self.context)
