"""Whole histories are read again only when one of their files has changed. Do not alter what these give."""

import os
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import TypeVar

from agency_assets.compliance.tax_report import SOURCES as TAX_SOURCES
from agency_assets.compliance.tax_report import tax_history
from agency_assets.core import tables
from agency_assets.core.contracts.validation import BacktestReport
from agency_assets.core.records import Mark, MissedSplit, Posting
from agency_assets.core.schema import Table
from agency_assets.lab.record import looks_on_record, trials_on_record
from agency_assets.reporting.buys import ETHICS_TABLES, ethics_screen
from agency_assets.reporting.lookups import research_list
from agency_assets.reporting.models import usage_by_model
from agency_assets.reporting.performance import AccountPerformance, account_performance, closed_trades, exits_of
from agency_assets.reporting.plan import DayPlan, plan_of
from agency_assets.reporting.policy_changes import judged_policy_hash, policy_hash
from agency_assets.reporting.replay import replayed_survivorship
from agency_assets.reporting.universe import standing
from resources.runtime import clock
from resources.storage.home import Home
from resources.storage.queries import Views, newest_row, newest_session

T = TypeVar("T")


def _stamp(folder: Path) -> Hashable:
    try:
        with os.scandir(folder) as entries:
            return frozenset((one.name, one.inode(), one.stat().st_mtime_ns, one.stat().st_size) for one in entries)
    except FileNotFoundError:  # A file is being replaced, or the table is newer than the home.
        return object()


def _cached(
    compute: Callable[[Home], T],
    *sources: Table,
    reads_ledger: bool = False,
    key: Callable[[Home], object] | None = None,
) -> Callable[[Home], T]:
    """Computed again on a new day, and when the policy or a file of these tables has changed.

    A `key` takes the place of the policy, for what is slow to compute and reads only a few records.
    """
    known: tuple[object, T] | None = None

    def read(home: Home) -> T:
        nonlocal known
        folders = (home.lake.root / table.name for table in sources)
        own = key(home) if key else _stamp(home.policy_folder)
        stamp = home.root, clock.today(), own, reads_ledger and home.ledger.head(), *map(_stamp, folders)
        if (found := known) is None or found[0] != stamp:
            found = known = stamp, compute(home)
        return found[1]

    return read


def _newest_plan(home: Home) -> DayPlan | None:
    session = newest_session(home.lake, tables.UNIVERSE)
    return plan_of(home, session, policy_of) if session else None


def _performance(home: Home) -> AccountPerformance | None:
    validation = newest_row(home.lake, BacktestReport)
    return account_performance(Views(home.lake), home.mode, policy_of(home).data.benchmark, validation)


policy_of = _cached(Home.policy)
policy_hash_of = _cached(lambda home: policy_hash(policy_of(home)))
judged_policy_of = _cached(lambda home: judged_policy_hash(home.lake), tables.BACKTEST, tables.GO_NO_GO)
trials_of = _cached(lambda home: trials_on_record(home.lake), tables.TRIALS)
looks_of = _cached(lambda home: looks_on_record(home.lake), tables.LOOKS)
ethics_of = _cached(lambda home: ethics_screen(home, policy_of(home)), *ETHICS_TABLES)
newest_plan = _cached(_newest_plan, *tables.CHAIN_TABLES, tables.VERDICTS, tables.LLM_CALLS, reads_ledger=True)
performance_of = _cached(
    _performance, tables.HEALTH, tables.CASH_FLOWS, tables.BARS, tables.SPLITS, tables.DIVIDENDS, tables.BACKTEST
)
survivorship_of = _cached(
    lambda home: [] if home.mode == "paper" else replayed_survivorship(home.lake, home.ledger).caveats(home.mode),
    *(tables.UNIVERSE, tables.MEMBERSHIPS, tables.BARS),
)
trades_of = _cached(lambda home: closed_trades(home.lake), tables.TRADES)
sales_of = _cached(lambda home: exits_of(home.lake, trades_of(home)), tables.TRADES, tables.CASH_FLOWS)
usage_of = _cached(lambda home: usage_by_model(home.lake), tables.LLM_CALLS)
research_of = _cached(lambda home: research_list(home.lake), tables.RESEARCH)
tax_history_of = _cached(
    lambda home: tax_history(home.lake, home.ledger),
    *TAX_SOURCES,
    tables.CASH_FLOWS,
    key=lambda home: (home.ledger.last(Posting), home.ledger.last(Mark), home.ledger.last(MissedSplit)),
)
standing_of = _cached(standing, *tables.RAW_TABLES, tables.PROPOSALS, reads_ledger=True)
READ_AT_START = (
    *(newest_plan, ethics_of, performance_of, trades_of, sales_of, survivorship_of, usage_of),
    *(policy_hash_of, judged_policy_of, standing_of, tax_history_of, trials_of),
)
