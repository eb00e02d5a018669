"""Whether an argument says what its source says."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from agency_assets.llm.directions import contradicts_field, contradicts_text

_TOLERANCE = 0.005
_SHORTEST_QUOTE = 8
_UNITS = {
    **dict.fromkeys(("%", "percent"), 0.01),
    **dict.fromkeys(("thousand", "k"), 1e3),
    **dict.fromkeys(("million", "mn", "m"), 1e6),
    **dict.fromkeys(("billion", "bn", "b"), 1e9),
    **dict.fromkeys(("trillion", "tn", "t"), 1e12),
}
_UNIT = rf"\s?({'|'.join(_UNITS)})(?![a-z])"
_FIGURE = re.compile(
    r"(?i)(?:((?<![\w%])[-\u2212]|\b(?:fell|dropped|declined|shrank|lost) (?:by )?)|"
    r"((?<![\w%])\+|\b(?:rose|grew|gained|is up|(?<!negative )(?:margin|growth|return) (?:is|was|of)) (?:by )?))?"
    rf"\$?(?<![\w.,])(\d+(?:,\d{{3}})*(?:\.\d+)?|\.\d+)(?:{_UNIT})?"
)
"""What makes it negative, what makes it positive, its digits and its unit."""
_NO_STATEMENT = re.compile(
    r"(?i)(?<![\w.,$])\d+(?:[-/]\d+){0,9}[- ](?:day|bar|session|period|week|month|quarter|year|hour)s?\b|"
    r"\b(?:S&P|SMA|EMA)[- ]?\d+|"
    rf"\b(?:above|below|under|over|than|out of|toward) (?:the )?\d+(?!\d|[.,]\d|{_UNIT})|\(\d+\)"
)
"""A window, as in "200-day", or a round threshold, as in "below 70"."""
_BOUND = re.compile(r"(?i)(?:\b(RSI|ADX|VIX) )?\bis (?:(above|over)|below|under) (\d+)(?=[.,;](?!\d)|$)")
"""A threshold that is said of the cited value or of a named index, as in "the RSI is below 30"."""
_WORD = re.compile(r"[a-z]{3,}")
_UNIT_WORDS = {"usd", "pct"}


class _Figure(NamedTuple):
    sign: int
    """0 if the sentence leaves it open, as in "a drawdown of 12 %"."""
    digits: str
    unit: float

    def is_rounding_of(self, number: object) -> bool:
        written, rounding = float(self.digits.replace(",", "")), 0.5 * 10 ** -len(self.digits.partition(".")[2])
        return (
            isinstance(number, int | float)
            and self.sign * number >= 0
            and math.isclose(written, abs(number) / self.unit, rel_tol=_TOLERANCE, abs_tol=rounding + 1e-12)
        )

    def repeats(self, other: "_Figure") -> bool:
        """A table may give its unit once, in its heading."""
        has_its_unit = self.unit == other.unit or 1 in (self.unit, other.unit)
        return self.digits == other.digits and has_its_unit and self.sign * other.sign >= 0


def _figures(text: str) -> list[_Figure]:
    return [
        _Figure(bool(plus) - bool(minus), digits, _UNITS.get(unit.lower(), 1))
        for minus, plus, digits, unit in _FIGURE.findall(text)
    ]


@lru_cache(maxsize=2**15)
def _stated(claim: str) -> list[_Figure]:
    """The rule council makes the same claims many times over."""
    return _figures(_NO_STATEMENT.sub(" ; ", claim))


def _squeezed(text: str) -> str:
    return " ".join(text.casefold().split())


def is_quotation(quote: str | None, text: str) -> bool:
    return (
        quote is not None
        and len(quote.strip()) >= min(_SHORTEST_QUOTE, len(text))
        and _squeezed(quote) in _squeezed(text)
    )


def is_supported(
    claim: str,
    source: str,
    value: float | None,
    quote: str | None,
    numbers: Mapping[str, object],
    documents: Mapping[str, str],
) -> bool:
    """The citation is right, and neither a figure nor a direction in the claim goes against it."""
    stated = _stated(claim)
    if source in documents:
        found = _figures(documents[source]) if stated else []
        return (
            is_quotation(quote, documents[source])
            and all(any(map(one.repeats, found)) for one in stated)
            and not contradicts_text(claim, documents[source])
        )
    actual = numbers.get(source)
    if isinstance(actual, str):
        is_cited_right = quote in (actual, *actual.split(","))
    else:
        is_cited_right = (
            value is not None
            and isinstance(actual, int | float)
            and math.isclose(value, actual, rel_tol=_TOLERANCE)
            and _keeps_bounds(claim, actual, numbers)
        )
    return (
        is_cited_right
        and all(
            one.is_rounding_of(actual) or any(map(one.is_rounding_of, _named(claim, numbers).values()))
            for one in stated
        )
        and not contradicts_field(claim, source, numbers)
    )


def source_of_figure(claim: str, cited: str, numbers: Mapping[str, object]) -> str:
    """The cited field, unless the claim gives only figures of other fields that it mentions."""
    stated = _stated(claim)
    fields = (name for name in (cited, *_named(claim, numbers)) for one in stated if one.is_rounding_of(numbers[name]))
    return next(fields, cited)


def _named(claim: str, numbers: Mapping[str, object]) -> dict[str, object]:
    """The fields that the claim mentions by a word of their name, as "the RSI" does rsi_14."""
    words = set(_WORD.findall(claim.lower())) - _UNIT_WORDS
    return {name: number for name, number in numbers.items() if words.intersection(_WORD.findall(name))}


@lru_cache(maxsize=2**15)
def _bounds(claim: str) -> list[tuple[str, str, str]]:
    return _BOUND.findall(claim)


def _keeps_bounds(claim: str, cited: float, numbers: Mapping[str, object]) -> bool:
    return all(
        isinstance(number, int | float) and (number > float(bound)) == bool(is_floor)
        for index, is_floor, bound in _bounds(claim)
        for number in [*_named(index, numbers).values()][:1] or [cited]
    )
