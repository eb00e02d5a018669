"""`agency compare`."""

from datetime import date
from pathlib import Path

from agency_assets.cli import facts
from agency_assets.cli.terminal import heading, percent, progress, say, show_table
from agency_assets.cli.validate import MEASURES, measures, timed
from agency_assets.core.ids import digest
from agency_assets.lab.compare import Backtester
from agency_assets.lab.comparison import VariantFigures
from agency_assets.lab.variants import parse_changes
from resources.storage.files import write_text
from resources.storage.home import Home


@timed()
def show_comparison(
    home: Home, changes: list[str], files: list[Path], first: date | None, last: date | None, grid: bool
) -> None:
    with progress("Replaying variants") as steps:
        found = Backtester(home).sweep(
            parse_changes(changes), files, first, last, grid, lambda done, total: steps.describe(f"{done} of {total}")
        )
    first, last = found.sessions[0], found.sessions[-1]
    page = home.reports_folder / f"compare-{digest(' '.join(one.run_id for one in found.figures))[:8]}.html"
    facts.record(conclusion=found.conclusion, first_session=first, last_session=last, trials=found.trials)
    facts.record(variants=[dict(one.figures) | {"caveats": one.caveats} for one in found.variants])
    say(found.headline, "bold")
    say(found.explanation)
    heading(f"The real replay of each variant, {first} to {last}, in sample, after costs")
    rows = [[one.name, *measures(one), f"{one.trades:,}", one.run_id] for one in found.figures]
    show_table(["Variant", *MEASURES, "Trades", "Run"], rows)
    heading("Against momentum at the same exposure")
    show_table(["Variant", "Edge a year", "From", "To", "DSR", "Refused for earnings"], map(_edge, found.figures))
    for caveat in found.caveats:
        say(f"  {caveat}", "yellow")
    say("\nThe policy files and the account are unchanged. Each run is kept in the views trials and variant_trades.")
    say("Each that decides differently is a trial, and adopting one uses up the test data: see agency validate.")
    write_text(page, found.page())
    facts.record(page=page)
    say(f"The page, with charts: {page}")


def _edge(one: VariantFigures) -> list[str]:
    edges = (percent(edge, "+") for edge in (one.yearly_edge, one.yearly_edge_low, one.yearly_edge_high))
    refused = "n/a" if one.earnings_refusals is None else f"{one.earnings_refusals:,}"
    return [one.name, *edges, "n/a" if one.dsr is None else f"{one.dsr:.2f}", refused]
