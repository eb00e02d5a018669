"""A question before an action."""

from collections.abc import Sequence

from fastapi import Response

from agency_assets.desk.request import DeskRequest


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
