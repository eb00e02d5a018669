"""`agency status`."""

from agency_assets.cli import facts
from agency_assets.cli.terminal import heading, percent, say, show_table, usd
from agency_assets.core import tables
from agency_assets.core.plain_words import decision_in_words, in_words, readable
from agency_assets.operations.health import health
from agency_assets.reporting.account import Close, failed_checks, last_close, review_warning
from agency_assets.reporting.plan import DayPlan, plan_of
from agency_assets.universe.flags import flag_warning, open_flags
from resources.runtime import clock, heartbeat
from resources.storage.home import Home
from resources.storage.queries import newest_session

_DESK_ONLY = "human_readable_reason", "filled_qty", "avg_fill_price"


def show_status(home: Home) -> None:
    """The health comes first, since a damaged file ends the rest."""
    _show_health(home)
    conditions, span = home.conditions(), home.lake.span(tables.BARS)
    level, (first, last) = home.kill_switch.level(), span or (None, None)
    facts.record(home=home.root, mode=home.mode, policy_hash=conditions.policy_hash, prices_from=first, prices_to=last)
    facts.record(kill_switch_level=level, account=None, plan=None)
    label = "demo, with synthetic data" if home.mode == "demo" else home.mode
    say(f"Home: {home.root} ({label}). Policy {conditions.policy_hash[:12]}.")
    say(
        f"Prices: {span[0]} to {span[1]}."
        if span
        else "No prices yet. Load some with agency import FOLDER, or agency sync."
    )
    if home.mode == "paper":
        from agency_assets.validation.paper_record import clock_warning

        if warning := clock_warning(home.ledger, conditions.policy):
            say(warning, "yellow")
    if close := last_close(home.lake, home.ledger):
        _show_account(close)
    elif span:
        say(
            "Nothing has been traded." + f" Try: agency replay --from {span[0]} --to {span[1]}" * (home.mode != "paper")
        )
    if warning := review_warning(conditions.policy, home.mode, clock.today()):
        say(warning, "yellow")
    facts.record(ethics_flags=list(open_flags(home.ledger).values()))
    if warning := flag_warning(home.ledger):
        say(warning, "yellow")
    if newest := newest_session(home.lake, tables.PORTFOLIO):
        show_plan(plan_of(home, newest, lambda _: conditions.policy))
    facts.record(failed_checks=(failed := failed_checks(home.lake)))
    if failed:
        where = f"{failed[0].asset} on {failed[0].session}"
        say(f"\n{len(failed)} checks have failed. The newest: {where}: {failed[0].detail}", "red")


def _show_health(home: Home) -> None:
    found = health(home)
    facts.record(health=found.as_facts())
    if not found.is_good:
        say("\n".join(found.lines()), "red")
    elif home.mode == "paper":
        say(found.headline)
    if home.mode == "paper":
        from agency_assets.operations.controls import situation

        facts.record(situation=(lines := situation(home, found)), is_running=heartbeat.is_alive(home.root))
        say("\n".join(lines[len(found.lines()) :]))


def _show_account(close: Close) -> None:
    mark, drawdown, health = close
    exits = health.model_dump(include={"portfolio_exit_health", "exceptions"}) if health else {}
    facts.record(account=dict(mark) | exits | {"drawdown": drawdown})
    heading(f"Account at the close of {mark.session}")
    tier = f" ({in_words(mark.risk.tier)})" * (mark.risk.tier != "normal")
    say(f"NAV {usd(mark.nav_usd)}, cash {usd(mark.cash_usd)}, drawdown {percent(drawdown)}{tier}.")
    if health:
        say(f"Exit health: {health.portfolio_exit_health}. {'; '.join(map(readable, health.exceptions))}".strip())
    if others := [f"{held.qty:g} {held.ticker}" for held in mark.other_holdings]:
        say(f"Not the agency's, and counted as exposure: {', '.join(others)}.")
    if not mark.holdings:
        say("No positions.")
        return
    show_table(
        ["Ticker", "Shares", "Entry", "Last", "Stop", "Target", "Value", "Last day"],
        [
            [held.ticker, held.qty]
            + [usd(price) for price in (held.entry_price, held.last_price, held.current_stop_price)]
            + [usd(held.take_profit_price), usd(held.value_usd), held.max_hold_exit_date]
            for held in mark.holdings
        ],
    )


def show_plan(plan: DayPlan) -> None:
    heading(f"Plan for {plan.session}")
    for alarm in plan.alarms:
        say(readable(alarm), "yellow")
    facts.record(plan={"session": plan.session, "decisions": [facts.without(idea, *_DESK_ONLY) for idea in plan.ideas]})
    if not plan.ideas:
        approved, screened = plan.passed("Approved"), plan.passed("Screened")
        say(f"Nothing to buy: {approved} tickers were approved, {screened} screened and none shortlisted.")
        if plan.dropped:
            say(plan.dropped)
        return
    rows = []
    for idea in plan.ideas:
        outcome = idea.block_reason or idea.status or ("planned" if idea.shares else idea.rejection_reason)
        words = in_words(outcome) if outcome else decision_in_words(idea.action, idea.reason)
        prices = map(usd, (idea.limit_price, idea.stop_loss_price, idea.take_profit_price))
        rows.append([idea.ticker, in_words(idea.action), idea.shares or "", *prices, words])
    show_table(["Ticker", "CIO", "Shares", "Limit", "Stop", "Target", "Outcome"], rows)
