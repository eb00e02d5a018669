"""What an order bought or sold, in however many parts, and what a sale earned."""

from collections.abc import Iterator
from datetime import date

from agency_assets.core.money import ZERO, cents, dollars
from agency_assets.core.plain_words import gain_in_words, in_words
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import MissedSplit, Position, Posting

_TRADES = ("buy", "sell", "delisting")


def fill_message(ledger: Ledger, posting: Posting) -> str | None:
    """An order's newest part speaks for all of them. None for an earlier part, and for what is no trade of ours."""
    position = ledger.last_of_trace(Position, posting.trace_id or "")
    if position is None or posting.kind not in _TRADES:
        return None
    postings = ledger.between(Posting, min(position.entry_session, posting.session), date.max)
    fills = [one for one in postings if one.trace_id == posting.trace_id and one.kind in _TRADES]
    parts = [one for one in fills if _order_of(one) == _order_of(posting)]
    if parts[-1].activity_id != posting.activity_id or not (qty := abs(sum(one.qty for one in parts))):
        return None
    price = abs(sum((one.amount_usd for one in parts), ZERO)) / qty
    shares = f"{qty} {posting.ticker} at {dollars(price)}" + f" on average, in {len(parts)} parts" * (len(parts) > 1)
    if posting.kind == "buy":
        return f"Bought {shares}."
    return "\n".join(
        [f"Sold {shares}: {in_words(posting.exit_reason or 'MANUAL')}.", *_results(ledger, position, parts, fills)]
    )


def _order_of(posting: Posting) -> tuple[date, str]:
    return posting.session, posting.order_id or posting.activity_id


def _results(ledger: Ledger, position: Position, sale: list[Posting], fills: list[Posting]) -> Iterator[str]:
    """After the costs of buying and of selling, as in the table of trades."""
    last = sale[-1]
    # As it was in that session, since a later split changes the price paid.
    states = ledger.between(Position, last.session, last.session)
    position = next((one for one in reversed(states) if one.trace_id == last.trace_id), position)
    paid = cents(-sum(one.qty for one in sale) * position.entry_price)
    buying_costs = sum((one.cost_usd for one in fills if one.kind == "buy"), ZERO) * paid / position.bought_usd
    gain = cents(sum(one.amount_usd - one.cost_usd for one in sale) - paid - buying_costs)
    result = f"{'Loss' if gain < 0 else 'Gain'}: {gain_in_words(gain, paid)}"
    yield f"{result}, bought at {dollars(position.entry_price)}."
    missed = ledger.between(MissedSplit, position.entry_session, date.max)
    if false_loss := sum((one.false_loss_usd for one in missed if one.trace_id == last.trace_id), ZERO):
        yield f"The broker missed a split, which made a false loss of {dollars(false_loss)}."
    whole = position.result_usd() + false_loss
    if not position.is_open and last == fills[-1] and whole != gain:
        yield f"The whole position, from entry to exit: {gain_in_words(whole, position.bought_usd)}."
