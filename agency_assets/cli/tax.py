"""`agency tax`."""

from agency_assets.cli import facts
from agency_assets.cli.terminal import say, show_table
from agency_assets.compliance.tax_report import store_tax_report, tax_history
from agency_assets.compliance.worksheet import worksheet
from agency_assets.reporting.pages import render
from resources.storage.files import write_text
from resources.storage.home import Home


def write_worksheet(home: Home, year: int) -> None:
    with home.locked():
        sheet = worksheet(history := tax_history(home.lake, home.ledger), home.mode, year)
        store_tax_report(home.lake, history)
    page_file, csv_file = (home.reports_folder / f"tax-{year}.{suffix}" for suffix in ("html", "csv"))
    write_text(page_file, render("tax.html", **vars(sheet)))
    write_text(csv_file, sheet.csv())

    totals = [{"e1kv_field": field or None, "name": name, "eur": eur} for field, name, eur in sheet.summary]
    facts.record(year=year, totals=totals, lines=sheet.lines, provisional=sheet.provisional, remarks=sheet.remarks)
    facts.record(page=page_file, csv=csv_file)
    say(f"Austrian tax worksheet {year}{', provisional' * bool(sheet.provisional)}", "bold")
    show_table(["E1kv", "Total", "EUR"], [(field, label, f"{amount:,.2f}") for field, label, amount in sheet.summary])
    say()
    for reason in sheet.provisional:
        say(reason, "yellow")
    if any(line.status != "OK" for line in sheet.lines):
        say("Fetch the rates with agency sync, or agency import the ECB's eurofxref-hist.csv, and run this again.")
    for remark in (*sheet.remarks, f"Wrote {page_file} and {csv_file}"):
        say(remark)
