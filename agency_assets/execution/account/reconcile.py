"""Brings the book up to date with what happened at the broker."""

from datetime import date, timedelta

from agency_assets.core import ids
from agency_assets.core.broker import Activity, Broker, BrokerOrder
from agency_assets.core.contracts.account import ExitReason
from agency_assets.core.money import ZERO, cents
from agency_assets.core.records import Entry, Position, Posting
from agency_assets.execution.account.adoption import (
    adopt_entry,
    adopt_split,
    orders_of_trade,
    reason_in_client_id,
    stop_price_at_fill,
)
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.orders import lineage_ids, own_order_ids

BALANCE_IDS = ("opening", "cash/")
"""How the ids begin of postings that take over the broker's cash, and have no activity."""
_LISTED_WITHIN = timedelta(days=7)


def catch_up(book: Book, broker: Broker) -> None:
    for entry in list(book.open_entries.values()):
        if entry.bracket_order_id is None and (order := broker.order_by_client_id(entry.client_order_id)):
            acknowledge(book, entry, order)
    unbooked = book.unbooked(broker.activities(book.activities_since))
    for place, activity in enumerate(unbooked):
        if activity.day is None:
            _post(activity, unbooked[place:], book, broker)
            continue
        with book.booking_for(activity.day):
            _post(activity, unbooked[place:], book, broker)


def _post(activity: Activity, unbooked: list[Activity], book: Book, broker: Broker) -> None:
    position, entry = book.positions.get(activity.ticker or ""), book.open_entries.get(activity.ticker or "")
    if activity.kind == "buy":
        if not (entry and _is_fill_of(entry, activity, broker)):
            entry = adopt_entry(book, broker, broker.order(activity.order_id)) if activity.order_id else None
        book.post(activity, is_own=entry is not None)
    elif activity.kind == "sell" and position and activity.order_id:
        if not broker.capabilities.applies_splits and activity.price:
            position = adopt_split(book, broker, position, activity.price, unbooked)
        _post_sale(activity, broker.order(activity.order_id), position, book, broker)
    elif activity.kind == "deposit" and _is_in_the_cash_already(activity, unbooked, book, broker):
        book.post(activity._replace(amount_usd=ZERO), is_own=False)
    else:
        book.post(activity, "DELISTED" if activity.kind == "delisting" else None, is_own=position is not None)


def _is_in_the_cash_already(deposit: Activity, unbooked: list[Activity], book: Book, broker: Broker) -> bool:
    """Money can move before it is listed, and so be in a balance that the book has taken over."""
    lately = book.ledger.between(Posting, book.activities_since - _LISTED_WITHIN, date.max)
    if not any(one.kind == "deposit" and one.activity_id.startswith(BALANCE_IDS) for one in lately):
        return False
    gap = broker.account().cash_usd - book.cash_usd - sum(one.amount_usd for one in unbooked)
    return abs(gap + deposit.amount_usd) < abs(gap)


def _is_fill_of(entry: Entry, activity: Activity, broker: Broker) -> bool:
    if activity.order_id == entry.bracket_order_id:
        return True
    order, client_id = entry.order, broker.order(activity.order_id or "").client_order_id
    if ids.is_of_trade(client_id, order.account_id, order.session, order.ticker):
        return True
    return bool(entry.bracket_order_id) and activity.order_id in lineage_ids(broker, entry.bracket_order_id)


def _post_sale(activity: Activity, order: BrokerOrder, position: Position, book: Book, broker: Broker) -> None:
    if reason := _own_exit_reason(activity, order, position, book, broker):
        book.post(activity, reason)
        return
    # Someone else's sale takes that person's shares first, and then the agency's.
    own_qty = min(max(-activity.qty - position.others_qty, 0), position.qty)
    own_usd = cents(activity.amount_usd * own_qty / -activity.qty) if own_qty else 0
    with book.ledger.transaction():
        if own_qty != -activity.qty or not own_qty:
            theirs = activity._replace(qty=activity.qty + own_qty, amount_usd=activity.amount_usd - own_usd)
            book.post(theirs, is_own=False)
            activity = activity._replace(id=f"{activity.id}/own", qty=-own_qty, amount_usd=cents(own_usd))
        if own_qty:
            book.post(activity, "MANUAL")


def _own_exit_reason(
    fill: Activity, order: BrokerOrder, position: Position, book: Book, broker: Broker
) -> ExitReason | None:
    pending = position.pending_exit
    if order.type == "market":
        is_pending = pending and order.client_order_id == pending.sell_client_id
        return pending.reason if pending and is_pending else reason_in_client_id(book, position, order)
    if order.id not in (position.stop_order_id, position.target_order_id):
        is_known = order.id in own_order_ids(position.ticker, book, broker)
        if not is_known and order.id not in orders_of_trade(book, broker, position):
            return None
    return position.stop_reason(stop_price_at_fill(position, order, fill)) if order.type == "stop" else "TAKE_PROFIT"


def acknowledge(book: Book, entry: Entry, order: BrokerOrder) -> Entry:
    legs = {"sl_leg_id": order.exit_id("stop"), "tp_leg_id": order.exit_id("limit")}
    return book.save_entry(entry, status="SUBMITTED", bracket_order_id=order.id, **legs)
