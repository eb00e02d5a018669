"""Whether two short texts tell the same story. In doubt they do not, since a lost denial costs more than a repeat."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_TAGS = re.compile(
    r"^(?:(?:update|updated|brief|breaking|exclusive|rpt)\b\s*\d*\s*[-:]\s*)+|\((?:nasdaq|nyse)[^)]*\)|"
    r"\s[-|\u2013\u2014]\s(?:reuters|bloomberg|benzinga|wsj|cnbc|marketwatch|barron's|yahoo finance)$|['\u2019]s\b"
)
_WORD = re.compile(r"(?:(?<![\w%])[-\u2212(]|\$\()?\$?\d+(?:[.,]\d+)*|[^\W\d_]+\d*")
_FILLER = re.compile(r"an?|the|of|to|in|on|for|and|as|at|by|with|its|is|are|has|have|inc|corp|co|ltd|percent|says?")
_SYNONYMS = {
    word: group.split()[0]
    for group in (
        *("raise lift boost hike", "cut lower slash trim", "beat top exceed", "rise rose jump climb surge soar"),
        *("fall fell drop slide sink tumble", "outlook guidance forecast", "estimate expectation consensus"),
        *("share stock", "buy acquire", "million m mn mln", "billion b bn bln"),
    )
    for word in group.split()
}
_TURN = re.compile(
    r"no|not|t|never|nor|without|cannot|un\w+|den(?:y|ie|ial)\w*|false\w*|fake|but|despite|down|off|"
    r"(?:refut|reject|disput|dismiss|retract|correct|withdr|cancel|scrap|abandon|halt|suspend|delay|postpon|revers|"
    r"terminat|block|fail|miss|refus|revok|paus|stop|overturn|collaps|rumo|doubt)\w*|"
    r"(?:end|los[est]|cut|fall|rise|raise|beat)(?:e?d)?|may|might|could"
)
"""A word that, added to a story, can turn it round."""
_SHARED = 0.6
MOST_HEADLINES_READ = 500
"""Of one ticker and session, since each is compared with all before it."""


class Gist(NamedTuple):
    words: tuple[str, ...]
    figures: tuple[str, ...]

    @classmethod
    def of(cls, text: str) -> "Gist":
        words = [word for word in _WORD.findall(_TAGS.sub(" ", text.casefold())) if not _FILLER.fullmatch(word)]
        stems = (re.sub(r"(?<=\w\w[^s])s$|[$,]", "", word) for word in words)
        plain = tuple(_SYNONYMS.get(stem, stem) for stem in stems) or (text.casefold(),)
        return cls(plain, tuple(word for word in plain if word[-1:].isdigit() and not word[0].isalpha()))

    def repeats(self, other: "Gist") -> bool:
        """One has the other's subject, figures and words, and at most a few harmless words more."""
        if self.words[0] != other.words[0] or self.figures != other.figures:
            return False
        fewer, more = sorted((set(self.words), set(other.words)), key=len)
        if not fewer <= more or len(fewer) < _SHARED * len(more) or any(map(_TURN.fullmatch, more - fewer)):
            return False
        # "Sales rise, profit falls" is not "Sales fall, profit rises".
        return list(filter(_TURN.fullmatch, self.words)) == list(filter(_TURN.fullmatch, other.words))


def first_tellings(gists: Iterable[Gist]) -> Iterator[int]:
    """The places of those that repeat no earlier one."""
    told: list[Gist] = []
    for place, gist in enumerate(gists):
        if not any(map(gist.repeats, told)):
            told.append(gist)
            yield place
