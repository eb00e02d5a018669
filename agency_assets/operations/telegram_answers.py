"""What the bot says to /positions, /profit and /why. Nothing here changes anything."""

from collections.abc import Iterator
from contextlib import suppress

from agency_assets.compliance import wording
from agency_assets.compliance.notices import is_sale_ordered
from agency_assets.core import tables
from agency_assets.core.errors import AgencyError
from agency_assets.core.ids import checked_tickers
from agency_assets.core.money import dollars
from agency_assets.core.plain_words import (
    block_in_words,
    gain_in_words,
    in_words,
    readable,
    refusal_in_words,
    signed_percent,
)
from agency_assets.core.records import Mark, Position
from agency_assets.execution.account.book import Book
from agency_assets.execution.account.projections import trades
from agency_assets.execution.day.paper import operations_for_exits
from agency_assets.operations.controls import book_of
from agency_assets.reporting.account import holdings
from agency_assets.reporting.performance import account_performance
from agency_assets.reporting.plan import newest_planned
from agency_assets.reporting.story import Story, story_of
from resources.brokers.factory import alpaca_broker
from resources.runtime import clock
from resources.runtime.pacing import WATCHING, OverBudgetError, Pace
from resources.storage.home import Home
from resources.storage.queries import Views


def _prices(home: Home, book: Book) -> tuple[dict[str, float], str]:
    """And where they are from."""
    if operations_for_exits(home).broker == "alpaca":
        with suppress(AgencyError, OverBudgetError):
            pace = Pace(home.root, WATCHING, may_wait=False)
            held = alpaca_broker(home.provider_settings(with_ranges=False), home.secrets, pace).positions()
            return {ticker: one.price for ticker, one in held.items()}, "the broker's latest prices"
    if not (mark := book.last_mark):
        return {}, "no known price"
    closes = {one.position.ticker: one.price for one in holdings(book) if one.has_close}
    return closes, f"the close of {mark.session}"


def positions(home: Home) -> str:
    book = book_of(home)
    buying = [f"Open buys: {', '.join(book.open_entries)}."] * bool(book.open_entries)
    if not book.positions:
        return "\n".join(["No positions.", *buying])
    prices, source = _prices(home, book)
    lines = [_position(home, one, prices.get(one.ticker)) for one in book.positions.values()]
    return "\n\n".join([f"Positions, at {source}:", *lines, *buying])


def _position(home: Home, one: Position, price: float | None) -> str:
    is_leaving = one.pending_exit or is_sale_ordered(home.ledger, one, clock.now())
    ahead = "A sale is ordered." if is_leaving else f"Sold by {one.max_hold_exit_date}."
    line = wording.position_line(one.ticker, one.qty, one.entry_price, price, one.stop_price)
    return f"{line}\nTarget {dollars(one.take_profit_price)}. {ahead}"


def profit(home: Home) -> str:
    book, first = book_of(home), home.ledger.first(Mark)
    if first is None:
        return "There is no result yet: no session has closed."
    closed = trades(home.ledger, [first.session, book.session])
    lines = ["Closed trades: none yet."]
    if closed:
        result = gain_in_words(sum(one.pnl_usd for one in closed), sum(one.bought_usd for one in closed))
        lines = [f"Closed trades: {result}. {sum(one.pnl_usd > 0 for one in closed)} of {len(closed)} gained."]
    if held := list(book.positions.values()):
        prices, source = _prices(home, book)
        result = "unknown, as a price is missing"
        if all(one.ticker in prices for one in held):
            gain = sum(one.result_usd(prices[one.ticker]) for one in held)
            result = f"{gain_in_words(gain, sum(one.bought_usd for one in held))}, counting any trims, at {source}"
        lines.append(f"Open positions: {result}.")
    lines += ["Each percentage is of what those shares cost."] * bool(closed or held)
    return "\n".join([*lines, *_against_the_benchmark(home)])


def _against_the_benchmark(home: Home) -> Iterator[str]:
    found = account_performance(Views(home.lake), home.mode, name := home.policy().data.benchmark)
    if found and len(found.sessions) > 1 and (own := found.agency.total_return) is not None:
        growth = float(found.benchmark.growth[-1])
        yield f"\nFrom {found.sessions[0]} to {found.sessions[-1]}:"
        yield f"The account: {signed_percent(own)}."
        yield f"{name}: {signed_percent(growth - 1) if growth == growth else 'unknown, as its last close is missing'}."


def why(home: Home, text: str) -> str:
    """Why a position was bought, or else what the newest plan made of the ticker."""
    [ticker] = checked_tickers([text])
    position = book_of(home).positions.get(ticker)
    session = position.entry_session if position else newest_planned(home.lake, home.mode)
    if not (story := story_of(home.lake, home.ledger, ticker, session)):
        return f"{ticker} was no candidate on {session}."
    return "\n".join(
        [f"{ticker} on {session}", *_stages(home, story), f"More: agency why {ticker} --session {session}"]
    )


def _stages(home: Home, story: Story) -> Iterator[str]:
    snapshot, screen = story.snapshot, story.screen
    if story.entry.status != "APPROVED":
        yield f"It is not in the universe: {wording.one_line(story.entry.detail.replace('_', ' ')).rstrip('.')}."
    elif snapshot is None or snapshot.tradability_status != "OK":
        yield f"It was blocked: {in_words(snapshot.tradability_status if snapshot else 'HOLD_DATA_ISSUE')}."
    elif story.has_no_rank:
        yield "It had no value to be ranked by."
    else:
        yield f"It ranked {story.rank.place} of {story.rank.tradable}" + (
            "." if screen else ", too low to be voted on."
        )
    if screen and screen.drop_reason:
        yield f"It was dropped before any vote: {in_words(screen.drop_reason)}."
    elif screen:
        buys = sum(vote.signal == "buy" for vote in screen.persona_votes)
        missed = ", which did not put it on the shortlist" * (screen.shortlist_rank is None)
        yield f"{buys} of {len(screen.persona_votes)} personas voted to buy{missed}."
    if story.cio:
        yield from _decision(home, story, story.cio.human_readable_reason)


def _decision(home: Home, story: Story, reason: str) -> Iterator[str]:
    from agency_assets.execution.planning.arguments import for_and_against

    snapshots = home.lake.read(tables.SNAPSHOT, [story.session])
    snapshot = snapshots.slice(snapshots["ticker"].to_pylist().index(story.ticker), 1)
    strategy = next(home.conditions_of([story.session]))[0].policy.strategy
    yield from for_and_against(
        [dict(one) | {"arguments": [*map(dict, one.arguments)]} for one in story.ballots], snapshot, strategy
    )
    yield f"CIO: {wording.one_line(readable(reason))}"
    if (order := story.order) and order.filled_qty and order.avg_fill_price:
        yield f"Bought {order.filled_qty} at {dollars(order.avg_fill_price)}."
    elif order:
        words = block_in_words(order.block_reason, order.block_detail) or in_words(order.status)
        yield f"Not bought: {wording.one_line(words)}."
    elif (sized := story.sized) and sized.rejection_reason:
        refusal = next(gate for gate in sized.gates if gate.name == sized.rejection_reason)
        yield f"Not bought: {refusal_in_words(refusal)}."
    elif sized:
        yield f"{sized.shares} shares are planned, and have not been priced."
