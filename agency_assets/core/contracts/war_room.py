"""What the shadow CIO would have decided, and what came of it."""

from datetime import date
from typing import Literal, get_args

from agency_assets.core.contracts.common import TracedRow
from agency_assets.core.contracts.council import Action
from agency_assets.core.schema import Model, col
from agency_assets.core.spacing import Spacing

Voter = Literal["trader", "risk", "analyst", "macro", "institutional", "news"]
VoteAction = Literal["BUY", "HOLD", "SELL", "REJECT", "ABSTAIN"]
FinalDecision = Literal["BUY", "HOLD", "SELL", "REJECT", "EMERGENCY_STOP", "NO_OPINION"]
VOTERS: tuple[Voter, ...] = get_args(Voter)
CALL_PURPOSE = "war_room"
"""Model calls with this purpose have a budget of their own."""


class AgentVote(Model):
    agent: Voter
    action: VoteAction
    confidence: float = col("0 for an abstention.", ge=0, le=1)
    weight: float = col("From the outcomes known at the time.", gt=0)
    voiced_by: str = col("rules, or the model.")
    reasoning: str


class ShadowDecision(TracedRow):
    """What the war room would have decided on one shortlisted ticker. It places, blocks and changes nothing."""

    decision_hash: str = col("That of the real decision in cio_decision.")
    real_action: Action = col("The real decision.")
    agent: str = col("The profile's agent_id.")
    agent_version: int = col("The profile's version.", ge=1)
    final_decision: FinalDecision = col("SELL means caution, never a short sale. NO_OPINION follows a failure.")
    final_confidence: float | None = col("Uncalibrated.", ge=0, le=1)
    consensus_level: float | None = col("BUY votes over votes cast.", ge=0, le=1)
    weighted_consensus: float | None = col("Weighted mean confidence; SELL and REJECT count against.", ge=-1, le=1)
    is_casting_vote: bool = col("Whether the room was split, and the portfolio manager decided.")
    reasoning: str = col("The reason in words.")
    failure: str | None = col("What went wrong, if the war room itself failed.")
    buy_voters: list[Voter] = col("Who voted BUY.")
    sell_voters: list[Voter] = col("Who voted SELL.")
    hold_voters: list[Voter] = col("Who voted HOLD.")
    votes_breakdown: list[AgentVote] = col("Each voter's action, confidence, weight and reasoning.")
    is_constitutional: bool | None = col("Whether the proposal keeps all five articles.")
    violated_articles: list[str] = col("Those that it breaks.")
    risk_agent_approval: bool | None = col("Whether the risk voter took part, and did not reject.")
    circuit_breaker_status: Literal["NORMAL", "TRIGGERED"] | None = col("TRIGGERED stops only the shadow's proposals.")
    is_shadow_trade: bool = col("Whether it is a rejected proposal, followed to see if rejecting it was right.")
    action: Literal["BUY"] | None = col("The proposal that was put to the room.")
    reference_price: float | None = col("The last close.", gt=0)
    target_price: float | None = col("The proposal's target.", gt=0)
    stop_loss: float | None = col("The proposal's stop.")
    spacing: Spacing | None = col("The least distances of stop and target from the price paid.", default=None)
    position_size_usd: float | None = col("The proposal's size.", ge=0)
    position_pct: float | None = col("That size over NAV; 0.08 is 8 %.", ge=0)
    holding_period: int | None = col("The most sessions after entry.", ge=1)
    expected_return: float | None = col("The gain at the target; no forecast.")
    risk_reward_ratio: float | None = col("The gain at the target over the loss at the stop.")
    next_steps: list[str] = col("What would follow outside shadow. None of it is done.")


class ShadowOutcome(TracedRow):
    """How one proposal of the war room would have ended, accepted or not. Stored when it became known."""

    session: date = col("When the outcome became known, not the day of the proposal: that is decision_session.")
    decision_session: date = col("The session of the proposal, at whose open it enters.")
    exit_session: date = col("The session of its exit.")
    final_decision: FinalDecision = col("What the war room decided.")
    consensus_level: float = col("BUY votes over votes cast.", ge=0, le=1)
    is_casting_vote: bool = col("Whether the room was split.")
    is_shadow_trade: bool = col("Whether the proposal was rejected.")
    exit_reason: Literal["STOP_HIT", "TAKE_PROFIT", "MAX_HOLD", "DELISTED"] = col("What ended it.")
    return_pct: float = col("After costs, with dividends; 0.01 is 1 %.")
    is_right: bool = col("A BUY is right if the trade gained; any other decision, if it did not.")
