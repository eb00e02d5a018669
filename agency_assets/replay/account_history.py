"""An account's ledger as a run: what the agency's own positions made in each session."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from agency_assets.core.contracts.account import Trade
from agency_assets.core.performance import Run
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import Mark, MissedSplit, Posting
from agency_assets.core.sales import Sale, sales_in
from agency_assets.execution.account.projections import trades

_Sums = defaultdict[date, float]


class AccountHistory(NamedTuple):
    sessions: Sequence[date]
    run: Run
    trades: list[Trade]
    profit_usd: float
    sales: Sequence[Sale] = ()
    navs_usd: Sequence[float] = ()
    """At each close that was marked."""
    postings: Sequence[Posting] = ()
    earnings_refusals: int | None = None
    """Only a scratch replay counts them, since the ledger does not have them."""


def account_history(ledger: Ledger, sessions: Sequence[date]) -> AccountHistory:
    """Deposits, other people's trades and a missed split's false loss are left out. A session without a mark
    makes nothing, and its result comes with the next mark."""
    first, last = sessions[0], sessions[-1]
    marks, before = {mark.session: mark for mark in ledger.between(Mark, first, last)}, ledger.last(Mark, first)
    flows, traded, deposits, costs = _Sums(float), _Sums(float), _Sums(float), 0.0
    bought, postings = _Sums(float), ledger.between(Posting, first, last)
    for posting in postings:
        amount = float(posting.amount_usd)
        if posting.kind == "deposit":
            deposits[posting.session] += amount
        elif posting.trace_id:
            flows[posting.session] += amount
            traded[posting.session] += abs(amount) * (posting.kind in ("buy", "sell"))
            bought[posting.session] += -amount * (posting.kind == "buy")
            costs += float(posting.cost_usd)
    for split in ledger.between(MissedSplit, first, date.max):
        flows[split.ex_date] += float(split.false_loss_usd)

    nav, held, pending = float(before.nav_usd) if before else 0.0, _invested(before), np.zeros(2)
    rows, profit = [], -costs
    for session in sessions:
        nav += deposits[session]
        pending += flows[session], traded[session]
        mark, gain, turnover, exposure = marks.get(session), 0.0, 0.0, held
        if mark:
            gain, turnover, pending = pending[0] + _invested(mark) - held, pending[1], np.zeros(2)
            held, profit = _invested(mark), profit + gain
        rows.append(np.array([gain, turnover, exposure, bought[session]]) / nav if nav > 0 else np.zeros(4))
        nav = float(mark.nav_usd) if mark else nav
    closed = [trade for trade in trades(ledger, sessions) if trade.entry_session >= first]
    navs = [float(mark.nav_usd) for mark in marks.values()]
    return AccountHistory(
        sessions, Run(*np.array(rows).T), closed, round(profit, 2), sales_in(postings), navs, postings
    )


def _invested(mark: Mark | None) -> float:
    return sum(holding.value_usd for holding in mark.holdings) if mark else 0.0
