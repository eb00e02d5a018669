"""What the council says, and what the CIO makes of it."""

from datetime import datetime
from typing import Literal

from agency_assets.core.contracts.common import TickerSessionRow, TracedRow
from agency_assets.core.gates import Gate
from agency_assets.core.schema import Model, col

Seat = Literal["bull", "bear", "risk"]
Signal = Literal["buy", "hold", "skip"]
Action = Literal["buy", "hold", "skip", "ESCALATE_HITL"]
SEATS: tuple[Seat, ...] = ("bull", "bear", "risk")
PERSONAS = ("growth", "valuation", "fair_growth", "macro", "quality")


class PersonaVote(Model):
    persona: str
    signal: Literal["buy", "hold", "sell"]
    confidence: float = col("Uncalibrated.", ge=0, le=1)
    reasoning: str


class ScreenResult(TickerSessionRow):
    """One of a session's best-ranked tickers, with the votes of the five personas."""

    council: str = col("Who voted; rules for the rule council.")
    screen_rank: int = col("Place by trend_strength among tradable tickers.", ge=1)
    persona_votes: list[PersonaVote] = col("Each persona's signal, confidence and reasoning.")
    consensus_buy_pct: float = col("Share of buy votes.", ge=0, le=1)
    controversy_score: float = col("The smaller of the buy and sell shares.", ge=0, le=0.5)
    recommendation: Literal["BUY_CANDIDATE", "DEEP_ANALYZE", "HOLD"] = col("HOLD ends here.")
    shortlist_rank: int | None = col("Place among those debated; null if it is not debated.", ge=1)


class Argument(Model):
    round: int
    claim: str
    source: str = col("The snapshot field that it rests on.")
    data_point: float = col("That field's value, as the seat quotes it.")


class Ballot(Model):
    seat: Seat = col("bull, bear or risk.")
    model_family: str = col("Who held the seat; rules for the rule council.")
    model_version: str = col("The pinned model, or the version of the rules.")
    debate_rounds_used: int = col("Opening and rebuttal, and a third round on divergence.", ge=1, le=3)
    opening_signal: Signal = col("The seat's view before it heard the others.")
    final_signal: Signal = col("Its ballot after the debate.")
    confidence_raw: float = col("Uncalibrated; only the CIO may weigh it.", ge=0, le=1)
    arguments: list[Argument] = col("Its claims, each with the snapshot field and value cited.")
    extreme_risk: bool = col("Whether the seat sees a risk that a person should judge.")
    ethics_flag: bool = col("Whether the seat doubts the ticker's ethics review.")


class DebateResult(Ballot, TickerSessionRow):
    """One seat's ballot on one shortlisted ticker, with its citations checked."""

    council: str = col("Who debated; rules for the rule council.")
    source_coverage_rate: float = col("Share of arguments whose citation holds.", ge=0, le=1)
    unsupported_claim_count: int = col("Arguments whose citation does not hold.", ge=0)
    debate_divergence_score: float = col("1 less the share of the commonest ballot.", ge=0, le=1)
    provider_degraded: bool = col("Whether a seat is absent.")


class CIODecision(TracedRow):
    """The decision on one shortlisted ticker. A buy is a candidate for sizing, not an order."""

    council: str = col("Whose ballots were weighed.")
    shortlist_rank: int = col("The order in which buys are sized.", ge=1)
    action: Action = col("An escalation that nobody answers is a hold.")
    reason: str = col("supermajority, or the gate that decided.")
    human_readable_reason: str = col("The reason in words.")
    individual_signals: list[str] = col("The ballots of bull, bear and risk; absent where there is none.")
    majority_signal: Signal | None = col("The signal with a supermajority, if any.")
    majority_count: int = col("Ballots for the commonest signal.", ge=0, le=3)
    agreement_ratio: float = col("majority_count over three seats.", ge=0, le=1)
    raw_agreeing_avg: float | None = col("Mean raw confidence of the majority.", ge=0, le=1)
    calibrated_confidence: float | None = col("That mean after shrinkage. It never enlarges an order.", ge=0, le=1)
    gates: list[Gate] = col("Each safety and quality gate, with its value and limit.")
    hitl_required: bool = col("Whether a person must answer before anything is bought.")
    created_at_utc: datetime = col("The session's as_of.")
    valid_until_utc: datetime = col("The session's close.")
    model_versions: list[str] = col("What held the seats.")
    data_snapshot_hash: str = col("Content hash of the session's feature_snapshot.")
    decision_hash: str = col("Hash of ticker, action, reason, ballots and snapshot.")
