"""All that a model is shown about one ticker, and all that its citations are checked against."""

import calendar
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from agency_assets.core.contracts.market import FeatureSnapshot
from agency_assets.llm.passages import Passage

_LEFT_OUT = frozenset(
    [
        "stop_distance",
        "suggested_stop_reference",
        "target_reference",
        "document_count",
        "is_stale",
        "rank_value",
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
    """Passages of news and filings that were available at as_of, by id, in the wording shown."""
    passages: dict[str, Passage] = field(default_factory=dict)
    """Where each of them comes from."""

    def show(self, passages: Iterable[Passage]) -> None:
        self.passages = {one.source.source: one for one in passages}
        self.documents = {name: one.text for name, one in self.passages.items()}

    def snapshot_text(self) -> str:
        title = "SNAPSHOT" if self.is_anonymous else f"SNAPSHOT of {self.ticker} before {self.session}"
        numbers = (
            f"{name}={number:.4g}".replace("e+0", "e").replace("e+", "e") for name, number in self.numbers.items()
        )
        return f"{title}\n{' '.join([*numbers, *(f'{name}={label}' for name, label in self.labels.items())])}"

    def headlines_text(self) -> str:
        """As JSON strings under short ids, so that no passage can pose as another part of the prompt."""
        lines, label = ["DOCUMENTS" if self.documents else "DOCUMENTS none"], None
        for number, (name, text) in enumerate(self.documents.items(), 1):
            if name in self.passages and self.passages[name].label != label:
                lines.append(f"{(label := self.passages[name].label)}:")
            lines.append(f"d{number} {json.dumps(text, ensure_ascii=False)}")
        return "\n".join(lines)

    def full_source(self, cited: str) -> str:
        return {f"d{number}": doc_id for number, doc_id in enumerate(self.documents, 1)}.get(cited, cited)


class Mask:
    """Takes the names and tickers of known companies, and dates, out of a passage."""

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


def prompt_context(row: dict[str, Any], is_anonymous: bool) -> PromptContext:
    numbers = {name: float(row[name]) for name in _NUMBERS if row[name] is not None}
    numbers |= {one["name"]: one["value"] for one in row.get("own_features") or () if one["value"] is not None}
    if row["next_earnings_date"]:
        numbers["days_to_earnings"] = (row["next_earnings_date"] - row["session"]).days
    labels = {name: row[name] for name in _LABELS} | {name: ",".join(row[name]) for name in _LISTS if row[name]}
    return PromptContext(row["session"], row["ticker"], is_anonymous, numbers, labels)
