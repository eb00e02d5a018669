"""Runs the agents in their order, and assembles the report. It is code, and asks no model."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import isnan
from typing import Any, NamedTuple

import talib

from agency_assets.core.contracts.research import (
    Document,
    FetchedDocument,
    Figure,
    Layer,
    PricePoint,
    ResearchReport,
    RiskProfile,
    ToolCall,
    ToolUse,
)
from agency_assets.research import agents
from agency_assets.research.agents import Strategy
from agency_assets.research.backtest import in_words
from agency_assets.research.case import Case, Evidence, World
from agency_assets.research.prices import YEAR, Bars
from agency_assets.research.seat import BACKTEST, CRITIC, FACTS, GROUNDING, LOG, RISK, RULES, SCHEMA, Seat

_EXCERPT_CHARACTERS = 4000


class Outcome(NamedTuple):
    report: ResearchReport
    calls: list[ToolCall]
    documents: list[FetchedDocument]


def investigate(case: Case, world: World) -> Outcome:
    agents.screen(screener := Seat("screener", case, world, Evidence()))
    screened = screener.box.evidence
    researcher, analyst = Seat("researcher", case, world, screened), Seat("analyst", case, world, screened)
    with ThreadPoolExecutor(1) as beside:
        analysed = beside.submit(agents.analyse, analyst)
        agents.research(researcher)
        analysed.result()

        strategist = Seat("strategist", case, world, researcher.box.evidence | analyst.box.evidence)
        findings = {"RESEARCH": agents.words_of(researcher), "ANALYSIS": agents.words_of(analyst)}
        strategy = agents.propose(strategist, findings)

        # The figures of a void strategy must not be cited either.
        known = strategist.box.evidence if strategy else researcher.box.evidence | analyst.box.evidence
        rule = strategy.rule if strategy else None
        critic, risk = Seat("critic", case, world, known), Seat("risk", case, world, known, rule)
        handed = {"STRATEGY": strategy and _in_brief(strategy, strategist)}
        assessed = beside.submit(agents.assess, risk, handed)
        cut = agents.criticise(critic, handed, strategist.pin)
        assessed.result()

    if world.outside:
        researcher.problems += world.outside.problems()
    seats = screener, researcher, analyst, strategist, critic, risk
    evidence, calls = critic.box.evidence | risk.box.evidence, [call for seat in seats for call in seat.box.calls]
    assert risk.box.profile, "the risk agent always calls compute_risk_metrics"
    confidence = strategy.confidence if strategy else None
    report = ResearchReport(
        session=case.session,
        ticker=case.ticker,
        company=case.company,
        as_of=case.snapshot["as_of"],
        label="llm" if any(seat.pin for seat in seats) else "rules",
        status="DEGRADED" if any(seat.section.problems for seat in seats) else "COMPLETE",
        exclusion=case.entry["detail"] if case.entry["status"] == "EXCLUDED" else None,
        caveats=[*_override(case, strategy), *_caveats(case, seats, evidence, world)],
        last_price=case.snapshot["last_price"],
        screen_rank=case.screen_rank,
        persona_votes=case.votes,
        research=researcher.statements,
        analysis=analyst.statements,
        stance=strategy.stance if strategy else None,
        rule=rule,
        rule_text=in_words(rule) if rule else None,
        reasoning=strategist.statements,
        backtest=strategy.backtest if strategy else None,
        confidence=confidence,
        adjusted_confidence=None if confidence is None else confidence * (1 - cut),
        concerns=critic.statements,
        risk=risk.box.profile,
        risk_notes=risk.statements,
        figures=[Figure(name=name, value=value) for name, value in evidence.numbers.items()],
        sources=[_excerpt(document) for document in evidence.documents.values()],
        prices=_last_year(case.bars),
        sections=[seat.section for seat in seats],
        layers=_layers(seats, strategy, risk.box.profile),
        catches=[catch for seat in seats for catch in seat.catches],
        tool_uses=[ToolUse(**call.model_dump(include=set(ToolUse.model_fields))) for call in calls],
        policy_hash=case.conditions.policy_hash,
    )
    new = [document for name, document in evidence.documents.items() if name not in case.documents]
    return Outcome(report, calls, [FetchedDocument(session=case.session, ticker=case.ticker, **dict(d)) for d in new])


def _in_brief(strategy: agents.Strategy, strategist: Seat) -> dict[str, Any]:
    return {
        "rule": in_words(strategy.rule),
        "stance": strategy.stance,
        "confidence": strategy.confidence,
        "reasons": agents.words_of(strategist),
        "backtest_method": strategy.backtest.method,
    }


def _override(case: Case, strategy: Strategy | None) -> Iterator[str]:
    if strategy and strategy.stance != strategy.proposed:
        reason = "the ticker is excluded" if case.entry["status"] == "EXCLUDED" else "its data are in doubt"
        yield f"The strategist said {strategy.proposed}. Code changed that to {strategy.stance}, since {reason}."


def _caveats(case: Case, seats: Sequence[Seat], evidence: Evidence, world: World) -> Iterator[str]:
    if failures := case.snapshot["data_quality_failures"]:
        yield f"Its data fail these quality gates, so the figures may be wrong: {', '.join(failures)}."
    if any(document.available_at > case.snapshot["as_of"] for document in evidence.documents.values()):
        yield "Some sources were fetched after 08:00 New York time. Each shows when."
    if world.is_current and not world.outside:
        yield "The kill switch was set, so no outside tool ran."
    cutoffs = [seat.pin.training_cutoff for seat in seats if seat.pin]
    if not world.is_current and any(cutoff == "unknown" or case.session <= cutoff for cutoff in cutoffs):
        yield "A model's training may include what happened after this session."


def _excerpt(document: Document) -> Document:
    is_long = len(document.text) > _EXCERPT_CHARACTERS
    return document.model_copy(update={"text": document.text[:_EXCERPT_CHARACTERS] + " …" * is_long})


def _last_year(bars: Bars) -> list[PricePoint]:
    means = ([None if isnan(mean) else mean for mean in talib.SMA(bars.close, span)] for span in (50, 200))
    rows = list(zip(bars.days.tolist(), bars.close, *means, strict=True))[-YEAR:]
    return [PricePoint(day=day, close=close, sma_50=short, sma_200=long) for day, close, short, long in rows]


def _layers(seats: Sequence[Seat], strategy: Strategy | None, profile: RiskProfile) -> list[Layer]:
    """What each of the seven verification layers did for one report."""
    cites_document = [one.source in seat.box.evidence.documents for seat in seats for one in seat.statements]
    quoted, counted = cites_document.count(True), cites_document.count(False)
    critic = next(seat for seat in seats if seat.agent == "critic")
    reviewers = sorted({one.author for one in critic.statements} | {RULES})
    calls = sum(len(seat.box.calls) for seat in seats)
    done = {
        SCHEMA: ("Typed output", True, "Every part was validated against its schema."),
        GROUNDING: ("Citations", quoted > 0, f"Statements that quote a stored document: {quoted}."),
        FACTS: ("Numbers", counted > 0, f"Statements that agree with the lake: {counted}."),
        BACKTEST: (
            "Backtest",
            bool(strategy),
            "Code ran it on the rule shown." if strategy else "There is no strategy.",
        ),
        CRITIC: ("Critic", not (critic.pin and reviewers == [RULES]), f"Reviewed by {' and '.join(reviewers)}."),
        RISK: ("Risk profile", profile.level != "UNKNOWN", "Computed from up to a year of closes; it needs 61."),
        LOG: ("Tools and log", True, f"Calls checked against their agent's tools, and logged: {calls}."),
    }
    caught = {catch.layer for seat in seats for catch in seat.catches}
    return [
        Layer(
            layer=n, name=name, outcome="caught" if n in caught else "pass" if ran else "not_evaluated", detail=detail
        )
        for n, (name, ran, detail) in done.items()
    ]
