"""The message that ends a paper session: how the account and each position did, and what was or was not bought."""

from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal

from agency_assets.compliance import wording
from agency_assets.compliance.fills import fill_message
from agency_assets.core.money import dollars
from agency_assets.core.operations import Level
from agency_assets.core.plain_words import decision_in_words, gain_in_words, in_words, readable
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import Entry, Mark, Plan, PlannedIdea, Posting


def daily_report(ledger: Ledger, mark: Mark, before: Mark | None, benchmark: str, level: Level) -> str:
    postings = ledger.between(Posting, before.session + timedelta(days=1) if before else mark.session, mark.session)
    others = [f"{one.qty:g} {one.ticker}" for one in mark.other_holdings]
    positions = [
        wording.position_line(one.ticker, one.qty, one.entry_price, one.last_price, one.current_stop_price)
        for one in mark.holdings
    ]
    paragraphs = [
        [*_account(mark, before, postings), benchmark, *_halts(mark, level)],
        ["Positions:", *positions] if positions else ["No positions."],
        [f"Not the agency's: {', '.join(others)}."] * bool(others),
        [text for posting in postings if (text := fill_message(ledger, posting))],
        [*_not_bought(ledger, mark)],
        [
            *(wording.one_line(readable(note)) for note in mark.notes),
            "The ledger agrees with the broker." if mark.agrees_with_broker else "The ledger and the broker DISAGREE.",
        ],
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _account(mark: Mark, before: Mark | None, postings: list[Posting]) -> Iterator[str]:
    yield f"Close of {mark.session}"
    yield f"NAV {dollars(mark.nav_usd)}, of which {dollars(mark.cash_usd)} is cash."
    if before:
        start = before.nav_usd + sum((one.amount_usd for one in postings if one.kind == "deposit"), Decimal(0))
        yield f"Since {before.session}: {gain_in_words(mark.nav_usd - start, start)}."


def _halts(mark: Mark, level: Level) -> Iterator[str]:
    if level:
        yield f"⚠ The kill switch is set ({level.meaning})."
    if mark.risk.tier != "normal":
        yield f"⚠ The account is in a drawdown: {in_words(mark.risk.tier)}."
    if (through := mark.risk.halted_through) and through >= mark.session:
        yield f"⚠ After a large loss in one day, nothing is bought through {through}."


def _not_bought(ledger: Ledger, mark: Mark) -> Iterator[str]:
    entries = {entry.order.ticker: entry for entry in ledger.between(Entry, mark.session, mark.session)}
    missed = [wording.outcome(entry) for entry in entries.values() if not entry.filled_qty]
    if len(missed) < len(entries):
        yield from ["Not bought:", *missed] if missed else ()
        return
    plan = next(reversed(ledger.between(Plan, mark.session, mark.session)), None)
    missed += [
        f"{one.ticker}: {_why_no_order(one)}." for one in (plan.ideas if plan else ()) if one.ticker not in entries
    ]
    if missed:
        yield from ["Nothing was bought:", *missed]
    elif plan is None:
        yield "Nothing was bought: no plan was made for this session."
    elif plan.is_halted:
        yield "Nothing was bought: the kill switch was set when the plan was made."
    else:
        yield "Nothing was bought: no ticker reached the shortlist. To see why: /why TICKER, or agency status"


def _why_no_order(idea: PlannedIdea) -> str:
    if idea.shares:
        return "it was planned, but never priced while entries were open"
    return in_words(idea.rejection_reason) if idea.rejection_reason else decision_in_words(idea.action, idea.reason)
