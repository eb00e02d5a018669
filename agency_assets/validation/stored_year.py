"""Paper sessions as the models saw them, for replays on other accounts. No model is asked again."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import date

import numpy as np

from agency_assets.core.arrays import Array, RowFinder, is_among, whole
from agency_assets.core.policy.bundle import Conditions
from agency_assets.decision.assets import DECISION
from agency_assets.features.assets import SNAPSHOT
from agency_assets.llm.assets import SCREEN
from agency_assets.llm.screen import put_to_personas, stances_of, standing_of
from agency_assets.pipeline.batch import Batch
from agency_assets.portfolio.session_context import SessionContext
from agency_assets.replay.prepared_year import PreparedYear


class StoredYear(PreparedYear):
    """A ticker on which no vote or no debate was stored is a hold."""

    def __init__(self, batch: Batch, sessions: Sequence[date]) -> None:
        """The batch has the sessions that were planned. In the others, only the exits go on."""
        super().__init__(batch)
        self._planned, self.sessions = batch.sessions, sessions
        ranked = batch.verified(SNAPSHOT).select(["session", "ticker"]).take(self._ranking.rows)
        asked, decisions = put_to_personas(batch.verified(SCREEN)), batch.verified(DECISION)
        vote, decision = RowFinder(asked).matching(ranked), RowFinder(decisions).matching(ranked)
        self._has_votes, self._has_debate = vote >= 0, decision >= 0
        stance, confidence = (_or_nothing(one)[vote] for one in stances_of(whole(asked["persona_votes"])))
        standing = standing_of(stance, confidence, self._policy)
        self._standing = standing._replace(is_eligible=standing.is_eligible & self._has_votes)
        self._is_buy = dict(enumerate(_or_nothing(is_among(decisions["action"], "buy"))[decision].tolist()))

    def context(self, session: date, conditions: Conditions) -> SessionContext:
        last_planned = self._planned[bisect_right(self._planned, session) - 1]
        return SessionContext(session, conditions, self.facts, self._ethics, last_planned)

    def unstored(self) -> tuple[int, int]:
        return int((~self._has_votes[self._screened]).sum()), int((~self._has_debate[self._debated]).sum())


def _or_nothing(rows: Array) -> Array:
    """With a last row of zeros, which the index -1 finds."""
    return np.concatenate([rows, np.zeros((1, *rows.shape[1:]), rows.dtype)])
