"""The sentences of a filing that say something, best first. Word lists decide, so the choice never varies."""

import re
from collections.abc import Iterator
from typing import NamedTuple

LONGEST_PASSAGE = 300
_FEWEST_WORDS, _LONGEST_HEADING, _KEPT = 5, 80, 12
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|No|Co|vs|St)\.)(?<!\b(?:Inc|Ltd|Mrs|Jan|Feb|Aug|Oct|Nov|Dec)\.)(?<!Corp\.)"
    r"(?:(?<=[.!?])|(?<=[.!?][\"\u201d]))\s+(?=[\"\u201c]?[A-Z])|\s*[\u2022\u25cf\u25aa\u25e6]\s*"
)
_LEGAL = re.compile(
    r"(?i)forward.looking (?:statement|information)|safe harbor|litigation reform act|undue reliance|"
    r"no (?:obligation|duty) to|differ materially|shall not be deemed|not (?:as )?a substitute for"
)
"""It spoils its whole paragraph."""
_FORMALITY = re.compile(
    r"(?i)conference call|webcast|incorporated (?:herein )?by reference|pursuant to|exhibit \d|check mark|"
    r"in conjunction with|following table|table (?:below|above)|\b(?:see|refer to) (?:note|item|part|the)|"
    r"reconcil|we (?:define|calculate)|hypothetical|accounting standard|\bASU\b|https?:|www\.|no material changes|"
    r"qualified in its entirety|duly (?:caused|authorized)|not (?:the result of|due to) any disagreement"
)
_FIGURE = re.compile(r"(?i)[$\u20ac\u00a3]\s?\(?\d|\d\s?(?:%|percent|million|billion|basis points)")
_TABLE_CELLS = re.compile(r"(?:\$ ?\(?[\d,.]*\d|\d,\d{3}|\d ?%)\)? \$? ?\d")
"""Two figures with no word between them. A table read as one line does not show which column is which."""
_SALES = re.compile(r"(?i)\b(?:revenues?|sales)\b")
_MEASURE = re.compile(
    r"(?i)\b(?:earnings|EPS|per (?:diluted )?share|net (?:income|loss)|margins?|operating (?:income|loss)|profit|"
    r"cash flow|EBITDA|backlog|orders|bookings|deliveries|demand)\b"
)
_CHANGE = re.compile(r"(?i)\b(?:up|down|grew|growth|rose|fell|increased?|decreased?|declined?|compared|record)\b")
_CAUSE = re.compile(r"(?i)\b(?:due to|driven by|because|reflect(?:s|ed|ing)|as a result of)\b")
_AHEAD = re.compile(r"(?i)\b(?:expects?|expecting|expected to|anticipates?|outlook|guidance|forecasts?)\b")
_REVISION = re.compile(r"(?i)\b(?:rais|lower|cut|reduc|withdr[ae]w|suspend|reaffirm)\w*\b.{0,50}(?:outlook|guidance)")
_TROUBLE = re.compile(
    r"(?i)going concern|material weakness|restate|no longer be relied|subpoena|investigation|lawsuit|default|"
    r"bankruptcy|chapter 11|delist|recall|impairment|cybersecurity incident|export (?:control|licen)|tariff"
)
_EVENT = re.compile(
    r"(?i)\b(?:acqui\w+|merger|agreement|contract|resign\w*|appoint\w*|terminat\w+|step down|retire\w*|offering|"
    r"repurchase|dividend|restructuring|workforce|approv\w+|awarded)\b"
)
_DEPENDENCE = re.compile(r"(?i)accounted for|\b(?:sole|single)[- ](?:source|supplier|customer)|largest customer")
_MERELY_POSSIBLE = re.compile(r"(?i)\b(?:could|may|might|if|from time to time)\b")
_TRADE = re.compile(
    r"(?i)\b(?:is|are) (?:an?|the) .{0,60}(?:company|provider|maker|manufacturer|supplier|leader|developer)|"
    r"\b(?:we|company) (?:design|develop|make|manufacture|sell|provide|operate|build)s?\b"
)


class Sentence(NamedTuple):
    place: int
    topic: str
    text: str


def sentences_of(paragraph: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(" ".join(paragraph.split())) if sentence]


def key_sentences(section: str, text: str) -> list[Sentence]:
    """At most a dozen for each topic: results, outlook, event, risks or business."""
    scored = []
    for place, (heading, sentence) in enumerate(_prose(text), 1):
        topic, score = _judged(section, heading, sentence)
        if score > 0:
            scored.append((-score, Sentence(place, topic, sentence)))
    ranked = [sentence for _, sentence in sorted(scored)]
    topics = dict.fromkeys(one.topic for one in ranked)
    return [one for topic in topics for one in [each for each in ranked if each.topic == topic][:_KEPT]]


def _prose(text: str) -> Iterator[tuple[str, str]]:
    """Each sentence with its heading. A long one is left out, since a cut could change what it says."""
    heading = ""
    for paragraph in map(str.strip, re.split(r"\n\s*\n", text)):
        is_heading = len(paragraph) <= _LONGEST_HEADING and not paragraph.endswith((".", ";"))
        if (is_heading or paragraph.endswith(":")) and not _FIGURE.search(paragraph):
            # "For the third quarter:" goes on with the heading above it.
            heading = f"{heading[:200]} {paragraph}" if paragraph.endswith(":") else paragraph
        elif not _LEGAL.search(paragraph):
            for sentence in sentences_of(paragraph):
                is_short = len(sentence) <= LONGEST_PASSAGE and sentence.count(" ") >= _FEWEST_WORDS - 1
                if is_short and not _FORMALITY.search(sentence) and not _TABLE_CELLS.search(sentence):
                    yield heading, sentence


def _judged(section: str, heading: str, sentence: str) -> tuple[str, int]:
    def has(words: re.Pattern[str]) -> int:
        return int(bool(words.search(sentence)))

    if section == "business":
        return section, has(_TRADE)
    if section == "risks":
        # Every company lists all that could happen. Only what is so sets one apart.
        score = 2 * has(_TROUBLE) + 2 * has(_DEPENDENCE)
        return section, score and score + has(_FIGURE) - 2 * has(_MERELY_POSSIBLE)
    measure = 3 * has(_SALES) or 2 * has(_MEASURE)
    if section == "event":
        return section, 4 * has(_TROUBLE) + 4 * has(_REVISION) + 2 * has(_EVENT) + has(_FIGURE)
    is_under_outlook = re.search(r"(?i)outlook|guidance|\bexpects?\b", heading) and not re.search(
        r"(?i)\b(?:results|reports|announces)\b", heading
    )
    if has(_REVISION) or ((has(_AHEAD) or is_under_outlook) and not re.search(r"\b(?:was|were)\b", sentence)):
        return "outlook", 4 * has(_REVISION) + (measure and measure + 3 * has(_FIGURE))
    explains = has(_CAUSE) * 2 * (section == "mdna")
    return "results", has(_FIGURE) and measure and measure + has(_CHANGE) + explains
