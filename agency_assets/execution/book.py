"""The account as the ledger has it. Each change is appended before it is believed."""

from collections.abc import Mapping
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from agency_assets.core.broker import Activity, BrokerPosition, Clock
from agency_assets.core.calendar import NEW_YORK, nyse
from agency_assets.core.contracts.account import ExitReason
from agency_assets.core.money import ZERO, tick_nearest, tick_up, worth
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import Entry, Mark, Note, Position, Posting, Record, RiskChange, RiskState
from agency_assets.execution import drawdown
from agency_assets.execution.sizing import Account, Exposure


class Book:
    def __init__(self, ledger: Ledger, clock: Clock, cooldown_sessions: int) -> None:
        self.ledger, self.clock, self._cooldown_sessions = ledger, clock, cooldown_sessions
        posting, change = ledger.last(Posting), ledger.last(RiskChange)
        self.cash_usd = posting.cash_after_usd if posting else ZERO
        self.last_activity_id = posting.activity_id if posting else None
        self.positions = {position.ticker: position for position in ledger.still_open(Position)}
        self.open_entries = {entry.order.ticker: entry for entry in ledger.still_open(Entry)}
        self.last_mark = mark = ledger.last(Mark)
        since_mark = mark.session + timedelta(days=1) if mark else date.min
        self.risk = change.risk if change and change.session >= since_mark else mark.risk if mark else RiskState()
        self.cooldowns = dict(mark.cooldowns) if mark else {}
        self.notes = [note.text for note in ledger.between(Note, since_mark, date.max)]
        for position in ledger.closed_between(Position, since_mark, date.max):
            self._start_cooldown(position)

    @property
    def session(self) -> date:
        return self.clock.now().astimezone(NEW_YORK).date()

    def append(self, record: Record) -> None:
        self.ledger.append(record, self.clock.now())

    def note(self, text: str, trace_id: str | None = None) -> None:
        self.append(Note(session=self.session, trace_id=trace_id, text=text))
        self.notes.append(text)

    def save_entry(self, entry: Entry, **changes: Any) -> Entry:
        entry = entry.model_copy(update=changes | {"session": self.session})
        self.append(entry)
        if entry.is_open:
            self.open_entries[entry.order.ticker] = entry
        else:
            self.open_entries.pop(entry.order.ticker, None)
        return entry

    def save_position(self, position: Position, **changes: Any) -> Position:
        position = position.model_copy(update=changes | {"session": self.session})
        self.append(position)
        if position.is_open:
            self.positions[position.ticker] = position
        else:
            del self.positions[position.ticker]
            self._start_cooldown(position)
        return position

    def save_risk(self, risk: RiskState, cause: str) -> None:
        if risk != self.risk:
            self.append(RiskChange(session=self.session, cause=cause, risk=risk))
            self.risk = risk

    def save_mark(self, mark: Mark) -> None:
        self.append(mark)
        self.last_mark, self.risk, self.cooldowns, self.notes = mark, mark.risk, dict(mark.cooldowns), []

    def _start_cooldown(self, position: Position) -> None:
        self.cooldowns[position.ticker] = nyse().shift(position.session, self._cooldown_sessions)

    def post(self, activity: Activity, exit_reason: ExitReason | None = None) -> None:
        """Books one broker activity: its cash, and its effect on the position that it concerns."""
        position = self._position_for(activity)
        cash = self.cash_usd + activity.amount_usd - activity.cost_usd
        posting = Posting(
            session=self.session,
            trace_id=position.trace_id if position else None,
            activity_id=activity.id,
            kind=activity.kind,
            ticker=activity.ticker,
            qty=activity.qty,
            price=activity.price,
            amount_usd=activity.amount_usd,
            cost_usd=activity.cost_usd,
            cash_after_usd=cash,
            exit_reason=exit_reason,
        )
        with self.ledger.transaction():
            self.append(posting)
            if position:
                self.save_position(position, **_effect(activity, position, exit_reason))
            if activity.kind == "deposit":
                self.save_risk(drawdown.after_deposit(self.risk, activity.amount_usd), "deposit")
        self.cash_usd, self.last_activity_id = cash, activity.id

    def _position_for(self, activity: Activity) -> Position | None:
        position = self.positions.get(activity.ticker or "")
        if activity.kind != "buy":
            return position
        entry = self.open_entries.get(activity.ticker or "")
        if entry is None or entry.bracket_order_id != activity.order_id:
            return None
        return position or _new_position(entry)

    def reserved(self) -> list[Exposure]:
        """The unfilled part of each open buy, at its highest price."""
        orders = [entry.order for entry in self.open_entries.values()]
        bought = {ticker: position.shares_bought for ticker, position in self.positions.items()}
        return [
            Exposure(order.ticker, (order.qty - bought.get(order.ticker, 0)) * order.price_ceiling, order.themes)
            for order in orders
        ]

    def nav_usd(self, held: Mapping[str, BrokerPosition]) -> Decimal:
        return self.cash_usd + sum(worth(position.qty, position.price) for position in held.values())

    def account(self, held: Mapping[str, BrokerPosition]) -> Account:
        """For sizing. A gain since the last close raises no cap until it has been marked."""
        reserved, session = self.reserved(), self.session
        themes = {ticker: position.themes for ticker, position in self.positions.items()}
        exposures = [Exposure(ticker, one.qty * one.price, themes.get(ticker, ())) for ticker, one in held.items()]
        cash = float(self.cash_usd)
        return Account(
            nav_usd=min(cash + sum(one.value_usd for one in exposures), float(self.risk.last_close_nav_usd)),
            cash_usd=cash - sum(one.value_usd for one in reserved),
            exposures=(*exposures, *reserved),
            tier=self.risk.tier,
            is_daily_loss_halt=drawdown.is_halted(self.risk, session),
            cooling_down=[ticker for ticker, until in self.cooldowns.items() if until >= session],
        )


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
        changes |= _rescaled(position, activity.ratio)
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
