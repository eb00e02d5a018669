"""Whether a 6-K is a release of results. Unlike an 8-K it has no item that says so, so its text must."""

import html
import re

_DOCUMENT = re.compile(r"<DOCUMENT>\s*<TYPE>(6-K|EX-)?.*?<TEXT>", re.DOTALL)
_OPENING = {"6-K": 4000, "EX-": 1000}
"""The characters in which a headline stands. The form itself begins with its cover page."""
_PERIOD = r"\b(?:quarter(?:ly)?|Q[1-4]|[1-4]Q\d*|half|full.year|fiscal|(?:year|period|months) ended|interim)\b"
_RESULTS = r"\b(?:results|earnings|EPS|net (?:income|profit))\b"
_HEADLINE = re.compile(
    r"(?<!\bto )(?<!\bwill )\b(?:reports|reported|announce[sd]|announcing|publishe[sd])\b"
    rf"(?=.{{0,120}}{_PERIOD})(?=.{{0,120}}{_RESULTS}).{{0,120}}|\bfinancial report for the (?:period|first)\b",
    re.IGNORECASE,
)
_OTHER_NEWS = re.compile(
    r"(?i)\b(?:preliminary|general meeting|offering|date|timing|schedules?|will|to (?:report|announce|release))\b"
)
_PROFIT = re.compile(
    r"(?i)\b(?:(?:net|operating) \(?(?:income|profit|loss)|(?:earnings|loss) per share|EPS)\b\D{0,80}\d"
)


def _words(markup: str) -> str:
    return " ".join(html.unescape(re.sub(r"<[^<>]*>", " ", markup)).split())


def announces_results(submission: bytes) -> bool:
    """It needs a headline that names a period's results, and a figure for profit, which a mere notice lacks."""
    _, *parts = _DOCUMENT.split(submission.decode(errors="replace"))
    if not parts:
        raise ValueError("the filing has no document")
    documents = [(kind, _words(text)) for kind, text in zip(parts[::2], parts[1::2], strict=True) if kind]
    return _has_results([text[: _OPENING[kind]] for kind, text in documents], [text for _, text in documents])


def is_release(text: str) -> bool:
    """The same test for the plain text of one exhibit."""
    return _has_results([" ".join(one.split()) for one in text[: _OPENING["EX-"]].split("\n\n")], [text])


def _has_results(openings: list[str], texts: list[str]) -> bool:
    headlines = (found[0] for opening in openings if (found := _HEADLINE.search(opening)))
    return any(not _OTHER_NEWS.search(line[:70]) for line in headlines) and any(map(_PROFIT.search, texts))
