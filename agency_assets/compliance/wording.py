"""The text of cards and of the daily report. It is plain text, so no model's words can act as markup."""

import re
from collections.abc import Iterable

from agency_assets.compliance.plain_words import block_in_words, in_words
from agency_assets.core.money import dollars
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.records import Entry, EntryOrder, Mark, Position, Posting

_LONGEST_QUOTE = 300


def one_line(text: str) -> str:
    """Someone else's words must not pass for lines of the card."""
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    line = re.sub(r"(?<!\w)/(?=[A-Za-z])", "/ ", line)  # In Telegram, /freeze would be a button.
    return line if len(line) <= _LONGEST_QUOTE else f"{line[: _LONGEST_QUOTE - 1]}…"


def _pct(share: float) -> str:
    return f"{round(share * 100, 1):g} %"


def entry_card(order: EntryOrder, nav_usd: float, policy: Policy, case: Iterable[str], warnings: Iterable[str]) -> str:
    value, limit = order.qty * order.limit_price, order.limit_price
    lines = [
        f"{'ESCALATION: buy' if order.is_override else 'Buy'} {order.qty} {order.ticker} at {dollars(limit)}?",
        f"Size: {dollars(value)}, {_pct(value / nav_usd)} of the account. Never above {dollars(order.price_ceiling)}.",
        f"Stop: {dollars(order.stop_loss_price)} ({_pct(order.stop_loss_price / limit - 1)}), "
        f"risking {dollars(order.qty * (order.price_ceiling - order.stop_loss_price))}.",
        f"Target: {dollars(order.take_profit_price)} (+{_pct(order.take_profit_price / limit - 1)}).",
        *(f"⚠ {warning}" for warning in warnings),
        "",
        *case,
        "",
        _exit_plan(order, policy),
    ]
    return "\n".join(lines)


def _exit_plan(order: EntryOrder, policy: Policy) -> str:
    plan, risk = order.exit_plan, policy.risk
    consent = (
        "You are asked before each of these, except the stops."
        if plan.ask_before_exits
        else "Approving this approves these exits."
    )
    return (
        f"Exit plan: the stop trails the high by {plan.chandelier_mult:g} ATR. Sold by the close of "
        f"{order.max_hold_exit_date}, and before earnings or a split, on an ethics exclusion, without a stop, or at a "
        f"{_pct(risk.flatten_drawdown_pct)} drawdown. Halved at a {_pct(risk.reduce_drawdown_pct)} drawdown and at a "
        f"{_pct(plan.profit_protection_pct)} gain; cut by {_pct(plan.weekend_reduction_pct)} before a weekend. "
        + consent
    )


def exit_card(position: Position, reason: str, keep_qty: int) -> str:
    return (
        f"Sell {position.qty - keep_qty} of {position.qty} {position.ticker} at the market? Reason: {in_words(reason)}."
        f"\nWithout an answer it is kept, with its stop at {dollars(position.stop_price)}."
    )


def fill(posting: Posting) -> str:
    why = f": {in_words(posting.exit_reason)}" if posting.exit_reason else ""
    verb = "Bought" if posting.qty > 0 else "Sold"
    return f"{verb} {abs(posting.qty)} {posting.ticker} at {dollars(posting.price or 0)}{why}."


def outcome(entry: Entry) -> str:
    why = block_in_words(entry.block_reason, entry.block_detail) or in_words(entry.status)
    return f"{entry.order.ticker}: {one_line(why)}."


def daily_report(mark: Mark, before: Mark | None, postings: list[Posting], entries: Iterable[Entry]) -> str:
    deposits = sum(posting.amount_usd for posting in postings if posting.kind == "deposit")
    change = f" ({dollars(mark.nav_usd - before.nav_usd - deposits)} since {before.session})" if before else ""
    held = [f"{one.qty} {one.ticker} (stop {dollars(one.current_stop_price)})" for one in mark.holdings]
    others = [f"{one.qty:g} {one.ticker}" for one in mark.other_holdings]
    lines = [
        f"Close of {mark.session}: NAV {dollars(mark.nav_usd)}{change}, cash {dollars(mark.cash_usd)}.",
        f"Held: {', '.join(held) or 'nothing'}.",
        *[f"Not the agency's: {', '.join(others)}."] * bool(others),
        *(fill(posting) for posting in postings if posting.trace_id and posting.kind in ("buy", "sell")),
        *(outcome(entry) for entry in entries if not entry.filled_qty),
        *map(one_line, mark.notes),
        "The ledger agrees with the broker." if mark.agrees_with_broker else "The ledger and the broker DISAGREE.",
    ]
    return "\n".join(lines)
