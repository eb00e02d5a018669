"""`agency status`."""

from collections.abc import Iterator
from datetime import date, timedelta

from agency_assets.cli import facts
from agency_assets.cli.models import model_alarms
from agency_assets.cli.queries import Views
from agency_assets.cli.terminal import heading, percent, say, show_table, usd
from agency_assets.core import tables
from agency_assets.core.records import Mark
from agency_assets.universe.size import size_alarm
from resources import clock, heartbeat
from resources.home import Home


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
        from agency_assets.compliance.jobs.controls import situation
        from agency_assets.validation.jobs.paper_record import clock_warning

        say("\n".join(lines := situation(home)))
        facts.record(situation=lines, is_running=heartbeat.is_alive(home.root))
        if warning := clock_warning(home, conditions.policy):
            say(warning, "yellow")
    views = Views(home, tables.HEALTH, tables.PORTFOLIO, tables.VERDICTS)
    if mark := home.ledger.last(Mark):
        _show_account(mark, views)
    elif span:
        say(
            "Nothing has been traded." + f" Try: agency replay --from {span[0]} --to {span[1]}" * (home.mode != "paper")
        )
    notice = timedelta(
        days=conditions.policy.universe.review_valid_days - conditions.policy.universe.review_notice_days
    )
    reviews = conditions.policy.candidates.reviews.values()
    due = sum(review.reviewed_by != "operator" or review.reviewed_on + notice <= clock.today() for review in reviews)
    if due and home.mode == "paper":
        say(f"{due} reviews are unconfirmed or falling due. See: agency universe review", "yellow")
    if newest := views.newest_session(tables.PORTFOLIO):
        show_plan(home, newest)
    failed = views.rows("from check_verdicts where not passed order by session desc")
    facts.record(reviews_due=due if home.mode == "paper" else 0, failed_checks=failed)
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


def _alarms(home: Home, views: Views, session: date) -> Iterator[str]:
    market = views.row("from feature_snapshot where session = ? order by last_bar_date desc limit 1", session)
    if market.get("batch_status") == "DEGRADED":
        is_held = "'provider_failed' in data_quality_failures"
        held = f"select count(*) as n from feature_snapshot where session = ? and {is_held}"
        yield f"DEGRADED: a provider failed, and {views.row(held, session)['n']} tickers are held. See: agency doctor"
    if events := market.get("macro_events_next_48h"):
        yield f"Coming up: {', '.join(events)}."
    approved = views.row("select count(*) as n from universe_db where session = ? and status = 'APPROVED'", session)[
        "n"
    ]
    policy = home.policy()
    if alarm := size_alarm(approved, policy.universe):
        yield alarm
    yield from model_alarms(home, policy.models)
    silent = (
        "select reasoning, count(*) as n "
        "from (select unnest(persona_votes, max_depth := 2) from screen_result where session = ?) "
    )
    if worst := views.row(silent + "where starts_with(reasoning, 'NO_VOTE') group by 1 order by n desc", session):
        yield f"{worst['n']} persona votes are missing. {worst['reasoning']}"
    marked = views.row("select marked_session from portfolio_state where session = ?", session).get("marked_session")
    if marked and market and marked < market["last_bar_date"]:
        yield f"It is sized on the account as it was on {marked}, the last session traded before it."


def show_plan(home: Home, session: date) -> None:
    views = Views(home, *tables.CHAIN_TABLES, tables.SYNC_STATUS)
    heading(f"Plan for {session}")
    for alarm in _alarms(home, views, session):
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
