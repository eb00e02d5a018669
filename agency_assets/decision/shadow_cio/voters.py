"""The six voters, as scoring rules or as models. One without data, or whose model fails, abstains."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core.arrays import Array, is_among, positions_in
from agency_assets.core.contracts.war_room import CALL_PURPOSE, VOTERS, VoteAction, Voter
from agency_assets.core.errors import AgencyError
from agency_assets.core.gateway import Gateway, Question
from agency_assets.core.policy import default_voices as usual
from agency_assets.core.policy.models import ModelPin, ModelPolicy
from agency_assets.core.policy.shadow import CioProfile
from agency_assets.core.policy.voices import Criterion
from agency_assets.decision.shadow_cio.evidence import ADDED_FIELDS
from agency_assets.llm import prompts
from agency_assets.llm.exhibits import citing, exhibits, reasoning
from agency_assets.llm.prompt_context import PromptContext
from agency_assets.llm.replies import Vote
from agency_assets.llm.rule_council import NO_DATA, scored_votes

ACTIONS: tuple[VoteAction, ...] = get_args(VoteAction)
BUY, HOLD, SELL, REJECT, ABSTAIN = range(len(ACTIONS))
RISK = VOTERS.index("risk")
_SIGNALS = ("buy", "hold", "sell")

RULES: dict[Voter, list[Criterion]] = {
    "trader": [usual.QUARTER_MOMENTUM, usual.TREND_FORCE, usual.ACCUMULATION, usual.OVERBOUGHT],
    "risk": [usual.twice(usual.VOLATILITY), usual.SHORT_STRETCH, usual.LIQUIDITY, usual.DEBT],
    "analyst": [usual.STEADY_GROWTH, usual.NET_MARGIN, usual.CASH_FLOW, usual.SALES_MULTIPLE],
    "macro": [usual.MARKET_TREND, usual.FEAR],
    "institutional": [
        usual.worded("fund_weight_change", -0.5, 0.5, "funds hold no more of it", "funds hold more of it")
    ],
    "news": [usual.worded("headline_tone", -1, 1, "headlines are not upbeat", "headlines are upbeat")],
}
_BRIEFS: dict[Voter, str] = {
    "trader": "You are the trader. Judge trend, momentum and volume.",
    "risk": "You are the risk officer. Judge how much this trade could lose.",
    "analyst": "You are the analyst. Judge growth, margins and valuation.",
    "macro": "You are the macro strategist. Judge the market by benchmark_vs_sma_200 and vix_level.",
    "institutional": "You follow the funds. fund_weight_change runs from -1, sold out, to 1, newly bought.",
    "news": "You read the news. Judge what the headlines mean for the price.",
}


class Votes(NamedTuple):
    """A row per ticker and a column per voter."""

    actions: Array
    confidences: Array
    reasons: list[pa.Array]
    voiced_by: list[str]


def rule_votes(cases: pa.Table) -> Votes:
    scored = [scored_votes(voter, RULES[voter], cases) for voter in VOTERS]
    abstains = np.column_stack([is_among(votes.field("reasoning"), NO_DATA) for votes in scored])
    actions = np.column_stack([positions_in(votes.field("signal"), _SIGNALS) for votes in scored])
    confidences = np.column_stack([votes.field("confidence").to_numpy() for votes in scored])
    return Votes(
        np.where(abstains, ABSTAIN, actions),
        np.where(abstains, 0.0, confidences),
        [votes.field("reasoning") for votes in scored],
        ["rules"] * len(VOTERS),
    )


def seated_models(models: ModelPolicy, profile: CioProfile) -> dict[Voter, ModelPin]:
    """Checked here and not with the policy, so that a wrong name cannot stop the council."""
    if unknown := sorted(set(models.shadow_seats) - set(VOTERS)):
        raise AgencyError(f"shadow_seats in models.yaml has {unknown[0]!r}. Use {', '.join(VOTERS)}.")
    default = profile.model_profile if profile.use_model_profile else ""
    aliases = {voter: alias for voter in VOTERS if (alias := models.shadow_seats.get(voter, default))}
    if missing := sorted(set(aliases.values()) - set(models.models)):
        raise AgencyError(f"The war room's model {missing[0]!r} is not among the models. Add it to models.yaml.")
    return {voter: models.models[alias] for voter, alias in aliases.items()}


def with_model_votes(
    votes: Votes, cases: pa.Table, contexts: list[PromptContext], pins: Mapping[Voter, ModelPin], gateway: Gateway
) -> Votes:
    """Seated voters' rules give way entirely. Where the rules found no data, the model is not asked."""
    contexts = [
        replace(case, numbers=case.numbers | {name: value for name, value in added.items() if value is not None})
        for case, added in zip(contexts, cases.select(ADDED_FIELDS).to_pylist(), strict=True)
    ]
    seats = {VOTERS.index(voter): pin for voter, pin in pins.items()}
    turns = [(row, seat) for row in range(len(cases)) for seat in seats if votes.actions[row, seat] != ABSTAIN]
    shown = {(row, seat): exhibits(contexts[row], with_documents=VOTERS[seat] == "news") for row, seat in turns}
    answers = gateway.ask([_question(VOTERS[seat], seats[seat], shown[row, seat]) for row, seat in turns])
    actions, confidences = votes.actions.copy(), votes.confidences.copy()
    reasons = [column.to_pylist() for column in votes.reasons]
    for (row, seat), answer in zip(turns, answers, strict=True):
        actions[row, seat], confidences[row, seat], reasons[seat][row] = _checked(answer, shown[row, seat])
    voiced_by = [seats[seat].name if seat in seats else name for seat, name in enumerate(votes.voiced_by)]
    return Votes(actions, confidences, [pa.array(column, pa.string()) for column in reasons], voiced_by)


def _question(voter: Voter, pin: ModelPin, case: PromptContext) -> Question[Vote]:
    prompt = "\n".join([case.snapshot_text(), *[case.headlines_text()] * (voter == "news"), _BRIEFS[voter]])
    return Question(
        pin, voter, CALL_PURPOSE, case.session, case.ticker, prompts.WAR_ROOM, prompt, citing(Vote, case), True
    )


def _checked(answer: Vote | str, case: PromptContext) -> tuple[int, float, str]:
    if isinstance(answer, str):
        return ABSTAIN, 0.0, f"NO_VOTE: {answer}"
    counts, reason = reasoning(answer, case)
    return (_SIGNALS.index(answer.signal), answer.confidence, reason) if counts else (ABSTAIN, 0.0, reason)


def with_rejections(votes: Votes, broken_limits: pa.Array) -> Votes:
    """Limits are code: whoever voices the risk voter, a proposal that breaks one is rejected."""
    rejects = pc.list_value_length(broken_limits).to_numpy() > 0
    actions, confidences, reasons = votes.actions.copy(), votes.confidences.copy(), list(votes.reasons)
    actions[rejects, RISK], confidences[rejects, RISK] = REJECT, 1.0
    named = pc.binary_join(broken_limits.cast(pa.list_(pa.string())), ", ")
    reasons[RISK] = pc.if_else(rejects, pc.binary_join_element_wise("it breaks ", named, ""), reasons[RISK])
    return Votes(actions, confidences, reasons, votes.voiced_by)
