"""A paper home's stored plans, as its trading day reads them."""

from collections import defaultdict
from contextlib import suppress
from datetime import date, datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.calendar import as_of, nyse
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Conditions, Policy
from agency_assets.core.records import Plan, Position
from agency_assets.core.schema import Table
from agency_assets.core.suspect_bars import without_wrong_bars
from agency_assets.execution.planning.proposals import Proposal, proposals_of
from agency_assets.features.assets import SNAPSHOT
from agency_assets.pipeline.batch import Batch
from agency_assets.pipeline.batches import batches
from agency_assets.portfolio.assets import facts_of
from agency_assets.portfolio.session_context import KnownSplit, SessionContext
from agency_assets.universe.ethics import EthicsScreen
from resources.storage.home import Home

_FACTS_LAST_SESSIONS = 5


def conditions_for_exits(home: Home) -> Conditions:
    """Today's; but a policy file that is being edited must not stop an exit, nor must a hold that is too long."""
    try:
        return home.conditions(with_hold_limit=False)
    except AgencyError:
        plan = home.ledger.last(Plan)
        return next(home.conditions_of([plan.session]))[0] if plan else Conditions.of(Policy(), home.mode)


class StoredPlans:
    def __init__(self, home: Home, conditions: Conditions) -> None:
        self._home, self._conditions = home, conditions
        self._batches: dict[date, Batch] = {}
        self._contexts: dict[date, SessionContext] = {}

    def _batch(self, session: date) -> Batch:
        if session not in self._batches:
            [self._batches[session]] = batches(self._home, [session])
        return self._batches[session]

    def proposals(self, session: date) -> list[Proposal]:
        plans = self._home.ledger.between(Plan, session, session)
        if not plans or not any(idea.shares or idea.action == "ESCALATE_HITL" for idea in plans[-1].ideas):
            return []
        # Unlike an exit, an entry does wait for a broken file to be mended.
        self._home.require_usable_policy()
        self._home.operations()
        for table in (tables.SPLITS, tables.COMPANIES, tables.TICKER_CHANGES, tables.HOLDINGS):
            self._home.lake.everything(table)
        companies = self._home.lake.everything(tables.COMPANIES)
        names = dict(zip(companies["ticker"].to_pylist(), companies["name"].to_pylist(), strict=True))
        return [one._replace(company=names.get(one.plan.ticker)) for one in proposals_of(self._batch(session))]

    def _believable_bars(self, until: datetime, since: date) -> pa.Table:
        """For marks and stops that are made up later, when the bars after them are known."""
        lake = self._home.lake
        return without_wrong_bars(lake.known(tables.BARS, until, since), lake.everything(tables.SUSPECT_BARS))

    def closes(self, session: date) -> dict[str, float]:
        with suppress(AgencyError):
            bars = self._believable_bars(nyse().close_of(session), session)
            return dict(zip(bars["ticker"].to_pylist(), bars["close"].to_pylist(), strict=True))
        return {}

    def context(self, session: date) -> SessionContext:
        if session not in self._contexts:
            self._contexts[session] = self._context(session)
        return self._contexts[session]

    def _context(self, session: date) -> SessionContext:
        """Whatever the lake cannot give is done without."""
        policy, facts = self._conditions.policy, None
        companies, changes, holdings = map(self._readable, (tables.COMPANIES, tables.TICKER_CHANGES, tables.HOLDINGS))
        ethics = EthicsScreen(policy, companies, changes, holdings, self._conditions.mode)
        plans = self._home.ledger.between(Plan, nyse().shift(session, -_FACTS_LAST_SESSIONS), session)
        planned = None
        for planned in sorted({plan.session for plan in plans}, reverse=True):
            with suppress(AgencyError):
                if not (batch := next(batches(self._home, [planned])).despite_new_data()).unverified(SNAPSHOT):
                    facts = facts_of(batch)
                    break
        context = SessionContext(session, self._conditions, facts, ethics, planned)
        with suppress(AgencyError):
            context.splits = self._splits()
        with suppress(AgencyError):
            context.past_highs = self._past_highs(session)
        return context

    def _readable(self, table: Table) -> pa.Table:
        with suppress(AgencyError):
            return self._home.lake.everything(table)
        return table.schema.empty_table()

    def _splits(self) -> dict[str, list[KnownSplit]]:
        """Those ahead too: here, what has arrived is known."""
        found = defaultdict(list)
        for split in self._home.lake.everything(tables.SPLITS).to_pylist():
            found[split["ticker"]].append(KnownSplit(nyse().on_or_after(split["date"]), split["ratio"]))
        return found

    def _past_highs(self, session: date) -> dict[str, float]:
        if not (held := self._home.ledger.still_open(Position)):
            return {}
        since = min(position.entry_session for position in held) + timedelta(days=1)
        bars = self._believable_bars(as_of(session), since)
        since_entry = {
            one.ticker: bars.filter((pc.field("ticker") == one.ticker) & (pc.field("date") > one.entry_session))
            for one in held
        }
        return {ticker: pc.max(own["high"]).as_py() or 0.0 for ticker, own in since_entry.items()}
