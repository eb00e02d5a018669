"""The words of a document that a claim rests on. Code finds them, so a quotation cannot be mistyped."""

import re
import textwrap

_LONGEST = 500
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=\D)|\n")
_TERM = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d]{4,}")


def quotation(claim: str, text: str) -> str | None:
    """A short document whole; else the one or two sentences that share most with the claim, if any share a word."""
    if len(text) <= _LONGEST:
        return text
    if claim.strip() and claim in text:
        return claim
    sentences = [
        part for one in _SENTENCE_END.split(text) for part in textwrap.wrap(one, _LONGEST, break_on_hyphens=False)
    ]
    pairs = [" ".join(sentences[place : place + 2]) for place in range(len(sentences) - 1)]
    wanted = set(_TERM.findall(claim.casefold()))

    def shared(passage: str) -> int:
        return sum(3 if term[0].isdigit() else 1 for term in wanted.intersection(_TERM.findall(passage.casefold())))

    best = max([*sentences, *pairs], key=shared, default="")
    return best if shared(best) else None
