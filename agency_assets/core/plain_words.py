"""The one place where a stored code becomes words for a person. Tables and JSON keep their codes."""

import re
from collections.abc import Callable
from decimal import Decimal

from agency_assets.core.drop_reasons import DROP_WORDS
from agency_assets.core.gates import Gate
from agency_assets.core.money import dollars

_EXITS = {
    "ETHICS_EXCLUSION": "an ethics exclusion",
    "DRAWDOWN": "the account's drawdown",
    "NO_SERVER_STOP": "the broker had no stop for it",
    "EARNINGS_RISK": "earnings are near",
    "MAX_HOLD": "the holding limit was reached",
    "STOP_HIT": "the stop was hit",
    "CHANDELIER_STOP": "the trailing stop was hit",
    "TAKE_PROFIT": "taking profit",
    "WEEKEND_GAP": "less risk over the weekend or holiday",
    "DELISTED": "it was delisted",
    "MISSING_AT_BROKER": "the shares were missing at the broker",
    "UNRECORDED": "a sale of ours whose reason was lost",
    "SPLIT_RISK": "the broker may mishandle its split",
    "FLATTEN": "you ordered everything sold",
    "MANUAL": "someone sold it at the broker",
    "OPERATOR_SALE": "you ordered the sale",
}
_STATUSES = {
    "SUBMITTED": "sent to the broker",
    "UNKNOWN": "sent, and the broker has not answered yet",
    "FILLED": "filled",
    "PARTIAL": "partly filled",
    "REJECTED": "the broker refused the order",
    "BLOCKED": "the order gate refused it",
    "HOLD": "not sent",
    "EXPIRED": "the order did not fill, and was cancelled",
    "normal": "orders have their full size",
    "half_size": "new orders are halved",
    "reduced": "positions are halved, and nothing is bought until you resume",
    "flattened": "everything is sold, and nothing is bought until you resume",
    "buy": "buy",
    "hold": "hold",
    "skip": "skip",
    "ESCALATE_HITL": "left to you",
    "GO": "go",
    "CONDITIONAL_GO": "conditional go",
    "NO_GO": "no go",
    "HOLD_DATA_ISSUE": "its data failed a quality check",
    "BLOCKED_UNIVERSE": "it is not in the universe",
    "BLOCKED_ETHICS": "the ethics rules block it",
    "BLOCKED_LIQUIDITY": "it is too small, or trades too little",
}
_BUDGET = {
    "OK": "the model budget has room",
    "WARN_70": "70 % of the model budget is used",
    "QUICK_ONLY_90": "90 % of the model budget is used, so only quick questions are asked",
    "BLOCKED_100": "the model budget is used up, so no model is asked",
    "KILL_150": "the model budget is overspent by half, so no model is asked",
}
_LIMITS = {
    "atr_risk": "the risk allowed for one trade",
    "position_cap": "the cap on one position",
    "theme_cap": "the cap on its theme",
    "cash_buffer": "the cash reserve",
    "invested_cap": "the cap on all positions",
    "order_cap": "the cap on one order",
    "volume_cap": "the cap on its share of daily volume",
    "emergency_cap": "the emergency cap on one position",
    "cash": "the cash at the broker",
}
_REFUSALS = {
    "ethics": "the ethics rules block it",
    "universe_membership": "it is not a tradable member of the universe",
    "usable_prices": "its prices give no usable stop",
    "quote": "there is no fresh quote",
    "price_drift": "the price has moved too far",
    "spread": "the spread is too wide or faulty",
    "spread_unknown": "its spread is unknown",
    "tradable": "the broker does not trade it",
    "market_open": "the market is closed",
    "no_split": "a split falls within the holding period",
    "long_only": "only buys may open a position",
    "well_formed": "the order's prices or size make no sense",
    "current_session": "the plan is from another session",
    "verified_plan": "the plan has not passed its checks",
    "paper_account": "the account is not this home's paper account",
    "reconciled": "the ledger and the broker disagree",
    "approval_signature": "the approval does not match the order",
    "approval_age": "the approval is too old",
    "human_approval": "this broker needs a person's approval",
    "broker_rejected": "the broker refused the order",
    "never_arrived": "the order never reached the broker",
    "awaiting_approval": "the card waits for your answer",
    "no_answer": "the card expired without an answer",
    "rejected": "you rejected the card",
    "asked_again": "it is being priced again",
    "away": "you were away",
}
_COUNCIL = {
    "tradable_snapshot": "its data does not allow trading",
    "judge": "the judge objects",
    "ethics_flag": "a seat asks for a new ethics review",
    "quorum": "too few seats voted",
    "source_coverage": "too few arguments cite the data",
    "unsupported_claims": "an argument cites what the data does not say",
    "three_way_split": "each seat voted differently",
    "supermajority": "too few seats agree",
    "confidence": "the majority is not confident enough",
    "divergence": "the debate was divided",
    "extreme_risk": "a seat sees extreme risk",
    "majority_hold": "the council voted to wait",
    "majority_skip": "the council voted against it",
}
_WARNINGS = {
    "halved_for_drawdown": "the size is halved, because the account is in a drawdown",
    "cut_for_weekend": "the size is cut, because a weekend or holiday follows",
    "large_position": "a full-size position",
}
_TABLES = {
    "universe_db": "universe",
    "debate_thesis": "council's debate",
    "cio_decision": "CIO's decision",
    "cio_shadow": "shadow CIO's decision",
    "sized_order": "order sizing",
    "position_health": "report on the positions",
}
_CHECKS = {
    "contract": "its columns and values",
    "ethics": "the ethics rules",
    "point_in_time": "what was known at the time",
    "known_by_then": "what was known at the time",
    "tradability_status": "what may be traded",
    "linked": "its link to the real decision",
    "constitution": "its constitution",
    "stop_coverage": "the stops",
    "caps": "the caps",
    "action": "its actions",
    "reconciled": "agreement with the broker",
    "nav": "the account's value",
    "adds_up": "its sums",
}
WORDS = {
    **DROP_WORDS,
    **_EXITS,
    **_STATUSES,
    **_BUDGET,
    **{code: f"{limit} leaves too little room" for code, limit in _LIMITS.items()},
    **_REFUSALS,
    **_COUNCIL,
    **_WARNINGS,
}


def percent(share: float, decimals: int = 1) -> str:
    return f"{round(share * 100, decimals) + 0:g} %"


def signed_percent(share: float) -> str:
    return f"{round(share * 100, 2) + 0:+.2f} %"


def gain_in_words(gain_usd: float | Decimal, cost_usd: float | Decimal) -> str:
    gain = round(float(gain_usd), 2)
    share = f" ({signed_percent(gain / float(cost_usd))})" if cost_usd > 0 else ""
    return f"{'+' * (gain >= 0)}{dollars(gain)}{share}"


def _two_decimals(value: float) -> str:
    return f"{round(value, 2):g}"


_UNITS: dict[str, Callable[[float], str]] = {
    "price_drift": lambda value: f"{_two_decimals(value)} ATR",
    "spread": lambda value: percent(value, 3),
    "approval_age": lambda value: f"{round(value, 1):g} minutes",
    **dict.fromkeys(("source_coverage", "confidence", "divergence"), percent),
}
_STORED_GATE = re.compile(r"([a-z_]+): (-?[\d,]+\.?\d*(?:e[+-]\d+)?) against a limit of (-?[\d,]+\.?\d*(?:e[+-]\d+)?)")
_BROKER_JSON = re.compile(r'\{.*?"message": ?"((?:[^"\\]|\\.)*).*')
"""Earlier releases stored a broker's whole reply, at times cut short."""


def in_words(code: str) -> str:
    """An exit reason, a status, a warning, or the name of a gate that refused. It fits after a colon."""
    kind, _, event = code.partition(":")
    if kind == "macro_event":
        return f"a market event is near: {event.replace('_', ' ')}"
    return WORDS.get(code) or code.replace("_", " ").lower()


def as_sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:].rstrip('.')}."


def limit_in_words(code: str) -> str:
    """What set an order's size."""
    return _LIMITS.get(code) or in_words(code)


def refusal_in_words(gate: Gate) -> str:
    """With its value and limit in their units."""
    name, outcome, value, limit = gate
    if outcome == "not_evaluated":
        return WORDS.get(f"{name}_unknown") or f"the check of {name.replace('_', ' ')} had no data"
    if value is None or limit is None:
        return in_words(name)
    if name in _LIMITS:  # Sizing compares the room with the smallest order, and the order gate the order with the room.
        room, needed = sorted((value, limit))
        return f"{_LIMITS[name]} leaves {dollars(max(room, 0))}, and the order needs {dollars(needed)}"
    return f"{in_words(name)} ({_figures(name, value, limit)})"


def _figures(name: str, value: float, limit: float) -> str:
    unit = _UNITS.get(name, _two_decimals)
    return f"{unit(value)}; the {'limit' if value > limit else 'minimum'} is {unit(limit)}"


def _numbers(stored: re.Match[str]) -> tuple[float, float]:
    return float(stored[2].replace(",", "")), float(stored[3].replace(",", ""))


def block_in_words(reason: str | None, detail: str | None = None) -> str:
    """From an entry's block_reason and block_detail. Empty if nothing stopped it."""
    if not reason or not detail or detail == reason:
        return in_words(reason or "")
    if stored := _STORED_GATE.fullmatch(detail):
        return refusal_in_words(Gate(reason, "fail", *_numbers(stored)))
    if detail == (unknown := Gate(reason, "not_evaluated")).explain():
        return refusal_in_words(unknown)
    return f"{in_words(reason)} ({readable(detail)})"


def decision_in_words(action: str, reason: str) -> str:
    """Why the CIO decided so."""
    return "the council voted to buy" if action == "buy" else in_words(reason)


def budget_in_words(state: str, today_usd: float, month_usd: float) -> str:
    return f"{as_sentence(in_words(state))} Spent: {dollars(today_usd)} today, {dollars(month_usd)} this month."


def failed_check_in_words(asset: str, check: str) -> str:
    return f"The {_TABLES.get(asset) or in_words(asset)} failed the check of {_CHECKS.get(check) or in_words(check)}"


def readable(text: str) -> str:
    """A stored sentence, such as the CIO's reason or a note, without the codes in it."""
    text = _STORED_GATE.sub(lambda stored: _figures(stored[1], *_numbers(stored)), text)
    text = re.sub(r"^drawdown: (\w+)$", lambda tier: f"drawdown: {in_words(tier[1])}", text)
    return _BROKER_JSON.sub(r"\1", text).replace("NO_VOTE", "No vote")
