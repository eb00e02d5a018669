"""One imported file, or all that one provider has delivered of one kind."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Self

import pandas as pd

from agency_assets.core.errors import AgencyError
from agency_assets.ingest.kinds import Kind
from agency_assets.ingest.options import Basis, ImportOptions, Quirk
from agency_assets.ingest.parse import ParsedTable
from agency_assets.ingest.price_adjustment import Split
from agency_assets.ingest.rejected_rows import RejectedRows

_TICKERS_NAMED = 20


@dataclass(eq=False)
class Source:
    name: str
    kind: Kind
    rows: pd.DataFrame
    stated_basis: Basis | None = None
    likely_basis: Basis | None = None
    is_net_of_dividends: bool = False
    family: str | None = None
    """Files that were imported together from one folder. One that shows no basis takes the others'."""
    restated_through: date | None = None
    """Settled once and stored, so that a split or a bar that comes later cannot change the past."""
    rejected: RejectedRows = field(default_factory=RejectedRows)
    stated_through: date | None = None
    stated_net: bool | None = None
    quirk: Quirk | None = None
    imported_on: date | None = None
    """A file cannot be adjusted for anything later. Providers and format-1 imports have none."""
    batch: str | None = None
    """The same for all files of one import, among which the order of the names must decide nothing."""

    basis: Basis | None = None
    added: int = 0
    already_stored: int = 0
    overruled: int = 0
    """Rows of other sources that lost to this one's."""
    outvoted: int = 0
    """Its rows that lost to another source's."""
    is_witness: bool = False
    """Another file is read by its join with this one."""
    joined: list[str] = field(default_factory=list)
    """For the report: which of its bars were scaled to meet another source's."""
    disputed_code: str | None = None
    basis_doubt: str | None = None
    doubted_tickers: set[str] = field(default_factory=set)
    """Set aside, since it is unclear whether their values are adjusted for splits."""

    is_surely_as_traded: bool = False
    """Not merely because the other files of its folder are."""
    actions: list["Source"] = field(default_factory=list)
    """The splits and dividends in its columns."""
    later_splits: dict[str, list[Split]] = field(default_factory=dict)
    """By ticker, the splits after its last row that it is adjusted for."""
    findings: list[str] = field(default_factory=list)
    """Why its prices were changed. A later import or sync reports those that are new."""
    questions: list[str] = field(default_factory=list)
    """Doubts that leave its prices as written. A new one stops an import, but never a sync."""
    questioned_tickers: set[str] = field(default_factory=set)
    new_questions: list[str] = field(default_factory=list)

    @classmethod
    def of_file(cls, name: str, parsed: ParsedTable, options: ImportOptions, family: str | None, today: date) -> Self:
        if options.adjusted_through and options.basis is Basis.AS_TRADED:
            raise AgencyError("--adjusted-through contradicts --basis as-traded. Pass only one of them.")
        layout, basis = parsed.layout, Basis.ADJUSTED if options.adjusted_through else options.basis
        return cls(
            *(name, parsed.kind, parsed.rows, basis, layout.basis, layout.is_net_of_dividends, family),
            rejected=parsed.rejected,
            stated_through=options.adjusted_through,
            stated_net=options.net_of_dividends,
            quirk=layout.quirk,
            imported_on=today,
        )

    @property
    def gives_raw_closes(self) -> bool:
        return "raw_close" in self.rows and bool((self.rows["raw_close"] > 0).mean() > 0.5)

    @property
    def shows_traded_prices(self) -> bool:
        return self.is_surely_as_traded or self.gives_raw_closes

    def ask(self, tickers: list[str], question: str) -> None:
        if tickers:
            self.questions.append(question)
            self.questioned_tickers.update(tickers)

    def set_aside(self, rows: pd.DataFrame, is_bad: Any, reason: str) -> pd.DataFrame:
        """Also notes whose rows these are, as they may have been in use until now."""
        kept = self.rejected.drop(rows, is_bad, reason, is_harmless=True)
        if len(kept) < len(rows) and {"ticker", "date"} <= set(rows):
            self.rejected.set_aside[-1] = self.rejected.set_aside[-1]._replace(extent=_extent(rows[is_bad]))
        return kept


def some_of(names: list[str]) -> str:
    return ", ".join(names[:_TICKERS_NAMED]) + f" and {len(names) - _TICKERS_NAMED:,} more" * (
        len(names) > _TICKERS_NAMED
    )


def _extent(rows: pd.DataFrame) -> str:
    spans = rows.groupby("ticker")["date"].agg(["size", "min", "max"])
    named = [
        f"{ticker} {first:%Y-%m-%d}" + f" to {last:%Y-%m-%d}" * (last > first)
        for ticker, _, first, last in spans.nlargest(_TICKERS_NAMED, "size").itertuples()
    ]
    return ", ".join(named) + f" and {len(spans) - len(named):,} more tickers" * (len(spans) > len(named))


@contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except AgencyError as error:
        raise type(error)(f"{name}: {error}") from error
