"""What a seat is shown and may cite. The model picks a source, and code supplies its number or its words."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from agency_assets.llm.citations import is_supported
from agency_assets.llm.prompt_context import PromptContext
from agency_assets.llm.replies import Point, R, Vote, choosing

_RESTATED = frozenset(
    [
        *("sma_20", "sma_50", "sma_200", "ema_20", "anchored_vwap", "atr_14", "macd_line", "macd_signal"),
        *(
            "volume_today",
            "trend_strength",
            "setup_tags",
            "volatility_bucket",
            "liquidity_bucket",
            "fundamental_status",
        ),
    ]
)
"""Levels in dollars or shares, and summaries, that other fields give as ratios. Each field is billed twice a call."""
_BACKGROUND = frozenset(["last_price", "market_cap_usd", "is_earnings_date_estimated", "release_age", "theme_tags"])
"""Shown, but no reason to trade."""


class Citation(NamedTuple):
    """Without a number and a quote, the source was not among those shown."""

    source: str
    number: float | None = None
    quote: str | None = None

    @property
    def is_resolved(self) -> bool:
        return self.number is not None or self.quote is not None


def exhibits(case: PromptContext, with_documents: bool = True) -> PromptContext:
    fields = (case.numbers.keys() | case.labels.keys()) - _RESTATED
    return only(case, fields | set(case.documents if with_documents else ()))


def only(case: PromptContext, sources: Collection[str]) -> PromptContext:
    return replace(
        case,
        numbers={name: number for name, number in case.numbers.items() if name in sources},
        labels={name: label for name, label in case.labels.items() if name in sources},
        documents={name: text for name, text in case.documents.items() if name in sources},
    )


def short_ids(shown: PromptContext) -> dict[str, str]:
    return {doc_id: f"d{number}" for number, doc_id in enumerate(shown.documents, 1)}


def citing(shape: type[R], shown: PromptContext) -> type[R]:
    """Names and short ids only, so that tickers share a schema, which a provider compiles once."""
    names = [*shown.numbers, *shown.labels, *short_ids(shown).values()]
    return choosing(shape, source=[name for name in names if name not in _BACKGROUND] or names)


def resolve(cited: str, shown: PromptContext) -> Citation:
    source = shown.full_source(cited.lower())  # Anthropic does not promise an enum's case.
    if source in shown.numbers:
        return Citation(source, number=shown.numbers[source])
    if text := shown.documents.get(source) or shown.labels.get(source):
        return Citation(source, quote=text)
    return Citation(cited[:60])


def spoken(point: Point, citation: Citation, shown: PromptContext) -> str:
    """The claim, on one line, with what its source says."""
    value = citation.quote if citation.number is None else f"{citation.number:.4g}"
    source = short_ids(shown).get(citation.source) or f"{citation.source} {value}"
    return f"{' '.join(point.claim.split())[:300]} ({source if citation.is_resolved else 'no source'})"


def reasoning(vote: Vote, shown: PromptContext) -> tuple[bool, str]:
    """Whether the vote counts, and its reason or why it does not."""
    source, number, quote = citation = resolve(vote.source, shown)
    if not citation.is_resolved:
        return False, f"NO_VOTE: it cites {source!r}, which it was not shown"
    said = f'{vote.claim} ("{quote}")' if source in shown.documents else spoken(vote, citation, shown)
    if is_supported(vote.claim, source, number, quote, shown.numbers | shown.labels, shown.documents):
        return True, said
    return False, f"NO_VOTE: what it cites does not support its claim: {said}"
