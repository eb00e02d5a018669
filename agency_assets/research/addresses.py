"""The web addresses in a tool's arguments or its result, each as it was written."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

_ADDRESS = re.compile(r"https?://[^\s<>\"\\`\u201c\u201d]+")
_OPENERS = {")": "(", "]": "[", "}": "{"}
_SENTENCE_MARKS = ".,;:!?*'\u2019\u2026"


def addresses(value: object) -> Iterator[str]:
    """A JSON value that is an address is taken whole. In prose, the sentence's punctuation is left out."""
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from [part] if isinstance(part, str) and _ADDRESS.fullmatch(part) else addresses(part)
    elif isinstance(value, str):
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(value), dict | list):
                yield from list(addresses(parsed))
                return
        yield from _in_prose(value)


def _in_prose(text: str) -> Iterator[str]:
    end = 0
    while found := _ADDRESS.search(text, end):
        address = _before_unopened_bracket(found[0])
        end = found.start() + len(address)
        is_link_target = text.endswith("](", 0, found.start()) and text.startswith(")", end)
        address = address if is_link_target else address.rstrip(_SENTENCE_MARKS)
        if _ADDRESS.fullmatch(address):
            yield address


def _before_unopened_bracket(address: str) -> str:
    opened = dict.fromkeys(_OPENERS.values(), 0)
    for place, character in enumerate(address):
        if character in opened:
            opened[character] += 1
        elif opener := _OPENERS.get(character):
            if not opened[opener]:
                return address[:place]
            opened[opener] -= 1
    return address
