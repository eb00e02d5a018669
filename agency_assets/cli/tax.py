"""`agency tax`."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from io import StringIO

from agency_assets.cli import facts
from agency_assets.cli.spreadsheet import write_csv
from agency_assets.cli.terminal import say, show_table
from agency_assets.compliance import tax
from agency_assets.compliance.jobs.tax_report import attributed_postings, store_tax_report
from agency_assets.core.contracts.reports import TaxLine
from agency_assets.core.errors import AgencyError
from agency_assets.core.records import Mark
from agency_assets.pages import render
from resources.files import write_text
from resources.home import Home

NOTHING_OWED = "Nothing is owed on simulated or paper fills, and these are such fills. This is no tax advice."


def write_worksheet(home: Home, year: int) -> None:
    postings, mark = attributed_postings(home), home.ledger.last(Mark)
    _require_history(year, [posting.traded_on for posting in postings] + ([mark.session] if mark else []))
    lines = [TaxLine(**row) for row in store_tax_report(home).to_pylist() if row["year"] == year]
    totals, provisional = tax.totals(lines), [*tax.why_provisional(year, lines, mark.session if mark else None)]
    remarks = [NOTHING_OWED, *["The demo's prices and euro rates are invented."] * (home.mode == "demo")]
    if others := sum(posting.traded_on.year == year for posting in tax.taxed(postings, own=False)):
        remarks.append(
            f"Left out: fills and payments in the account that belong to no position of the agency ({others}). "
            "A tax return would need them too; they are in cash_flows, without a trace_id."
        )
    summary = [
        *totals.fields,
        ("", "Taxable after netting", totals.taxable),
        ("", "Tax, had the fills been real", totals.tax),
    ]

    page, sheet = (home.reports_folder / f"tax-{year}.{suffix}" for suffix in ("html", "csv"))
    values = {"lines": lines, "totals": totals, "provisional": provisional, "remarks": remarks}
    write_text(page, render("tax.html", year=year, tax_rate=tax.TAX_RATE, **values))
    write_text(sheet, _csv(year, lines, summary, [*(f"Provisional. {reason}" for reason in provisional), *remarks]))

    facts.record(totals=[{"e1kv_field": field or None, "name": name, "eur": eur} for field, name, eur in summary])
    facts.record(year=year, lines=lines, provisional=provisional, remarks=remarks, page=page, csv=sheet)
    say(f"Austrian tax worksheet {year}{', provisional' * bool(provisional)}", "bold")
    show_table(["E1kv", "Total", "EUR"], [(field, label, f"{amount:,.2f}") for field, label, amount in summary])
    say()
    for reason in provisional:
        say(reason, "yellow")
    if any(line.status != "OK" for line in lines):
        say("Fetch the rates with agency sync, or agency import the ECB's eurofxref-hist.csv, and run this again.")
    for remark in (*remarks, f"Wrote {page} and {sheet}"):
        say(remark)


def _csv(year: int, lines: list[TaxLine], summary: Sequence[tuple[object, str, Decimal]], remarks: list[str]) -> str:
    """One table. The totals have a column of their own, so that summing any other counts nothing twice."""
    total: dict[str, object] = {"year": year, "kind": "total"}
    rows: list[dict[str, object]] = [
        *(line.model_dump() for line in lines),
        *(total | {"note": label, "e1kv_field": field, "total_eur": eur} for field, label, eur in summary),
        *({"year": year, "kind": "remark", "note": remark} for remark in remarks),
    ]
    columns, text = [*TaxLine.model_fields, "e1kv_field", "total_eur"], StringIO()
    write_csv(text, [columns, *(map(row.get, columns) for row in rows)])
    return text.getvalue()


def _require_history(year: int, days: list[date]) -> None:
    if not days:
        raise AgencyError("This home has no account history yet. Run agency replay, or in a paper home agency up.")
    if not min(days).year <= year <= max(days).year:
        raise AgencyError(f"The account's history runs from {min(days)} to {max(days)}. Name a year within that.")
