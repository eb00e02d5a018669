"""What the screen, the debate and the CIO need from a council, and the evidence that they hand it."""

from collections.abc import Callable, Collection, Mapping
from functools import cache, cached_property, partial
from itertools import product
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from agency_assets.core.contracts.council import Ballot, Sentiment
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.schema import Table
from agency_assets.core.tables import FILING_TEXTS, NEWS, SNAPSHOT
from agency_assets.llm.passages import Passage, Passages
from agency_assets.llm.prompt_context import Mask, PromptContext, prompt_context

PromptContexts = Callable[[], list[PromptContext]]
"""One per snapshot row. Only models need them, so they are made on demand."""


class Sources(NamedTuple):
    """What the seats were shown of one ticker, and so may cite."""

    fields: Mapping[str, object]
    documents: dict[str, str]


class Council(Protocol):
    """Sees snapshot rows and passages, and nothing else. Code tallies its votes and checks its citations."""

    label: str

    def screen(self, snapshots: pa.Table, contexts: PromptContexts, /) -> pa.Array:
        """For each row, a list of `PersonaVote`, one per persona."""

    def sentiment(self, contexts: PromptContexts, /) -> list[Sentiment]: ...

    def debate(self, snapshots: pa.Table, contexts: PromptContexts, /) -> list[list[Ballot]]:
        """For each row, a ballot per seat."""

    def sources(self, snapshots: pa.Table, contexts: PromptContexts, debates: list[list[Ballot]], /) -> list[Sources]:
        """For each row, what the citations in its ballots are checked against."""

    def judge(self, contexts: PromptContexts, transcripts: Callable[[], list[str]], /) -> list[tuple[str, str]] | None:
        """For each would-be buy, `pass` or an objection, with the judge's words. None if there is no judge."""


class Library:
    """Reads news and filings only once a prompt is wanted, which the rule council never asks for."""

    def __init__(
        self,
        known: Callable[[Table], pa.Table],
        names: dict[str, str | None],
        policy: Policy,
        hide_identity: bool,
        columns: Collection[str] = (),
    ) -> None:
        """With `columns`, any that were added since are left out, so that a session's prompts stay the same."""
        self._columns, self._policy = columns, policy
        self._known, self._names, self._hide_identity = known, names, hide_identity

    @cached_property
    def _passages(self) -> Passages:
        return Passages(self._known(NEWS), self._known(FILING_TEXTS))

    @cached_property
    def _mask(self) -> Mask:
        return Mask(self._names.items())

    def _pick(self, row: dict[str, Any]) -> list[Passage]:
        ticker, days, tokens = row["ticker"], self._policy.data.news_days, self._policy.council.debate_document_tokens
        if not self._hide_identity:
            return self._passages.pick(ticker, row["as_of"], days, tokens)
        masked = partial(self._mask, ticker=ticker, name=self._names.get(ticker))
        return self._passages.pick(ticker, row["as_of"], days, tokens, masked)

    def on(
        self, snapshots: Callable[[], pa.Table], sentiments: pa.Table | None = None, *, with_documents: bool = True
    ) -> PromptContexts:
        @cache
        def made() -> list[PromptContext]:
            rows = snapshots().to_pylist()
            cases = [prompt_context(row, self._hide_identity) for row in rows]
            for case, row in zip(cases, rows, strict=True):
                case.show(self._pick(row) if with_documents else ())
            for name, case in product(SNAPSHOT.columns.keys() - (self._columns or SNAPSHOT.columns), cases):
                case.numbers.pop(name, None)
            scores = {
                (row["session"], row["ticker"]): row["sentiment_score"]
                for row in (sentiments.to_pylist() if sentiments else [])
            }
            for case in cases:
                if (score := scores.get((case.session, case.ticker))) is not None:
                    case.numbers["sentiment_score"] = score
            return cases

        return made
