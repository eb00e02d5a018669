"""One imported file, or all that one provider has delivered of one kind."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Self

import pandas as pd

from agency_assets.core.errors import AgencyError
from agency_assets.ingest.kinds import Kind
from agency_assets.ingest.options import Basis, ImportOptions
from agency_assets.ingest.parse import ParsedTable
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

    basis: Basis | None = None
    added: int = 0
    already_stored: int = 0
    overruled: int = 0
    """Rows of other sources that lost to this one's."""
    joined: list[str] = field(default_factory=list)
    """For the report: which of its bars were scaled to meet another source's."""
    disputed_code: str | None = None
    basis_doubt: str | None = None
    doubted_tickers: set[str] = field(default_factory=set)
    """Set aside, since it is unclear whether their values are adjusted for splits."""

    @classmethod
    def of_file(cls, name: str, parsed: ParsedTable, options: ImportOptions, family: str | None, _: date) -> Self:
        layout = parsed.layout
        return cls(
            name,
            parsed.kind,
            parsed.rows,
            options.basis,
            layout.basis,
            layout.is_net_of_dividends,
            family,
            rejected=parsed.rejected,
        )

    def set_aside(self, rows: pd.DataFrame, is_bad: Any, reason: str) -> pd.DataFrame:
        """Also notes whose rows these are, as they may have been in use until now."""
        kept = self.rejected.drop(rows, is_bad, reason, is_harmless=True)
        if len(kept) < len(rows) and {"ticker", "date"} <= set(rows):
            self.rejected.set_aside[-1] = self.rejected.set_aside[-1]._replace(extent=_extent(rows[is_bad]))
        return kept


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
