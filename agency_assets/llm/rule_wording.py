"""The rule council's reasons in plain words, each with its number. Only rows that somebody will read need them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core.arrays import Array
from agency_assets.core.policy.voices import Criterion


class _Phrase(NamedTuple):
    text: str
    unit: float = 1.0
    if_negative: str = ""
    """Without it, a negative number has a minus sign."""


def _change(span: str = "") -> _Phrase:
    return _Phrase(f"up {{}} %{span}", 0.01, f"down {{}} %{span}")


def _distance(text: str, unit: float = 0.01) -> _Phrase:
    return _Phrase(text, unit, text.replace("above", "below"))


_PHRASES = {
    "adv_usd_20d": _Phrase("${} million traded a day", 1e6),
    "adx_14": _Phrase("ADX {}"),
    "atr_pct": _Phrase("{} % a day", 0.01),
    "benchmark_vs_sma_200": _distance("{} % above its 200-day mean"),
    "bollinger_z": _distance("{} standard deviations above its 20-day mean", 1),
    "debt_to_equity": _Phrase("{} times equity"),
    "fcf_margin": _Phrase("a free cash flow margin of {} %", 0.01),
    "gross_margin": _Phrase("a gross margin of {} %", 0.01),
    "momentum_12_1": _change(", without the last month"),
    "net_margin": _Phrase("a net margin of {} %", 0.01),
    "obv_slope_20": _Phrase("net buying is {} % of volume", 0.01, "net selling is {} % of volume"),
    "price_vs_high_252": _Phrase("{} % off the year's best close", 0.01, "{} % off the year's best close"),
    "price_vs_sma_50": _distance("{} % above its 50-day mean"),
    "price_vs_sma_200": _distance("{} % above its 200-day mean"),
    "return_5d": _change(" in a week"),
    "return_60d": _change(),
    "revenue_growth_yoy": _change(" in a year"),
    "rsi_14": _Phrase("RSI {}"),
    "valuation_sales_multiple": _Phrase("{} times sales"),
    "vix_level": _Phrase("VIX {}"),
}
"""Any other field is given by its name."""
_OF_THE_MARKET = ("benchmark_vs_sma_200", "vix_level")
_MOST_DECIMALS = 3


def vote_reasons(criteria: Sequence[Criterion], facts: Array, points: Array) -> pa.Array:
    """Per row, the best point and the worst. `facts` and `points` have a column per criterion, NaN where unknown."""
    best, worst = _highest(points), _highest(-points)
    praise, doubt = (_claims(criteria, facts, points, chosen) for chosen in (best, worst))
    return pc.if_else(best == worst, praise, pc.binary_join_element_wise(praise, doubt, "; "))


def seat_arguments(
    criteria: Sequence[Criterion], facts: Array, points: Array, opening: Array, rounds: Array
) -> list[list[dict[str, Any]]]:
    """A seat opens with the ticker's best point for its side, rebuts with the best left, and concedes the worst."""
    rows, support = np.arange(len(points)), points * np.where(opening > 0, 1, -1)[:, None]
    own = np.where([rule.field in _OF_THE_MARKET for rule in criteria], np.nan, support)
    unsaid, turns = support.copy(), list[tuple[Array, Array]]()
    for sign in (1, 1, -1):
        is_leading = ~np.isnan(own).all(axis=1, keepdims=True) & (not turns)
        chosen = _highest(np.where(is_leading, own, sign * unsaid))
        turns.append((chosen, np.where(np.isnan(unsaid[rows, chosen]), np.nan, facts[rows, chosen])))
        unsaid[rows, chosen] = np.nan
    claims = [_claims(criteria, facts, points, chosen).to_pylist() for chosen, _ in turns]
    (lead, _), (second, _), _ = turns
    # A card shows the lead alone, so one that speaks for the other side must say what outweighs it.
    for row in np.flatnonzero((support[rows, lead] < 0) & (support[rows, second] > 0)):
        claims[0][row] += f", but {criteria[second[row]].opinion(points[row, second[row]] > 0)}"
    spoken = [
        [
            {"round": number, "claim": claim, "source": criteria[index].field, "data_point": fact}
            for claim, index, fact in zip(texts, chosen.tolist(), cited.tolist(), strict=True)
        ]
        for number, (texts, (chosen, cited)) in enumerate(zip(claims, turns, strict=True), 1)
    ]
    return [
        [one for one in arguments[:used] if one["data_point"] == one["data_point"]]
        for used, *arguments in zip(rounds.tolist(), *spoken, strict=True)
    ]


def strongest_claim(criteria: Sequence[Criterion], facts: Array, points: Array, side: int) -> str | None:
    """Of the first row: in favour with side 1, against with -1. None if nothing is on that side."""
    chosen = _highest(side * points)
    return str(_claims(criteria, facts, points, chosen)[0]) if side * points[0, chosen[0]] > 0 else None


def number_in_words(field: str, value: float) -> str:
    """For a claim of a model, which may not give the number that it rests on."""
    phrase, name = _PHRASES.get(field) or _Phrase("{}"), field.replace("_", " ")
    size = abs(value) / phrase.unit
    text = _with_number(phrase, value < 0, round(size, 1 if size >= 10 else _MOST_DECIMALS))
    return text if text.lower().startswith(name.split()[0]) or name in text else f"{name}: {text}"


def _highest(points: Array) -> Array:
    return np.asarray(np.where(np.isnan(points), -np.inf, points).argmax(axis=1))


def _phrase(field: str) -> _Phrase:
    return _PHRASES.get(field) or _Phrase(f"{field} {{}}")


def _claims(criteria: Sequence[Criterion], facts: Array, points: Array, chosen: Array) -> pa.Array:
    """Rounded to two digits, most claims recur, so each is written only once."""
    rows = np.arange(len(chosen))
    fact = np.nan_to_num(facts[rows, chosen])
    size = np.abs(fact) / np.array([_phrase(rule.field).unit for rule in criteria])[chosen]
    scale = 10.0 ** (1 - np.floor(np.log10(size.clip(1e-9)))).clip(0, _MOST_DECIMALS)
    variant = 4 * chosen + 2 * (points[rows, chosen] > 0) + (fact < 0)
    distinct, index = np.unique(variant + 1j * (np.rint(size * scale) / scale), return_inverse=True)
    texts = [
        _claim(criteria[code // 4], bool(code & 2), bool(code & 1), rounded)
        for code, rounded in zip(distinct.real.astype(int).tolist(), distinct.imag.tolist(), strict=True)
    ]
    return pa.array(texts, pa.string()).take(index)


@lru_cache(maxsize=2**15)
def _claim(criterion: Criterion, is_in_favour: bool, is_negative: bool, size: float) -> str:
    return f"{criterion.opinion(is_in_favour)}: {_with_number(_phrase(criterion.field), is_negative, size)}"


def _with_number(phrase: _Phrase, is_negative: bool, size: float) -> str:
    text = (phrase.if_negative or phrase.text.replace("{}", "-{}")) if is_negative else phrase.text
    return text.replace("{}", f"{size:,.{_MOST_DECIMALS}f}".rstrip("0").rstrip("."))
