"""Picks the few passages of news and filings that a debate or a research report is shown."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import count, islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core.calendar import NEW_YORK
from agency_assets.core.contracts.council import CitedDocument
from agency_assets.llm.key_sentences import LONGEST_PASSAGE, Sentence, key_sentences, sentences_of
from agency_assets.llm.repeats import MOST_HEADLINES_READ, Gist, first_tellings

Row = dict[str, Any]
_DAYS_IN_FORCE = {"release": 120, "event": 30, "mdna": 120, "risks": 460, "business": 460}
_SECTION_NAMES = {
    "release": "earnings release",
    "event": "current report",
    "mdna": "management's discussion",
    "risks": "risk factors",
    "business": "business",
}
_TURNS = ("results", "outlook", "news", "event", "news", "discussion", "risks", "news", "business")
"""The topics take turns in this order, until the budget is spent."""
_SAME_QUARTER = timedelta(days=30)
_MOST_PER_TOPIC = {"news": 12, "business": 1, "risks": 2}
_USUALLY_AT_MOST = 4
_TOKEN = re.compile(r"[A-Za-z]{1,8}| ?\d{1,3}|\S")
_TOKENS_PER_LINE = 4


class Passage(NamedTuple):
    text: str
    kind: str
    """headline, or a filing's section."""
    label: str
    """What a model is told of the source. It holds no name, no date and nobody else's words."""
    available_at: datetime
    source: CitedDocument
    is_outlook: bool = False


def estimated_tokens(text: str) -> int:
    """A little above the usual tokenizers' count. Each model has its own, and the choice must not depend on it."""
    return sum(1 + (piece[0] == " ") for piece in _TOKEN.findall(text))


class Passages:
    def __init__(self, news: pa.Table, filing_texts: pa.Table) -> None:
        self._news, self._filing_texts = news, filing_texts
        self._sentences: dict[str, list[Sentence]] = {}

    def pick(
        self, ticker: str, as_of: datetime, news_days: int, tokens: int, shown: Callable[[str], str] = str
    ) -> list[Passage]:
        """Those of one label stand together. `shown` gives the wording that is shown, and so counted."""
        waiting = self._from_filings(ticker, as_of)
        waiting["news"] = list(islice(self._stories(ticker, as_of, news_days), _MOST_PER_TOPIC["news"]))
        taken, told, by_label = defaultdict[str, int](int), list[Gist](), dict[str, list[Passage]]()
        for turn in count():
            if not any(waiting.values()):
                break
            topic = _TURNS[turn % len(_TURNS)]
            while waiting[topic]:
                one = waiting[topic].pop(0)
                gist, text = Gist.of(one.text), shown(one.text)
                cost = estimated_tokens(text if one.label in by_label else f"{one.label}: {text}") + _TOKENS_PER_LINE
                has_room = cost <= tokens and taken[topic] < _MOST_PER_TOPIC.get(topic, _USUALLY_AT_MOST)
                if has_room and not any(map(gist.repeats, told)):
                    by_label.setdefault(one.label, []).append(one._replace(text=text))
                    told.append(gist)
                    taken[topic], tokens = taken[topic] + 1, tokens - cost
                    break
                if topic == "news" and cost > tokens and len(headline := one.source.title) < len(one.text):
                    waiting[topic].insert(0, one._replace(text=headline))
        return [one for group in by_label.values() for one in group]

    def _stories(self, ticker: str, as_of: datetime, days: int) -> Iterator[Passage]:
        rows = _newest_first(self._news, ticker, as_of, days)[:MOST_HEADLINES_READ].to_pylist()
        headlines = [" ".join(row["headline"].split())[:LONGEST_PASSAGE] for row in rows]
        for place in first_tellings(map(Gist.of, headlines)):
            row, headline = rows[place], headlines[place]
            lead = next(iter(sentences_of(row["summary"] or "")), "")
            whole = f"{headline} \N{EN DASH} {lead}"
            adds_something = lead and len(whole) <= LONGEST_PASSAGE and not Gist.of(lead).repeats(Gist.of(headline))
            day = row["published"].astimezone(NEW_YORK).date()
            source = CitedDocument(
                source=row["doc_id"], title=headline, publisher=row["publisher"], published=day, url=row["url"]
            )
            label = f"News of the last {days} days, newest first"
            yield Passage(whole if adds_something else headline, "headline", label, row["available_at"], source)

    def _from_filings(self, ticker: str, as_of: datetime) -> defaultdict[str, list[Passage]]:
        by_topic, newest = defaultdict[str, list[Passage]](list), dict[str, datetime]()
        for row in _newest_first(self._filing_texts, ticker, as_of, max(_DAYS_IN_FORCE.values())).to_pylist():
            section, known = row["section"], row["available_at"]
            # A later release or report replaces the figures and the outlook of an earlier quarter.
            is_replaced = section in ("release", "mdna") and (
                newest.setdefault("quarter", known) - known > _SAME_QUARTER
                or (section == "mdna" and newest.setdefault(section, known) > known)
            )
            if is_replaced or as_of - known > timedelta(days=_DAYS_IN_FORCE[section]):
                continue
            if row["doc_id"] not in self._sentences:
                self._sentences[row["doc_id"]] = key_sentences(section, row["text"])
            for sentence in self._sentences[row["doc_id"]]:
                is_discussion = section == "mdna" and sentence.topic == "results"
                by_topic["discussion" if is_discussion else sentence.topic].append(_passage(row, sentence, as_of))
        # A newer outlook replaces an older one. A report that follows a release only repeats it.
        ahead = sorted(by_topic["outlook"], key=lambda one: one.kind != "release")
        by_topic["outlook"] = [one for one in ahead if one.available_at >= ahead[0].available_at]
        return by_topic


def _passage(row: Row, sentence: Sentence, as_of: datetime) -> Passage:
    is_outlook = sentence.topic == "outlook"
    name = _SECTION_NAMES[row["section"]] + ", outlook" * is_outlook
    source = CitedDocument(
        source=f"{row['doc_id']}#{sentence.place}",
        title=f"Form {row['form']}, {name}",
        publisher=None,
        published=row["filed"],
        url=row["url"],
    )
    age = max((as_of.astimezone(NEW_YORK).date() - row["filed"]).days, 0)
    label = f"{name.capitalize()}, {age} day{'s' * (age != 1)} old"
    return Passage(sentence.text, row["section"], label, row["available_at"], source, is_outlook)


def _newest_first(rows: pa.Table, ticker: str, as_of: datetime, days: int) -> pa.Table:
    known = pc.field("available_at")
    own = rows.filter((pc.field("ticker") == ticker) & (known <= as_of) & (known >= as_of - timedelta(days=days)))
    return own.sort_by([("available_at", "descending"), ("doc_id", "descending")])
