"""The screen: rank the tradable tickers, let the personas vote on the best that could be bought, and shortlist."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import (
    Array,
    constant,
    first_label,
    is_among,
    lists,
    place_in_group,
    positions_in,
    sort_key,
    values,
)
from agency_assets.core.contracts.account import PortfolioState
from agency_assets.core.drop_reasons import NO_RANK
from agency_assets.core.own_columns import rank_values
from agency_assets.core.policy.analysis import VOTES_OF, CouncilPolicy
from agency_assets.llm.council import Council, Library
from agency_assets.portfolio.buyable import Drops, drop_reasons
from agency_assets.portfolio.session_context import SessionContext


class Ranking:
    """The tradable rows of a snapshot, by session and then by rank. Those without a rank come last."""

    def __init__(self, snapshot: pa.Table) -> None:
        tradable = np.flatnonzero(is_among(snapshot["tradability_status"], "OK"))
        names = sorted(pc.unique(snapshot["ticker"]).to_pylist())
        alphabetical = positions_in(snapshot["ticker"], names)
        sessions, strength = values(snapshot, "session"), rank_values(snapshot)
        self.rows = tradable[
            np.lexsort((sort_key(alphabetical[tradable]), -strength[tradable], sort_key(sessions[tradable])))
        ]
        self.sessions = sessions[self.rows]
        self.tickers = np.array(names, dtype=object)[alphabetical[self.rows]]
        self.rank = place_in_group(self.sessions) + 1
        self.is_ranked = ~np.isnan(strength[self.rows])
        groups = (column.tolist() for column in np.unique(self.sessions, return_index=True, return_counts=True))
        self._spans = {session: slice(first, first + count) for session, first, count in zip(*groups, strict=True)}

    def span(self, session: date) -> slice:
        return self._spans.get(session, slice(0, 0))

    def drops(self, state: PortfolioState, context: SessionContext) -> Drops:
        """Places that no ranked ticker fills go on record as dropped, so that missing ranks are no quiet day."""
        span = self.span(context.session)
        ranked = self.tickers[span][self.is_ranked[span]]
        drops = drop_reasons(ranked, state, context)
        unfilled = context.policy.council.screen_size - drops.count(None) if len(drops) == len(ranked) else 0
        return drops + [NO_RANK] * min(unfilled, span.stop - span.start - len(ranked))


class Standing(NamedTuple):
    """What the personas' votes make of each ticker. It does not depend on which others were screened."""

    buy_share: Array
    controversy: Array
    is_candidate: Array
    is_eligible: Array
    merit: Array
    """Within a session, the lowest go onto the shortlist."""


def stances_of(votes: pa.ListArray) -> tuple[Array, Array]:
    """Each ticker's persona votes as a row of stances and a row of confidences."""
    cast = votes.flatten()
    shape = len(votes), len(cast) // len(votes) if len(votes) else 1
    stance = is_among(cast.field("signal"), "buy").astype(int) - is_among(cast.field("signal"), "sell")
    return stance.reshape(shape), cast.field("confidence").to_numpy().reshape(shape)


def standing_of(stance: Array, confidence: Array, policy: CouncilPolicy) -> Standing:
    """From a row per ticker, in the order of their ranks, and a column per persona: 1 to buy, -1 to sell."""
    is_buy, is_sell, personas = stance > 0, stance < 0, stance.shape[1]
    buys = is_buy.sum(axis=1)
    controversy, votes = np.minimum(buys, is_sell.sum(axis=1)) / personas, buys * VOTES_OF / personas
    is_candidate = votes >= policy.candidate_buy_votes
    is_eligible = is_candidate | (votes >= policy.deep_analyze_buy_votes) | (controversy >= policy.min_controversy)
    conviction = (confidence * is_buy).sum(axis=1) - (confidence * is_sell).sum(axis=1)
    merit = np.lexsort((-conviction, sort_key(-buys), ~is_eligible)).argsort()
    return Standing(buys / personas, controversy, is_candidate, is_eligible, merit)


def shortlisted(standing: Standing, screened: Array, policy: CouncilPolicy) -> Array:
    """Of one session's screened rows, those that are debated, the best first."""
    eligible = screened[standing.is_eligible[screened]]
    return np.asarray(eligible[standing.merit[eligible].argsort()][: policy.shortlist_size])


def screen(
    snapshot: pa.Table,
    library: Library,
    council: Council,
    policy: CouncilPolicy,
    drops: Mapping[date, Drops] | None = None,
) -> pa.Table:
    """Without `drops`, as a study of the signals alone has it, every ticker counts as one that could be bought."""
    ranking = Ranking(snapshot)
    if drops is None:
        drops = {
            session: [
                None if is_ranked else NO_RANK
                for is_ranked in ranking.is_ranked[ranking.span(session)][: policy.screen_size]
            ]
            for session in np.unique(ranking.sessions).tolist()
        }
    kept = np.array(
        [row for day in sorted(drops) for row in _first(ranking.span(day), len(drops[day]))], dtype=np.int64
    )
    reasons = pa.array([reason for day in sorted(drops) for reason in drops[day]], pa.string())
    is_asked = reasons.is_null().to_numpy(zero_copy_only=False)
    asked = snapshot.take(ranking.rows[kept[is_asked]])
    votes = council.screen(asked, library.on(lambda: asked, with_documents=False))
    stance, confidence = stances_of(votes)
    standing = standing_of(stance, confidence, policy)
    place, firsts = np.full(len(asked), np.nan), np.unique(values(asked, "session"), return_index=True)[1]
    for of_session in np.split(np.arange(len(asked)), firsts[1:]):
        debated = shortlisted(standing, of_session, policy)
        place[debated] = np.arange(len(debated)) + 1

    def of_all(of_asked: Array, otherwise: float = 0) -> Array:
        found = np.full(len(kept), otherwise, of_asked.dtype)
        found[is_asked] = of_asked
        return found

    results = {"BUY_CANDIDATE": of_all(standing.is_candidate), "DEEP_ANALYZE": of_all(standing.is_eligible)}
    return tables.SCREEN.from_columns(
        {
            "session": ranking.sessions[kept],
            "ticker": ranking.tickers[kept],
            "council": constant(council.label, len(kept)),
            "screen_rank": ranking.rank[kept],
            "persona_votes": lists(is_asked * stance.shape[1], votes.flatten()),
            "consensus_buy_pct": of_all(standing.buy_share),
            "controversy_score": of_all(standing.controversy),
            "recommendation": first_label(results | {"HOLD": is_asked}, "DROPPED"),
            "shortlist_rank": of_all(place, np.nan),
            "drop_reason": reasons,
        }
    )


def _first(span: slice, count: int) -> Sequence[int]:
    return range(span.start, span.stop)[:count]


def put_to_personas(screened: pa.Table) -> pa.Table:
    return screened.filter(screened["drop_reason"].is_null())


def best_ranked(snapshot: pa.Table, count: int) -> tuple[pa.Table, Array]:
    ranking = Ranking(snapshot)
    is_best = ranking.is_ranked & (ranking.rank <= count)
    return snapshot.take(ranking.rows[is_best]), ranking.rank[is_best]
