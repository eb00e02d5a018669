"""Reports on the strategy, the models and the tax."""

from typing import Annotated

import typer

from agency_assets.cli import facts
from agency_assets.cli.help import examples
from agency_assets.cli.options import HomeOption, open_home, with_json
from agency_assets.core.errors import AgencyError

app = typer.Typer()


@app.command(epilog=examples("validate"))
@with_json
def validate(home: HomeOption = None) -> None:
    """Test whether the strategy has an edge over plain momentum, and write the report."""
    from agency_assets.cli.validate import show_validation

    show_validation(open_home(home))


@app.command(epilog=examples("shadow --rebuild 60"))
@with_json
def shadow(
    rebuild: Annotated[int, typer.Option(min=1, metavar="N", help="Build the newest N sessions again.")] = 20,
    home: HomeOption = None,
) -> None:
    """Show how the shadow CIO compares with the real one, and whether it is ready to leave shadow."""
    from agency_assets.cli.terminal import heading, percent, progress, say, show_table
    from agency_assets.decision.shadow_cio.war_room import shadow_report

    opened = open_home(home)
    with progress("Rebuilding the newest opinions"):
        report = shadow_report(opened, rebuild)
    profile, sessions = report.profile, report.sessions
    if not sessions:
        raise AgencyError(
            f"Version {profile.agent_version} of the shadow CIO has no opinion yet. Use agency replay, or agency run."
        )
    facts.record(**report._asdict(), is_ready_for_review=report.is_ready_for_review)
    facts.record(
        sessions=len(sessions),
        pairs=[{"real": real, "shadow": own, "rows": rows} for (real, own), rows in report.pairs.items()],
        measures=[one._asdict() | {"status": one.status} for one in report.measures],
    )
    say(f"{profile.agent_name}, version {profile.agent_version}{' (synthetic)' * (opened.mode == 'demo')}", "bold")
    say(f"{sum(report.pairs.values()):,} rows from {sessions[0]} to {sessions[-1]}. None of them touched an order.")
    say("Turnout: " + ", ".join(f"{voter} {percent(share)}" for voter, share in report.turnout.items()))

    heading(f"Agreement with the real CIO on whether to buy: {percent(report.agreement)}")
    say(f"Without rejections and stops, which the real CIO leaves to sizing: {percent(report.agreement_on_merits)}")
    real, shadow = (sorted({pair[side] for pair in report.pairs}) for side in (0, 1))
    show_table(
        ["Real CIO", *shadow], [[one, *(f"{report.pairs.get((one, own), 0):,}" for own in shadow)] for one in real]
    )

    heading("Performance")
    show_table(
        ["Measure", "Value", "Target", "By chance", "Cases", "Status"],
        [
            [one.name, percent(one.value), percent(one.target), percent(one.by_chance), f"{one.cases:,}", one.status]
            for one in report.measures
        ],
    )
    say(
        f"Hit rate {percent(report.hit_rate)} at a mean confidence of {percent(report.avg_confidence)}; "
        f"last evaluated {report.last_evaluated or 'never'}."
    )

    heading(f"Readiness to leave shadow: {'ready for your review' if report.is_ready_for_review else 'not ready'}")
    show_table(
        ["Condition", "Met", "Found"],
        [[one.name, "yes" if one.is_met else "no", one.detail] for one in report.readiness],
    )
    say("The final approval is a person's. No command or setting takes the CIO out of shadow.")


@app.command(epilog=examples("models", "models --promote newer"))
@with_json
def models(
    promote: Annotated[str | None, typer.Option(metavar="NAME", help="Seat this successor, by its short name.")] = None,
    home: HomeOption = None,
) -> None:
    """Show the models' pins, spend, successors and calibration."""
    from agency_assets.cli import models as command

    if promote:
        command.promote(open_home(home), promote)
    else:
        command.show_models(open_home(home))


@app.command(epilog=examples("tax 2024"))
@with_json
def tax(year: Annotated[int, typer.Argument(metavar="YEAR")], home: HomeOption = None) -> None:
    """Write a year's Austrian tax worksheet, as a page and a CSV."""
    from agency_assets.cli.terminal import say, show_table
    from agency_assets.compliance.tax_report import store_tax_report, tax_history
    from agency_assets.compliance.worksheet import worksheet
    from agency_assets.reporting.pages import render
    from resources.storage.files import write_text

    opened = open_home(home)
    with opened.locked():
        sheet = worksheet(history := tax_history(opened.lake, opened.ledger), opened.mode, year)
        store_tax_report(opened.lake, history)
    page_file, csv_file = (opened.reports_folder / f"tax-{year}.{suffix}" for suffix in ("html", "csv"))
    write_text(page_file, render("tax.html", **sheet.page_values))
    write_text(csv_file, sheet.csv())

    totals = [{"e1kv_field": field or None, "name": name, "eur": eur} for field, name, eur in sheet.summary]
    facts.record(year=year, totals=totals, lines=sheet.lines, provisional=sheet.provisional, remarks=sheet.remarks)
    facts.record(page=page_file, csv=csv_file)
    say(f"Austrian tax worksheet {year}{', provisional' * bool(sheet.provisional)}", "bold")
    show_table(
        ["E1kv", "Total", "EUR"],
        [(field, label, "unknown" if amount is None else f"{amount:,.2f}") for field, label, amount in sheet.summary],
    )
    say()
    for reason in sheet.provisional:
        say(reason, "yellow")
    if any(line.status != "OK" for line in sheet.lines):
        say("Fetch the rates with agency sync, or agency import the ECB's eurofxref-hist.csv, and run this again.")
    for remark in (*sheet.remarks, f"Wrote {page_file} and {csv_file}"):
        say(remark)
