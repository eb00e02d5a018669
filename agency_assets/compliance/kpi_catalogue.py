"""The key figures of the eleven roles. Each query gives a value and the size of its sample."""

from typing import Any, NamedTuple

from agency_assets.core.contracts.reports import Unit
from agency_assets.core.gateway import OWN_BUDGETS


class Figure(NamedTuple):
    name: str
    unit: Unit
    goal: tuple[Any, ...]
    """A comparison with its bound or bounds; empty for a figure that is only watched."""
    definition: str
    query: str | None = None
    why_none: str = "Nothing of the kind has been recorded yet."
    min_sample: int = 1


def _mean(value: str, rows: str) -> str:
    """The mean of a condition is the share of rows that meet it."""
    return f"select avg(({value})::double), count({value}) from {rows}"


def _median(value: str, rows: str) -> str:
    return f"select median({value}), count({value}) from {rows}"


def _count(condition: str, rows: str) -> str:
    return f"select count(*) filter ({condition}), count(*) from {rows}"


def _verdicts(*checks: str) -> str:
    return f"check_verdicts where list_contains({list(checks)}, check_name)"


def _calls(*purposes: str, per: str = "session, ticker") -> str:
    sums = "sum(cost_usd) as usd, sum(latency_ms) / 1000 as seconds"
    return f"(select {sums} from llm_calls where list_contains({list(purposes)}, purpose) group by {per})"


def _cards(*kinds: str) -> str:
    """Each card that was answered or lapsed, in its last state."""
    return f"""(
        select arg_max(body->>'status', seq) as status, max((body->>'seconds_to_answer')::double) as seconds,
            bool_or((body->>'is_rubber_stamp')::bool) as is_rubber_stamp
        from (from records where kind = 'Card') where list_contains({list(kinds)}, body->>'kind') group by body->>'id'
    ) where status not in ('pending', 'withdrawn')"""


_NEWEST_UNIVERSE = "universe_db where session = (select max(session) from universe_db)"
_ADMITTED = "feature_snapshot where tradability_status in ('OK', 'HOLD_DATA_ISSUE')"
_QUARTERS = """(
    select list(ticker) as members, lag(list(ticker)) over (order by session) as earlier from universe_db
    where status = 'APPROVED'
        and session in (select min(session) from universe_db group by date_trunc('quarter', session))
    group by session
)"""
_DEBATE = ("opening", "rebuttal", "third_round", "ballot")
CONFIDENCES = """
    select list(calibrated_confidence), list(direction_correct_5d), count(*) from decision_outcome
    where calibrated_confidence is not null and direction_correct_5d is not null
"""
_BUY_BALLOTS = "debate_thesis join cio_decision using (session, ticker) where action = 'buy' and final_signal = 'buy'"
_DRAWDOWNS = """(
    select 1 - growth / greatest(max(growth) over (order by session), 1) as drawdown from (
        select session, product(factor) over (order by session) as growth from (
            select session,
                nav_usd / nullif(lag(nav_usd, 1, 0) over (order by session) + coalesce(paid_in, 0), 0) as factor
            from position_health left join (
                select session, sum(amount_usd) as paid_in from cash_flows where kind = 'deposit' group by session
            ) using (session)
        )
    )
)"""
_SENT = "execution_result where submitted_at is not null"
_ENDED = f"{_SENT} and status not in ('SUBMITTED', 'UNKNOWN')"
_HELD = "(select session, unnest(positions) as held from position_health)"
_POSITIONS = """(
    select seq, trace_id, (body->>'stop_price')::double as stop, (body->>'initial_stop_price')::double as first_stop,
        (body->>'entry_price')::double as entry, (body->>'highest_high')::double as peak
    from records where kind = 'Position'
)"""
# A split rescales the first stop too, and so is no loosening.
_STOP_MOVES = f"""(
    select stop < lag(stop) over trace and first_stop = lag(first_stop) over trace as is_lowered
    from {_POSITIONS} window trace as (partition by trace_id order by seq)
)"""
_TRAILED = f"""(
    select trace_id, arg_max(peak / nullif(entry, 0) - 1, seq) as best from {_POSITIONS} group by trace_id
) join trades using (trace_id) where exit_reason = 'CHANDELIER_STOP' and best > 0"""
_STOP_FILLS = f"""(
    select seq, trace_id, (body->>'price')::double as price from records
    where kind = 'Posting' and (body->>'exit_reason') in ('STOP_HIT', 'CHANDELIER_STOP')
) as fill asof join {_POSITIONS} as held on fill.trace_id = held.trace_id and fill.seq > held.seq"""
_BUYS = """(
    select trace_id, sum((body->>'qty')::int) as bought from records
    where kind = 'Posting' and (body->>'kind') = 'buy' and trace_id is not null group by trace_id
) left join (
    select trace_id, arg_max((body->>'$.order.qty')::int, seq) as ordered, max(body->>'approved_by') as approver
    from records where kind = 'Entry' group by trace_id
) using (trace_id)"""
_ORDERS = """(
    select count(distinct body->>'bracket_order_id') as orders, max(body->>'approved_by') as approver from records
    where kind = 'Entry' and (body->>'submitted_at') is not null group by trace_id
)"""
_FILLS_DUE_IN_EUROS = """(
    select body->>'activity_id' as activity_id from records
    where kind = 'Posting' and trace_id is not null and (body->>'kind') in ('buy', 'sell')
        and (body->>'traded_on')::date + interval 2 day <= $now
) left join tax_report using (activity_id)"""
_AFTER_STOPS = """(
    select trades.ticker, exit_session from trades where exit_reason in ('STOP_HIT', 'CHANDELIER_STOP')
) join (
    select ticker, last_bar_date as exit_session, max(lead_5d) + 1 as later from (
        select ticker, last_bar_date, lead(return_5d, 5) over (partition by ticker order by session) as lead_5d
        from feature_snapshot
    ) group by all
) using (ticker, exit_session)"""
_FAILED_PLANS = """(
    select distinct session from check_verdicts where not passed and asset in (
        'universe_db', 'feature_snapshot', 'screen_result', 'debate_thesis', 'cio_decision', 'sized_order'
    )
)"""

_COUNCIL_CALLS = f"llm_calls where purpose not in {OWN_BUDGETS}"
_NO_CALLS = "No model has been asked; the rule council costs nothing."
_NO_CARDS = "No such card has been answered or has lapsed; a replay approves automatically."
_VERIFY = "It takes a rebuild, whose result is not stored. Run: agency verify"
_VALIDATION = "No validation has had enough data for it. Run: agency validate"
_NEWEST_REPORT = "backtest_report where session = (select max(session) from backtest_report)"
_UNTIMED = "The home does not store both of the moments."

CATALOGUE: dict[str, list[Figure]] = {
    "universe": [
        Figure(
            "ethics_recall",
            "share",
            ("=", 1),
            "Candidates on an exclusion list or with an excluded SIC code that the newest universe excludes.",
            _mean(
                "status = 'EXCLUDED'",
                f"{_NEWEST_UNIVERSE} and (ticker in $excluded_tickers or sic in $excluded_sic_codes)",
            ),
            "No candidate is on an exclusion list or has an excluded SIC code.",
        ),
        Figure(
            "theme_purity",
            "share",
            (">=", 0.9),
            "Members of the newest universe whose theme is confirmed.",
            _mean("theme_verdict = 'pass'", f"{_NEWEST_UNIVERSE} and status = 'APPROVED'"),
        ),
        Figure(
            "liquid_at_order_time",
            "share",
            (">=", 0.95),
            "Orders whose spread was judged, and was narrow enough.",
            _mean(
                "submitted_at is not null",
                "execution_result where (submitted_at is not null or block_reason = 'spread') "
                "and 'spread' not in not_evaluated",
            ),
            "No order has been judged on a quote; history has none.",
        ),
        Figure(
            "quarterly_turnover",
            "share",
            (),
            "Members that are gone a quarter later.",
            _mean("1 - len(list_intersect(members, earlier)) / len(earlier)", f"{_QUARTERS} where earlier is not null"),
        ),
        Figure("build_determinism", "share", ("=", 1), "Universes that come out the same when rebuilt.", None, _VERIFY),
        Figure(
            "exclusion_latency",
            "seconds",
            ("<", 86400),
            "From an ethics event to the exclusion.",
            None,
            "When the event happened is not known.",
        ),
    ],
    "data": [
        Figure(
            "snapshot_success_rate",
            "share",
            (">=", 0.9),
            "Snapshots of admitted tickers that are tradable.",
            _mean("tradability_status = 'OK'", _ADMITTED),
        ),
        Figure(
            "stale_data_rate",
            "share",
            ("<", 0.02),
            "Snapshots of admitted tickers that lack the last bar.",
            _mean("is_stale", _ADMITTED),
        ),
        Figure(
            "provider_divergence_rate",
            "share",
            (),
            "Closes that differ from the second source's by more than the policy allows.",
            _mean(
                "abs(bars.close / other.close - 1) > $max_price_divergence_pct",
                "bars join reference_closes as other using (ticker, date)",
            ),
            "No second price source has delivered.",
        ),
        Figure(
            "point_in_time_violations",
            "count",
            ("=", 0),
            "Sessions that used data from their future.",
            _count("not passed", _verdicts("point_in_time")),
        ),
        Figure(
            "coverage_for_breadth",
            "share",
            (),
            "Sessions with a tradable ticker to screen.",
            _mean(
                "has_one",
                "(select bool_or(tradability_status = 'OK') as has_one from feature_snapshot group by session)",
            ),
        ),
        Figure(
            "atr_valid_rate",
            "share",
            (),
            "Snapshots of admitted tickers with an ATR to size on.",
            _mean("coalesce(atr_14, 0) > 0", _ADMITTED),
        ),
        Figure(
            "sentiment_usable_rate",
            "share",
            (),
            "Ratings of headlines whose quotations hold.",
            _mean("sentiment_status = 'PASS'", "news_sentiment"),
        ),
        Figure(
            "corporate_action_resolution",
            "seconds",
            ("<", 86400),
            "From a corporate action to usable prices.",
            None,
            _UNTIMED,
        ),
        Figure(
            "backtest_reproducibility",
            "share",
            ("=", 1),
            "Past sessions that come out the same when rebuilt.",
            None,
            _VERIFY,
        ),
        Figure(
            "feature_latency_p95",
            "seconds",
            ("<", 600),
            "Time to build a session's snapshots.",
            None,
            "Dagit shows each step's duration; it is not read here.",
        ),
        Figure(
            "unsafe_signals",
            "count",
            ("=", 0),
            "Buy decisions on a snapshot that was not tradable.",
            _count(
                "tradability_status is distinct from 'OK'",
                "cio_decision left join feature_snapshot using (session, ticker) where action = 'buy'",
            ),
        ),
        Figure(
            "hold_on_uncertainty_rate",
            "share",
            (),
            "Snapshots of admitted tickers that doubtful data held.",
            _mean("tradability_status != 'OK'", _ADMITTED),
        ),
        Figure(
            "source_audit_completeness",
            "share",
            ("=", 1),
            "Snapshots that name the source of their prices.",
            _mean("source_manifest.bars.source is not null", "feature_snapshot"),
        ),
    ],
    "screen": [
        Figure(
            "cost_per_screen",
            "usd",
            ("<", 0.5),
            "Model cost per screened ticker.",
            _mean("usd", _calls("screen")),
            _NO_CALLS,
        ),
        Figure(
            "shortlist_hit_rate",
            "share",
            (),
            "Shortlisted tickers that rose over five sessions.",
            _mean("return_5d > 0", "decision_outcome"),
        ),
        Figure(
            "scan_time",
            "seconds",
            ("<", 900),
            "Model time per session's screen, as if no two calls overlapped.",
            _mean("seconds", _calls("screen", per="session")),
            _NO_CALLS,
        ),
    ],
    "debate": [
        Figure(
            "source_coverage",
            "share",
            (">", 0.95),
            "Claims whose citation holds.",
            _mean("claim.is_supported", "(select unnest(arguments) as claim from debate_thesis)"),
        ),
        Figure(
            "unsupported_figures",
            "share",
            ("<", 0.05),
            "Claims with a figure or quotation that its source does not bear out.",
            _mean(
                "not claim.is_supported",
                "(select unnest(arguments) as claim from debate_thesis) "
                "where claim.data_point is not null or claim.quote is not null",
            ),
        ),
        Figure(
            "divergence_of_buys",
            "score",
            (">", 0.3),
            "Median divergence of the debates that ended in a buy.",
            _median(
                "score", f"(select max(debate_divergence_score) as score from {_BUY_BALLOTS} group by session, ticker)"
            ),
        ),
        Figure(
            "cost_per_debate",
            "usd",
            ("<", 0.5),
            "Model cost per debated ticker.",
            _mean("usd", _calls(*_DEBATE)),
            _NO_CALLS,
        ),
        Figure(
            "debate_time",
            "seconds",
            ("<", 180),
            "Model time per debated ticker, as if no two calls overlapped.",
            _mean("seconds", _calls(*_DEBATE)),
            _NO_CALLS,
        ),
        Figure(
            "buy_hit_rate",
            "share",
            (">", 0.55),
            "Buy majorities after which the price rose over five sessions.",
            _mean("return_5d > 0", "decision_outcome where majority_signal = 'buy'"),
        ),
        Figure(
            "schema_validity",
            "share",
            (">", 0.99),
            "Model replies that fit their schema.",
            _mean("status = 'ok'", "llm_calls where status in ('ok', 'invalid')"),
            _NO_CALLS,
        ),
    ],
    "cio": [
        Figure(
            "brier_score",
            "score",
            ("<", 0.2),
            "Mean squared error of the calibrated confidence.",
            CONFIDENCES,
            min_sample=100,
        ),
        Figure(
            "calibration_error",
            "score",
            ("<", 0.05),
            "Expected calibration error, over ten bins.",
            CONFIDENCES,
            min_sample=100,
        ),
        Figure(
            "escalation_rate",
            "share",
            ("between", 0.1, 0.25),
            "Decisions passed to the operator.",
            _mean("action = 'ESCALATE_HITL'", "cio_decision"),
        ),
        Figure(
            "agreement_rate",
            "share",
            (">", 0.75),
            "Decisions on which two seats of three agree.",
            _mean("majority_count >= 2", "cio_decision"),
        ),
        Figure(
            "directional_hit_rate",
            "share",
            (">", 0.55),
            "Majorities that were right about the next five sessions.",
            _mean("direction_correct_5d", "decision_outcome"),
        ),
        Figure(
            "source_coverage_of_buys",
            "share",
            ("=", 1),
            "Citations that hold, in the buy ballots behind a buy.",
            _mean("source_coverage_rate", _BUY_BALLOTS),
        ),
        Figure(
            "fail_closed_compliance",
            "share",
            ("=", 1),
            "Decisions without two buy ballots that are no buy.",
            _mean(
                "action != 'buy'", "cio_decision where len([1 for signal in individual_signals if signal = 'buy']) < 2"
            ),
        ),
        Figure(
            "decision_persistence",
            "share",
            ("=", 1),
            "Debated tickers that have a stored decision.",
            _mean(
                "action is not null",
                "(select distinct session, ticker from debate_thesis) left join cio_decision using (session, ticker)",
            ),
        ),
        Figure(
            "judge_time",
            "seconds",
            ("<", 45),
            "Model time per judged decision.",
            _mean("seconds", _calls("judge")),
            "No judge has been asked.",
        ),
        Figure(
            "cost_per_decision",
            "usd",
            ("<", 0.2),
            "Model cost per judged decision. Without a judge it is free.",
            _mean("usd", _calls("judge")),
            "No judge has been asked.",
        ),
        Figure(
            "escalation_timeout_rate",
            "share",
            ("<", 0.1),
            "Escalations that lapsed unanswered.",
            _mean("status = 'expired'", _cards("escalation")),
            _NO_CARDS,
        ),
    ],
    "risk": [
        Figure(
            "max_drawdown",
            "share",
            ("<", 0.2),
            "The deepest fall of the closing NAV from its peak, net of deposits.",
            f"select max(drawdown), count(drawdown) from {_DRAWDOWNS}",
        ),
        Figure(
            "rule_compliance",
            "share",
            ("=", 1),
            "Checks of caps and ethics that passed.",
            _mean("passed", _verdicts("caps", "ethics")),
        ),
        Figure(
            "cash_buffer_resilience",
            "share",
            (">", 0.95),
            "Closes with at least 15 % in cash.",
            _mean("cash_usd >= 0.15 * nav_usd", "position_health"),
        ),
        Figure(
            "stop_hit_rate",
            "share",
            ("<", 0.4),
            "Trades that ended at their first stop.",
            _mean("exit_reason = 'STOP_HIT'", "trades"),
        ),
    ],
    "execution": [
        Figure(
            "fill_rate",
            "share",
            (">", 0.85),
            "Sent entries that filled completely.",
            _mean("status = 'FILLED'", _ENDED),
        ),
        Figure(
            "entry_slippage",
            "bps",
            ("<", 10),
            "Mean fill price against the limit, without simulated costs.",
            _mean("slippage_bps", _SENT),
        ),
        Figure(
            "broker_rejection_rate",
            "share",
            ("=", 0),
            "Sent entries that the broker refused.",
            _mean("status = 'REJECTED'", _ENDED),
        ),
        Figure(
            "gate_rejection_rate",
            "share",
            (),
            "Planned buys that a gate stopped; block_reason says which.",
            _mean("status = 'BLOCKED'", "execution_result"),
        ),
        Figure(
            "idempotency_violations",
            "count",
            ("=", 0),
            "Entries that bought more shares than were ordered.",
            _count("bought > coalesce(ordered, 0)", _BUYS),
        ),
        Figure(
            "bracket_coverage",
            "share",
            ("=", 1),
            "Filled entries that were sent with a stop leg.",
            _mean("sl_leg_id is not null", "execution_result where filled_qty > 0"),
        ),
        Figure(
            "reprice_success_rate",
            "share",
            (),
            "Repriced entries that then filled.",
            _mean("filled_qty > 0", f"{_ENDED} and repriced_to is not null"),
        ),
        Figure(
            "paper_to_live_divergence",
            "bps",
            (),
            "Slippage with real money, less that on paper.",
            None,
            "There is no live mode.",
        ),
    ],
    "exits": [
        Figure(
            "max_hold_compliance",
            "share",
            ("=", 1),
            "Holdings at a close that are not past their last day.",
            _mean("held.max_hold_exit_date > session", _HELD),
        ),
        Figure(
            "server_stop_coverage",
            "share",
            ("=", 1),
            "Holdings at a close that have a stop at the broker.",
            _mean("held.has_server_stop", _HELD),
        ),
        Figure(
            "stops_loosened",
            "count",
            ("=", 0),
            "Changes to a position that lowered its stop.",
            _count("is_lowered", _STOP_MOVES),
        ),
        Figure(
            "chandelier_capture",
            "share",
            (">=", 0.4),
            "Median part of its best gain that a trade kept at its trailing stop.",
            _median("return_pct / best", _TRAILED),
        ),
        Figure(
            "whipsaw_rate",
            "share",
            ("<=", 0.3),
            "Stopped trades whose price rose by over 2 % in the next five sessions.",
            _mean("later > 1.02", _AFTER_STOPS),
        ),
        Figure(
            "gap_avoidance_rate",
            "share",
            (">", 0.95),
            "Holdings at a close that are not kept into known earnings.",
            _mean("not held.has_earnings_risk", _HELD),
        ),
        Figure(
            "reconciled_closes",
            "share",
            ("=", 1),
            "Closes at which ledger and broker agreed.",
            _mean("agrees_with_broker", "position_health"),
        ),
        Figure(
            "reconciliation_lag",
            "seconds",
            ("<", 900),
            "From a fill to its booking.",
            None,
            "The ledger keeps a fill's day, but not its time.",
        ),
        Figure(
            "exit_timeout_rate",
            "share",
            ("<", 0.05),
            "Exit cards that lapsed unanswered.",
            _mean("status = 'expired'", _cards("exit")),
            _NO_CARDS,
        ),
        Figure(
            "exit_slippage",
            "bps",
            ("<", 10),
            "Mean shortfall of a stop's fill from its price, gaps included.",
            _mean("(1 - price / stop) * 10000", _STOP_FILLS),
        ),
        Figure(
            "exit_audit_completeness",
            "share",
            ("=", 1),
            "The agency's sales that are booked with their reason.",
            _mean("exit_reason is not null", "cash_flows where kind = 'sell' and trace_id is not null"),
        ),
    ],
    "compliance": [
        Figure(
            "approval_rate",
            "share",
            (),
            "Answered entry cards that were approved.",
            _mean("status = 'approved'", f"{_cards('entry')} and seconds is not null"),
            _NO_CARDS,
        ),
        Figure(
            "review_time",
            "seconds",
            ("between", 10, 900),
            "Median time to answer a card.",
            _median("seconds", _cards("entry", "escalation", "exit")),
            _NO_CARDS,
        ),
        Figure(
            "rubber_stamp_rate",
            "share",
            (),
            "Approvals that came too quickly for the card to have been read.",
            _mean("is_rubber_stamp", f"{_cards('entry', 'escalation', 'exit')} and status = 'approved'"),
            _NO_CARDS,
        ),
        Figure(
            "audit_coverage",
            "share",
            ("=", 1),
            "Purchases that trace back to an approval and a decision.",
            _mean("approver is not null and action is not null", f"{_BUYS} left join cio_decision using (trace_id)"),
        ),
        Figure(
            "fills_in_euros",
            "share",
            ("=", 1),
            "Fills that are a full day old and have their euro amount in tax_report.",
            _mean("amount_eur is not null", _FILLS_DUE_IN_EUROS),
        ),
    ],
    "validation": [
        Figure(
            "reproducibility",
            "share",
            ("=", 1),
            "Evaluations that repeat bit for bit.",
            None,
            "It takes two runs of agency validate, side by side.",
        ),
        Figure(
            "trial_completeness",
            "share",
            ("=", 1),
            "Tried configurations that are on record.",
            _mean("policy_hash in (select policy_hash from trials)", "backtest_report where sessions > 0"),
            _VALIDATION,
        ),
        Figure(
            "slippage_sweep_coverage",
            "count",
            ("=", 5),
            "Cost levels that were tried.",
            _mean("nullif(len(slippage_sensitivity), 0)", _NEWEST_REPORT),
            _VALIDATION,
        ),
        Figure(
            "lockbox_violations",
            "count",
            ("=", 0),
            "Test sessions that an earlier strategy had been tried on.",
            _mean("out_of_sample_sessions - unseen_sessions", _NEWEST_REPORT),
            _VALIDATION,
        ),
        Figure(
            "false_go_rate",
            "share",
            ("=", 0),
            "GO verdicts that later proved wrong.",
            None,
            "It would take trading with real money after a GO.",
        ),
        Figure(
            "pbo",
            "score",
            ("<", 0.2),
            "Probability of backtest overfitting.",
            _mean("pbo", _NEWEST_REPORT),
            _VALIDATION,
        ),
        Figure(
            "whites_rc_pvalue",
            "score",
            ("<", 0.05),
            "White's Reality Check.",
            _mean("whites_rc_pvalue", _NEWEST_REPORT),
            _VALIDATION,
        ),
        Figure(
            "edge_over_momentum",
            "share",
            (">", 0),
            "Return above momentum at 0.2 % slippage.",
            _mean("edge_vs_d", _NEWEST_REPORT),
            _VALIDATION,
        ),
        Figure("evaluation_time", "seconds", ("<", 1800), "Time for one validation.", None, _UNTIMED),
        Figure(
            "council_cost_per_session",
            "usd",
            ("<", 5),
            "Cost of the council's model calls for a session.",
            _mean(
                "usd", f"(select sum(cost_usd) as usd from {_COUNCIL_CALLS} and purpose != 'classify' group by session)"
            ),
            _NO_CALLS,
        ),
    ],
    "operations": [
        Figure(
            "run_success_rate",
            "share",
            (">=", 0.99),
            "Finished Dagster runs that succeeded.",
            _mean("succeeded", "runs"),
            "No Dagster run has finished.",
        ),
        Figure(
            "double_executions",
            "count",
            ("=", 0),
            "Plans that became more than one order.",
            _count("orders > 1", _ORDERS),
        ),
        Figure(
            "ungated_orders",
            "count",
            ("=", 0),
            "Orders that were sent without an approval.",
            _count("approver is null", _ORDERS),
        ),
        Figure(
            "budget_overruns",
            "count",
            ("=", 0),
            "Days whose model cost exceeds today's daily budget.",
            _count(
                "usd > $daily_budget_usd",
                f"(select sum(cost_usd) as usd from {_COUNCIL_CALLS} "
                "group by timezone('America/New_York', called_at)::date)",
            ),
            _NO_CALLS,
        ),
        Figure(
            "hold_on_error_rate",
            "share",
            ("=", 1),
            "Sessions with a failed check on their plan in which no entry was sent.",
            _mean(
                "session not in (select session from execution_result where submitted_at is not null)", _FAILED_PLANS
            ),
            "No check on a plan has failed.",
        ),
        Figure(
            "ungated_model_calls",
            "count",
            ("=", 0),
            "Model calls past the gateway.",
            None,
            "Such a call would leave no record. import-linter forbids it.",
        ),
        Figure(
            "runs_without_audit_record",
            "count",
            ("=", 0),
            "Runs that acted and recorded nothing.",
            None,
            "A run with nothing to do rightly records nothing.",
        ),
        Figure(
            "secret_leaks",
            "count",
            ("=", 0),
            "Keys that reached a file of the home.",
            None,
            "Searching would mean reading the keys. The tests do it.",
        ),
        Figure(
            "daylight_saving_coverage",
            "share",
            ("=", 1),
            "Clock changes that are tested.",
            None,
            "It is a property of the tests, not of a home.",
        ),
        Figure(
            "alert_latency",
            "seconds",
            ("<", 300),
            "From an outage to its alert.",
            None,
            "Only an outside monitor can see that.",
        ),
        Figure(
            "time_to_recover",
            "seconds",
            ("<", 1800),
            "From an outage to its end.",
            None,
            "Only an outside monitor can see that.",
        ),
        Figure(
            "container_hardening",
            "share",
            ("=", 1),
            "Container settings that are hardened.",
            None,
            "It is a property of the host, not of a home.",
        ),
    ],
}
