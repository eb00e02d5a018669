"""What the council says, and what the CIO makes of it."""

from datetime import date, datetime
from typing import Literal

from agency_assets.core.contracts.common import TickerSessionRow, TracedRow
from agency_assets.core.gates import Gate
from agency_assets.core.schema import Model, col

Seat = Literal["bull", "bear", "risk"]
Signal = Literal["buy", "hold", "skip"]
Action = Literal["buy", "hold", "skip", "ESCALATE_HITL"]
SEATS: tuple[Seat, ...] = ("bull", "bear", "risk")


class PersonaVote(Model):
    persona: str
    signal: Literal["buy", "hold", "sell"]
    confidence: float = col("Uncalibrated.", ge=0, le=1)
    reasoning: str


class ScreenResult(TickerSessionRow):
    """One of a session's best-ranked tickers, with the personas' votes, or the reason why they were not asked."""

    council: str = col("rules, llm, llm-two-family or llm-single-family.")
    screen_rank: int = col("Place by rank_value among tradable tickers.", ge=1)
    persona_votes: list[PersonaVote] = col("Each persona's signal, confidence and reasoning.")
    consensus_buy_pct: float = col("Share of buy votes.", ge=0, le=1)
    controversy_score: float = col("The smaller of the buy and sell shares.", ge=0, le=0.5)
    recommendation: Literal["BUY_CANDIDATE", "DEEP_ANALYZE", "HOLD", "DROPPED"] = col(
        "HOLD ends here. A DROPPED ticker could not be bought, and has no votes."
    )
    shortlist_rank: int | None = col("Place among those debated; null if it is not debated.", ge=1)
    drop_reason: str | None = col("Why it could not be bought that morning; null if the personas voted.", default=None)


class Argument(Model):
    round: int
    claim: str
    source: str = col("The snapshot field or the document that it rests on.")
    data_point: float | None = col("That field's value, which code supplies.")
    quote: str | None = col("That document's words, or that field's label.", default=None)
    is_supported: bool = col("Whether the source exists, and the claim does not go against it.", default=False)

    @property
    def is_resolved(self) -> bool:
        """Whether the seat had been shown that source."""
        return self.data_point is not None or self.quote is not None


class CitedDocument(Model):
    source: str = col("The id that is cited. Up to any #, it is a doc_id of news or filing_texts.")
    title: str
    publisher: str | None
    published: date
    url: str | None


class Ballot(Model):
    seat: Seat = col("bull, bear or risk.")
    model_family: str = col("Who held the seat; rules for the rule council.")
    model_version: str = col("The pinned model, or the version of the rules.")
    debate_rounds_used: int = col("Opening and rebuttal, and a third round on divergence.", ge=0, le=3)
    opening_signal: Signal = col("The seat's view before it heard the others.")
    final_signal: Signal = col("Its ballot after the debate.")
    confidence_raw: float = col("Uncalibrated; only the CIO may weigh it.", ge=0, le=1)
    arguments: list[Argument] = col("Its transcript: each claim with its citation. Round 4 is the ballot.")
    extreme_risk: bool = col("Whether the seat sees a risk that a person should judge.")
    ethics_flag: bool = col("Whether the seat doubts the ticker's ethics review.")
    failure: str | None = col("Why the seat cast no ballot. Its hold then counts as absent.", default=None)

    @property
    def has_numbers_in_claims(self) -> bool:
        """Then showing data_point beside a claim would repeat it. The first rules named no number."""
        return self.model_family == "rules" and self.model_version != "rules-1"


class DebateResult(Ballot, TickerSessionRow):
    """One seat's ballot on one shortlisted ticker, with its citations checked."""

    council: str = col("Who debated; rules for the rule council.")
    source_coverage_rate: float = col("Share of arguments whose citation holds.", ge=0, le=1)
    unsupported_claim_count: int = col("Arguments whose citation does not hold.", ge=0)
    debate_divergence_score: float = col("1 less the share of the commonest ballot.", ge=0, le=1)
    provider_degraded: bool = col("Whether a seat is absent.")
    cited_documents: list[CitedDocument] | None = col(
        "The id, title, publisher, day and address of each document that it cites; null if it cites none.", default=None
    )


class CIODecision(TracedRow):
    """The decision on one shortlisted ticker. A buy is a candidate for sizing, not an order."""

    council: str = col("Whose ballots were weighed.")
    shortlist_rank: int = col("The order in which buys are sized.", ge=1)
    action: Action = col("An escalation that nobody answers is a hold.")
    reason: str = col("supermajority, or the gate that decided.")
    human_readable_reason: str = col("The reason in words.")
    individual_signals: list[str] = col("The ballots of bull, bear and risk; absent where there is none.")
    individual_confidences: list[float] = col("Their raw confidences; 0 where there is none.")
    majority_signal: Signal | None = col("The signal with a supermajority, if any.")
    majority_count: int = col("Ballots for the commonest signal.", ge=0, le=3)
    agreement_ratio: float = col("majority_count over three seats.", ge=0, le=1)
    raw_agreeing_avg: float | None = col("Mean raw confidence of the majority.", ge=0, le=1)
    calibrated_confidence: float | None = col("That mean, calibrated. It never enlarges an order.", ge=0, le=1)
    calibration_mode: Literal["shrinkage", "platt"] = col("platt once a set of models has enough outcomes.")
    judge_quality_flag: str = col("not_run, pass, or the judge's objection.")
    gates: list[Gate] = col("Each safety and quality gate, with its value and limit.")
    hitl_required: bool = col("Whether a person must answer before anything is bought.")
    created_at_utc: datetime = col("The session's as_of.")
    valid_until_utc: datetime = col("The session's close.")
    model_versions: list[str] = col("What held the seats.")
    model_set: str = col("The debaters together; calibration is kept per set.")
    is_contaminated: bool = col("Whether the session may lie within the models' training.")
    data_snapshot_hash: str = col("Content hash of the session's feature_snapshot.")
    decision_hash: str = col("Hash of ticker, action, reason, ballots and snapshot.")


class EvidenceSpan(Model):
    doc_id: str
    quote: str


class Sentiment(TickerSessionRow):
    """A model's reading of one shortlisted ticker's headlines. An unusable one blocks nothing."""

    sentiment_status: Literal["PASS", "UNUSABLE"] = col("PASS only if every span is in its headline.")
    sentiment_label: Literal["positive", "neutral", "negative", "mixed"] | None = col("The tone.")
    sentiment_score: float | None = col("From -1 to 1. The debaters see it.", ge=-1, le=1)
    document_count: int = col("Headlines read.", ge=1)
    evidence_spans: list[EvidenceSpan] = col("The quotations behind it.")
    failure: str | None = col("Why it is unusable.")
    cited_documents: list[CitedDocument] | None = col(
        "The id, title, publisher, day and address of each document that it cites; null if it cites none.", default=None
    )


class DecisionOutcome(TracedRow):
    """What the price did in the five sessions from a decision on, traded or not. Stored when it became known."""

    session: date = col("When the outcome became known, not the day of the decision: that is decision_session.")
    decision_session: date = col("The session of the decision.")
    council: str = col("Who decided.")
    model_set: str = col("The debaters together.")
    action: Action = col("The decision.")
    majority_signal: Signal | None = col("The signal with a supermajority, if any.")
    raw_agreeing_avg: float | None = col("The majority's raw confidence.", ge=0, le=1)
    calibrated_confidence: float | None = col("The same, as calibrated then.", ge=0, le=1)
    individual_signals: list[str] = col("The ballots of bull, bear and risk.")
    individual_confidences: list[float] = col("Their raw confidences.")
    return_5d: float | None = col("From the close before the decision to the fifth after; null without prices.")
    direction_correct_5d: bool | None = col("A buy is right if the price rose; a hold or skip, if it did not.")


class SuccessorShadow(TickerSessionRow):
    """One screened ticker, as the seated models and as their successors judged it."""

    successors: str = col("The models that run in shadow.")
    recommendation: str = col("The real screen's result.")
    shadow_recommendation: str | None = col("The successors'.")
    action: str | None = col("The real decision, if the ticker was debated.")
    shadow_action: str | None = col("The successors' decision on it.")
    shadow_reason: str | None = col("Its reason.")


class ModelCall(TickerSessionRow):
    """One try at asking a model. A stored reply that is reused adds no row."""

    call_id: int = col("Its number.")
    called_at: datetime = col("When it was sent.")
    agent: str = col("The persona or seat.")
    purpose: str = col(
        "screen, opening, rebuttal, third_round, ballot, sentiment, judge or classify; shadow_ and one of these; "
        "war_room; or doctor."
    )
    model: str = col("The pinned model.")
    family: str = col("Its family.")
    prompt_hash: str = col("Of agent, session, ticker, server, model, settings, messages and schema.")
    prompt: str = col("What it was told.")
    reply: str | None = col("What it said.")
    status: Literal["ok", "invalid", "failed", "over_budget"] = col(
        "Only ok is used. ok and invalid are never asked again."
    )
    problem: str | None = col("What was wrong.")
    input_tokens: int | None = col("As the provider counted.")
    output_tokens: int | None = col("As the provider counted.")
    cost_usd: float = col("What it counts for in the budget.")
    is_cost_estimated: bool = col("Whether price or usage was unknown, and a high figure stands in.")
    latency_ms: int | None = col("Time until the answer.")


class ReviewProposal(Model):
    """A model's proposed answer to one review question. It counts for nothing until the operator reviews it."""

    ticker: str = col("The symbol.")
    topic: str = col("The question.")
    answer: Literal["yes", "no", "unknown"] = col("unknown unless a quotation bears it out.")
    quote: str | None = col("The words of the filing, as code found them there; for theme_is_core, the estimate.")
    filing: str = col("The document.")
    model: str = col("Who proposed it.")
    proposed_at: datetime = col("When.")
