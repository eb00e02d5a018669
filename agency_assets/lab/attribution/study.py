"""Asks a home where its money went. The account comes from the ledger, and no stored attribution is ever read."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from agency_assets.compliance.tax_report import attributed_postings
from agency_assets.core import tables
from agency_assets.core.arrays import Array
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.attribution import BridgeStep, OrderLimit, RulePrice, StageReturn
from agency_assets.core.errors import AgencyError, BusyError, CheckFailedError
from agency_assets.core.money import dollars
from agency_assets.core.records import Entry, Mark, MissedSplit
from agency_assets.lab.attribution import limits, rules, stages, wording
from agency_assets.lab.attribution.bridge import bridge_fault, bridge_of
from agency_assets.lab.attribution.paths import Paths
from agency_assets.lab.attribution.positions import Account, Books
from resources.storage.home import Home
from resources.storage.queries import CHANGED_MEANWHILE

TABLES_READ = (
    *(tables.BARS, tables.SPLITS, tables.DIVIDENDS, tables.COMPANIES, tables.SUSPECT_BARS),
    *(tables.SNAPSHOT, tables.SCREEN, tables.DEBATE, tables.DECISION, tables.SIZED_ORDER),
)
_MOST_MISSING_BARS = 5
"""In a row. Over a shorter gap, the benchmark keeps its last price."""


class Attribution(NamedTuple):
    conclusion: list[str]
    first_session: date
    last_session: date
    benchmark: str
    opening_nav_usd: float
    deposits_usd: float
    closing_nav_usd: float
    profit_usd: float
    mean_exposure: float
    compounding_usd: float
    bridge: list[BridgeStep]
    stages: list[StageReturn]
    exits: list[RulePrice]
    """With the cuts of an entry's size."""
    sizing: list[limits.LimitTotal]
    orders: list[OrderLimit]
    caveats: list[str]

    def page(self) -> str:
        from agency_assets.lab.attribution.page import page_of

        return page_of(self)


class _Loaded(NamedTuple):
    books: Books
    benchmark: str
    paths: Paths
    is_tradable: Array
    benchmark_legs: Array
    universe_legs: Array
    picks: list[stages.Picks]
    plans: limits.Plans


class Attributor:
    """Keeps what it has loaded until the home's ledger, tables or policy change."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._kept: tuple[object, _Loaded] | None = None

    def _state(self) -> object:
        folders = tuple(f"lake/{table.name}/" for table in TABLES_READ)
        listed, policy = self._home.lake.checksums.settled(), self._home.policy()
        files = {name: sums for name, sums in listed.items() if name.startswith(folders)}
        return self._home.ledger.head(), files, policy.data.benchmark, policy.simulation

    def is_current(self) -> bool:
        """Whether the last answer is still of the home as it is."""
        return self._kept is not None and self._kept[0] == self._state()

    def _loaded(self) -> _Loaded:
        for _ in range(3):
            if self._kept and self.is_current():
                return self._kept[1]
            self._kept = self._state(), _load(self._home)
        raise BusyError(CHANGED_MEANWHILE)

    def attribute(self, first: date | None = None, last: date | None = None) -> Attribution:
        """Of the sessions from `first` to `last`; by default, of all that have closed and have their prices."""
        if first and last and first > last:
            raise AgencyError(f"--from {first} is after --to {last}. Swap them.")
        data = self._loaded()
        account, paths = _account(data, first, last), data.paths
        universe = np.where(np.isnan(data.universe_legs), data.benchmark_legs, data.universe_legs)
        sales = list(rules.held_on(account, paths, universe))
        bridge = bridge_of(account, paths, data.benchmark_legs, universe, sales)
        if fault := bridge_fault([step.usd for step in bridge.steps], account.profit_usd):
            raise CheckFailedError(f"{fault} The ledger's fills and marks disagree: run agency verify.")
        orders = list(limits.order_limits(data.plans, data.books.entries, account))
        exits = rules.rule_prices([*sales, *rules.cut_entries(account, orders, data.books.entries)], account)
        funnel, sizing = stages.stage_returns(data.picks, data.is_tradable, paths, account), limits.limit_totals(orders)
        return Attribution(
            conclusion=[
                *wording.of_bridge(bridge.steps, data.benchmark, bridge.mean_exposure, bridge.compounding_usd),
                wording.of_stages(funnel),
                *wording.of_rules(exits),
                *wording.of_limits(sizing),
            ],
            first_session=account.first,
            last_session=account.last,
            benchmark=data.benchmark,
            opening_nav_usd=account.opening_usd,
            deposits_usd=round(float(account.deposits.sum()), 2),
            closing_nav_usd=float(account.closing.nav_usd),
            profit_usd=account.profit_usd,
            mean_exposure=bridge.mean_exposure,
            compounding_usd=bridge.compounding_usd,
            bridge=bridge.steps,
            stages=funnel,
            exits=exits,
            sizing=sizing,
            orders=orders,
            caveats=[*_gaps(data, account, sales, last), *_CAVEATS[self._home.mode]],
        )


_CAVEATS = {
    "demo": ["The demo's market is invented."],
    "replay": ["These figures are in sample. Tickers that were chosen with hindsight flatter the universe step."],
    "paper": ["Fills and the operator's answers come after the open, so their returns run from the next open."],
}


def _load(home: Home) -> _Loaded:
    lake, ledger, policy = home.lake, home.ledger, home.policy()
    if not (marks := ledger.between(Mark, date.min, date.max)):
        remedy = "Ask again after its first close." if home.mode == "paper" else "First use agency replay."
        raise AgencyError(f"Nothing has been traded in this home. {remedy}")
    entries = {entry.trace_id or "": entry for entry in ledger.between(Entry, date.min, date.max)}
    books = Books(marks, attributed_postings(lake, ledger), entries, ledger.between(MissedSplit, date.min, date.max))
    benchmark, first, newest_bar = policy.data.benchmark, marks[0].session, lake.bar_span()[1]
    if newest_bar < first:
        raise _no_benchmark(benchmark, first)
    paths = Paths(lake, nyse().shift(first, -1), newest_bar, policy.simulation)
    is_tradable = stages.tradable(lake, paths)
    picks = [*stages.council_picks(lake, paths), *stages.entry_picks(entries.values(), paths, home.mode)]
    legs = paths.legs_of(benchmark), paths.legs(is_tradable)
    return _Loaded(books, benchmark, paths, is_tradable, *legs, picks, limits.planned_buys(lake))


def _no_benchmark(benchmark: str, session: date) -> AgencyError:
    return AgencyError(
        f"The bridge starts from the benchmark, {benchmark}, which has no bar on {session}. "
        "Import or sync its prices, choose another range, or change benchmark in the data policy."
    )


def _account(data: _Loaded, first: date | None, last: date | None) -> Account:
    """A paper session's bars arrive on the next morning, so by default the range ends with the last that has them."""
    paths, has_bar = data.paths, data.paths.has_bars(data.benchmark)
    wanted = [one.session for one in data.books.marks if (first or date.min) <= one.session <= (last or date.max)]
    if (unpriced := [one for one in wanted if one > paths.sessions[-1]]) and (last or unpriced == wanted):
        raise _no_benchmark(data.benchmark, unpriced[0])
    account = Account(data.books, paths, first or date.min, min(last or date.max, paths.sessions[-1]))
    start = account.first_row - bool(account.opening)
    for row in (start + np.flatnonzero(~has_bar[start : account.last_row + 1])).tolist():
        if row in (start, account.last_row) or not has_bar[row : row + _MOST_MISSING_BARS + 1].any():
            raise _no_benchmark(data.benchmark, paths.sessions[row])
    if account.capital_usd <= 0:
        raise AgencyError(f"The account had no money from {account.first} to {account.last}. Choose another range.")
    return account


def _gaps(data: _Loaded, account: Account, sales: Sequence[rules.Case], last: date | None) -> Iterator[str]:
    if not last and (newest := data.books.marks[-1].session) > account.last:
        yield f"The account has closed up to {newest}, but the bars end on {account.last}, and so does the range."
    if account.opening is data.books.marks[0] and account.opening.other_holdings:
        yield "The account held other shares at its first close, so it counts from that close."
    if missing := int((~data.paths.has_bars(data.benchmark)[account.rows]).sum()):
        yield f"Sessions in which {data.benchmark} has no bar, and keeps its last price: {missing:,}"
    if unplanned := int(np.isnan(data.universe_legs[::2][account.rows]).sum()):
        yield f"Sessions without a tradable ticker, in which the benchmark stands in for the universe: {unplanned:,}"
    if unpriced := sum(one.forgone_usd is None and one.rule != "DELISTED" for one in sales):
        yield f"Sales that were not followed, since the stored bars are missing or far from their price: {unpriced:,}"
    if round(account.adjustments_usd, 2):
        yield f"The costs include {dollars(account.adjustments_usd)} of fees, rounding and accepted differences."
