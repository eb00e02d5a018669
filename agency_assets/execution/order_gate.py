"""The one way by which a buy reaches a broker."""

import math
from collections.abc import Callable

from agency_assets.compliance.approval import Approval, Signer
from agency_assets.core import ids
from agency_assets.core.broker import Broker, BrokerRejectedError, BrokerUnavailableError, OrderRequest, Quotes
from agency_assets.core.gates import Gate, at_most, first_refusal, not_evaluated, require
from agency_assets.core.money import tick_nearest
from agency_assets.core.records import Entry, EntryOrder
from agency_assets.execution.book import Book
from agency_assets.execution.briefing import Briefing
from agency_assets.execution.reconcile import acknowledge
from agency_assets.execution.sizing import entry_gates, headroom, spread_gate


def new_entry(order: EntryOrder) -> Entry:
    client_id = ids.client_order_id(order.account_id, order.session, order.ticker, "entry")
    return Entry(session=order.session, trace_id=order.trace_id, order=order, client_order_id=client_id, status="HOLD")


class OrderGate:
    def __init__(
        self, book: Book, broker: Broker, quotes: Quotes, signer: Signer, is_halted: Callable[[], bool]
    ) -> None:
        self._book, self._broker, self._quotes = book, broker, quotes
        self._signer, self._is_halted = signer, is_halted

    def review(self, order: EntryOrder, briefing: Briefing, is_plan_verified: bool) -> list[Gate]:
        """Everything but the approval. It trusts nothing that sizing has already checked."""
        risk, at_broker = briefing.policy.risk, self._broker.account()
        account = self._book.account(self._broker.positions())
        notional = order.qty * order.price_ceiling
        room = headroom(account, briefing.themes(order.ticker), briefing.facts(order.ticker).adv_usd, risk)
        reserved = float(self._book.cash_usd) - account.cash_usd
        return [
            require("kill_switch", not self._is_halted()),
            require("long_only", order.side == "buy"),
            require("well_formed", _is_well_formed(order)),
            require("current_session", order.session == briefing.session == self._book.session),
            require("verified_plan", is_plan_verified),
            require("paper_account", at_broker.kind != "live" and at_broker.id == order.account_id),
            require("reconciled", self._book.last_mark is None or self._book.last_mark.agrees_with_broker),
            *entry_gates(order.ticker, account, briefing),
            require("tradable", self._broker.is_tradable(order.ticker)),
            spread_gate(self._quotes.quote(order.ticker), risk.max_spread_pct),
            at_most("emergency_cap", notional, risk.emergency_position_pct * account.nav_usd),
            at_most("cash", notional, float(at_broker.cash_usd) - reserved),
            *(at_most(cap, round(notional, 2), round(limit, 2)) for cap, limit in room.items()),
        ]

    def place(self, order: EntryOrder, approval: Approval, briefing: Briefing, is_plan_verified: bool) -> Entry:
        book, now = self._book, self._book.clock.now()
        earlier = book.ledger.last_of_trace(Entry, order.trace_id)
        if earlier and earlier.submitted_at:
            book.note(f"{order.ticker}: refused to use an approval twice", order.trace_id)
            return earlier
        gates = self.review(order, briefing, is_plan_verified)
        gates += self._signer.gates(order, approval, self._broker.account(), now, briefing.policy.risk)
        if refusal := first_refusal(gates, briefing.conditions.mode):
            return self.block(order, refusal)
        # Until the broker answers, the order may exist. Recording it first also spends the approval.
        entry = book.save_entry(
            new_entry(order),
            status="UNKNOWN",
            is_open=True,
            approved_by=approval.approver,
            approved_at=approval.issued_at,
            submitted_at=now,
            not_evaluated=tuple(not_evaluated(gates)),
        )
        return self._send(entry)

    def block(self, order: EntryOrder, refusal: Gate) -> Entry:
        why = {"block_reason": refusal.name, "block_detail": refusal.explain()}
        return self._book.save_entry(new_entry(order), status="BLOCKED", **why)

    def _send(self, entry: Entry) -> Entry:
        order = entry.order
        prices = order.limit_price, order.stop_loss_price, order.take_profit_price
        try:
            sent = self._broker.submit(OrderRequest(entry.client_order_id, "bracket", order.ticker, order.qty, *prices))
        except BrokerUnavailableError:
            return entry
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
