"""The tax lines of a home, and their check, which redoes the sums instead of calling the code that it checks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import NamedTuple

from agency_assets.compliance import tax
from agency_assets.core import tables
from agency_assets.core.contracts.reports import TaxLine
from agency_assets.core.faults import Fault, contract_faults
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import Mark, MissedSplit, Posting
from resources.storage.lake import WHOLE_FILE, ParquetLake
from resources.storage.staging import Staging

_TOLERANCE_EUR = 0.0051


class TaxHistory(NamedTuple):
    postings: list[Posting]
    lines: list[TaxLine]
    last_close: date | None


def attributed_postings(lake: ParquetLake, ledger: Ledger) -> list[Posting]:
    postings, ex_dates = ledger.between(Posting, date.min, date.max), defaultdict[str, list[date]](list)
    if tax.taxed(postings, own=False):
        for dividend in lake.everything(tables.DIVIDENDS).to_pylist():
            ex_dates[dividend["ticker"]].append(dividend["date"])
    return tax.with_late_payments(postings, ex_dates)


def tax_history(lake: ParquetLake, ledger: Ledger) -> TaxHistory:
    rates = {rate["date"]: rate["usd_per_eur"] for rate in lake.everything(tables.FX).to_pylist()}
    postings, missed = attributed_postings(lake, ledger), ledger.between(MissedSplit, date.min, date.max)
    # No fund is bought without a list of its holdings.
    mark, funds = ledger.last(Mark), set(lake.everything(tables.HOLDINGS)["fund"].unique().to_pylist())
    lines = [one.model_copy(update={"is_fund": one.ticker in funds}) for one in tax.tax_lines(postings, missed, rates)]
    return TaxHistory(postings, lines, mark.session if mark else None)


def store_tax_report(lake: ParquetLake, history: TaxHistory) -> None:
    """Read and store the history under the home's lock."""
    lake.replace(tables.TAX, tables.TAX.from_rows(history.lines))


def stage_reports(lake: ParquetLake, ledger: Ledger, change: Staging) -> None:
    """For a replay. Key figures and attribution read the stored tables, so here the outdated ones are removed."""
    change.put_table(lake.root / tables.TAX.name / WHOLE_FILE, tables.TAX.from_rows(tax_history(lake, ledger).lines))
    change.remove([path for table in (tables.KPIS, *tables.ATTRIBUTION_TABLES) for path in lake.files(table)])


def stored_tax_faults(lake: ParquetLake, ledger: Ledger) -> list[Fault]:
    """A fill is due once its session is closed; one of the running session may be newer than the table."""
    mark, rows = ledger.last(Mark), lake.everything(tables.TAX)
    due = tax.taxed(one for one in attributed_postings(lake, ledger) if mark and one.session <= mark.session)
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
        # A purchase without a rate makes the sum NaN, which no comparison finds fault with.
        unsold_eur[line.ticker] -= (float("nan") if eur is None else eur) if line.kind == "buy" else cost or 0
        if not line.shares_after and abs(unsold_eur.pop(line.ticker)) > _TOLERANCE_EUR:
            yield Fault(line.session, f"{line.ticker}: the cost of the sales is not what the shares were bought for")
