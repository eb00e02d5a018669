"""The paper account beside a replay of its own plans, and why the two differ.

Two accounts are replayed: one takes every planned buy, and one only those that the operator let through. What
separates them is the cost of missed cards, with all that followed from those. The second is then compared with the
paper account trade by trade: at the prices that the orders named (timing), and from there to the fills (slippage).
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.account import SizedOrder
from agency_assets.core.contracts.validation import PaperResult, ReplayGap
from agency_assets.core.errors import AgencyError
from agency_assets.core.money import dollars
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import Entry, Mark, MissedSplit, Opening, Plan, Position, Posting
from agency_assets.execution.planning.proposals import Proposal
from agency_assets.execution.planning.stored_plans import StoredPlans
from agency_assets.portfolio.session_context import SessionContext
from agency_assets.replay.account_history import account_history
from agency_assets.replay.sessions import SimulatedAccount
from resources.storage.home import Home
from resources.storage.memory_ledger import MemoryLedger

_ROUNDING_USD = 0.03


class _Result(NamedTuple):
    at_order_prices_usd: float = 0
    slippage_usd: float = 0
    """Costs included. A loss is negative."""


def paper_result(home: Home, last: date) -> PaperResult | None:
    """Of the whole account since its first plan, whether or not those sessions count toward a verdict."""
    ledger, priced = home.ledger, home.lake.span(tables.BARS)
    plans = ledger.between(Plan, date.min, last) if home.mode == "paper" else []
    marks = ledger.between(Mark, plans[0].session, min(last, priced[1])) if plans and priced else []
    if not marks:
        return None
    sessions = nyse().between(plans[0].session, marks[-1].session)
    week = [session for session in sessions if session.isocalendar()[:2] == sessions[-1].isocalendar()[:2]]
    whole = account_history(ledger, sessions)
    return PaperResult(
        since=sessions[0],
        through=sessions[-1],
        sessions=len(sessions),
        dry_run_sessions=sum(mark.is_dry_run for mark in marks),
        nav_usd=float(marks[-1].nav_usd),
        profit_usd=whole.profit_usd,
        week_profit_usd=account_history(ledger, week).profit_usd,
        trades=len(whole.trades),
    )


def replay_gap(home: Home, policy: Policy, paper: PaperResult) -> ReplayGap:
    sessions = nyse().between(paper.since, paper.through)
    entries = {entry.trace_id: entry for entry in home.ledger.between(Entry, paper.since, paper.through)}
    every, taken, missed = _replays(home, policy, sessions, entries)
    replay_usd = account_history(every, sessions).profit_usd
    cards_usd, timing_usd, slippage_usd = account_history(taken, sessions).profit_usd - replay_usd, 0.0, 0.0
    # The simulator fills at the bar's own prices, so there only its costs are slippage.
    has_market_fills = home.ledger.last(Opening) is not None
    on_paper, replayed = (_results(ledger, sessions, has_market_fills) for ledger in (home.ledger, taken))
    for trace in on_paper.keys() | replayed.keys():
        ours, theirs = on_paper.get(trace, _Result()), replayed.get(trace, _Result())
        if trace in entries and entries[trace].order.is_override:
            cards_usd += sum(ours)
        elif trace in on_paper and trace in replayed:
            timing_usd += ours.at_order_prices_usd - theirs.at_order_prices_usd
            slippage_usd += ours.slippage_usd - theirs.slippage_usd
        else:  # At its moment, one of the two was refused by a gate or was not filled.
            timing_usd += sum(ours) - sum(theirs)
    cards_usd, timing_usd, slippage_usd = (round(usd, 2) + 0.0 for usd in (cards_usd, timing_usd, slippage_usd))
    if abs(rest := paper.profit_usd - replay_usd - cards_usd - timing_usd - slippage_usd) > _ROUNDING_USD:
        raise AgencyError(f"The parts leave {dollars(rest)} of the difference unexplained. Run agency verify.")
    return ReplayGap(
        replay_profit_usd=replay_usd,
        missed_cards=missed,
        missed_cards_usd=cards_usd,
        timing_usd=timing_usd,
        slippage_usd=slippage_usd,
    )


def _replays(
    home: Home, policy: Policy, sessions: Sequence[date], entries: dict[str | None, Entry]
) -> tuple[Ledger, Ledger, int]:
    """Of every planned buy, and of those that were let through; and the number of the others."""
    if start := home.ledger.last(Mark, before=sessions[0]):
        simulation = policy.simulation.model_copy(update={"starting_cash_usd": float(start.nav_usd)})
        policy = policy.model_copy(update={"simulation": simulation})
    ledgers, missed = (MemoryLedger(), MemoryLedger()), 0
    every, taken = (SimulatedAccount(home.lake, ledger, policy, sessions[-1]) for ledger in ledgers)
    for context, proposals in _days(home, sessions):
        let_through = [one for one in proposals if not _was_missed(entries.get(one.plan.trace_id))]
        missed += len(proposals) - len(let_through)
        every.trade(context, proposals)
        taken.trade(context, let_through)
    return *ledgers, missed


def _days(home: Home, sessions: Sequence[date]) -> Iterator[tuple[SessionContext, list[Proposal]]]:
    """Each under the policy of its plan. The first has a plan, and one without keeps the policy before it."""
    plans = {plan.session: plan for plan in home.ledger.between(Plan, sessions[0], sessions[-1])}
    for session in sessions:
        proposals = []
        if plan := plans.get(session):
            conditions, _ = next(home.conditions_of([session]))
            rows = home.lake.read(tables.SIZED_ORDER, [session]).sort_by("shortlist_rank").to_pylist()
            buys = [SizedOrder.model_construct(**row) for row in rows if row["action"] == "buy"]
            recorded = {idea.ticker: idea.shares for idea in plan.ideas if idea.shares}
            if {buy.ticker: buy.shares for buy in buys} != recorded:
                raise AgencyError(f"The stored plan of {session} is not the one in the ledger. Run agency verify.")
            proposals = [Proposal(buy, is_verified=plan.is_verified) for buy in buys]
        yield StoredPlans(home, conditions).context(session), proposals


def _was_missed(entry: Entry | None) -> bool:
    """Unanswered, rejected or never asked. A gate's refusal is not the operator's doing, but a halt is."""
    return entry is None or entry.status == "HOLD" or entry.block_reason in ("kill_switch", "approval_age")


def _results(ledger: Ledger, sessions: Sequence[date], has_market_fills: bool) -> dict[str | None, _Result]:
    """By trade, with open positions at the last close."""
    first, last = sessions[0], sessions[-1]
    gross, slippage = defaultdict[str | None, float](float), defaultdict[str | None, float](float)
    for posting in ledger.between(Posting, first, last):
        if posting.trace_id:
            named = _order_price(ledger, posting) if has_market_fills else None
            amount = float(posting.amount_usd)
            expected = amount if named is None else -posting.qty * named
            gross[posting.trace_id] += expected
            slippage[posting.trace_id] += amount - expected - float(posting.cost_usd)
    for split in ledger.between(MissedSplit, first, date.max):
        gross[split.trace_id] += float(split.false_loss_usd) * (first <= split.ex_date <= last)
    for mark in ledger.between(Mark, last, last)[-1:]:
        for holding in mark.holdings:
            gross[holding.trace_id] += holding.value_usd
    return {trace: _Result(usd, slippage[trace]) for trace, usd in gross.items()}


def _order_price(ledger: Ledger, posting: Posting) -> float | None:
    """The card's price, the stop or the target. A market order names none."""
    if posting.kind == "buy":
        entry = ledger.last_of_trace(Entry, posting.trace_id or "")
        return entry.order.limit_price if entry else None
    if (position := ledger.last_of_trace(Position, posting.trace_id or "")) is None:
        return None
    if posting.exit_reason in ("STOP_HIT", "CHANDELIER_STOP"):
        return position.stop_price
    return position.take_profit_price if posting.exit_reason == "TAKE_PROFIT" else None
