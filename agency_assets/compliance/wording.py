"""The text of cards. It is plain text, so no model's words can act as markup."""

import re
from collections.abc import Iterable
from datetime import date

from agency_assets.core.money import dollars
from agency_assets.core.plain_words import block_in_words, gain_in_words, in_words, percent
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.records import Entry, EntryOrder, Position

_LONGEST_QUOTE = 300


def one_line(text: str) -> str:
    """Someone else's words must not pass for lines of the card."""
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    line = re.sub(r"(?<!\w)/(?=[A-Za-z])", "/ ", line)  # In Telegram, /freeze would be a button.
    return line if len(line) <= _LONGEST_QUOTE else f"{line[: _LONGEST_QUOTE - 1]}…"


def entry_card(
    order: EntryOrder, nav_usd: float, policy: Policy, company: str | None, facts: Iterable[str], case: Iterable[str]
) -> str:
    value, limit = order.qty * order.limit_price, order.limit_price
    lines = [
        f"{'ESCALATION: buy' if order.is_override else 'Buy'} {order.qty} {order.ticker} at {dollars(limit)}?",
        *([one_line(company)] if company else []),
        "",
        f"Size: {dollars(value)}, {percent(value / nav_usd)} of the account, at up to "
        f"{dollars(order.price_ceiling)} a share.",
        f"Stop: {dollars(order.stop_loss_price)} ({percent(order.stop_loss_price / limit - 1)}), "
        f"risking {dollars(order.qty * (order.price_ceiling - order.stop_loss_price))}.",
        f"Target: {dollars(order.take_profit_price)} (+{percent(order.take_profit_price / limit - 1)}).",
        *facts,
        "",
        *case,
        "",
        _exit_plan(order, policy),
    ]
    return "\n".join(lines)


def next_earnings(day: date | None, is_estimated: bool, has_calendar: bool) -> str:
    if day is None:
        return f"Next earnings: {'none is scheduled' if has_calendar else 'unknown'}."
    return f"Next earnings: {day}{' at the earliest (estimated)' if is_estimated else ' (from the calendar)'}."


def _exit_plan(order: EntryOrder, policy: Policy) -> str:
    plan, risk = order.exit_plan, policy.risk
    consent = (
        "You are asked before each of these, except the stops."
        if plan.ask_before_exits
        else "Approving this approves these exits."
    )
    return (
        f"Exit plan: the stop trails the high by {plan.chandelier_mult:g} ATR.\n"
        f"All is sold by the close of {order.max_hold_exit_date}, before earnings or a split, on an ethics exclusion, "
        f"without a stop, or at an account drawdown of {percent(risk.flatten_drawdown_pct)}.\n"
        f"Half is sold at a gain of {percent(plan.profit_protection_pct)} or a drawdown of "
        f"{percent(risk.reduce_drawdown_pct)}, and {percent(plan.weekend_reduction_pct)} before a weekend.\n{consent}"
    )


def exit_card(position: Position, reason: str, keep_qty: int) -> str:
    return (
        f"Sell {position.qty - keep_qty} of {position.qty} {position.ticker} at the market? Reason: {in_words(reason)}."
        f"\nWithout an answer it is kept, with its stop at {dollars(position.stop_price)}."
    )


def position_line(ticker: str, qty: int, paid: float, price: float | None, stop: float) -> str:
    result = gain_in_words(qty * (price - paid), qty * paid) if price else "no price yet"
    now = f", now {dollars(price)}" if price else ""
    return f"{ticker}: {result}\n{qty} at {dollars(paid)}{now}, stop {dollars(stop)}."


def outcome(entry: Entry) -> str:
    why = block_in_words(entry.block_reason, entry.block_detail) or in_words(entry.status)
    return f"{entry.order.ticker}: {one_line(why)}."
