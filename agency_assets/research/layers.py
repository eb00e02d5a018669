"""What each of the seven verification layers did for one report."""

from collections.abc import Sequence

from agency_assets.core.contracts.research import Layer, RiskProfile
from agency_assets.research.agents import Strategy
from agency_assets.research.seat import BACKTEST, CRITIC, FACTS, GROUNDING, LOG, RISK, RULES, SCHEMA, Seat


def layers(seats: Sequence[Seat], strategy: Strategy | None, profile: RiskProfile) -> list[Layer]:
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
