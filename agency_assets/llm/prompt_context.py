"""All that a model is shown about one ticker, and all that its citations are checked against."""

import calendar
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from agency_assets.core.contracts.market import FeatureSnapshot

_LEFT_OUT = frozenset(
    [
        "stop_distance",
        "suggested_stop_reference",
        "target_reference",
        "document_count",
        "is_stale",
        "has_earnings_calendar",
    ]
)
"""Bookkeeping, and what code has already acted on."""
_LABELS = ("trend_state", "volatility_bucket", "liquidity_bucket", "fundamental_status")
_LISTS = ("theme_tags", "setup_tags", "macro_events_next_48h")
_NUMBERS = [
    name
    for name, declared in FeatureSnapshot.model_fields.items()
    if declared.annotation in (float, float | None, int, bool) and name not in _LEFT_OUT
]
MAX_HEADLINE_CHARACTERS = 300
_MONTHS = "|".join([*calendar.month_name[1:], *calendar.month_abbr[1:], "Sept"])
_DATES = re.compile(
    r"\b(?:(?:FY)?(?:19|20)\d\d(?:-\d\d-\d\d)?|\d{1,2}/\d{1,2}/\d{2,4}"
    rf"|(?:{_MONTHS})\b\.?(?: \d{{1,2}}(?:st|nd|rd|th)?)?)\b"
)


@dataclass
class PromptContext:
    session: date
    ticker: str
    is_anonymous: bool
    numbers: dict[str, float]
    labels: dict[str, str]
    documents: dict[str, str] = field(default_factory=dict)
    """Headlines that were available at as_of, by id, in the wording shown."""

    def snapshot_text(self) -> str:
        title = "SNAPSHOT" if self.is_anonymous else f"SNAPSHOT of {self.ticker} before {self.session}"
        numbers = (
            f"{name}={number:.4g}".replace("e+0", "e").replace("e+", "e") for name, number in self.numbers.items()
        )
        return f"{title}\n{' '.join([*numbers, *(f'{name}={label}' for name, label in self.labels.items())])}"

    def headlines_text(self) -> str:
        """As JSON strings under short ids, so that no headline can pose as another part of the prompt."""
        lines = (
            f"d{number} {json.dumps(text, ensure_ascii=False)}"
            for number, text in enumerate(self.documents.values(), 1)
        )
        return "\n".join(["HEADLINES", *lines]) if self.documents else "HEADLINES none"

    def full_source(self, cited: str) -> str:
        return {f"d{number}": doc_id for number, doc_id in enumerate(self.documents, 1)}.get(cited, cited)


class Mask:
    """Takes the names and tickers of known companies, and dates, out of a headline."""

    def __init__(self, companies: Iterable[tuple[str, str | None]]) -> None:
        self._tickers, self._names = set[str](), set[str]()
        for ticker, name in companies:
            self._tickers.add(ticker)
            self._names.update(
                word.casefold() for word in re.findall(r"[A-Za-z][\w&]{2,}", re.sub(r"^The ", "", name or ""))[:1]
            )

    def __call__(self, text: str, ticker: str, name: str | None) -> str:
        own = {word.casefold() for word in (ticker, *re.findall(r"[A-Za-z][\w&]{3,}", name or ""))}

        def hidden(word: re.Match[str]) -> str:
            is_name = word[0][0].isupper() and word[0].casefold() in self._names
            return "[company]" if word[0].casefold() in own or word[0] in self._tickers or is_name else word[0]

        text = re.sub(rf"(?i)\b{ticker.replace('-', '[-.]')}\b", "[company]", text)
        return re.sub(r"(?<!\[)\b[A-Za-z][\w&]*", hidden, _DATES.sub("[date]", text))


def prompt_contexts(
    snapshots: pa.Table, news: pa.Table, names: dict[str, str | None], hide_identity: bool
) -> list[PromptContext]:
    rows = snapshots.to_pylist()
    wanted = {doc_id for row in rows for doc_id in row["evidence_doc_ids"]}
    stories = {
        story["doc_id"]: story
        for story in news.filter(pc.is_in(news["doc_id"], pa.array(wanted, pa.string()))).to_pylist()
    }
    mask = Mask(names.items()) if hide_identity else None
    made = [_context(row, hide_identity) for row in rows]
    for context, row in zip(made, rows, strict=True):
        told = set[str]()
        for doc_id in row["evidence_doc_ids"]:
            if (story := stories.get(doc_id)) and story["available_at"] <= row["as_of"]:
                text = " ".join(story["headline"].split())[:MAX_HEADLINE_CHARACTERS]
                if text.casefold() in told:  # Repeating a story must not make it weigh more.
                    continue
                told.add(text.casefold())
                context.documents[doc_id] = mask(text, context.ticker, names.get(context.ticker)) if mask else text
    return made


def _context(row: dict[str, Any], is_anonymous: bool) -> PromptContext:
    numbers = {name: float(row[name]) for name in _NUMBERS if row[name] is not None}
    if row["next_earnings_date"]:
        numbers["days_to_earnings"] = (row["next_earnings_date"] - row["session"]).days
    labels = {name: row[name] for name in _LABELS} | {name: ",".join(row[name]) for name in _LISTS if row[name]}
    return PromptContext(row["session"], row["ticker"], is_anonymous, numbers, labels)
