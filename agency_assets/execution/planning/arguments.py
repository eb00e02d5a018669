"""The best argument for a buy and the best against it, each with its number."""

from typing import Any

import pyarrow as pa

from agency_assets.compliance.wording import one_line
from agency_assets.core.plain_words import in_words
from agency_assets.core.policy.strategy import Strategy
from agency_assets.llm.rule_council import RuleCouncil
from agency_assets.llm.rule_wording import number_in_words

Row = dict[str, Any]


def for_and_against(ballots: list[Row], snapshot: pa.Table, strategy: Strategy) -> list[str]:
    """A rule seat argues for the side that it has taken, so when all agree the other side is looked up."""
    if all(ballot["council"] == RuleCouncil.label for ballot in ballots):
        best, worst = RuleCouncil(strategy).best_and_worst(snapshot)
        none = "none of the council's measures"
        return [f"For: {one_line(best or none)}.", f"Against: {one_line(worst or none)}."]
    seats = {ballot["seat"]: ballot for ballot in ballots}
    sides = ("For", "bull"), ("Against", "bear"), ("Risk", "risk")
    return [f"{side}: {_lead(seats[seat])}" for side, seat in sides if seat in seats]


def _lead(ballot: Row) -> str:
    """A seat leads with its best claim. One whose citation does not hold is passed over."""
    if ballot["failure"]:
        return "this seat cast no ballot."
    vote = f"Votes {in_words(ballot['final_signal'])}."
    supported = [argument for argument in ballot["arguments"] if argument["is_supported"]]
    if not (best := min(supported, key=lambda argument: argument["round"], default=None)):
        return f"no argument whose source bears it out. {vote}"
    number = best["data_point"]
    evidence = f"“{best['quote']}”" if number is None else number_in_words(best["source"], number)
    return f"{one_line(best['claim']).rstrip('.')} ({one_line(evidence)}). {vote}"
