"""The attribution of the whole history, as tables. A replay empties them, and nothing but a query reads them."""

from collections.abc import Collection, Sequence
from datetime import date

from agency_assets.core import tables
from agency_assets.core.errors import BusyError
from agency_assets.core.records import Mark, Posting
from agency_assets.core.schema import Model, Table
from agency_assets.lab.attribution.bridge import bridge_fault
from agency_assets.lab.attribution.study import Attribution, Attributor
from resources.storage.home import Home
from resources.storage.queries import CHANGED_MEANWHILE


def store_attribution(home: Home, wanted: Collection[Table] = tables.ATTRIBUTION_TABLES) -> Attribution:
    attributor = Attributor(home)
    found = attributor.attribute()
    store_found(home, attributor, found, wanted)
    return found


def store_found(
    home: Home, attributor: Attributor, found: Attribution, wanted: Collection[Table] = tables.ATTRIBUTION_TABLES
) -> None:
    all_rows: tuple[Sequence[Model], ...] = found.bridge, found.stages, found.exits, found.orders
    parts = zip(tables.ATTRIBUTION_TABLES, all_rows, strict=True)
    files = {table: table.from_rows(rows) for table, rows in parts if table in wanted}
    with home.locked():
        if not attributor.is_current():  # A replay may have replaced the history meanwhile.
            raise BusyError(CHANGED_MEANWHILE)
        for table, rows in files.items():
            home.lake.replace(table, rows)


def stored_bridge_fault(home: Home) -> str | None:
    """Takes the profit straight from the ledger, and not from the code that it checks."""
    if not (steps := home.lake.everything(tables.BRIDGE).to_pylist()):
        return "No bridge is stored. Materialize it, or run agency attribution." if home.ledger.last(Mark) else None
    first, last = steps[0]["first_session"], steps[0]["last_session"]
    opening, closing = home.ledger.last(Mark, first), home.ledger.between(Mark, last, last)
    if not closing:
        return f"The bridge ends on {last}, which the ledger has not closed."
    postings = home.ledger.between(Posting, first if opening else date.min, last)
    paid_in = sum(one.amount_usd for one in postings if one.kind == "deposit") + (opening.nav_usd if opening else 0)
    return bridge_fault([step["usd"] for step in steps], float(closing[-1].nav_usd - paid_in))
