"""The screen: rank the tradable tickers, let the personas vote on the best, and shortlist."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import Array, constant, first_label, is_among, place_in_group, positions_in, values
from agency_assets.core.policy.analysis import VOTES_OF, CouncilPolicy
from agency_assets.llm.council import Council, Library


def screen(snapshot: pa.Table, library: Library, council: Council, policy: CouncilPolicy) -> pa.Table:
    best, rank = best_ranked(snapshot, policy.screen_size)
    votes = council.screen(best, library.on(lambda: best, with_documents=False))
    signals, confidence = votes.flatten().field("signal"), votes.flatten().field("confidence").to_numpy()
    is_buy, is_sell = is_among(signals, "buy"), is_among(signals, "sell")

    def per_ticker(per_vote: Array) -> Array:
        return np.bincount(pc.list_parent_indices(votes).to_numpy(), per_vote, minlength=len(best))

    buys, sells, personas = per_ticker(is_buy), per_ticker(is_sell), pc.list_value_length(votes).to_numpy()
    controversy = np.minimum(buys, sells) / personas
    advances = {
        "BUY_CANDIDATE": buys * VOTES_OF / personas >= policy.candidate_buy_votes,
        "DEEP_ANALYZE": (buys * VOTES_OF / personas >= policy.deep_analyze_buy_votes)
        | (controversy >= policy.min_controversy),
    }
    is_eligible = advances["BUY_CANDIDATE"] | advances["DEEP_ANALYZE"]
    conviction = per_ticker(confidence * is_buy) - per_ticker(confidence * is_sell)
    sessions = values(best, "session")
    order = np.lexsort((rank, -conviction, -buys, ~is_eligible, sessions))
    place = np.empty(len(best))
    place[order] = place_in_group(sessions[order]) + 1
    return tables.SCREEN.from_columns(
        {
            "session": sessions,
            "ticker": best["ticker"].cast(pa.string()),
            "council": constant(council.label, len(best)),
            "screen_rank": rank,
            "persona_votes": votes,
            "consensus_buy_pct": buys / personas,
            "controversy_score": controversy,
            "recommendation": first_label(advances, "HOLD"),
            "shortlist_rank": np.where(is_eligible & (place <= policy.shortlist_size), place, np.nan),
        }
    )


def best_ranked(snapshot: pa.Table, count: int) -> tuple[pa.Table, Array]:
    tradable = np.flatnonzero(is_among(snapshot["tradability_status"], "OK"))
    alphabetical = positions_in(snapshot["ticker"], sorted(pc.unique(snapshot["ticker"]).to_pylist()))
    sessions, strength = values(snapshot, "session"), values(snapshot, "trend_strength")
    ranked = tradable[np.lexsort((alphabetical[tradable], -strength[tradable], sessions[tradable]))]
    rank = place_in_group(sessions[ranked]) + 1
    return snapshot.take(ranked[rank <= count]), rank[rank <= count]
