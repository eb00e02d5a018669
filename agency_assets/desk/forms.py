"""What the Universe and Research pages share: long lists in pages, and a question before an action."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from fastapi import Response

from agency_assets.desk.request import DeskRequest

ROWS_PER_PAGE = 50


class Paged(NamedTuple):
    rows: Sequence[object]
    number: int
    last: int
    total: int


def paged(rows: Sequence[object], number: int) -> Paged:
    last = max(ceil(len(rows) / ROWS_PER_PAGE), 1)
    number = min(max(number, 1), last)
    return Paged(rows[(number - 1) * ROWS_PER_PAGE : number * ROWS_PER_PAGE], number, last, len(rows))


def is_agreed(request: DeskRequest) -> bool:
    return request.field("agreed") == "yes"


def ask_first(
    request: DeskRequest, path: str, names: Sequence[str], *, heading: str, warning: str, button: str, back: str
) -> Response:
    """Its button posts the fields of these names to `path` again, now agreed."""
    fields = [(name, value) for name in names for value in request.fields(name)]
    return request.page(
        "desk/ask_first.html", path=path, fields=fields, heading=heading, warning=warning, button=button, back=back
    )
