"""Self-contained HTML pages. Every value is escaped, and a page loads nothing from elsewhere."""

from decimal import Decimal
from functools import cache
from math import isfinite

from jinja2 import Environment, PackageLoader, StrictUndefined

from agency_assets.core.drop_reasons import drop_in_words
from agency_assets.core.plain_words import in_words, limit_in_words, readable

Number = float | Decimal | None
_UNKNOWN, _MINUS = "\N{EN DASH}", "\N{MINUS SIGN}"


def _signed(value: float | Decimal, digits: int, symbol: str = "", plus: str = "") -> str:
    if not isfinite(value):
        return _UNKNOWN
    rounded = round(float(value), digits)
    return f"{_MINUS if rounded < 0 else plus if rounded else ''}{symbol}{abs(rounded):,.{digits}f}"


def dollars(amount: Number, signed: bool = False) -> str:
    return _UNKNOWN if amount is None else _signed(amount, 2, "$", "+" * signed)


def euros(amount: Number) -> str:
    return _UNKNOWN if amount is None else _signed(amount, 2, "€")


def number(value: Number, digits: int = 0, signed: bool = False) -> str:
    return _UNKNOWN if value is None else _signed(value, digits, plus="+" * signed)


def p_value(value: float | None) -> str:
    return "<\N{NO-BREAK SPACE}0.001" if value is not None and value < 0.001 else number(value, 3)


def percent(share: Number, digits: int = 1, signed: bool = False) -> str:
    return _UNKNOWN if share is None else _signed(share * 100, digits, plus="+" * signed) + "\N{NO-BREAK SPACE}%"


def words(code: object) -> str:
    """STOP_HIT reads as stop hit."""
    return str(code or "").replace("_", " ").lower()


def reading(value: float | None) -> str:
    """A figure of unknown size and unit, such as a gate's."""
    return _UNKNOWN if value is None else number(value) if abs(value) >= 1e4 else f"{value:.4g}".replace("-", _MINUS)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(dollars=dollars, euros=euros, number=number, p_value=p_value, percent=percent)
    environment.filters.update(reading=reading, words=words, drop_in_words=drop_in_words)
    environment.filters.update(in_words=in_words, limit_in_words=limit_in_words, readable=readable)
    return environment


def compile_templates() -> None:
    for name in _environment().list_templates():
        _environment().get_template(name)


def render(template: str, /, **values: object) -> str:
    return _environment().get_template(template).render(values)
