"""The conclusion in plain words. It calls an effect real only if its interval leaves out zero."""

from collections.abc import Iterator, Sequence

from agency_assets.core.contracts.attribution import BridgeStep, RulePrice, StageReturn
from agency_assets.lab.attribution.limits import LimitTotal

LEADING_HORIZON = 5
_CHANCE = 0.05
_NAMES = {
    "WEEKEND_GAP": "the weekend trim",
    "MAX_HOLD": "the holding limit",
    "STOP_HIT": "the first stop",
    "CHANDELIER_STOP": "the trailing stop",
    "TAKE_PROFIT": "taking profits",
    "EARNINGS_RISK": "selling before earnings",
    "DRAWDOWN": "selling in a drawdown",
    "DELISTED": "delistings",
    "cut_for_weekend": "smaller entries before a weekend",
    "halved_for_drawdown": "halved entries in a drawdown",
}
_CASED = {"cio": "CIO", "atr_risk": "risk per trade"}


def label(name: str) -> str:
    return _CASED.get(name, name.replace("_", " "))


def rule_name(rule: str) -> str:
    return _NAMES.get(rule, f"{label(rule.lower())} exits")


def whole_dollars(usd: float, plus: str = "") -> str:
    return f"{'-' if round(usd) < 0 else plus}${abs(usd):,.0f}"


def _certainty(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return "too few cases to tell from chance"
    return "within chance" if low <= 0 <= high else "beyond chance"


def _made(usd: float) -> str:
    return f"{'lost' if usd < 0 else 'made'} {whole_dollars(abs(usd))}"


def of_bridge(steps: Sequence[BridgeStep], benchmark: str, exposure: float, compounding_usd: float) -> Iterator[str]:
    first, *rest = steps
    yield (
        f"From {first.first_session} to {first.last_session} the account {_made(steps[-1].total_usd)}. "
        f"Fully invested in {benchmark}, it would have {_made(first.usd)}."
    )
    largest = sorted((step for step in rest if round(step.usd)), key=lambda step: -abs(step.usd))[:3]
    if largest:
        yield f"The largest steps between the two: {'; '.join(map(_step, largest))}."
    if rest[0] in largest:
        yield (
            f"Just after the open, {exposure * 100:.0f} % of the account was in stocks on average. Of the idle cash, "
            f"{whole_dollars(compounding_usd, '+')} is compounding on the gap between the two accounts."
        )


def _step(step: BridgeStep) -> str:
    is_estimate = step.name in ("universe", "selection", "sizing", "exits")
    doubt = f" ({_certainty(step.low_usd, step.high_usd)})" * is_estimate
    return f"{label(step.name)} {whole_dollars(step.usd, '+')}{doubt}"


def of_stages(stages: Sequence[StageReturn]) -> str:
    judged = [(one, one.t_stat) for one in stages if one.horizon == LEADING_HORIZON and one.t_stat is not None]
    if not judged:
        return "There are too few sessions to say whether any stage, persona or seat beat the universe."
    clear = [(one, t) for one, t in judged if _certainty(one.low, one.high) == "beyond chance"]
    if not clear:
        return (
            f"Over {LEADING_HORIZON} sessions, no stage, persona or seat differed from the universe by more than "
            f"chance: the largest |t| of {len(judged)} is {max(abs(t) for _, t in judged):.1f}."
        )
    named = "; ".join(
        f"{one.kind} {label(one.name)} {'beat' if t > 0 else 'trailed'} it (t {t:.1f})" for one, t in clear
    )
    # By the p-value, since on a short range a large t is common.
    left = [label(one.name) for one, _ in clear if one.p_value is not None and one.p_value * len(judged) < _CHANCE]
    verdict = f"{', '.join(left)} still stand{'s' * (len(left) == 1)} out" if left else "that may be luck"
    return (
        f"Against the universe over {LEADING_HORIZON} sessions: {named}. "
        f"Allowing for the number of comparisons, {len(judged)}, {verdict}."
    )


def of_rules(prices: Sequence[RulePrice]) -> Iterator[str]:
    priced = [(one, one.forgone_usd, one.points or 0) for one in prices if one.forgone_usd is not None]
    for price, usd, points in priced:
        yield (
            f"{rule_name(price.rule).capitalize()} {'saved' if usd < 0 else 'cost'} {whole_dollars(abs(usd))}, "
            f"or {abs(points):.1f} points of return ({_certainty(price.low_usd, price.high_usd)})."
        )
    if priced:
        yield (
            "Each price is judged alone and before costs, includes the market's own move, and leaves out the risk "
            "that the rule took away. A comparison replays a changed rule in full."
        )


def of_limits(totals: Sequence[LimitTotal]) -> Iterator[str]:
    for top in totals[:1]:
        yield f"The commonest limit on an order's size was {label(top.limit)} ({top.share_of_orders * 100:.0f} %)."
