"""The tax lines of a home."""

from collections import defaultdict
from datetime import date

import pyarrow as pa

from agency_assets.compliance import tax
from agency_assets.compliance.tax_checks import tax_faults
from agency_assets.core import tables
from agency_assets.core.contracts.reports import TaxLine
from agency_assets.core.faults import Fault, contract_faults
from agency_assets.core.records import Mark, MissedSplit, Posting
from resources.storage.home import Home
from resources.storage.lake import WHOLE_FILE
from resources.storage.staging import Staging


def attributed_postings(home: Home) -> list[Posting]:
    postings, ex_dates = home.ledger.between(Posting, date.min, date.max), defaultdict[str, list[date]](list)
    if tax.taxed(postings, own=False):
        for dividend in home.lake.everything(tables.DIVIDENDS).to_pylist():
            ex_dates[dividend["ticker"]].append(dividend["date"])
    return tax.with_late_payments(postings, ex_dates)


def current_tax_rows(home: Home) -> pa.Table:
    rates = {rate["date"]: rate["usd_per_eur"] for rate in home.lake.everything(tables.FX).to_pylist()}
    missed = home.ledger.between(MissedSplit, date.min, date.max)
    return tables.TAX.from_rows(tax.tax_lines(attributed_postings(home), missed, rates))


def store_tax_report(home: Home) -> pa.Table:
    with home.locked():
        rows = current_tax_rows(home)
        home.lake.replace(tables.TAX, rows)
    return rows


def stage_reports(home: Home, change: Staging) -> None:
    """For a replay. The key figures take too long to measure there, so the outdated ones are only removed."""
    change.put_table(home.lake.root / tables.TAX.name / WHOLE_FILE, current_tax_rows(home))
    change.remove(home.lake.files(tables.KPIS))


def stored_tax_faults(home: Home) -> list[Fault]:
    """A fill is due once its session is closed; one of the running session may be newer than the table."""
    mark, rows = home.ledger.last(Mark), home.lake.everything(tables.TAX)
    due = tax.taxed(one for one in attributed_postings(home) if mark and one.session <= mark.session)
    return [*contract_faults(tables.TAX, rows)] or [*tax_faults([TaxLine(**row) for row in rows.to_pylist()], due)]
