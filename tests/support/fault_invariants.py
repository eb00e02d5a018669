"""What must hold after any faults, judged from the broker's own history. Each finding starts with its rule."""

from collections import Counter
from datetime import timedelta
from itertools import pairwise

from agency_assets.core.operations import Level
from agency_assets.core.records import Notice, Position, Posting
from agency_assets.operations.health import health
from resources.storage.audit import first_break

_APPROVAL_LASTS, TWO_TICKS = timedelta(minutes=15), timedelta(minutes=2)


def unprotected(market):
    for ticker, qty in market.positions.items():
        if (covered := sum(stop.left for stop in market.stops(ticker))) < qty:
            yield f"no_stop: {qty - covered} {ticker} at {market.now():%a %H:%M}"


def left_bare_by_a_freeze(simulation):
    """A freeze makes no new stop, but it must put back one that Agency itself has cancelled."""
    market, lost = simulation.alpaca, {ticker for ticker, _ in simulation.truth.lost_stops}
    for ticker in market.positions.keys() - lost:
        own = [one for one in market.orders if one.symbol == ticker]
        if any(one.status == "filled" if one.side == "buy" else one.order_class == "oco" for one in own):
            yield from (f"{found}, in a freeze" for found in unprotected(market) if f" {ticker} " in found)


def forbidden_write(desk, method, body):
    """No purchase passes the kill switch. A freeze lets a stop be put back, and a sale only if that was refused."""
    level, is_refused = desk.switch.level(), any(ticker == body.get("symbol") for ticker, _ in desk.stop_refusals)
    is_protection = body.get("order_class") == "oco" or (body.get("type") == "market" and is_refused)
    if (level and body.get("side") == "buy") or (level is Level.FROZEN and not is_protection):
        yield f"forbidden_write: {method} {body} at L{level:d}"


def false_calm(home, cause, since):
    if (found := health(home, only="exits")).works("exits"):
        yield f"false_healthy: at {found.at:%a %H:%M:%S}, although {cause} has stopped exits since {since:%a %H:%M:%S}"


def of_history(simulation):
    for rule in (_duplicates, _shorts, _unapproved, _lowered_stops, _ledger_differences, _false_sales):
        yield from rule(simulation)


def _fills(market):
    return [(at, activity) for at, activity in market.activities if activity["activity_type"] == "FILL"]


def _false_sales(simulation):
    sales = {(one.order_id, one.exit_reason): one for one in simulation.ever_recorded(Posting) if one.exit_reason}
    for (order_id, reason), posting in sales.items():
        order = simulation.alpaca.find(order_id) if order_id else None
        if reason not in (true := simulation.truth.reasons_for(order, simulation.stop_refusals) if order else ()):
            yield f"false_sale: {posting.ticker} on {posting.traded_on:%a} as {reason}, where {sorted(true)} were true"


def _duplicates(simulation):
    """Each ticker is planned once, and each sale is one that was stored beforehand."""
    orders = [order for order in simulation.alpaca.orders if not (order.replaces or order.is_manual)]
    buys = Counter(order.symbol for order in orders if order.side == "buy")
    yield from (f"duplicate_order: {count} entries in {ticker}" for ticker, count in buys.items() if count > 1)
    stored = {one.pending_exit.sell_client_id for one in simulation.ever_recorded(Position) if one.pending_exit}
    for order in orders:
        if order.type == "market" and order.client_order_id not in stored:
            yield f"duplicate_order: an extra sale of {order.symbol}"


def _shorts(simulation):
    held, split_at = Counter(), {ticker: one.at for ticker, one in simulation.truth.splits.items() if one.is_applied}
    for at, fill in _fills(simulation.alpaca):
        ticker = fill["symbol"]
        if at >= split_at.get(ticker, at + _APPROVAL_LASTS):
            held[ticker] *= 2
            del split_at[ticker]
        held[ticker] += int(fill["qty"]) * (1 if fill["side"] == "buy" else -1)
        if held[ticker] < 0:
            yield f"short: {held[ticker]} {ticker}"
    for order in simulation.alpaca.working():
        if order.side == "sell" and order.is_active and simulation.alpaca.available(order.symbol) < 0:
            yield f"short: an open order sells {order.symbol} that is not there"


def _unapproved(simulation):
    for order in (order for order in simulation.alpaca.orders if order.side == "buy"):
        approved, at = simulation.approvals.get(order.symbol, (None, None))
        if approved is None or order.qty > approved.qty or order.price > approved.price_ceiling:
            yield f"unapproved_entry: {order.qty} {order.symbol} at {order.price}"
        elif not order.replaces and not at <= simulation.sent_at[order.client_order_id] <= at + _APPROVAL_LASTS:
            yield f"unapproved_entry: {order.symbol} on an approval of {at:%a %H:%M}"


def _lowered_stops(simulation):
    by_ticker, truth = {}, simulation.truth
    for order in simulation.alpaca.orders:
        if order.type == "stop" and (order.replaces is None or order.replaces.replaced_by == order.id):
            by_ticker.setdefault(order.symbol, []).append(order)
    for ticker, stops in by_ticker.items():
        if any(truth.price_of(later) < truth.last_price_of(earlier) for earlier, later in pairwise(stops)):
            yield f"stop_lowered: {ticker} {[truth.price_of(stop) for stop in stops]}"


def _ledger_differences(simulation):
    book, market, ledger = simulation.book, simulation.alpaca, simulation.ledger
    held = {ticker: position.qty for ticker, position in book.positions.items()}
    if (held, book.cash_usd) != (market.positions, market.cash) or not book.last_mark.agrees_with_broker:
        yield f"ledger_differs: {held} and {book.cash_usd}, against {market.positions} and {market.cash}"
    booked = [one.activity_id for one in simulation.records(Posting) if one.trace_id and one.kind != "split"]
    if sorted(booked) != [fill["id"] for _, fill in _fills(market)]:
        yield "ledger_differs: not every fill is booked once, to its trade"
    if problem := first_break(ledger.rows(), ledger.mirror):
        yield f"ledger_differs: {problem}"
    # A resume would have accepted the broker's figures, and so hidden it.
    for notice in (one for one in simulation.ever_recorded(Notice) if one.key.startswith("disagreement/")):
        yield f"ledger_differs: {notice.text}"
    if simulation.switch.level():
        yield f"ledger_differs: the kill switch says {simulation.switch.cause()}"
