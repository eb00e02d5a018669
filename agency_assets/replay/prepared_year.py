"""All that a year's trading needs and that no account changes: its facts, and the rule council's view of every row."""

from collections.abc import Sequence
from copy import copy
from datetime import date
from typing import Any, Self, cast

import numpy as np

from agency_assets.core import ids, tables
from agency_assets.core.arrays import Array
from agency_assets.core.contracts.account import PortfolioState
from agency_assets.core.policy.bundle import Conditions
from agency_assets.decision.cio import reconcile
from agency_assets.execution.planning.sizing import Decision
from agency_assets.features.assets import SNAPSHOT
from agency_assets.llm.rule_council import RuleCouncil
from agency_assets.llm.screen import Ranking, shortlisted, standing_of
from agency_assets.pipeline.batch import Batch
from agency_assets.portfolio.assets import facts_of
from agency_assets.portfolio.buyable import Drops
from agency_assets.portfolio.session_context import Learnt, SessionContext
from agency_assets.universe.assets import ethics_of


class PreparedYear:
    """Arrays without text, small enough to pass between processes. Policies that differ only in sizing, exits or
    costs can share one."""

    def __init__(self, batch: Batch) -> None:
        """The batch has its universe and its snapshot."""
        snapshot, council = batch.verified(SNAPSHOT), RuleCouncil(batch.policy.strategy)
        self.sessions: Sequence[date] = batch.sessions
        self.facts, self._ethics, self._policy = facts_of(batch), ethics_of(batch), batch.policy.council
        self._learnt = cast(dict[date, Learnt], batch.shared.get(Learnt, {}))
        self._snapshot_hashes, self._ranking = batch.hashes(tables.SNAPSHOT), Ranking(snapshot)
        ranked = snapshot.select(council.fields).take(self._ranking.rows)
        self._standing = standing_of(*council.stances(ranked), self._policy)
        self._ballots = council.ballots(ranked)
        self._is_buy: dict[int, bool] = {}
        self._system, self._screened, self._debated = "C", list[int](), list[int]()

    def traded_by(self, system: str) -> Self:
        """For one more account. A buys the screen's candidates undebated, B debates the best-ranked whatever the
        personas say, and C is the whole chain."""
        year = copy(self)
        year._system, year._screened, year._debated = system, [], []
        return year

    def context(self, session: date, conditions: Conditions) -> SessionContext:
        learnt = self._learnt.setdefault(session, Learnt({}, {}))
        return SessionContext(session, conditions, self.facts, self._ethics, learnt=learnt)

    def choose(self, state: PortfolioState, context: SessionContext) -> tuple[Drops, list[Decision]]:
        """What the screen drops on this account, and the CIO's buys among the rest."""
        session, tickers = context.session, self._ranking.tickers
        span = self._ranking.span(session)
        drops = self._ranking.drops(state, context)
        screened = np.array([row for row, drop in enumerate(drops, span.start) if drop is None], dtype=np.int64)
        return drops, [
            {
                "session": session,
                "ticker": tickers[row],
                "trace_id": ids.trace_id(session, tickers[row]),
                "shortlist_rank": place,
                "action": "buy",
                "data_snapshot_hash": self._snapshot_hashes[session],
            }
            for place, row in self._buys(screened)
        ]

    def _buys(self, screened: Array) -> list[tuple[int, int]]:
        """Each with its place on the shortlist."""
        if self._system == "B":
            listed = screened[: self._policy.shortlist_size].tolist()
        else:
            listed = shortlisted(self._standing, screened, self._policy).tolist()
            self._screened += screened.tolist()
        if self._system == "A":
            return [(place, row) for place, row in enumerate(listed, 1) if self._standing.is_candidate[row]]
        self._debated += listed
        return [(place, row) for place, row in enumerate(listed, 1) if self._would_buy(row)]

    def buys_of_an_empty_account(self, session: date) -> list[str]:
        span = self._ranking.span(session)
        best = np.arange(span.start, span.stop)[self._ranking.is_ranked[span]][: self._policy.screen_size]
        return [self._ranking.tickers[row] for _, row in self.traded_by("C")._buys(best)]

    def decisions(self) -> list[dict[str, Any]]:
        """What the CIO made of each ticker that was debated on this account."""
        verdicts = ((row, reconcile(self._ballots.of(row), [], self._policy)) for row in self._debated)
        return [
            {"session": self._ranking.sessions[row].item(), "ticker": self._ranking.tickers[row]}
            | {name: verdict[name] for name in ("action", "majority_signal", "calibrated_confidence")}
            for row, verdict in verdicts
        ]

    def unstored(self) -> tuple[int, int]:
        """How many screens and debates this account needed in vain. Rules have an answer for every ticker."""
        return 0, 0

    def _would_buy(self, row: int) -> bool:
        """Few rows are ever debated, so the CIO is asked on demand. The screen has applied its safety gates."""
        if row not in self._is_buy:
            self._is_buy[row] = reconcile(self._ballots.of(row), [], self._policy)["action"] == "buy"
        return self._is_buy[row]
