"""Which hosted models' names always mean the same model, by each provider's own naming rules."""

import re

_DATED = re.compile(r"20\d\d-?\d\d-?\d\d|-\d{4}$|-00\d$")
_MOVING = re.compile(r"\b(latest|preview|exp|experimental|beta|chat)\b")
_FIXED_SINCE = (
    (re.compile(r"\bclaude-[a-z]+-(\d+)(?:[-.](\d+))?(?:-v1)?$"), (4, 6)),
    # Only with its tier: gpt-5.6 is an alias of gpt-5.6-sol.
    (re.compile(r"\bgpt-(\d+)(?:\.(\d+))?(?:-[a-z]+)+$"), (5, 6)),
    (re.compile(r"\bgemini-(\d+)(?:\.(\d+))?(?:-[a-z]+)+$"), (2, 5)),
)
"""The generation from which a name without a date is a fixed version. Before it, such a name was an alias."""


def is_pin(name: str) -> bool:
    if _DATED.search(name):
        return True
    return not _MOVING.search(name) and any(
        (found := pattern.search(name)) and (int(found[1]), int(found[2] or 0)) >= first
        for pattern, first in _FIXED_SINCE
    )
