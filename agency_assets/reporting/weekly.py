"""The weekly report in plain words. The message, the page and the command all say the same."""

from collections.abc import Iterator

from agency_assets.core.contracts.validation import GoNoGo, VerdictGate
from agency_assets.core.money import dollars

_COUNTED = {
    "min_paper_days": "Days on paper",
    "min_paper_trades": "Closed paper trades",
    "no_oos_contamination": "Test sessions that no earlier strategy was tried on",
}


def _signed(usd: float) -> str:
    return "+" * (usd > 0) + dollars(usd)


def paper_lines(found: GoNoGo) -> list[str]:
    if (paper := found.paper_result) is None:
        return []
    name = "dry run" if paper.dry_run_sessions == paper.sessions else "paper account"
    lines = [
        f"The {name} made {_signed(paper.week_profit_usd)} in the week to {paper.through}, "
        f"and {_signed(paper.profit_usd)} since {paper.since}.",
        f"It is worth {dollars(paper.nav_usd)}. Closed trades: {paper.trades:,}.",
    ]
    if paper.dry_run_sessions:
        lines.append(
            f"Dry-run sessions: {paper.dry_run_sessions:,} of {paper.sessions:,}. They never count toward a GO."
        )
    return lines


def replay_lines(found: GoNoGo) -> list[str]:
    gap, paper = found.replay_gap, found.paper_result
    if gap is None or paper is None:
        return [f"The comparison with a replay could not be made. {why}" for why in [found.replay_failure] if why]
    made = f"A replay of the same plans made {_signed(gap.replay_profit_usd)}"
    if not (gap.missed_cards or gap.missed_cards_usd or gap.timing_usd or gap.slippage_usd):
        return [f"{made}, so there is no difference."]
    return [
        f"{made}. Your account differs by {_signed(round(paper.profit_usd - gap.replay_profit_usd, 2))}:",
        f"• Missed or rejected cards ({gap.missed_cards:,}): {_signed(gap.missed_cards_usd)}",
        f"• Timing, from trading at other moments: {_signed(gap.timing_usd)}",
        f"• Slippage, from fills and costs: {_signed(gap.slippage_usd)}",
    ]


def needed_lines(found: GoNoGo) -> list[str]:
    needs = list(_needs(found))
    return ["Still needed for a GO:", *(f"• {need}" for need in needs)] if needs else []


def _needs(found: GoNoGo) -> Iterator[str]:
    paper, unmet = found.paper_result, [gate for gate in found.gate_checks if gate.outcome != "pass"]
    if paper and paper.dry_run_sessions and found.paper_since is None:
        yield "Sessions in which you answer the cards yourself, and own nothing that a dry run bought."
    for gate in unmet:
        if gate.kind == "time":
            so_far = "none so far" if gate.value is None else f"{gate.value:,.0f} so far"
            yield f"{_COUNTED.get(gate.name, gate.meaning)}: {gate.limit:,.0f} are needed, {so_far}."
        elif gate.kind == "significance":
            yield f"A lead over plain momentum on paper that is too large to be chance. {_next_review(found)}"
    checks = [gate for gate in unmet if gate.kind in ("evidence", "integrity")]
    yield from (f"This is not so yet: {_as_clause(gate)}." for gate in checks if gate.outcome == "fail")
    if unjudged := sum(gate.outcome == "not_evaluated" for gate in checks):
        yield f"Evidence for the tests that could not be judged yet ({unjudged}). The report names them."
    if "model_review" in found.blocking_reasons:
        yield "The agreement of the reviewing models."


def _as_clause(gate: VerdictGate) -> str:
    return gate.meaning[0].lower() + gate.meaning[1:]


def _next_review(found: GoNoGo) -> str:
    if (day := found.earliest_decision_date) is None:
        return "The last review date has passed."
    return f"It is next judged on {day}." if found.paper_since else f"A record begun now is first judged on {day}."


def weekly_message(found: GoNoGo) -> str:
    head = [f"Weekly report: {found.verdict.replace('_', ' ')}.", found.summary]
    paper = paper_lines(found) or ["The paper account has no closed session with a plan yet."]
    return "\n\n".join("\n".join(part) for part in (head, paper, replay_lines(found), needed_lines(found)) if part)
