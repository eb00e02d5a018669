"""The debate's record: the council's ballots, with every citation checked against its source."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import RowFinder
from agency_assets.core.contracts.council import SEATS, Ballot
from agency_assets.llm.citations import is_supported
from agency_assets.llm.council import Council, Library, PromptContexts, Sources


def shortlist(screened: pa.Table) -> pa.Table:
    listed = screened.filter(screened["shortlist_rank"].is_valid())
    return listed.sort_by([("session", "ascending"), ("shortlist_rank", "ascending")])


def divergence(signals: Sequence[str]) -> float:
    return 1 - max(Counter(signals).values()) / len(signals) if signals else 0.0


def rate_sentiment(screened: pa.Table, snapshots: RowFinder, library: Library, council: Council) -> pa.Table:
    cases = library.on(lambda: snapshots.take(shortlist(screened), snapshots.rows.column_names))
    rows = [rating.model_dump() for rating in council.sentiment(cases)]
    _add_cited_documents(rows, cases, lambda row: [span["doc_id"] for span in row["evidence_spans"]])
    return tables.SENTIMENT.from_dicts(rows)


def debate(
    screened: pa.Table, snapshots: RowFinder, sentiments: pa.Table, library: Library, council: Council
) -> pa.Table:
    evidence = snapshots.take(shortlist(screened), snapshots.rows.column_names)
    cases = library.on(lambda: evidence, sentiments)
    debates = council.debate(evidence, cases)
    sources = council.sources(evidence, cases, debates)
    rows = [
        row
        for key, ballots, citable in zip(
            evidence.select(["session", "ticker"]).to_pylist(), debates, sources, strict=True
        )
        for row in _rows(key | {"council": council.label}, ballots, citable)
    ]
    if any(citable.documents for citable in sources):
        _add_cited_documents(rows, cases, lambda row: [one["source"] for one in row["arguments"]])
    return tables.DEBATE.from_dicts(rows)


def _add_cited_documents(
    rows: list[dict[str, Any]], cases: PromptContexts, cited: Callable[[dict[str, Any]], list[str]]
) -> None:
    shown = {(case.session, case.ticker): case.passages for case in cases()} if rows else {}
    for row in rows:
        own = shown[row["session"], row["ticker"]]
        found = [own[name].source.model_dump() for name in dict.fromkeys(cited(row)) if name in own]
        row["cited_documents"] = found or None


def _rows(case: dict[str, Any], ballots: list[Ballot], sources: Sources) -> Iterator[dict[str, Any]]:
    cast = [ballot.final_signal for ballot in ballots if ballot.failure is None]
    shared = case | {"debate_divergence_score": divergence(cast), "provider_degraded": len(cast) < len(SEATS)}
    for ballot in sorted(ballots, key=lambda ballot: SEATS.index(ballot.seat)):
        # A rule's words are the operator's own, from the strategy, so only the number that it cites is in question.
        holds = [
            is_supported(
                "" if case["council"] == "rules" else one.claim, one.source, one.data_point, one.quote, *sources
            )
            for one in ballot.arguments
        ]
        yield {
            **shared,
            **vars(ballot),
            "arguments": [dict(vars(one), is_supported=it) for one, it in zip(ballot.arguments, holds, strict=True)],
            "source_coverage_rate": sum(holds) / len(holds) if holds else 0.0,
            "unsupported_claim_count": holds.count(False),
        }
