"""Prices a planned buy on a fresh quote, and sizes it again."""

from collections.abc import Iterable
from operator import attrgetter

from agency_assets.core.bracket import Bracket
from agency_assets.core.broker import Broker, Quotes
from agency_assets.core.gates import require
from agency_assets.core.records import Entry, EntryOrder, SecondSizing
from agency_assets.execution.account.book import Book
from agency_assets.execution.entries.order_gate import OrderGate, account_now, drift_gate
from agency_assets.execution.planning.proposals import Proposal
from agency_assets.execution.planning.sizing import DRAWDOWN_CUT, WEEKEND_CUT, Sizing, size
from agency_assets.portfolio.gates import Exposure
from agency_assets.portfolio.session_context import SessionContext

_PRICES = attrgetter(*Bracket._fields)


class Pricing:
    def __init__(
        self, book: Book, broker: Broker, quotes: Quotes, gate: OrderGate, account_id: str, asks_a_person: bool
    ) -> None:
        self._book, self._broker, self._quotes, self._gate, self._account_id = book, broker, quotes, gate, account_id
        self._asks_a_person = asks_a_person

    def price(self, proposal: Proposal, context: SessionContext, awaited: Iterable[EntryOrder]) -> EntryOrder | Entry:
        """The order to ask about, or the record of what blocked it. Orders that await an answer count as bought."""
        plan = proposal.plan
        planned = Bracket._make(_PRICES(plan))
        quote = self._quotes.quote(plan.ticker)
        drift = drift_gate(planned.limit_price, plan.atr_14 or 0, quote, context)
        if drift.outcome != "pass" or quote is None:
            return self._gate.block(self._order(proposal, planned, plan.shares, context), drift)
        account = account_now(self._book, self._broker, self._quotes, context)
        for other in awaited:
            account = account.after_buying(Exposure(other.ticker, other.qty * other.price_ceiling, other.themes))
        sizing = size(plan.ticker, quote.price, account, context)
        if sizing.refusal or sizing.bracket is None:
            refusal = sizing.refusal or require("usable_prices", False)
            return self._gate.block(self._order(proposal, planned, plan.shares, context), refusal)
        # A fresh price can shrink a plan, but never enlarge it.
        shrunk = sizing if sizing.shares < plan.shares else None
        order = self._order(proposal, sizing.bracket, min(sizing.shares, plan.shares), context, shrunk)
        # The gate reviews every order as it is placed. This earlier look only spares a person a useless question.
        if self._asks_a_person:
            gates = self._gate.review(order, context, proposal.is_verified)
            if foreseen := self._gate.refusal_among(gates, context):
                return self._gate.block(order, foreseen)
        return order

    def _order(
        self, proposal: Proposal, bracket: Bracket, qty: int, context: SessionContext, shrunk: Sizing | None = None
    ) -> EntryOrder:
        plan = proposal.plan
        return EntryOrder(
            account_id=self._account_id,
            session=plan.session,
            trace_id=plan.trace_id,
            ticker=plan.ticker,
            themes=plan.themes,
            qty=qty,
            limit_price=bracket.limit_price,
            price_ceiling=bracket.price_ceiling,
            stop_loss_price=bracket.stop_loss_price,
            take_profit_price=bracket.take_profit_price,
            atr=plan.atr_14 or 0,
            max_hold_exit_date=context.last_holding_day,
            exit_plan=context.policy.exits,
            data_snapshot_hash=plan.data_snapshot_hash,
            is_override=proposal.is_escalation,
            resized_by=shrunk.method if shrunk else None,
            second_sizing=_second_sizing(plan.shares, shrunk) if shrunk else None,
        )


def _second_sizing(planned_qty: int, sizing: Sizing) -> SecondSizing:
    cuts = tuple(one for one in sizing.warnings if one in (DRAWDOWN_CUT, WEEKEND_CUT))
    return SecondSizing(planned_qty=planned_qty, allowed_usd=round(sizing.budget_usd, 2), cuts=cuts)
