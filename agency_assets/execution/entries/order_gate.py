"""The one way by which a buy reaches a broker."""

import math
from collections.abc import Callable, Iterator
from functools import partial

from agency_assets.compliance.approval import Approval, Signer
from agency_assets.core.broker import (
    Broker,
    BrokerFrozenError,
    BrokerOrder,
    BrokerRejectedError,
    BrokerUnavailableError,
    OrderRequest,
    Quote,
    Quotes,
    rechecking,
)
from agency_assets.core.calendar import nyse
from agency_assets.core.gates import Gate, at_most, first_refusal, not_evaluated, require, require_each
from agency_assets.core.money import tick_nearest
from agency_assets.core.operations import Level
from agency_assets.core.records import Entry, EntryOrder
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.orders import own_order_ids
from agency_assets.execution.account.reconcile import acknowledge
from agency_assets.portfolio import drawdown
from agency_assets.portfolio.gates import Account, Exposure, entry_gates, exposure_of_others, headroom
from agency_assets.portfolio.session_context import SessionContext


def orders_of_others(book: Book, broker: Broker, side: str | None = None) -> list[BrokerOrder]:
    orders = [order for order in broker.open_orders() if side in (None, order.side)]
    own = {ticker: own_order_ids(ticker, book, broker) for ticker in {order.ticker for order in orders}}
    return [order for order in orders if order.id not in own[order.ticker]]


def account_now(book: Book, broker: Broker, quotes: Quotes, context: SessionContext) -> Account:
    """A gain since the last close raises no cap until it has been marked."""
    held, reserved, session = broker.positions(), book.reserved(), book.session
    exposures = [
        Exposure(ticker, own.qty * held[ticker].price, own.themes)
        for ticker, own in book.positions.items()
        if ticker in held
    ]
    exposures += [exposure_of_others(one.ticker, one.value_usd, context) for one in book.others_among(held)]
    for order in orders_of_others(book, broker, "buy") if broker.capabilities.is_shared else ():
        price = order.price or (quote.price if (quote := quotes.quote(order.ticker)) else 0)
        reserved.append(exposure_of_others(order.ticker, (order.qty - order.filled_qty) * price, context))
    cash = float(book.cash_usd)
    return Account(
        nav_usd=min(cash + sum([one.qty * one.price for one in held.values()]), float(book.risk.last_close_nav_usd)),
        cash_usd=cash - sum(one.value_usd for one in reserved),
        exposures=(*exposures, *reserved),
        tier=book.risk.tier,
        is_daily_loss_halt=drawdown.is_halted(book.risk, session),
        cooling_down=[ticker for ticker, until in book.cooldowns.items() if until >= session],
        flagged=book.flagged,
    )


def drift_gate(limit_price: float, atr: float, quote: Quote | None, context: SessionContext) -> Gate:
    if quote is None:
        return require("quote", False)
    drift_in_atr = abs(quote.price - limit_price) / atr
    return at_most("price_drift", drift_in_atr, context.policy.risk.max_price_drift_atr)


def spread_gate(quote: Quote | None, limit: float) -> Gate:
    if quote is None or quote.bid is None or quote.ask is None:
        return at_most("spread", None, limit)
    if not 0 < quote.bid <= quote.ask:
        return require("spread", False)
    return at_most("spread", quote.ask / quote.bid - 1, limit)


class _ApprovalLapsedError(Exception):
    """While the order waited for the rate limit. It carries the gate that now refuses."""


class OrderGate:
    def __init__(
        self, book: Book, broker: Broker, quotes: Quotes, signer: Signer, kill_switch: Callable[[], Level]
    ) -> None:
        self._book, self._broker, self._quotes = book, broker, quotes
        self._signer, self._kill_switch = signer, kill_switch

    def review(self, order: EntryOrder, context: SessionContext, is_plan_verified: bool) -> list[Gate]:
        """Everything but the approval. It trusts nothing that sizing has already checked."""
        risk, at_broker = context.policy.risk, self._broker.account()
        account = account_now(self._book, self._broker, self._quotes, context)
        notional = order.qty * order.price_ceiling
        to_the_cent = round(notional, 2)
        room = headroom(account, context.themes(order.ticker), context.facts(order.ticker).adv_usd, risk)
        reserved = float(self._book.cash_usd) - account.cash_usd
        quote = self._quotes.quote(order.ticker)
        return [
            *require_each(
                kill_switch=not self._kill_switch(),
                long_only=order.side == "buy",
                well_formed=_is_well_formed(order),
                current_session=order.session == context.session == self._book.session,
                verified_plan=is_plan_verified,
                paper_account=at_broker.kind != "live" and at_broker.id == order.account_id,
                reconciled=self._book.is_reconciled,
            ),
            *entry_gates(order.ticker, account, context),
            require("tradable", self._broker.is_tradable(order.ticker)),
            spread_gate(quote, risk.max_spread_pct),
            *self._broker_gates(order, quote, context),
            at_most("emergency_cap", notional, risk.emergency_position_pct * account.nav_usd),
            at_most("cash", notional, float(at_broker.cash_usd) - reserved),
            *[at_most(cap, to_the_cent, round(limit, 2)) for cap, limit in room.items()],
        ]

    def _broker_gates(self, order: EntryOrder, quote: Quote | None, context: SessionContext) -> Iterator[Gate]:
        can = self._broker.capabilities
        if can.is_real_time:
            yield require("market_open", nyse().is_open(self._book.clock.now()))
        if not can.applies_splits:
            yield require("no_split", not context.splits_between(order.ticker, order.session, order.max_hold_exit_date))
        if can.is_real_time:
            yield drift_gate(order.limit_price, order.atr, quote, context)

    def refusal_among(self, gates: list[Gate], context: SessionContext) -> Gate | None:
        """A broker without spreads has none to judge, in any mode. The simulator charges slippage instead."""
        doubts = [gate for gate in gates if gate.outcome != "pass"]
        if not self._broker.capabilities.quotes_spreads:
            doubts = [gate for gate in doubts if gate[:2] != ("spread", "not_evaluated")]
        return first_refusal(doubts, context.conditions.mode)

    def place(self, order: EntryOrder, approval: Approval, context: SessionContext, is_plan_verified: bool) -> Entry:
        book, now = self._book, self._book.clock.now()
        earlier = book.ledger.last_of_trace(Entry, order.trace_id)
        if earlier and earlier.submitted_at:
            book.note(f"{order.ticker}: refused to use an approval twice", order.trace_id)
            return earlier
        gates = self.review(order, context, is_plan_verified)
        approved = partial(self._signer.gates, order, approval, self._broker.account(), policy=context.policy.risk)
        gates += approved(now)
        if refusal := self.refusal_among(gates, context):
            return self.block(order, refusal)
        # Until the broker answers, the order may exist. Recording it first also spends the approval.
        entry = book.save_entry(
            Entry.unsent(order),
            status="UNKNOWN",
            is_open=True,
            approved_by=approval.approver,
            approved_at=approval.issued_at,
            submitted_at=now,
            not_evaluated=tuple(not_evaluated(gates)),
        )
        if self._kill_switch():  # A failed audit write of that very record sets it.
            return book.save_entry(entry, status="BLOCKED", is_open=False, block_reason="kill_switch")

        def require_approval() -> None:
            if lapsed := self.refusal_among(approved(book.clock.now()), context):
                raise _ApprovalLapsedError(lapsed)

        return self._send(entry, require_approval)

    def block(self, order: EntryOrder, refusal: Gate) -> Entry:
        why = {"block_reason": refusal.name, "block_detail": refusal.explain()}
        return self._book.save_entry(Entry.unsent(order), status="BLOCKED", **why)

    def _send(self, entry: Entry, require_approval: Callable[[], None]) -> Entry:
        order = entry.order
        prices = order.limit_price, order.stop_loss_price, order.take_profit_price
        request = OrderRequest(entry.client_order_id, "bracket", order.ticker, order.qty, *prices)
        try:
            with rechecking(require_approval):
                sent = self._broker.submit(request)
        except BrokerUnavailableError:
            return entry
        except BrokerFrozenError:
            return self._book.save_entry(entry, status="BLOCKED", is_open=False, block_reason="kill_switch")
        except _ApprovalLapsedError as lapse:
            why = {"block_reason": lapse.args[0].name, "block_detail": lapse.args[0].explain()}
            return self._book.save_entry(entry, status="BLOCKED", is_open=False, **why)
        except BrokerRejectedError as refusal:
            # A duplicate id is refused too, and then the order does exist.
            if existing := self._broker.order_by_client_id(entry.client_order_id):
                return acknowledge(self._book, entry, existing)
            why = {"block_reason": "broker_rejected", "block_detail": str(refusal)}
            return self._book.save_entry(entry, status="REJECTED", is_open=False, **why)
        return acknowledge(self._book, entry, sent)


def _is_well_formed(order: EntryOrder) -> bool:
    prices = order.stop_loss_price, order.limit_price, order.price_ceiling, order.take_profit_price
    return (
        all(math.isfinite(price) and price == tick_nearest(price) for price in prices)
        and 0 < order.stop_loss_price < order.limit_price <= order.price_ceiling < order.take_profit_price
        and isinstance(order.qty, int)
        and order.qty >= 1
    )
