"""The tax lines of a home, and their check, which redoes the sums instead of calling the code that it checks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import NamedTuple

import pyarrow.compute as pc

from agency_assets.compliance import tax
from agency_assets.compliance.own_dividends import with_own_parts
from agency_assets.core import tables
from agency_assets.core.contracts.reports import TaxLine
from agency_assets.core.faults import Fault, contract_faults
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import Mark, MissedSplit, Posting
from resources.storage.home import Home
from resources.storage.lake import WHOLE_FILE, ParquetLake
from resources.storage.staging import Staging

_TOLERANCE_EUR = 0.0051
SOURCES = (tables.FX, tables.HOLDINGS, tables.DIVIDENDS, tables.SPLITS)


class TaxHistory(NamedTuple):
    postings: list[Posting]
    lines: list[TaxLine]
    last_close: date | None


def _dividends(lake: ParquetLake, postings: Sequence[Posting]) -> dict[str, dict[date, float]]:
    """Per share, by ticker and ex-date."""
    found = defaultdict[str, dict[date, float]](dict)
    if paying := {one.ticker for one in postings if one.kind in tax.PAYMENTS and one.ticker}:
        rows = lake.everything(tables.DIVIDENDS).select(["ticker", "date", "amount"])
        for one in rows.filter(pc.field("ticker").isin(paying)).to_pylist():
            found[one["ticker"]][one["date"]] = one["amount"]
    return found


def attributed_postings(lake: ParquetLake, ledger: Ledger) -> list[Posting]:
    postings = ledger.between(Posting, date.min, date.max)
    dividends = _dividends(lake, tax.taxed(postings, own=False))
    return tax.with_late_payments(postings, {ticker: list(days) for ticker, days in dividends.items()})


def _tax_postings(lake: ParquetLake, ledger: Ledger) -> list[Posting]:
    postings = attributed_postings(lake, ledger)
    return with_own_parts(postings, _dividends(lake, postings))


def tax_history(lake: ParquetLake, ledger: Ledger) -> TaxHistory:
    rates = {rate["date"]: rate["usd_per_eur"] for rate in lake.everything(tables.FX).to_pylist()}
    postings, missed = _tax_postings(lake, ledger), ledger.between(MissedSplit, date.min, date.max)
    # No fund is bought without a list of its holdings.
    mark, funds = ledger.last(Mark), set(lake.everything(tables.HOLDINGS)["fund"].unique().to_pylist())
    ratios = {(one["ticker"], one["date"]): one["ratio"] for one in lake.everything(tables.SPLITS).to_pylist()}
    lines = [
        one.model_copy(update={"is_fund": one.ticker in funds})
        for one in tax.tax_lines(postings, missed, rates, ratios)
    ]
    return TaxHistory(postings, lines, mark.session if mark else None)


def store_tax_report(lake: ParquetLake, history: TaxHistory) -> None:
    """Read and store the history under the home's lock."""
    lake.replace(tables.TAX, tables.TAX.from_rows(history.lines))


def refresh_tax_report(home: Home, changed_tables: Iterable[str] | None = None) -> None:
    """After an import or a sync, so that no stored line goes on waiting for a rate that has arrived."""
    is_touched = changed_tables is None or {table.name for table in SOURCES}.intersection(changed_tables)
    if is_touched and home.lake.files(tables.TAX):
        with home.locked():
            store_tax_report(home.lake, tax_history(home.lake, home.ledger))


def stage_reports(lake: ParquetLake, ledger: Ledger, change: Staging) -> None:
    """For a replay. Key figures and attribution read the stored tables, so here the outdated ones are removed."""
    change.put_table(lake.root / tables.TAX.name / WHOLE_FILE, tables.TAX.from_rows(tax_history(lake, ledger).lines))
    change.remove([path for table in (tables.KPIS, *tables.ATTRIBUTION_TABLES) for path in lake.files(table)])


def stored_tax_faults(lake: ParquetLake, ledger: Ledger) -> list[Fault]:
    """A fill is due once its session is closed; one of the running session may be newer than the table."""
    mark, rows = ledger.last(Mark), lake.everything(tables.TAX)
    due = tax.taxed(one for one in _tax_postings(lake, ledger) if mark and one.session <= mark.session)
    return [*contract_faults(tables.TAX, rows)] or [*tax_faults([TaxLine(**row) for row in rows.to_pylist()], due)]


def tax_faults(lines: Sequence[TaxLine], due: Iterable[Posting]) -> Iterator[Fault]:
    listed = {line.activity_id for line in lines}
    for posting in due:
        if posting.activity_id not in listed:
            yield Fault(posting.session, f"{posting.ticker}: the {posting.kind} of {posting.traded_on} has no line")
    unsold_eur = defaultdict[str, float](float)
    for line in lines:
        eur, cost = line.amount_eur, line.cost_eur
        if line.usd_per_eur and (eur is None or abs(line.amount_usd / line.usd_per_eur - eur) > _TOLERANCE_EUR):
            yield Fault(line.session, f"{line.ticker}: the euros are not the dollars at the line's rate")
        if eur is not None and cost is not None and abs(eur - cost - (line.gain_eur or 0)) > _TOLERANCE_EUR:
            yield Fault(line.session, f"{line.ticker}: the gain is not the proceeds less the cost")
        # An unknown cost makes the sum NaN, which no comparison finds fault with.
        if line.status != "OK" and cost is None and line.kind not in tax.PAYMENTS:
            unsold_eur[line.ticker] = float("nan")
        unsold_eur[line.ticker] -= (eur if line.kind == "buy" else cost) or 0
        if not line.shares_after and abs(unsold_eur.pop(line.ticker)) > _TOLERANCE_EUR:
            yield Fault(line.session, f"{line.ticker}: the cost of the sales is not what the shares were bought for")
