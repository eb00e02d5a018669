"""Whether an argument says what its source says."""

import math
import re
from collections.abc import Mapping

_TOLERANCE = 0.005
_SHORTEST_QUOTE = 8
_FIGURE = re.compile(r"(?<![\w.,])\d+(?:,\d{3})*(?:\.\d+)?")
_NO_STATEMENT = re.compile(
    r"(?i)\b\d+(?:[-/]\d+){0,9}[- ](?:day|bar|session|period|week|month|quarter|year|hour)|\b(?:S&P|SMA|EMA)[- ]?\d+|"
    r"\b(?:above|below|under|over|than|out of|toward) (?:the )?\d+(?![\d%]|[.,]\d)|\(\d+\)"
)
"""A window, as in "200-day", or a round threshold, as in "below 70"."""


def _figures(text: str) -> set[str]:
    return set(_FIGURE.findall(_NO_STATEMENT.sub(" ", text))) if _FIGURE.search(text) else set()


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
    if source in documents:
        text = documents[source]
        return is_quotation(quote, text) and _figures(claim) <= set(_FIGURE.findall(text))
    actual = numbers.get(source)
    if isinstance(actual, str):
        is_cited_right = quote in (actual, *actual.split(","))
    else:
        is_cited_right = (
            value is not None and isinstance(actual, int | float) and math.isclose(value, actual, rel_tol=_TOLERANCE)
        )
    return is_cited_right and all(
        any(_is_rounded(figure, number) for name, number in numbers.items() if name == source or name in claim)
        for figure in _figures(claim)
    )


def _is_rounded(figure: str, number: object) -> bool:
    """Perhaps in percent, millions or billions."""
    written, rounding = float(figure.replace(",", "")), 0.5 * 10 ** -len(figure.partition(".")[2])
    return isinstance(number, int | float) and any(
        math.isclose(written, abs(number) * scale, rel_tol=_TOLERANCE, abs_tol=rounding)
        for scale in (1, 100, 1e-6, 1e-9, 1e-12)
    )
