"""Whether a claim gives a direction that its source contradicts.

Only a plain statement counts. A clause that denies, supposes, compares, forecasts or speaks of another span of
time is let through, since one unsupported claim holds a ticker.
"""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import NamedTuple

_CLAUSES = re.compile(r"[;:!?]|[.,](?!\d)|\b(?:but|while|whereas|yet|though|although|despite|so|which|after|because)\b")
_HEDGED = re.compile(
    r"n['\u2019]t\b|\b(?:no|not|never|neither|nor|without|hardly|if|unless|when|once|until|before|than|from|"
    r"could|may|might|would|should|will|can|expect\w*|risks?|chance|potential\w*|likely|previously|earlier|peers?|sector)\b"
)
_HORIZONS = {
    "day": r"\b(?:today|yesterday|last session|(?:1|one)[- ]day)\b",
    "week": r"\bweek|\b(?:5|five)[- ](?:day|session)|\b(?:recent|lately|short[- ]term|near[- ]term)",
    "month": r"(?<!three )(?<!12 )\bmonth|\b20[- ](?:day|session)|_20\b|\b(?:recent|lately|short[- ]term)",
    "quarter": r"\b(?:quarter|three months)|\b[56]0[- ](?:day|session)|_50\b|\b(?:medium|short)[- ]term",
    "year": r"\b(?:year|annual|12[- ]month)|\b200[- ](?:day|session)|_200\b|\blong",
}
_ANY_HORIZON = re.compile("|".join(_HORIZONS.values()))
_IS = r"(?: (?:is|are|was|were|has|have|been|remains?|stays?|turned|keeps?|still|now|also|very|\w+ly|of \S+|at \S+))* "
_UP = r"rose|ris(?:e[ns]?|ing)|grew|grow(?:n|s|ing)?|(?:gain|climb)(?:ed|ing)|increas(?:es?|ed|ing)|up(?! to)"
_DOWN = r"fell|fallen|fall(?:s|ing)?|shr[aiu]nk(?:s|ing)?|drop(?:s|ped|ping)|(?:declin|decreas)(?:es?|ed|ing)|down"
_STOCK = r"price|stock|shares|it"
_AVERAGE = r"(?: [\w-]+){0,4} (?:averages?|means?|[se]?ma|sma_\d+|ema_\d+|vwap)"
_STANDS = rf"{_IS}(?:(?:trad\w+|sits?|held|holds?|holding|well|far|just|\w+ly|[\d.]+ ?%) )*"
_NO_THRESHOLD = r"(?<!above )(?<!below )(?<!over )(?<!under )\w+"
_STATE = rf"{_NO_THRESHOLD} (?:is|looks|remains|indicat\w+|suggest\w+|show\w+|signal\w+|in)(?: an?)?{_IS}"


class _Wording(NamedTuple):
    up: str
    down: str
    horizon: str | None = None
    too_low: float = 0
    """Below this, the words for up are wrong."""
    too_high: float = 0


def _signed(subject: str) -> tuple[str, str]:
    up, down = (rf"(?:{subject}){_IS}{sign}|{sign} (?:\S+[- ]day )?(?:{subject})" for sign in ("positive", "negative"))
    return up, down


def _moving(subject: str, signed: str, up_too: str = "(?!)") -> tuple[str, str]:
    positive, negative = _signed(signed)
    return rf"(?:{subject}){_IS}(?:{_UP})|{positive}|{up_too}", rf"(?:{subject}){_IS}(?:{_DOWN})|{negative}"


def _placed(subject: str, mark: str = _AVERAGE) -> tuple[str, str]:
    return rf"(?:{subject}){_STANDS}above{mark}", rf"(?:{subject}){_STANDS}below{mark}"


def _either(*wordings: tuple[str, str]) -> tuple[str, str]:
    return "|".join(up for up, _ in wordings), "|".join(down for _, down in wordings)


_RETURN = _moving(_STOCK, "returns?|momentum")
_WORDINGS = {
    "return_1d": _Wording(*_RETURN, "day"),
    "return_5d": _Wording(*_RETURN, "week"),
    "return_20d": _Wording(*_RETURN, "month"),
    "return_60d": _Wording(*_RETURN, "quarter"),
    "momentum_12_1": _Wording(*_RETURN, "year"),
    "bollinger_z": _Wording(*_placed(_STOCK), "month"),
    "price_vs_sma_50": _Wording(*_placed(_STOCK), "quarter"),
    "price_vs_sma_200": _Wording(*_placed(_STOCK), "year"),
    "benchmark_vs_sma_200": _Wording(*_placed("market|benchmark|index"), "year"),
    "macd_hist": _Wording(*_either(_signed("histogram"), _placed("macd|macd line", " (?:its|the) signal"))),
    "macd_line": _Wording(*_signed("macd|macd line")),
    "obv_slope_20": _Wording(*_moving("obv|on-balance volume", "obv|slope")),
    "revenue_growth_yoy": _Wording(
        *_moving(
            "revenues?|sales", "growth", r"(?:has|shows|with) (?:strong|fast|rapid|solid) (?:revenue |sales )?growth"
        )
    ),
    "price_vs_pivot": _Wording(*_placed(_STOCK, " (?:its|the) pivot")),
    "release_reaction": _Wording(*_signed("reaction")),
    "release_drift": _Wording(*_signed("drift")),
    "gross_margin": _Wording(*_signed("gross margins?")),
    "net_margin": _Wording(*_either(_signed("net margins?"), (r"is profitable", r"is unprofitable|loses money"))),
    "fcf_margin": _Wording(*_signed("free cash flow|cash flow|fcf")),
    "sentiment_score": _Wording(*_signed("sentiment|tone|news")),
    # People draw these lines in different places, so only a reading far from the usual 70 and 30 is wrong.
    "rsi_14": _Wording(rf"{_STATE}overbought", rf"{_STATE}oversold", too_low=60, too_high=40),
    "trend_state": _Wording(rf"{_STATE}(?:strong |clear )?uptrend", rf"{_STATE}(?:strong |clear )?downtrend"),
}
_LEVELS = {"sma_20": "month", "ema_20": "month", "sma_50": "quarter", "sma_200": "year", "anchored_vwap": None}
_WORDINGS |= {name: _Wording(*_placed(_STOCK), horizon) for name, horizon in _LEVELS.items()}
_TRENDS = {"UPTREND": 1, "DOWNTREND": -1}
_MOVES = re.compile(rf"\b([a-z]{{3,}}?)s?{_IS}(?:({_UP})|{_DOWN})\b")
_NO_SUBJECT = frozenset(["and", "the", "that", "thi", "are", "were", "have", "been"])


@cache
def _patterns(source: str) -> tuple[_Wording, re.Pattern[str], re.Pattern[str]]:
    """A field that is not listed can still be called positive or negative by its name."""
    by_name = _signed(re.escape(source.lower()).replace("_", "[_ ]"))
    wording = _WORDINGS.get(source) or _Wording(*by_name)
    up, down = wording[:2] if wording.too_low else _either(wording[:2], by_name)
    return wording, re.compile(rf"\b(?:{up})\b"), re.compile(rf"\b(?:{down})\b")


def _plain_clauses(text: str) -> list[str]:
    return [clause for clause in _CLAUSES.split(" ".join(text.lower().split())) if not _HEDGED.search(clause)]


def contradicts_field(claim: str, source: str, fields: Mapping[str, object]) -> bool:
    value, price = fields[source], fields.get("last_price")
    value = _TRENDS.get(value) if isinstance(value, str) else value
    if not isinstance(value, int | float):
        return False
    if source in _LEVELS:
        value = price - value if isinstance(price, int | float) else 0
    wording, _, _ = _patterns(source)
    return _says_wrong(claim, source, value < wording.too_low, value > wording.too_high)


@lru_cache(maxsize=2**15)
def _says_wrong(claim: str, source: str, is_up_wrong: bool, is_down_wrong: bool) -> bool:
    wording, up, down = _patterns(source)
    wrong = [pattern for pattern, is_it in ((up, is_up_wrong), (down, is_down_wrong)) if is_it]
    if not any(pattern.search(claim.lower()) for pattern in wrong):
        return False
    clauses = [
        clause
        for clause in _plain_clauses(claim)
        if not (wording.horizon and _ANY_HORIZON.search(clause)) or re.search(_HORIZONS[wording.horizon], clause)
    ]
    said = [pattern for pattern in (up, down) if any(map(pattern.search, clauses))]
    return len(said) == 1 and said[0] in wrong


def contradicts_text(claim: str, text: str) -> bool:
    """The claim says that something rose, and the text only that it fell, or the reverse."""
    claimed = {(thing, bool(up)) for clause in _plain_clauses(claim) for thing, up in _MOVES.findall(clause)}
    told = {(thing, bool(up)) for thing, up in _MOVES.findall(text.lower())} if claimed else set()
    return any((thing, not is_up) in told for thing, is_up in claimed - told if thing not in _NO_SUBJECT)
