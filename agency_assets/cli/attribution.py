"""`agency attribution`."""

from datetime import date

from agency_assets.cli import facts
from agency_assets.cli.terminal import heading, percent, say, show_table, usd
from agency_assets.core.contracts.attribution import BridgeStep, RulePrice
from agency_assets.core.errors import BusyError
from agency_assets.lab.attribution.page import write_page
from agency_assets.lab.attribution.store import store_found
from agency_assets.lab.attribution.study import Attribution, Attributor
from agency_assets.lab.attribution.wording import LEADING_HORIZON, label, rule_name, whole_dollars
from resources.runtime.memory import reuse_freed_memory
from resources.storage.home import Home


def show_attribution(home: Home, first: date | None, last: date | None) -> None:
    reuse_freed_memory()
    attributor = Attributor(home)
    found = attributor.attribute(first, last)
    page = write_page(home, found)
    facts.record(**facts.without(found, "orders"), page=page)
    for sentence in found.conclusion:
        say(sentence)
    for show in (_bridge, _exits, _stages, _sizing):
        show(found)
    say("\n" + "\n".join(found.caveats))
    say(f"The page, with charts and the other horizons: {page}")
    if not first and not last:
        try:
            store_found(home, attributor, found)
        except BusyError as error:
            say(f"The attribution's views were left as they were. {error}", "yellow", stderr=True)


def _figure(value: float | None, spec: str, scale: int = 1, unit: str = "") -> str:
    return "n/a" if value is None else f"{value * scale:{spec}}{unit}"


def _interval(row: BridgeStep | RulePrice) -> list[str]:
    return ["" if end is None else whole_dollars(end) for end in (row.low_usd, row.high_usd)]


def _bridge(found: Attribution) -> None:
    heading(f"From {found.benchmark} to the account's profit, with 95 % intervals")
    rows = [[label(step.name), usd(step.usd), f"{step.points:+.1f}", *_interval(step)] for step in found.bridge]
    total = ["profit", usd(found.profit_usd), f"{sum(step.points for step in found.bridge):+.1f}", "", ""]
    show_table(["Step", "Adds", "Points", "Low", "High"], [*rows, total])


def _exits(found: Attribution) -> None:
    if not (priced := [one for one in found.exits if one.forgone_usd is not None]):
        return
    heading("What doing without each rule would have made, before costs")
    show_table(
        ["Rule", "Times", "Trims", "Forgone", "Points", "Low", "High"],
        [
            [
                rule_name(one.rule),
                f"{one.count:,}",
                f"{one.trims:,}",
                usd(one.forgone_usd),
                f"{one.points:+.1f}",
                *_interval(one),
            ]
            for one in priced
        ],
    )
    for counterfactual in dict.fromkeys(one.counterfactual for one in priced):
        rules = ", ".join(rule_name(one.rule) for one in priced if one.counterfactual == counterfactual)
        say(f"For {rules}: {counterfactual}.")


def _stages(found: Attribution) -> None:
    rows = [
        [
            label(one.name) + f" ({one.kind})" * (one.kind != "stage"),
            f"{one.picks:,}",
            _figure(one.mean_return, "+.2f", 100, " %"),
            *(_figure(share, "+.2f", 100, " %") for share in (one.excess_return, one.low, one.high)),
            _figure(one.t_stat, "+.1f"),
        ]
        for one in found.stages
        if one.horizon == LEADING_HORIZON and one.picks
    ]
    if rows:
        heading(f"Returns over {LEADING_HORIZON} sessions, and their excess over that session's universe")
        show_table(["Picked by", "Picks", "Return", "Excess", "Low", "High", "t"], rows)


def _sizing(found: Attribution) -> None:
    rows = [
        [label(limit), f"{orders:,}", percent(share), *(f"{count:,}" for count in counts), usd(bought_usd)]
        for limit, orders, share, *counts, bought_usd in found.sizing
    ]
    if rows:
        heading("What set the size of each order")
        show_table(["Limit", "Orders", "Share", "Shrunk at entry", "Also cut", "Filled", "Bought"], rows)
