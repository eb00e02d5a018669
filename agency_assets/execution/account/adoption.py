"""Recognises what is the agency's own although the ledger has no record of it, as after a restore.

Only two things are adopted: orders with our client ids, and our proportion of a split.
"""

import re
from collections.abc import Sequence
from datetime import date
from math import log
from typing import Any, get_args

from agency_assets.core import ids
from agency_assets.core.bracket import bracket_at
from agency_assets.core.broker import Activity, Broker, BrokerOrder
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.account import ExitReason
from agency_assets.core.kept_conditions import kept_policy
from agency_assets.core.money import ZERO, tick_nearest
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.records import ADOPTED, Entry, EntryOrder, Mark, Opening, Plan, Position
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.orders import legs_of, lineage, live_stop

_SESSIONS_AN_ENTRY_MAY_REST = 63
"""Alpaca cancels an order after 90 days."""
_SPLIT_STEPS = (1.25, 4 / 3, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100)
_SPLIT_RATIOS = tuple(ratio for step in _SPLIT_STEPS for ratio in (step, 1 / step))
_SMALLEST_SPLIT, _PRICE_TOLERANCE, _HALF_A_CENT = 1.2, 1.15, 0.00501


def _is_ours(book: Book, order: BrokerOrder, entry_session: date) -> bool:
    opening = book.ledger.last(Opening)
    return bool(opening and ids.is_of_trade(order.client_order_id, opening.account_id, entry_session, order.ticker))


def reason_in_client_id(book: Book, position: Position, sale: BrokerOrder) -> ExitReason | None:
    if not _is_ours(book, sale, position.entry_session):
        return None
    return next((one for one in get_args(ExitReason) if sale.client_order_id.endswith(f"-{one}")), "UNRECORDED")


def adopt_resting_entries(book: Book, broker: Broker) -> None:
    """So that they are cancelled like any other, and do not fill days later."""
    for order in broker.open_orders():
        if order.side == "buy" and order.ticker not in book.open_entries:
            adopt_entry(book, broker, order)


def adopt_entry(book: Book, broker: Broker, bought: BrokerOrder) -> Entry | None:
    """The entry that this order belongs to, if it is ours."""
    if (opening := book.ledger.last(Opening)) is None:
        return None
    ticker = bought.ticker
    lately = (nyse().shift(book.session, -back) for back in range(_SESSIONS_AN_ENTRY_MAY_REST))
    if (session := next((day for day in lately if _is_ours(book, bought, day)), None)) is None:
        return None
    first = broker.order_by_client_id(ids.client_order_id(opening.account_id, session, ticker, "entry")) or bought
    legs = legs_of(lineage(broker, first.id))
    known = book.ledger.last_of_trace(Entry, ids.trace_id(session, ticker))
    order = known.order if known else _entry_order(book, broker, opening.account_id, session, first, legs)
    if (earlier := book.open_entries.get(ticker)) and earlier.bracket_order_id:
        filled = book.booked_shares(lineage(broker, earlier.bracket_order_id))
        book.save_entry(earlier, status="FILLED" if filled else "EXPIRED", is_open=False, filled_qty=filled)
    book.note(f"{ticker}: adopted the order of {session}, which the ledger did not have", order.trace_id)
    sent = {"approved_by": ADOPTED, "submitted_at": nyse().open_of(session), "bracket_order_id": first.id}
    own_legs = {"sl_leg_id": legs["stop_order_id"], "tp_leg_id": legs["target_order_id"]}
    return book.save_entry(Entry.unsent(order), status="SUBMITTED", is_open=True, **sent, **own_legs)


def _entry_order(
    book: Book, broker: Broker, account_id: str, session: date, bracket: BrokerOrder, legs: dict[str, str | None]
) -> EntryOrder:
    """The broker knows its size, stop and target. Its other exits are those of the last plan's policy."""
    plan, ticker, limit = book.ledger.last(Plan), bracket.ticker, bracket.price or bracket.avg_fill_price or 0
    policy = kept_policy(book.ledger, plan.policy_hash) if plan else Policy()
    listed, stop_id = broker.orders_of(ticker, session), legs["stop_order_id"]
    replaced = {order.replaced_by: order.id for order in listed if order.replaced_by}
    while stop_id in replaced:
        stop_id = replaced[stop_id]
    stop, target = _as_sent(
        bracket, *(broker.order(one) if one else None for one in (stop_id, legs["target_order_id"]))
    )
    atr = max(limit - (stop or limit), limit * policy.exits.min_stop_pct) / policy.exits.initial_stop_atr_mult
    usual, review = bracket_at(limit, atr, policy), policy.candidates.reviews.get(ticker)
    return EntryOrder(
        account_id=account_id,
        session=session,
        trace_id=ids.trace_id(session, ticker),
        ticker=ticker,
        themes=review.themes if review else [],
        qty=bracket.qty,
        limit_price=limit,
        price_ceiling=usual.price_ceiling,
        stop_loss_price=stop or usual.stop_loss_price,
        take_profit_price=target or usual.take_profit_price,
        atr=atr,
        max_hold_exit_date=nyse().shift(session, policy.exits.max_hold_trading_days),
        exit_plan=policy.exits,
        data_snapshot_hash="",
    )


def _as_sent(
    bracket: BrokerOrder, stop: BrokerOrder | None, target: BrokerOrder | None
) -> tuple[float | None, float | None]:
    """The legs' first prices. A split since then has rescaled those that still rested, and is booked in its turn."""
    if not (stop and stop.price and target and target.price):
        return stop.price if stop else None, target.price if target else None
    # Their sizes give it away. Their fills may have come before the split or after, and a stop's fill ends its target.
    limit = bracket.price or bracket.avg_fill_price or 0
    sizes = ((bracket.qty - sold, target.qty - sold) for sold in (0, target.filled_qty) if sold < bracket.qty)
    ratios = [ratio for before, after in sizes if before != after for ratio in _usual_ratios(before, after)]
    ratio = next((one for one in ratios if target.price * one > limit), 1)
    is_rescaled_alone = ratio == 1 and stop.filled_qty and stop.qty != bracket.qty - target.filled_qty
    stops = (tick_nearest(stop.price * one) for one in (1, *(_SPLIT_RATIOS if is_rescaled_alone else [ratio])))
    return max((one for one in stops if one < limit), default=stop.price), tick_nearest(target.price * ratio)


def _usual_ratios(before: float, after: float) -> list[float]:
    return [one for one in _SPLIT_RATIOS if abs(before * one - after) < 1]


def stop_price_at_fill(position: Position, stop: BrokerOrder, fill: Activity) -> float | None:
    """A stop that had filled in part may have been rescaled by a split since, and rounded."""
    price, paid = stop.price, fill.price
    if not (price and paid) or position.initial_stop_price / _SMALLEST_SPLIT < price < position.take_profit_price:
        return price
    return (price - _HALF_A_CENT) * min((1, *_SPLIT_RATIOS), key=lambda one: abs(log(one * price / paid)))


def orders_of_trade(book: Book, broker: Broker, position: Position) -> dict[str, BrokerOrder]:
    """Those with its client ids, with their legs and replacements, oldest first."""
    listed = broker.orders_of(position.ticker, position.entry_session)
    own = (one for one in listed if _is_ours(book, one, position.entry_session))
    parents = (one if one.type == "market" else broker.order(one.id) for one in own)
    roots = [one for parent in parents for one in (parent, *parent.legs)]
    return {one.id: one for root in roots for one in (lineage(broker, root.id) if root.replaced_by else [root])}


def recover_exits(book: Book, broker: Broker, position: Position) -> None:
    """Looks for the stop among all orders of the trade, before it is taken for lost."""
    orders, changes = orders_of_trade(book, broker, position).values(), dict[str, Any]()
    for order in (one for one in orders if one.side == "sell" and one.type != "market" and not one.is_final):
        changes["stop_order_id" if order.type == "stop" else "target_order_id"] = order.id
    numbers = (re.search(r"-(?:sell|protect)(\d+)", order.client_order_id) for order in orders)
    # A client id is accepted only once.
    changes["requests_made"] = max([position.requests_made, *(int(found[1]) for found in numbers if found)])
    if any(getattr(position, name) != value for name, value in changes.items()):
        book.save_position(position, **changes)


def marked_price(book: Book, position: Position, before: date = date.max) -> float:
    mark = book.ledger.last(Mark, before)
    prices = (held.last_price for held in (mark.holdings if mark else ()) if held.trace_id == position.trace_id)
    return next(prices, position.entry_price)


def may_be_a_split(before: float, after: float) -> bool:
    return max(before, after) >= _SMALLEST_SPLIT * min(before, after)


def adopt_split(
    book: Book, broker: Broker, position: Position, price: float, unbooked: Sequence[Activity] = ()
) -> Position:
    """A split shows as a share count that has changed by a usual ratio, and a price that has moved the other way."""
    if not may_be_a_split(before := marked_price(book, position), price):
        return position
    ticker, whole = position.ticker, position.qty + position.others_qty
    held = broker.positions().get(ticker)
    qty = (held.qty if held else 0) - sum(one.qty for one in unbooked if one.ticker == ticker)
    ratio = min(_usual_ratios(whole, qty), key=lambda one: abs(log(one * price / before)), default=None)
    if qty < 1 or abs(qty - whole) < 1 or not ratio or abs(log(ratio * price / before)) > log(_PRICE_TOLERANCE):
        return position
    own, day = int(round(position.qty * ratio, 6)), book.session
    with book.ledger.transaction():
        book.save_position(position, others_qty=int(qty) - own)
        book.post(Activity(f"split/{ticker}/{day}", "split", ZERO, ticker, own - position.qty, ratio=ratio, day=day))
        book.note(f"{ticker}: the broker has split it {ratio:g} for 1, into {own} shares", position.trace_id)
    position = book.positions.get(ticker, position)
    # The broker rounds the stop in its own way, and the cent that we might add would count as a ratchet.
    if (
        (stop := live_stop(position, broker))
        and stop.price
        and abs(stop.price - position.stop_price) < 3 * _HALF_A_CENT
    ):
        scale = stop.price / position.stop_price
        first = stop.price if position.stop_reason() == "STOP_HIT" else position.initial_stop_price * scale
        return book.save_position(position, stop_price=stop.price, initial_stop_price=first)
    return position
