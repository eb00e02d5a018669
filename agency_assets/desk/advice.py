"""Advice is written for a terminal. Where the desk can do the same, it names the page or the button instead."""

import re

_AT_THE_DESK = (
    (r" ?(See|For the health now, see): agency (approvals|status|why \S+)\.?", ""),
    (r"(See|Run): agency universe review\.?", "See the Universe page."),
    (r": agency universe review", " on the Universe page"),
    (r"Lift it with:? agency resume\.?", "Lift it with the Resume button."),
    (r"\bRun:? agency resume", "Press Resume"),
    (r"\brun:? agency resume", "press Resume"),
    (r"\bagency resume", "the Resume button"),
    (r"\bL[1-4], because (\w)", r"Cause: \1"),
    (r"(?<=hile )agency up runs", "Agency runs"),
)


def for_the_desk(text: str) -> str:
    for pattern, words in _AT_THE_DESK:
        text = re.sub(pattern, words, text)
    return text
