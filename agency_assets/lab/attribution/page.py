"""The attribution's page."""

from pathlib import Path

from agency_assets.lab.attribution.stages import HORIZONS
from agency_assets.lab.attribution.study import Attribution
from agency_assets.lab.attribution.wording import label, rule_name
from agency_assets.reporting.pages import render
from agency_assets.reporting.pages.row_charts import Interval, interval_chart, waterfall
from resources.storage.files import write_text
from resources.storage.home import Home


def body_values(found: Attribution) -> dict[str, object]:
    """What attribution_body.html needs."""
    steps = [(label(step.name), step.usd) for step in found.bridge]
    prices = [Interval(rule_name(one.rule), one.forgone_usd, one.low_usd, one.high_usd) for one in found.exits]
    stages = [
        interval_chart(
            f"Return beyond the universe over {horizon} session{'s' * (horizon > 1)}",
            [
                Interval(
                    label(one.name) + f" ({one.kind})" * (one.kind != "stage"), one.excess_return, one.low, one.high
                )
                for one in found.stages
                if one.horizon == horizon
            ],
            "percent",
        )
        for horizon in HORIZONS
    ]
    charts = {
        "bridge": waterfall(f"From {found.benchmark} to the account's profit", steps, "profit"),
        "stages": stages,
        "exits": interval_chart("What doing without the rule would have made", prices, "dollars"),
    }
    return {"found": found, "charts": charts, "label": label, "rule_name": rule_name}


def page_of(found: Attribution) -> str:
    return render("attribution.html", **body_values(found))


def write_page(home: Home, found: Attribution) -> Path:
    path = home.reports_folder / f"attribution-{found.first_session}-{found.last_session}.html"
    write_text(path, page_of(found))
    return path
