"""`agency status`."""

from datetime import date

from agency_assets.cli import facts
from agency_assets.cli.terminal import heading, percent, say, show_table, usd
from agency_assets.core import tables
from agency_assets.core.records import Mark
from agency_assets.reporting.summaries import plan_alarms, review_warning
from resources.runtime import heartbeat
from resources.storage.home import Home
from resources.storage.queries import Views


def show_status(home: Home) -> None:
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
    if level:
        say(f"The kill switch is set: {level.meaning}. {home.kill_switch.cause()}", "red")
    if home.mode == "paper":
        from agency_assets.operations.controls import situation
        from agency_assets.validation.paper_record import clock_warning

        say("\n".join(lines := situation(home)))
        facts.record(situation=lines, is_running=heartbeat.is_alive(home.root))
        if warning := clock_warning(home.ledger, conditions.policy):
            say(warning, "yellow")
    views = Views(home, tables.HEALTH, tables.PORTFOLIO, tables.VERDICTS)
    if mark := home.ledger.last(Mark):
        _show_account(mark, views)
    elif span:
        say(
            "Nothing has been traded." + f" Try: agency replay --from {span[0]} --to {span[1]}" * (home.mode != "paper")
        )
    if warning := review_warning(home, conditions.policy):
        say(warning, "yellow")
    if newest := views.newest_session(tables.PORTFOLIO):
        show_plan(home, newest)
    failed = views.rows("from check_verdicts where not passed order by session desc")
    facts.record(failed_checks=failed)
    if failed:
        check = failed[0]
        where = f"{check['asset']} on {check['session']}"
        say(f"\n{len(failed)} checks have failed. The newest: {where}: {check['detail']}", "red")


def _show_account(mark: Mark, views: Views) -> None:
    health = views.row("select portfolio_exit_health, exceptions from position_health where session = ?", mark.session)
    heading(f"Account at the close of {mark.session}")
    drawdown = float(mark.nav_usd / mark.risk.high_water_mark_usd - 1)
    facts.record(account=dict(mark) | health | {"drawdown": drawdown})
    fall = f"drawdown {percent(drawdown)} ({mark.risk.tier})"
    say(f"NAV {usd(float(mark.nav_usd))}, cash {usd(float(mark.cash_usd))}, {fall}.")
    if health:
        say(f"Exit health: {health['portfolio_exit_health']}. {'; '.join(health['exceptions'])}".strip())
    if others := [f"{held.qty:g} {held.ticker}" for held in mark.other_holdings]:
        say(f"Not the agency's, and counted as exposure: {', '.join(others)}.")
    if not mark.holdings:
        say("No holdings.")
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


def show_plan(home: Home, session: date) -> None:
    views = Views(home, *tables.CHAIN_TABLES, tables.SYNC_STATUS)
    heading(f"Plan for {session}")
    for alarm in plan_alarms(home, home.policy(), views, session):
        say(alarm, "yellow")
    ideas = views.rows(
        """
        select ticker, d.action, d.reason, o.shares, o.limit_price, o.stop_loss_price, o.take_profit_price,
            o.rejection_reason, e.status, e.block_reason
        from (from cio_decision where session = $1) d
        left join (from sized_order where session = $1) o using (ticker)
        left join (from execution_result where session = $1) e using (ticker)
        order by d.shortlist_rank
        """,
        session,
    )
    facts.record(plan={"session": session, "decisions": ideas})
    if not ideas:
        approved = views.row("select count(*) as n from universe_db where session = ? and status = 'APPROVED'", session)
        screened = views.row("select count(*) as n from screen_result where session = ?", session)
        say(f"Nothing to buy: {approved['n']} tickers were approved, {screened['n']} screened and none shortlisted.")
        return
    rows = []
    for idea in ideas:
        outcome = f"{idea['status'] or 'planned'} {idea['block_reason'] or ''}" if idea["shares"] else None
        prices = [usd(idea[name]) for name in ("limit_price", "stop_loss_price", "take_profit_price")]
        result = outcome or idea["rejection_reason"] or idea["reason"]
        rows.append([idea["ticker"], idea["action"], idea["shares"] or "", *prices, result])
    show_table(["Ticker", "CIO", "Shares", "Limit", "Stop", "Target", "Outcome"], rows)
