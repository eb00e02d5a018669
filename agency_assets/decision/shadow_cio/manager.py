"""The portfolio manager: votes in, one opinion out, for many tickers at once.

    weighted_consensus = sum(sign * confidence * weight) / sum(weight), over the votes cast

BUY is +1, HOLD 0, and SELL and REJECT -1. Without the sign, six confident SELLs would look like a strong buy.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core import tables
from agency_assets.core.arrays import Array, all_labels, constant, first_label, is_among, labels, lists, values
from agency_assets.core.contracts.war_room import VOTERS, FinalDecision
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.default_voices import FEAR
from agency_assets.core.policy.shadow import CioProfile
from agency_assets.decision.shadow_cio.proposal import (
    Accounts,
    Proposals,
    breaker_causes,
    broken_limits,
    holding_period,
    spacings,
)
from agency_assets.decision.shadow_cio.voters import (
    ABSTAIN,
    ACTIONS,
    BUY,
    HOLD,
    REJECT,
    RISK,
    SELL,
    Votes,
    with_rejections,
)

SIGNS = np.array([{"BUY": 1, "SELL": -1, "REJECT": -1}.get(action, 0) for action in ACTIONS])
ASK_OPERATOR = "Wait for the operator's approval"
LINK_COLUMNS = ("session", "ticker", "trace_id", "decision_hash")
_INSIGHT = [VOTERS.index("analyst"), VOTERS.index("institutional")]


class Docket(NamedTuple):
    """All that the manager is given, lined up by row. It is data only: no broker, key, switch or file."""

    decisions: pa.Table
    cases: pa.Table
    votes: Votes
    weights: Array
    proposals: Proposals
    accounts: Accounts
    is_halted: bool


def decide(docket: Docket, policy: Policy, profile: CioProfile) -> pa.Table:
    limits = broken_limits(docket.cases, docket.proposals, docket.accounts, policy)
    votes = with_rejections(docket.votes, all_labels(limits))
    causes = breaker_causes(docket.cases, docket.accounts, docket.is_halted)
    articles = _violated_articles(docket, votes, causes)
    is_cast, is_unlawful = votes.actions != ABSTAIN, np.logical_or.reduce(list(articles.values()))
    cast, buys, sells = is_cast.sum(axis=1), (votes.actions == BUY).sum(axis=1), (votes.actions == SELL).sum(axis=1)
    weighed = (SIGNS[votes.actions] * votes.confidences * docket.weights).sum(axis=1)
    consensus = (weighed / np.maximum((docket.weights * is_cast).sum(axis=1), 1e-9)).round(4)
    is_convinced, is_split = consensus >= profile.min_consensus, (2 * buys >= cast) & (3 * buys < 2 * cast)
    cause = first_label(causes, "").cast(pa.string())

    # The first that holds decides.
    rulings: list[tuple[FinalDecision, Array, str | pa.Array]] = [
        ("EMERGENCY_STOP", articles["5 kill switch"], _text("The circuit breaker is tripped by ", cause)),
        ("REJECT", articles["4 risk management"], _text("Article 4: risk rejects it, as ", votes.reasons[RISK])),
        ("REJECT", is_unlawful, "It fails the last check of the articles"),
        ("NO_OPINION", (cast < profile.quorum) | ~is_cast[:, RISK], "Too few voted, or the risk voter did not"),
        ("BUY", is_split & is_convinced & _casts_for(docket.cases, votes), "The casting vote buys, at a smaller size"),
        ("HOLD", is_split, "The casting vote holds"),
        ("BUY", (3 * buys >= 2 * cast) & is_convinced, "Two thirds or more would buy"),
        ("SELL", (2 * sells >= cast) & (consensus <= -profile.min_consensus), "Half or more urge caution"),
        ("HOLD", np.ones(len(cast), bool), "No side has enough votes and conviction"),
    ]
    ruling = np.argmax([holds for _, holds, _ in rulings], axis=0)
    final = labels(ruling, [decision for decision, _, _ in rulings])
    is_buy, is_rejected, is_silent = (is_among(final, name) for name in ("BUY", "REJECT", "NO_OPINION"))
    is_casting = is_split & is_among(final, "BUY", "HOLD")
    confidence = np.select(
        [is_among(final, "BUY", "SELL"), is_among(final, "HOLD"), is_silent],
        [0.5 + 0.5 * np.abs(consensus), 1 - np.abs(consensus), np.nan],
        1.0,
    )
    why = pc.choose(ruling, *(reason for _, _, reason in rulings))
    steps = {"Put a card to the operator": is_buy, ASK_OPERATOR: is_buy, "Follow it as a shadow trade": is_rejected}
    return tables.CIO_SHADOW.from_columns(
        _link(docket.decisions, profile)
        | {
            "final_decision": final,
            "final_confidence": confidence.round(4),
            "consensus_level": (buys / np.maximum(cast, 1)).round(4),
            "weighted_consensus": consensus,
            "is_casting_vote": is_casting,
            "reasoning": _text(why, ". ", pa.array(buys), " of ", pa.array(cast), " votes say BUY."),
            "failure": pa.nulls(len(cast), pa.string()),
            "is_constitutional": ~is_unlawful,
            "violated_articles": all_labels(articles),
            "risk_agent_approval": is_cast[:, RISK] & (votes.actions[:, RISK] != REJECT),
            "circuit_breaker_status": first_label({"TRIGGERED": articles["5 kill switch"]}, "NORMAL"),
            "is_shadow_trade": is_rejected,
            "next_steps": all_labels(steps),
        }
        | _vote_columns(votes, docket.weights)
        | _proposal_columns(docket, np.where(is_casting & is_buy, profile.split_size, 1), policy)
    )


def no_opinion(decisions: pa.Table, failure: str, profile: CioProfile) -> pa.Table:
    """What stands in for the opinions when the war room fails."""
    said = {"final_decision": profile.fallback_action, "reasoning": f"The war room failed: {failure}"}
    fixed = said | {"failure": failure, "is_casting_vote": False, "is_shadow_trade": False}
    blanks = {
        field.name: [fixed.get(field.name, [] if pa.types.is_list(field.type) else None)] * len(decisions)
        for field in tables.CIO_SHADOW.schema
    }
    return tables.CIO_SHADOW.from_columns(blanks | _link(decisions, profile))


def _violated_articles(docket: Docket, votes: Votes, causes: Mapping[str, Array]) -> dict[str, Array]:
    is_unexplained = np.column_stack([pc.utf8_length(one).fill_null(0).to_numpy() == 0 for one in votes.reasons])
    is_real_buy = is_among(docket.decisions["action"], "buy")
    return {
        # Only what the operator's reviews admit may be proposed.
        "1 human authority": ~is_among(docket.cases["tradability_status"], "OK"),
        "2 explainability": is_unexplained.any(axis=1),
        "3 approval required": is_real_buy & ~values(docket.decisions, "hitl_required"),
        "4 risk management": votes.actions[:, RISK] == REJECT,
        "5 kill switch": np.logical_or.reduce(list(causes.values())),
    }


def _casts_for(cases: pa.Table, votes: Votes) -> Array:
    """A rising, calm market; and either good timing, or both the analyst and the funds in favour."""
    is_fearful = values(cases, "vix_level") >= (FEAR.bad + FEAR.good) / 2
    is_risk_on = (values(cases, "benchmark_vs_sma_200") > 0) & ~is_fearful
    is_well_timed = is_among(cases["trend_state"], "UPTREND") & (values(cases, "macd_hist") > 0)
    return np.asarray(is_risk_on & (is_well_timed | (votes.actions[:, _INSIGHT] == BUY).all(axis=1)))


def _text(*parts: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*(one if isinstance(one, str) else one.cast(pa.string()) for one in parts), "")


def _link(decisions: pa.Table, profile: CioProfile) -> dict[str, Any]:
    return {name: decisions[name] for name in LINK_COLUMNS} | {
        "real_action": decisions["action"],
        "agent": constant(profile.agent_id, len(decisions)),
        "agent_version": np.full(len(decisions), profile.agent_version),
    }


def _vote_columns(votes: Votes, weights: Array) -> dict[str, Any]:
    count = len(votes.actions)
    seat = np.tile(np.arange(len(VOTERS)), count)
    by_ticker = np.arange(len(seat)).reshape(len(VOTERS), count).T.ravel()
    members = {
        "agent": labels(seat, VOTERS),
        "action": labels(votes.actions.ravel(), ACTIONS),
        "confidence": pa.array(votes.confidences.ravel()),
        "weight": pa.array(weights.ravel()),
        "voiced_by": labels(seat, votes.voiced_by),
        "reasoning": pa.concat_arrays(votes.reasons).take(by_ticker),
    }
    breakdown = lists(np.full(count, len(VOTERS)), pa.StructArray.from_arrays(list(members.values()), list(members)))
    return {"votes_breakdown": breakdown} | {
        f"{ACTIONS[action].lower()}_voters": all_labels(dict(zip(VOTERS, (votes.actions == action).T, strict=True)))
        for action in (BUY, SELL, HOLD)
    }


def _proposal_columns(docket: Docket, share: Array, policy: Policy) -> dict[str, Any]:
    price, stop, target, size = docket.proposals
    return {
        "action": constant("BUY", len(price)),
        "reference_price": price,
        "target_price": target.round(4),
        "stop_loss": stop.round(4),
        "spacing": spacings(docket.cases, policy),
        "position_size_usd": (size * share * docket.accounts.nav_usd).round(2),
        "position_pct": (size * share).round(6),
        "holding_period": np.full(len(price), holding_period(policy)),
        "expected_return": (target / price - 1).round(4),
        "risk_reward_ratio": ((target - price) / (price - stop)).round(2),
    }
