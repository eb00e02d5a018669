"""What the screen, the debate and the CIO need from a council, and the evidence that they hand it."""

from collections.abc import Callable, Collection, Mapping
from functools import cache
from itertools import product
from typing import NamedTuple, Protocol

import pyarrow as pa

from agency_assets.core.contracts.council import Ballot, Sentiment
from agency_assets.core.tables import SNAPSHOT
from agency_assets.llm.prompt_context import PromptContext, prompt_contexts

PromptContexts = Callable[[], list[PromptContext]]
"""One per snapshot row. Only models need them, so they are made on demand."""


class Sources(NamedTuple):
    """What the seats were shown of one ticker, and so may cite."""

    fields: Mapping[str, object]
    documents: dict[str, str]


class Council(Protocol):
    """Sees snapshot rows and headlines, and nothing else. Code tallies its votes and checks its citations."""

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
    def __init__(
        self,
        news: Callable[[], pa.Table],
        names: dict[str, str | None],
        hide_identity: bool,
        columns: Collection[str] = (),
    ) -> None:
        """With `columns`, any that were added since are left out, so that a session's prompts stay the same."""
        self._columns = columns
        self._news, self._names, self._hide_identity = cache(news), names, hide_identity

    def on(self, snapshots: Callable[[], pa.Table], sentiments: pa.Table | None = None) -> PromptContexts:
        @cache
        def made() -> list[PromptContext]:
            cases = prompt_contexts(snapshots(), self._news(), self._names, self._hide_identity)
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
