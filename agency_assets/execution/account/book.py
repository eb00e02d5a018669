"""The account as the ledger has it. Each change is appended before it is believed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from agency_assets.core.broker import Activity, BrokerOrder, BrokerPosition, Clock
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.account import ExitReason, OtherHolding
from agency_assets.core.money import ZERO, tick_nearest, tick_up, worth
from agency_assets.core.operations import day_ends
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import (
    Control,
    Entry,
    Mark,
    Note,
    Opening,
    Position,
    Posting,
    Record,
    RiskChange,
    RiskState,
)
from agency_assets.portfolio import drawdown
from agency_assets.portfolio.gates import Exposure
from agency_assets.universe.flags import open_flags

_LATE_ACTIVITIES = timedelta(days=7)
"""A broker may list a dividend or fee days after its date."""


class Book:
    def __init__(self, ledger: Ledger, clock: Clock, cooldown_sessions: int) -> None:
        self.ledger, self.clock, self._cooldown_sessions = ledger, clock, cooldown_sessions
        posting, change = ledger.last(Posting), ledger.last(RiskChange)
        self.cash_usd = posting.cash_after_usd if posting else ZERO
        self.positions = {position.ticker: position for position in ledger.still_open(Position)}
        self.selling = {ticker for ticker, position in self.positions.items() if position.pending_exit}
        """The positions with a sale under way."""
        self.open_entries = {entry.order.ticker: entry for entry in ledger.still_open(Entry)}
        self.last_mark = mark = ledger.last(Mark)
        since_mark = mark.session + timedelta(days=1) if mark else date.min
        self.risk = change.risk if change and change.session >= since_mark else mark.risk if mark else RiskState()
        self.cooldowns = dict(mark.cooldowns) if mark else {}
        self.flagged = set(open_flags(ledger))
        self.notes = [note.text for note in ledger.between(Note, since_mark, date.max)]
        for position in ledger.closed_between(Position, since_mark, date.max):
            self._start_cooldown(position)
        self._session_given: tuple[datetime, date, Mark | None] | None = None
        self._posted_through, self._booking_for = posting.session if posting else date.min, date.max
        self._recall_postings()

    def _recall_postings(self) -> None:
        opening = self.ledger.last(Opening)
        self._booked_ids = set(opening.earlier_activity_ids if opening else ())
        self._booked_shares: dict[str | None, int] = defaultdict(int)
        began = [one.entry_session for one in self.positions.values()]
        began += [entry.order.session for entry in self.open_entries.values()]
        for posting in self.ledger.between(
            Posting, min([self.activities_since if self.last_mark else date.min, *began]), date.max
        ):
            self._remember(posting)

    def _remember(self, posting: Posting) -> None:
        self._booked_ids.add(posting.activity_id)
        self._booked_shares[posting.order_id] += abs(posting.qty)

    @property
    def activities_since(self) -> date:
        return (self.last_mark.session if self.last_mark else self.session) - _LATE_ACTIVITIES

    @property
    def is_reconciled(self) -> bool:
        """After a close at which it was not, only the operator's resume makes it so."""
        if self.last_mark is None or self.last_mark.agrees_with_broker:
            return True
        marked = self.last_mark.session
        controls = self.ledger.between(Control, marked, date.max)
        return any(control.action == "resume" and control.at >= day_ends(marked) for control in controls)

    def unbooked(self, activities: Iterable[Activity]) -> list[Activity]:
        """Each once, however often it is listed."""
        booked = self._booked_ids
        return [*{one.id: one for one in activities if one.id not in booked}.values()]

    def booked_shares(self, orders: Iterable[BrokerOrder]) -> int:
        return sum([self._booked_shares.get(order.id, 0) for order in orders])

    @property
    def session(self) -> date:
        """The last one to have opened, or, once that is marked, the next."""
        return self._session_of(self.clock.now())

    def _session_of(self, now: datetime) -> date:
        if (given := (now, self._booking_for, self.last_mark)) != self._session_given:
            opened, mark = min(nyse().last_opened(now), self._booking_for), self.last_mark
            self._session = nyse().shift(mark.session, 1) if mark and mark.session >= opened else opened
            self._session_given = given
        return self._session

    @property
    def missed_sessions(self) -> list[date]:
        """Those that have no mark although a later one has opened."""
        return nyse().between(self.last_mark.session, self.session)[1:-1] if self.last_mark else []

    @contextmanager
    def booking_for(self, day: date) -> Iterator[None]:
        """What happened in a missed session is booked in it, unless a later one has postings already."""
        self._booking_for = max(nyse().on_or_after(day), self._posted_through) if self.last_mark else date.max
        try:
            yield
        finally:
            self._booking_for = date.max

    def append(self, record: Record) -> None:
        self.ledger.append(record, self.clock.now())

    def note(self, text: str, trace_id: str | None = None) -> None:
        if text not in self.notes:
            self.append(Note(session=self.session, trace_id=trace_id, text=text))
            self.notes.append(text)

    def save_entry(self, entry: Entry, **changes: Any) -> Entry:
        entry = entry.changed(self._session_of(now := self.clock.now()), changes)
        self.ledger.append(entry, now)
        if entry.is_open:
            self.open_entries[entry.order.ticker] = entry
        else:
            self.open_entries.pop(entry.order.ticker, None)
        return entry

    def save_position(self, position: Position, **changes: Any) -> Position:
        position = position.changed(self._session_of(now := self.clock.now()), changes)
        self.ledger.append(position, now)
        ticker = position.ticker
        self.selling.discard(ticker)
        if position.is_open:
            self.positions[ticker] = position
            if position.pending_exit:
                self.selling.add(ticker)
        else:
            del self.positions[ticker]
            self._start_cooldown(position)
        return position

    def save_risk(self, risk: RiskState, cause: str) -> None:
        if risk is not self.risk and risk != self.risk:
            self.append(RiskChange(session=self.session, cause=cause, risk=risk))
            self.risk = risk

    def resume(self, nav: Decimal, cause: str) -> None:
        self.save_risk(drawdown.resumed(self.risk, nav), cause)
        self.note(cause)

    def save_mark(self, mark: Mark) -> None:
        self.append(mark)
        self.last_mark, self.risk, self.cooldowns, self.notes = mark, mark.risk, dict(mark.cooldowns), []

    def _start_cooldown(self, position: Position) -> None:
        self.cooldowns[position.ticker] = nyse().shift(position.session, self._cooldown_sessions)

    def post(self, activity: Activity, exit_reason: ExitReason | None = None, *, is_own: bool = True) -> None:
        """Books one broker activity: its cash, and its effect on the position that it concerns."""
        position = self.positions.get(activity.ticker or "")
        if position is None and is_own and activity.kind == "buy":
            position = _new_position(self.open_entries[activity.ticker or ""])
        session = self.session
        posting = Posting(
            session=session,
            trace_id=position.trace_id if position and is_own else None,
            activity_id=activity.id,
            order_id=activity.order_id,
            traded_on=activity.day or session,
            kind=activity.kind,
            ticker=activity.ticker,
            qty=activity.qty,
            price=activity.price,
            amount_usd=activity.amount_usd,
            cost_usd=activity.cost_usd,
            cash_after_usd=self.cash_usd + activity.amount_usd - activity.cost_usd,
            exit_reason=exit_reason,
        )
        with self.ledger.transaction():
            self.append(posting)
            if position and is_own:
                self.save_position(position, **_effect(activity, position, exit_reason))
            elif position:
                self.save_position(position, others_qty=position.others_qty + activity.qty)
            if activity.kind == "deposit":
                self.save_risk(drawdown.after_deposit(self.risk, activity.amount_usd), "deposit")
        self.cash_usd, self._posted_through = posting.cash_after_usd, posting.session
        self._remember(posting)

    def reserved(self) -> list[Exposure]:
        """The unfilled part of each open buy, at its highest price."""
        if not (orders := [entry.order for entry in self.open_entries.values()]):
            return []
        bought = {ticker: position.shares_bought for ticker, position in self.positions.items()}
        return [
            Exposure(order.ticker, (order.qty - bought.get(order.ticker, 0)) * order.price_ceiling, order.themes)
            for order in orders
        ]

    def others_among(self, held: Mapping[str, BrokerPosition]) -> list[OtherHolding]:
        """The shares in the account that the agency did not buy."""
        others = []
        for ticker, position in held.items():
            own = self.positions.get(ticker)
            if (qty := position.qty - (own.qty if own else 0)) > 0 or own is None:
                others.append(OtherHolding(ticker=ticker, qty=qty, value_usd=float(worth(qty, position.price))))
        return others


def _new_position(entry: Entry) -> Position:
    order = entry.order
    return Position(
        session=order.session,
        trace_id=order.trace_id,
        ticker=order.ticker,
        themes=order.themes,
        entry_session=order.session,
        max_hold_exit_date=order.max_hold_exit_date,
        exit_plan=order.exit_plan,
        entry_price=0,
        atr_at_entry=order.atr,
        highest_high=0,
        initial_stop_price=order.stop_loss_price,
        stop_price=order.stop_loss_price,
        take_profit_price=order.take_profit_price,
        stop_order_id=entry.sl_leg_id,
        target_order_id=entry.tp_leg_id,
    )


def _effect(activity: Activity, position: Position, exit_reason: ExitReason | None) -> dict[str, Any]:
    qty = position.qty + activity.qty
    changes: dict[str, Any] = {"qty": qty, "costs_usd": position.costs_usd + activity.cost_usd}
    if activity.kind == "buy":
        paid, shares = position.bought_usd - activity.amount_usd, position.shares_bought + activity.qty
        price = float(paid / shares)
        changes |= {"bought_usd": paid, "shares_bought": shares, "entry_price": price, "highest_high": price}
    elif activity.kind in ("sell", "delisting"):
        changes["sold_usd"] = position.sold_usd + activity.amount_usd
    else:
        changes["income_usd"] = position.income_usd + activity.amount_usd
    if activity.ratio != 1:
        changes |= _rescaled(position, activity.ratio) | {"split_on": activity.day}
    if qty <= 0:
        return changes | {"is_open": False, "pending_exit": None, "exit_reason": exit_reason or "DELISTED"}
    if exit_reason and exit_reason not in position.trim_reasons:
        changes["trim_reasons"] = (*position.trim_reasons, exit_reason)
    return changes


def _rescaled(position: Position, ratio: float) -> dict[str, float]:
    return {
        "entry_price": position.entry_price / ratio,
        "atr_at_entry": position.atr_at_entry / ratio,
        "highest_high": position.highest_high / ratio,
        "initial_stop_price": tick_up(position.initial_stop_price / ratio),
        "stop_price": tick_up(position.stop_price / ratio),
        "take_profit_price": tick_nearest(position.take_profit_price / ratio),
    }


def unprotected(book: Book) -> str:
    """A sentence on the shares that, by the ledger, may have no stop at the broker. Empty if there are none."""
    named = [
        f"{one.qty} {ticker}"
        for ticker, one in book.positions.items()
        if one.pending_exit or ticker in book.open_entries
    ]
    return f" These shares may have no stop: {', '.join(named)}." if named else ""
