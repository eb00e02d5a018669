"""The account's tax lines."""

from collections import defaultdict
from datetime import date
from typing import NamedTuple

from agency_assets.compliance import tax
from agency_assets.compliance.tax_checks import tax_faults
from agency_assets.core import tables
from agency_assets.core.contracts.reports import TaxLine
from agency_assets.core.faults import Fault, contract_faults
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import Mark, MissedSplit, Posting
from resources.storage.lake import WHOLE_FILE, ParquetLake
from resources.storage.staging import Staging


class TaxHistory(NamedTuple):
    postings: list[Posting]
    lines: list[TaxLine]
    last_close: date | None


def _attributed_postings(lake: ParquetLake, ledger: Ledger) -> list[Posting]:
    postings, ex_dates = ledger.between(Posting, date.min, date.max), defaultdict[str, list[date]](list)
    if tax.taxed(postings, own=False):
        for dividend in lake.everything(tables.DIVIDENDS).to_pylist():
            ex_dates[dividend["ticker"]].append(dividend["date"])
    return tax.with_late_payments(postings, ex_dates)


def tax_history(lake: ParquetLake, ledger: Ledger) -> TaxHistory:
    rates = {rate["date"]: rate["usd_per_eur"] for rate in lake.everything(tables.FX).to_pylist()}
    postings, missed = _attributed_postings(lake, ledger), ledger.between(MissedSplit, date.min, date.max)
    mark, lines = ledger.last(Mark), [*tax.tax_lines(postings, missed, rates)]
    return TaxHistory(postings, lines, mark.session if mark else None)


def store_tax_report(lake: ParquetLake, history: TaxHistory) -> None:
    """Read and store the history under the home's lock."""
    lake.replace(tables.TAX, tables.TAX.from_rows(history.lines))


def stage_reports(lake: ParquetLake, ledger: Ledger, change: Staging) -> None:
    """For a replay. The key figures take too long to measure there, so the outdated ones are only removed."""
    change.put_table(lake.root / tables.TAX.name / WHOLE_FILE, tables.TAX.from_rows(tax_history(lake, ledger).lines))
    change.remove(lake.files(tables.KPIS))


def stored_tax_faults(lake: ParquetLake, ledger: Ledger) -> list[Fault]:
    """A fill is due once its session is closed; one of the running session may be newer than the table."""
    mark, rows = ledger.last(Mark), lake.everything(tables.TAX)
    due = tax.taxed(one for one in _attributed_postings(lake, ledger) if mark and one.session <= mark.session)
    return [*contract_faults(tables.TAX, rows)] or [*tax_faults([TaxLine(**row) for row in rows.to_pylist()], due)]
