"""The one trading day, for replays and paper homes alike: entries, fills, exits and the close.

Each step looks at the ledger, the broker and the clock, and does what is due now. None remembers
anything, so any of them may run at any time, twice, or after any crash. At a real-time broker the
steps are spread over the day. A simulator has only daily bars, so `play` runs them in one go.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from itertools import takewhile
from typing import Literal, Protocol

from agency_assets.compliance.cards import ASKED_AGAIN
from agency_assets.compliance.notices import last_control, report_day, tell
from agency_assets.core.broker import Broker, BrokerFrozenError, Connection, Simulation
from agency_assets.core.calendar import nyse
from agency_assets.core.money import dollars
from agency_assets.core.operations import Level, Operations, day_ends
from agency_assets.core.plain_words import signed_percent
from agency_assets.core.records import Entry, Position
from agency_assets.execution.account import breaks
from agency_assets.execution.account.adoption import adopt_resting_entries, recover_exits
from agency_assets.execution.account.book import Book, unprotected
from agency_assets.execution.account.break_alerts import BreakAlerts
from agency_assets.execution.account.marks import closing_mark, late_mark
from agency_assets.execution.account.orders import live_stop
from agency_assets.execution.account.reconcile import catch_up
from agency_assets.execution.day.approver import Approver
from agency_assets.execution.entries.fills import Fills
from agency_assets.execution.entries.order_gate import OrderGate
from agency_assets.execution.entries.pricing import Pricing
from agency_assets.execution.exits.exit_orders import ExitOrders
from agency_assets.execution.exits.exit_rules import Sale
from agency_assets.execution.exits.monitor import Monitor
from agency_assets.execution.planning.proposals import Proposal
from agency_assets.portfolio.session_context import SessionContext

Step = Literal["request_approvals", "place_orders", "follow_fills", "manage_exits", "closing_exits", "close_day"]
_PAUSES_FOR_THE_BROKER = 20


class Plans(Protocol):
    def context(self, session: date) -> SessionContext:
        """Under today's policy, so that an exclusion acts at once. It never fails, since exits need it."""

    def proposals(self, session: date) -> list[Proposal]: ...

    def closes(self, session: date) -> dict[str, float]:
        """Empty until that session's bars have arrived."""


class Switch(Protocol):
    def level(self) -> Level: ...

    def trip(self, cause: str, level: Level) -> None: ...


@dataclass
class TradingDay:
    book: Book
    """The account in the ledger, with the clock."""
    connection: Connection
    approver: Approver
    plans: Plans
    switch: Switch
    operations: Operations = field(default_factory=Operations)
    unfrozen_broker: Broker | None = None
    """The one exception to a freeze goes through this: putting back a stop that we had just cancelled."""

    def __post_init__(self) -> None:
        book, (broker, quotes, _, account_id, *_) = self.book, self.connection
        self.pause = self.connection.pause
        self.broker, self._can, self._is_pinned_account = broker, broker.capabilities, False
        self.gate = OrderGate(book, broker, quotes, self.approver.signer, self.switch.level)
        self.pricing = Pricing(book, broker, quotes, self.gate, account_id, not self.approver.answers_at_once)
        self.exits = ExitOrders(book, broker, account_id)
        self.fills = Fills(book, broker, quotes, self.exits)
        self.monitor = Monitor(book, self.connection, self.exits, self._consents)
        self.alerts = BreakAlerts(book, broker, self.pause, lambda cause: self.switch.trip(cause, Level.NO_ENTRIES))

    def run(self, step: Step) -> None:
        with suppress(BrokerFrozenError):
            getattr(self, step)()
        if self.unfrozen_broker and self._has_sales_under_way and self.switch.level() is Level.FROZEN:
            with suppress(BrokerFrozenError):  # With another account's keys, nothing at all is written.
                self.catch_up()
                self._put_stops_back(ExitOrders(self.book, self.unfrozen_broker, self.connection.account_id))

    def _put_stops_back(self, exits: ExitOrders) -> None:
        for _ in range(_PAUSES_FOR_THE_BROKER):
            for ticker in list(self.book.positions):
                if position := self.book.positions.get(ticker):
                    exits.put_stop_back(position)
            if not self._has_sales_under_way or not nyse().is_open(self._now):
                return
            self.pause()

    def play(self, simulation: Simulation, session: date) -> None:
        simulation.open_session(session)
        self._review(is_close=False)
        if self.approver.answers_at_once:
            self.propose_entries()
        simulation.run_to_close()
        if self.book.open_entries:
            self._settle()
        self._review(is_close=True)
        self._mark()

    def request_approvals(self) -> None:
        is_stopped = self.switch.level() > Level.RUNNING
        self.approver.lapse(is_stopped=is_stopped)
        # A dry run buys when the day is played, at its open, as a replay does.
        if not is_stopped and self._takes_entries and not self.operations.is_dry_run:
            self.propose_entries()

    def propose_entries(self) -> None:
        """A person sees only what the gate would pass now. Anything else is recorded as unsent, with the reason."""
        for proposal in self.plans.proposals(self.book.session):
            earlier = self.book.ledger.last_of_trace(Entry, proposal.plan.trace_id)
            if earlier and earlier.block_reason != ASKED_AGAIN:
                continue
            self.connection.make_room()
            self.catch_up()
            order = self.pricing.price(proposal, self.context, self.approver.awaited_orders())
            if isinstance(order, Entry):
                continue
            if approval := self.approver.ask_to_buy(order, proposal, self.context.policy):
                self.gate.place(order, approval, self.context, proposal.is_verified)
                self._settle()

    def place_orders(self) -> None:
        """One at a time, so that a partial fill is protected before the next order is checked."""
        for order, approval in self.approver.later_approvals():
            self.connection.make_room()
            self.catch_up()
            planned = {proposal.plan.trace_id for proposal in self.plans.proposals(order.session)}
            self.gate.place(order, approval, self.context, order.trace_id in planned)
            with suppress(BrokerFrozenError):
                self.follow_fills()

    def follow_fills(self) -> None:
        # The one reprice needs quotes, so at a simulator an entry rests for the day unless it is halted.
        may_act = self._can.is_real_time or self.switch.level() >= Level.HALTED
        if may_act and (self.book.open_entries or self._has_sales_under_way):
            self.catch_up()
            self._finish(self._settle())
        is_watching = self._can.is_real_time and self.book.positions and nyse().is_open(self._now)
        if is_watching and self.alerts.has_just_lost_a_stop():
            self._review_with_alerts(self._is_closing)

    def manage_exits(self) -> None:
        if self._can.is_real_time and not self._is_closing:
            self._review_with_alerts(is_close=False)

    def closing_exits(self) -> None:
        if self._can.is_real_time and self._is_closing:
            self._review_with_alerts(is_close=True)

    def close_day(self) -> None:
        if simulation := self.connection.simulation:
            self._play_arrived_sessions(simulation)
            return
        is_over = self._now >= day_ends(self.book.session)
        # A missed session waits for its bars, but not beyond the end of today.
        missed = list(takewhile(lambda session: is_over or self.plans.closes(session), self.book.missed_sessions))
        if not (is_over or missed):
            return
        self.catch_up()
        with suppress(BrokerFrozenError):
            self._finish(self._settle(), waits_after_hours=True)
        self._book_splits()
        breaks.book_rounding(self.book, self.broker)
        self.alerts.agreement()
        if missed:
            self._mark_late(missed)
        if is_over:
            self._mark()

    def _mark_late(self, missed: list[date]) -> None:
        book = self.book
        for session in missed:
            mark = late_mark(book, self.broker, self.plans.closes(session), self.plans.context(session))
            with book.ledger.transaction():
                book.save_risk(mark.risk, f"the late mark of {session}")
                book.save_mark(mark)
        days = f"{missed[0]}" + f" to {missed[-1]}" * (len(missed) > 1)
        text = f"The close was missed on {days}, and is now marked: NAV {dollars(mark.nav_usd)}."
        tell(book.ledger, self._now, f"late_mark/{missed[-1]}", text, is_alert=False)

    def _play_arrived_sessions(self, simulation: Simulation) -> None:
        book = self.book
        if last := simulation.last_playable_session({*book.positions, *book.open_entries}):
            for session in nyse().between(nyse().shift(book.last_mark.session, 1) if book.last_mark else last, last):
                self.play(simulation, session)

    @property
    def context(self) -> SessionContext:
        return self.plans.context(self.book.session)

    @property
    def _now(self) -> datetime:
        return self.book.clock.now()

    @property
    def _takes_entries(self) -> bool:
        session, mark = self.book.session, self.book.last_mark
        if not self._can.is_real_time and (mark is None or mark.session != nyse().shift(session, -1)):
            return False  # An order would meet the bars of the day that has yet to be played.
        return self.operations.entries_open(session) <= self._now < self.operations.closing_begins(session)

    @property
    def _is_closing(self) -> bool:
        return nyse().is_open(self._now) and self._now >= self.operations.closing_begins(self.book.session)

    @property
    def _has_sales_under_way(self) -> bool:
        return bool(self.book.selling)

    def _is_flattening(self, level: Level) -> bool:
        """The file alone sells nothing: that takes the operator's confirmed order."""
        order = last_control(self.book.ledger, "flatten", "resume") if level is Level.FLATTENING else None
        return order is not None and order.action == "flatten" and order.at <= self._now

    def _consents(self, position: Position, sale: Sale) -> bool:
        """A simulator plays a day after its close, when nobody could answer in time."""
        return not self._can.is_real_time or self.approver.may_sell(position, sale, self.context.policy)

    def catch_up(self) -> None:
        # Not a cached_property, whose lock would make every thread wait for this call.
        self._is_pinned_account = self._is_pinned_account or self.broker.account().id == self.connection.account_id
        if not self._is_pinned_account:
            cause = "the keys belong to another account than this home's"
            self.switch.trip(cause, Level.FROZEN)
            key = f"wrong_account/{self.book.session}"
            tell(self.book.ledger, self._now, key, f"Frozen: {cause}.{unprotected(self.book)} Run agency setup.")
            raise BrokerFrozenError
        catch_up(self.book, self.broker)

    def _settle(self) -> bool:
        may_wait = self._can.is_real_time and self._takes_entries and self.switch.level() < Level.HALTED
        return self.fills.settle(timedelta(minutes=self.operations.fill_timeout_minutes) if may_wait else None)

    def _finish(self, has_ending_entry: bool, *, waits_after_hours: bool = False) -> None:
        """A cancel or a sale takes a moment, during which shares have no stop. That is not left to the next tick."""
        if not self._can.is_real_time or self.switch.level() is Level.FROZEN:
            return
        is_open = nyse().is_open(self._now)
        self.monitor.resume_sales(is_market_open=is_open)
        for _ in range(_PAUSES_FOR_THE_BROKER if is_open or waits_after_hours else 0):
            if not has_ending_entry and not (is_open and self._has_sales_under_way):
                return
            self.pause()
            has_ending_entry = self._settle()
            self.monitor.resume_sales(is_market_open=is_open)

    def _book_splits(self) -> None:
        if not self._can.applies_splits:
            breaks.book_splits(self.book, self.broker, self.context)

    def _review_with_alerts(self, is_close: bool) -> None:
        book = self.book
        self.catch_up()
        adopt_resting_entries(book, self.broker)
        with suppress(BrokerFrozenError):  # Protection comes first.
            self._finish(bool(book.open_entries) and self._settle())
        self.connection.make_room()
        self._book_splits()
        for position in [one for one in book.positions.values() if one.ticker not in book.open_entries]:
            if not position.pending_exit and not live_stop(position, self.broker):
                recover_exits(book, self.broker, position)
        self.alerts.stops()
        if self.switch.level() < Level.FROZEN and nyse().is_open(self._now):
            self._review(is_close)
        self.alerts.stops(even_during_a_sale=True)
        # Overnight, a split may reach the account before it can be booked.
        if nyse().is_open(self._now):
            self.alerts.others()
            breaks.book_rounding(book, self.broker)
            self.alerts.agreement()

    def _review(self, is_close: bool) -> None:
        # A freeze must not end the step here: a simulator would keep half a day, and play it again.
        with suppress(BrokerFrozenError):
            if (level := self.switch.level()) is Level.FROZEN:
                self.catch_up()
            else:
                self.monitor.review(self.context, is_close=is_close, is_flattening=self._is_flattening(level))
                self._finish(has_ending_entry=False)

    def _mark(self) -> None:
        book, before, context = self.book, self.book.last_mark, self.context
        if cause := self.approver.why_resume(book.risk, context):
            book.resume(self.broker.nav_usd(), cause)
        mark = closing_mark(book, self.broker, context)
        if self.operations.is_dry_run:
            mark = mark.model_copy(update={"is_dry_run": True})
        benchmark = None
        if context.conditions.mode == "paper":  # Before the transaction, which must not wait for a request.
            benchmark = self._benchmark_since(before.session if before else nyse().shift(mark.session, -1), context)
        with book.ledger.transaction():
            book.save_mark(mark)
            if benchmark:
                report_day(book.ledger, mark, before, self._now, benchmark, self.switch.level())

    def _benchmark_since(self, earlier: date, context: SessionContext) -> str:
        """Its price alone, since a dividend may be reported later."""
        name, session = context.policy.data.benchmark, context.session
        then, now = (self.plans.closes(day).get(name) for day in (earlier, session))
        if not (then and now):
            then, now = map(self.connection.closes(name, earlier, session).get, (earlier, session))
        if not (then and now):
            return f"{name}: unknown, as its close has not arrived."
        splits = context.splits_between(name, earlier + timedelta(days=1), session)
        return f"{name}: {signed_percent(now * math.prod(split.ratio for split in splits) / then - 1)}."
