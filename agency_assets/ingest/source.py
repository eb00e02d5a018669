"""One imported file, or all that one provider has delivered of one kind."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date

import pandas as pd

from agency_assets.core.errors import AgencyError
from agency_assets.ingest.kinds import Kind
from agency_assets.ingest.options import Basis
from agency_assets.ingest.sieve import Sieve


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
    sieve: Sieve = field(default_factory=Sieve)

    basis: Basis | None = None
    added: int = 0
    already_stored: int = 0
    overruled: int = 0
    """Rows of other sources that lost to this one's."""
    disputed_code: str | None = None


@contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except AgencyError as error:
        raise type(error)(f"{name}: {error}") from error
