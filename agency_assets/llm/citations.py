"""Whether an argument says what its source says."""

import math
import re
from collections.abc import Mapping

_TOLERANCE = 0.005
_SHORTEST_QUOTE = 8
_FIGURE = re.compile(r"(?<![\w.])\$?(\d[\d,]*\.\d+|\d[\d,]*(?=\s?(?:%|percent|x\b|[mb]illion))|(?<=\$)\d[\d,]*)")
"""A decimal, a percentage, a multiple or an amount. A bare whole number, as in "200-day", is a name."""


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
        return is_quotation(quote, text) and set(_FIGURE.findall(claim)) <= set(_FIGURE.findall(text))
    actual = numbers.get(source)
    if value is None or not isinstance(actual, int | float) or not math.isclose(value, actual, rel_tol=_TOLERANCE):
        return False
    return all(_is_in_snapshot(figure, numbers) for figure in _FIGURE.findall(claim))


def _is_in_snapshot(figure: str, numbers: Mapping[str, object]) -> bool:
    """A figure in the claim's own words must be some field, rounded, perhaps in percent, millions or billions."""
    written = float(figure.replace(",", ""))
    rounding = 0.5 * 10 ** -len(figure.partition(".")[2])
    return any(
        math.isclose(written, abs(number) * scale, rel_tol=_TOLERANCE, abs_tol=rounding)
        for number in numbers.values()
        if isinstance(number, int | float)
        for scale in (1, 100, 1e-6, 1e-9, 1e-12)
    )
