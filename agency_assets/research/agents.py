"""The six agents. Rules always have their say, and a seated model adds to it; only a strategy has one author."""

import json
from typing import Any, NamedTuple

from agency_assets.core.contracts.research import Rule, RuleBacktest, Stance
from agency_assets.core.policy.models import ModelPin
from agency_assets.research import rule_agents
from agency_assets.research.backtest import backtest_figures, in_words
from agency_assets.research.prompts import Critique, Proposal, backtest_names
from agency_assets.research.seat import BACKTEST, CRITIC, RULES, Seat


class Strategy(NamedTuple):
    rule: Rule
    stance: Stance
    confidence: float | None
    """None if code changed the stance, since the strategist was confident of another."""
    backtest: RuleBacktest
    proposed: Stance


def words_of(seat: Seat) -> list[dict[str, str]]:
    return [{"claim": one.claim, "source": one.source} for one in seat.statements]


def screen(seat: Seat) -> None:
    seat.call("get_watchlist")
    seat.call("compute_indicators")
    kinds = [document.kind for document in seat.case.documents.values()]
    counts = {"recent_headlines": kinds.count("headline"), "stored_reports": kinds.count("report")}
    seat.box.evidence.add(counts | {"screen_rank": seat.case.screen_rank, "bars_known": len(seat.case.bars.close)})


def research(seat: Seat) -> None:
    case = seat.case
    seat.box.evidence.documents |= case.documents
    if not seat.pin and any(spec.name == "web_search" for spec in seat.box.offered()):
        seat.call("web_search", json.dumps({"query": f"{case.company or ''} {case.ticker} stock news".strip()}))
    shelved = dict(seat.box.evidence.documents)
    seat.add_model_points({})
    seat.state(rule_agents.research(shelved))


def analyse(seat: Seat) -> None:
    seat.call("compute_indicators")
    seat.call("get_fundamentals")
    seat.add_model_points({})
    seat.state(rule_agents.analysis(seat.box.evidence.numbers))


def propose(seat: Seat, handed: dict[str, Any]) -> Strategy | None:
    """A model that fails leaves no strategy: the rules do not stand in for it."""
    answer = seat.consult(handed)
    if isinstance(answer, Proposal):
        if (tested := backtest_names(seat.box).get(answer.backtest.lower())) is None:
            seat.caught(BACKTEST, "The strategy is void, since it names no backtest that was run.")
            return None
        rule, stance, confidence = tested, answer.stance, answer.confidence
    elif seat.pin:
        return None
    else:
        rule, stance, confidence = rule_agents.strategy(seat.case)
        seat.call("run_backtest", rule.model_dump_json())
    if (backtest := seat.box.backtests.get(rule)) is None:
        seat.caught(BACKTEST, "The strategy is void, since no backtest of that very rule was run.", in_words(rule))
        return None
    evidence = seat.box.evidence
    evidence.add(backtest_figures(backtest) | {"rules_tried": len(seat.box.backtests)})
    evidence.add({f"rule_{name}": value for name, value in rule if name != "entry"})
    points = answer.points if answer else rule_agents.reasoning(rule, evidence.numbers)
    seat.state(points, seat.pin.name if seat.pin else RULES)
    if not seat.statements:
        seat.problems.append("The strategy is void, since none of its reasons could be verified.")
        return None
    allowed = seat.case.at_most(stance)
    return Strategy(rule, allowed, confidence if allowed == stance else None, backtest, stance)


def criticise(seat: Seat, handed: dict[str, Any], strategist: ModelPin | None) -> float:
    """The share by which the strategist's confidence falls."""
    objections = list(rule_agents.objections(seat.box.evidence.numbers))
    cut = min(rule_agents.CUT_PER_CONCERN * len(objections), rule_agents.LARGEST_CUT)
    pin = seat.pin
    if pin and strategist and (pin.family.casefold() == strategist.family.casefold() or pin.name == strategist.name):
        reason = f"{pin.name} was not asked, since it is of the strategist's family. Seat another in models.yaml."
        seat.caught(CRITIC, reason)
    elif strategist and not pin:
        seat.caught(CRITIC, "Only rules reviewed a model's strategy. Seat a critic of another family in models.yaml.")
    elif isinstance(answer := seat.add_model_points(handed), Critique) and seat.statements:
        cut = max(cut, answer.confidence_cut)
    seat.state(objections)
    return cut


def assess(seat: Seat, handed: dict[str, Any]) -> None:
    seat.call("compute_risk_metrics")
    seat.call("get_run_history")
    seat.add_model_points(handed | {"EARLIER_REPORTS": seat.case.history})
    seat.state(rule_agents.risk_notes(seat.box.evidence.numbers))
