"""`agency why`: one ticker and session, stage by stage, up to the stage that stopped it."""

from contextlib import suppress
from datetime import date

from agency_assets.cli import facts
from agency_assets.cli.terminal import percent, say, usd
from agency_assets.core import tables
from agency_assets.core.calendar import nyse
from agency_assets.core.contracts.account import ExecutionResult, SizedOrder
from agency_assets.core.drop_reasons import drop_in_words
from agency_assets.core.errors import AgencyError
from agency_assets.core.ids import canonical_ticker
from agency_assets.core.plain_words import in_words, limit_in_words, readable, refusal_in_words
from agency_assets.core.records import Posting
from agency_assets.reporting.buys import buy_states, ethics_screen
from agency_assets.reporting.plan import is_planned
from agency_assets.reporting.story import Story, story_of
from resources.runtime import clock
from resources.storage.home import Home
from resources.storage.queries import newest_session

_LABEL_WIDTH = 11


def _line(label: str, text: str) -> None:
    # A model's line break must not start what looks like a line of ours.
    say(f"{label:<{_LABEL_WIDTH}}{' '.join(text.splitlines())}")


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"


def _figures(row: object, *names: str) -> str:
    return ", ".join(f"{name} {_number(getattr(row, name))}" for name in names)


def _not_stored(label: str, table: str, story: Story) -> None:
    _line(label, f"no {table} is stored. Use: agency run --session {story.session}")


def _record(table: str, row: object) -> None:
    facts.record(**{table: [row] if row else []})


def explain(home: Home, given: str, session: date | None) -> None:
    ticker, session = canonical_ticker(given), session or newest_session(home.lake, tables.PORTFOLIO)
    if session is None:
        raise AgencyError("No session has been planned yet. First use agency replay, or agency run.")
    facts.record(ticker=ticker, session=session, mode=home.mode, universe_db=[])
    if not (story := story_of(home.lake, home.ledger, ticker, session)):
        if not is_planned(home.lake, session):
            nyse().require_session(session)
            raise AgencyError(f"{session} has not been planned. First use: agency run --session {session}")
        say(f"{ticker} was not a candidate on {session}: it had no review and no recent prices.")
        return
    say(f"{ticker} on {session}{' (synthetic)' * (home.mode == 'demo')}", "bold")
    if held := story.holding:
        facts.record(held=held)
        exits = f"stop {usd(held.current_stop_price)}, target {usd(held.take_profit_price)}"
        _line("Held", f"{held.qty} shares since {held.entry_session}; {exits}")
        _postings(story.holding_postings)
    facts.record(ethics_flags=story.ethics_flags)
    for flag in story.ethics_flags:
        _line("Flag", f"Ethics. {flag.summary}")
        for line in flag.words:
            _line("", f"  {line}")
    for stage, show in _STAGES:
        if stage in story.reached(home.mode):
            show(story)
    if "Order" in story.reached(home.mode):
        _order(story, _state_of_the_buy(home, story))
    if story.shadow_problem:
        _line("Shadow CIO", story.shadow_problem)
    elif shadow := story.shadow:
        _record("cio_shadow", shadow)
        _line("Shadow CIO", f"{shadow.final_decision} (no effect on the order): {shadow.reasoning}")
    used = story.model_usage
    facts.record(model_calls=used.calls, model_cost_usd=used.usd or 0, failed_checks=story.failed_checks)
    if used.calls:
        _line("Cost", f"${used.usd:.4f} for {used.calls} model calls, {used.tokens:,} tokens")
    for failed in story.failed_checks:
        _line("Check", f"{failed.asset} failed {failed.check_name}: {failed.detail}")


def _postings(postings: list[Posting]) -> None:
    for one in postings:
        facts.append("cash_flows", one)
        shares = f" {one.qty:+} shares" * bool(one.qty) + f" at {usd(one.price)}" * bool(one.price)
        reason = f" ({in_words(one.exit_reason)})" if one.exit_reason else ""
        _line("", f"{one.session} {one.kind}{shares}, cash {usd(one.amount_usd - one.cost_usd)}{reason}")


def _universe(story: Story) -> None:
    _record("universe_db", entry := story.entry)
    _line("Universe", f"{entry.status}: {entry.detail} ({entry.reason})")
    figures = _figures(entry, "last_price", "adv_usd_20d", "market_cap_usd")
    if entry.market_cap_floor_usd is not None:
        figures += f" (at least {entry.market_cap_floor_usd:,.0f}, by turnover)"
    _line("", f"{figures}; themes: {', '.join(entry.themes) or 'none'}")


def _snapshot(story: Story) -> None:
    _record("feature_snapshot", row := story.snapshot)
    if not row:
        _not_stored("Snapshot", "feature_snapshot", story)
        return
    problems = ", ".join(row.data_quality_failures + row.warnings)
    _line("Snapshot", f"{row.tradability_status}, last bar {row.last_bar_date}" + f" ({problems})" * bool(problems))
    _line("", f"{row.trend_state}, {_figures(row, 'rsi_14', 'atr_14', 'sma_50', 'sma_200', 'trend_strength')}")
    for place, (name, value) in enumerate(story.own_numbers.items()):
        _line("Strategy" * (place == 0), f"{name} = {_number(value)}")


def _screen(story: Story) -> None:
    _record("screen_result", row := story.screen)
    if story.has_no_rank:
        _line("Screen", f"not screened: it has no value of {story.rank_by}, so it cannot be ranked")
        return
    if not row:
        rank = f"{story.rank.place} of {story.rank.tradable} by {story.rank_by}"
        _line("Screen", f"not screened: it ranked {rank}, and the screen ended at rank {story.rank.screened}")
        return
    if row.drop_reason:
        _line("Screen", f"ranked {row.screen_rank}, but dropped before any vote: {drop_in_words(row.drop_reason)}")
        return
    unlisted = "not debated" if row.recommendation == "HOLD" else "but the shortlist was full"
    place = f"place {row.shortlist_rank} on the shortlist" if row.shortlist_rank else unlisted
    _line("Screen", f"{row.recommendation} by {row.council}, {place}")
    for vote in row.persona_votes:
        _line("", f"{vote.persona:<11} {vote.signal:<5}{vote.confidence:.2f}  {vote.reasoning}")


def _debate(story: Story) -> None:
    _record("news_sentiment", mood := story.sentiment)
    facts.record(debate_thesis=story.ballots)
    if mood:
        tone = f"unusable: {mood.failure}" if mood.failure else f"{mood.sentiment_label} ({mood.sentiment_score:+.2f})"
        _line("Sentiment", tone)
        for span in mood.evidence_spans:
            _line("", f'  "{span.quote}" ({span.doc_id})')
    for index, ballot in enumerate(story.ballots):
        votes = f"opened {ballot.opening_signal}, voted {ballot.final_signal} ({ballot.confidence_raw:.2f})"
        outcome = f"no ballot ({ballot.failure})" if ballot.failure else votes
        _line("Debate" * (index == 0), f"{ballot.seat}: {outcome}; {ballot.model_version}")
        for argument in ballot.arguments:
            cited = f'"{argument.quote}"' if argument.quote else _number(argument.data_point)
            source = argument.source if ballot.has_numbers_in_claims else f"{argument.source} {cited}"
            checked = (
                "verified" if argument.is_supported else "UNSUPPORTED" if argument.is_resolved else "NO SUCH SOURCE"
            )
            _line("", f"  {argument.round}. {argument.claim} ({source}, {checked})")
            for one in (one for one in ballot.cited_documents or () if one.source == argument.source):
                _line("", "     " + ", ".join(filter(None, (one.title, one.publisher, str(one.published), one.url))))


def _decision(story: Story) -> None:
    _record("cio_decision", row := story.cio)
    if not row:
        _not_stored("CIO", "cio_decision", story)
        return
    confidence = f" Confidence {_number(row.calibrated_confidence)}." * bool(row.calibrated_confidence)
    _line("CIO", f"{in_words(row.action)}: {readable(row.human_readable_reason)}{confidence}")
    if row.council != "rules":
        contaminated = "; CONTAMINATED: the models may have been trained on what came after" * row.is_contaminated
        _line("", f"{row.council}; calibration: {row.calibration_mode}; judge: {row.judge_quality_flag}{contaminated}")


def _sizing(story: Story) -> None:
    _record("sized_order", row := story.sized)
    if not row:
        _not_stored("Sizing", "sized_order", story)
    elif row.action != "buy":
        refusal = next(gate for gate in row.gates if gate.name == row.rejection_reason)
        _line("Sizing", f"no order: {refusal_in_words(refusal)}")
    else:
        _line("Sizing", f"{row.shares} shares {_prices(row)}")
        notes = "".join(f"; {in_words(warning)}" for warning in row.warnings)
        _line("", f"{percent(row.pct_of_portfolio)} of NAV, set by {limit_in_words(row.sizing_method or '')}{notes}")


def _state_of_the_buy(home: Home, story: Story) -> str:
    ethics, now = None, clock.now()
    if home.mode == "paper" and story.session >= clock.today() and not story.positions:
        with suppress(AgencyError):  # A broken policy does not hide a stored story.
            ethics = ethics_screen(home, home.policy())
    return buy_states(home.ledger, story.session, [story.ticker], now, ethics)[story.ticker].text


def _order(story: Story, state: str) -> None:
    if resized := story.second_sizing:
        facts.record(second_sizing=resized)
        _line("Resized", resized)
    if not (row := story.order):
        _line("Order", state if story.sized else "none: no card has been sent for this escalation")
        return
    _record("execution_result", row)
    _line("Order", state)
    if row.block_reason:
        return
    _line("", f"ordered {row.requested_qty} shares {_prices(row)}; approval: {row.approved_by}")
    if row.is_override:
        _line("", "the operator overrode the CIO's escalation")
    _line("", f"trace {row.trace_id}; not evaluated: {', '.join(row.not_evaluated) or 'nothing'}")
    _postings(story.postings)
    if trade := story.trade:
        _record("trades", trade)
        result = f"{'+' * (trade.pnl_usd > 0)}{usd(trade.pnl_usd)} after costs ({percent(trade.return_pct, '+')})"
        _line("Exit", f"{in_words(trade.exit_reason)} on {trade.exit_session}: {result}")
    elif row.filled_qty:
        _line("Exit", "still held")


def _prices(order: SizedOrder | ExecutionResult) -> str:
    exits = f"stop {usd(order.stop_loss_price)}, target {usd(order.take_profit_price)}"
    return f"at up to {usd(order.limit_price)}, {exits}"


_STAGES = (
    ("Universe", _universe),
    ("Data", _snapshot),
    ("Shortlist", _screen),
    ("CIO", _debate),
    ("CIO", _decision),
    ("Sizing", _sizing),
)
