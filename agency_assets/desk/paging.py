"""One page of a long list."""

from collections.abc import Sequence
from math import ceil
from typing import Any, NamedTuple

_PER_PAGE = 25


class Page(NamedTuple):
    rows: Sequence[Any]
    number: int
    pages: int
    total: int


def page_of(rows: Sequence[Any], number: int) -> Page:
    """A number beyond either end gives that end."""
    pages = max(ceil(len(rows) / _PER_PAGE), 1)
    number = min(max(number, 1), pages)
    return Page(rows[(number - 1) * _PER_PAGE : number * _PER_PAGE], number, pages, len(rows))
