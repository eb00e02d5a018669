"""Where the book and a real broker can differ: the opening balance, rounding, splits, and the unexplained."""

from collections.abc import Mapping
from datetime import date, timedelta
from decimal import Decimal

from agency_assets.compliance.notices import tell
from agency_assets.core.broker import Activity, Broker, BrokerPosition, BrokerUnavailableError
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.account import FlowKind
from agency_assets.core.money import ZERO, cents, dollars, worth
from agency_assets.core.records import Mark, MissedSplit, Opening, Position, Posting
from agency_assets.execution.account.adoption import adopt_split, marked_price
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.reconcile import BALANCE_IDS, catch_up
from agency_assets.portfolio import drawdown
from agency_assets.portfolio.session_context import KnownSplit, SessionContext

FEES_USD = Decimal(25)
"""More than the regulators' fees on selling the whole of a usual account."""
_SPLITS_LEARNT_WITHIN = timedelta(days=45)


def open_account(book: Book, broker: Broker, name: str) -> None:
    earlier = [activity.id for activity in broker.activities(book.activities_since)]
    account = broker.account()
    if earlier != [activity.id for activity in broker.activities(book.activities_since)]:
        raise BrokerUnavailableError("the account traded while it was being read")
    book.append(Opening(session=book.session, account_id=account.id, earlier_activity_ids=earlier, broker=name))
    book.post(Activity(BALANCE_IDS[0], "deposit", account.cash_usd))


def differences(book: Book, held: Mapping[str, BrokerPosition], cash_usd: Decimal) -> list[str]:
    found = [
        f"{ticker}: {position.qty + position.others_qty} shares in the ledger, {qty:g} at the broker"
        for ticker, position in book.positions.items()
        if abs((qty := held[ticker].qty if ticker in held else 0) - position.qty - position.others_qty) >= 1
    ]
    return found + [f"cash: ${book.cash_usd:,} in the ledger, ${cash_usd:,} at the broker"] * (
        book.cash_usd != cash_usd
    )


def _adjust_cash(book: Book, amount: Decimal) -> None:
    """A large amount is taken for a transfer, so that it is neither a gain nor a drawdown."""
    kind: FlowKind = "adjustment" if abs(amount) <= FEES_USD else "deposit"
    book.post(Activity(f"{BALANCE_IDS[1]}{book.clock.now().isoformat()}/{book.cash_usd}", kind, amount))


def book_rounding(book: Book, broker: Broker) -> None:
    """Fills have fractions of a cent, and fees leave the cash before they are listed. Listing one reverses this."""
    if 0 < abs(difference := broker.account().cash_usd - book.cash_usd) <= FEES_USD:
        _adjust_cash(book, difference)


def accept_broker_figures(book: Book, broker: Broker) -> list[str]:
    """Shares that are gone count as paid out at their last marked price, and extra ones as someone else's."""
    catch_up(book, broker)
    book_rounding(book, broker)
    held, cash = broker.positions(), broker.account().cash_usd
    found = differences(book, held, cash)
    for ticker, position in list(book.positions.items()):
        qty = int(held[ticker].qty) if ticker in held else 0
        if (others := max(qty - position.qty, 0)) != position.others_qty:
            position = book.save_position(position, others_qty=others)
        if (gone := position.qty - max(qty, 0)) > 0:
            price = marked_price(book, position)
            name = f"gone/{ticker}/{book.clock.now().isoformat()}"
            book.post(Activity(name, "delisting", worth(gone, price), ticker, -gone, price), "MISSING_AT_BROKER")
    if cash != book.cash_usd:
        _adjust_cash(book, cash - book.cash_usd)
    return found


def book_splits(book: Book, broker: Broker, context: SessionContext) -> None:
    """Alpaca's paper accounts may split a position without a word, or not at all. The news can come late."""
    since, today = book.session - _SPLITS_LEARNT_WITHIN, nyse().last_opened(book.clock.now())
    for position in (*book.positions.values(), *book.ledger.closed_between(Position, since, date.max)):
        for split in context.splits_between(position.ticker, position.entry_session + timedelta(days=1), today):
            _book_split(book, broker, position, split)
    for ticker, held in broker.positions().items() if book.positions else ():
        if ticker in book.positions:
            adopt_split(book, broker, book.positions[ticker], held.price)


def _book_split(book: Book, broker: Broker, position: Position, split: KnownSplit) -> None:
    ticker, trace_id = position.ticker, position.trace_id or ""
    postings = [
        one for one in book.ledger.between(Posting, position.entry_session, date.max) if one.trace_id == trace_id
    ]
    qty = sum(posting.qty for posting in postings if posting.traded_on < split.ex_date)
    missed = book.ledger.last_of_trace(MissedSplit, trace_id)
    is_known = any(one.kind == "split" and one.traded_on >= split.ex_date for one in postings)
    if qty <= 0 or is_known or (missed and missed.ex_date >= split.ex_date):
        return
    held = broker.positions().get(ticker)
    whole = position.qty + position.others_qty
    if held and position.is_open and held.qty != whole and abs(held.qty - whole * split.ratio) < 1:
        more = int(round(position.qty * split.ratio, 6)) - position.qty
        name = f"split/{ticker}/{split.ex_date}"
        book.post(Activity(name, "split", ZERO, ticker, more, ratio=split.ratio, day=split.ex_date))
        return
    if held and abs(held.qty - position.qty - qty * (split.ratio - 1)) < 1:
        # It was applied unnoticed, so the new shares passed for someone else's, and nothing was lost.
        text = (
            f"{held.qty - position.qty:g} {ticker} from its split of {split.ex_date} have no stop. Sell them by hand."
        )
        _record_missed(book, position, split, ZERO, text)
        return
    since = [one.price for one in postings if one.price and one.traded_on >= split.ex_date]
    since += [held.price] if held else []
    loss = cents(qty * _price_before(book, position, split, since) * (1 - 1 / split.ratio))
    text = (
        f"The broker did not apply {ticker}'s split of {split.ex_date}. "
        f"The account shows a false {'loss' if loss > 0 else 'gain'} of {dollars(abs(loss))}; drawdown ignores it."
    )
    _record_missed(book, position, split, loss, text)


def _price_before(book: Book, position: Position, split: KnownSplit, prices_since: list[float]) -> float:
    """If the last close was missed, an older mark would leave a part of the false loss in the drawdown."""
    mark = book.ledger.last(Mark, split.ex_date)
    if prices_since and mark and mark.session < nyse().shift(split.ex_date, -1):
        return prices_since[0] * split.ratio
    return marked_price(book, position, split.ex_date)


def _record_missed(book: Book, position: Position, split: KnownSplit, loss: Decimal, text: str) -> None:
    ticker, trace_id = position.ticker, position.trace_id
    where = {"session": book.session, "trace_id": trace_id, "ticker": ticker, "false_loss_usd": loss}
    risk = drawdown.after_false_loss(book.risk, loss, split.ex_date) if loss else book.risk
    if book.last_mark and book.last_mark.session >= split.ex_date:  # The last close has the false loss already.
        risk = risk.model_copy(update={"last_close_nav_usd": book.risk.last_close_nav_usd})
        if loss < 0 and (before := book.ledger.last(Mark, split.ex_date)):  # And a false gain has raised the mark.
            high = max(book.risk.high_water_mark_usd, before.risk.high_water_mark_usd - loss)
            risk = risk.model_copy(update={"high_water_mark_usd": high})
    with book.ledger.transaction():
        book.append(MissedSplit.model_validate(where | split._asdict()))
        book.save_risk(risk, f"the broker missed {ticker}'s split")
        tell(book.ledger, book.clock.now(), f"missed_split/{trace_id}/{split.ex_date}", text, trace_id=trace_id)
