"""The key figures of risk, execution and exits."""

from agency_assets.reporting.kpis.figure import (
    BUYS,
    NO_CARDS,
    Figure,
    cards_of,
    count_of,
    mean_of,
    median_of,
    verdicts_of,
)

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
_AFTER_STOPS = """(
    select trades.ticker, exit_session from trades where exit_reason in ('STOP_HIT', 'CHANDELIER_STOP')
) join (
    select ticker, last_bar_date as exit_session, max(lead_5d) + 1 as later from (
        select ticker, last_bar_date, lead(return_5d, 5) over (partition by ticker order by session) as lead_5d
        from feature_snapshot
    ) group by all
) using (ticker, exit_session)"""

RISK = [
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
        mean_of("passed", verdicts_of("caps", "ethics")),
    ),
    Figure(
        "cash_buffer_resilience",
        "share",
        (">", 0.95),
        "Closes with at least 15 % in cash.",
        mean_of("cash_usd >= 0.15 * nav_usd", "position_health"),
    ),
    Figure(
        "stop_hit_rate",
        "share",
        ("<", 0.4),
        "Trades that ended at their first stop.",
        mean_of("exit_reason = 'STOP_HIT'", "trades"),
    ),
]

EXECUTION = [
    Figure(
        "fill_rate",
        "share",
        (">", 0.85),
        "Sent entries that filled completely.",
        mean_of("status = 'FILLED'", _ENDED),
    ),
    Figure(
        "entry_slippage",
        "bps",
        ("<", 10),
        "Mean fill price against the limit, without simulated costs.",
        mean_of("slippage_bps", _SENT),
    ),
    Figure(
        "broker_rejection_rate",
        "share",
        ("=", 0),
        "Sent entries that the broker refused.",
        mean_of("status = 'REJECTED'", _ENDED),
    ),
    Figure(
        "gate_rejection_rate",
        "share",
        (),
        "Planned buys that a gate stopped; block_reason says which.",
        mean_of("status = 'BLOCKED'", "execution_result"),
    ),
    Figure(
        "idempotency_violations",
        "count",
        ("=", 0),
        "Entries that bought more shares than were ordered.",
        count_of("bought > coalesce(ordered, 0)", BUYS),
    ),
    Figure(
        "bracket_coverage",
        "share",
        ("=", 1),
        "Filled entries that were sent with a stop leg.",
        mean_of("sl_leg_id is not null", "execution_result where filled_qty > 0"),
    ),
    Figure(
        "reprice_success_rate",
        "share",
        (),
        "Repriced entries that then filled.",
        mean_of("filled_qty > 0", f"{_ENDED} and repriced_to is not null"),
    ),
    Figure(
        "paper_to_live_divergence",
        "bps",
        (),
        "Slippage with real money, less that on paper.",
        None,
        "There is no live mode.",
    ),
]

EXITS = [
    Figure(
        "max_hold_compliance",
        "share",
        ("=", 1),
        "Holdings at a close that are not past their last day.",
        mean_of("held.max_hold_exit_date > session", _HELD),
    ),
    Figure(
        "server_stop_coverage",
        "share",
        ("=", 1),
        "Holdings at a close that have a stop at the broker.",
        mean_of("held.has_server_stop", _HELD),
    ),
    Figure(
        "stops_loosened",
        "count",
        ("=", 0),
        "Changes to a position that lowered its stop.",
        count_of("is_lowered", _STOP_MOVES),
    ),
    Figure(
        "chandelier_capture",
        "share",
        (">=", 0.4),
        "Median part of its best gain that a trade kept at its trailing stop.",
        median_of("return_pct / best", _TRAILED),
    ),
    Figure(
        "whipsaw_rate",
        "share",
        ("<=", 0.3),
        "Stopped trades whose price rose by over 2 % in the next five sessions.",
        mean_of("later > 1.02", _AFTER_STOPS),
    ),
    Figure(
        "gap_avoidance_rate",
        "share",
        (">", 0.95),
        "Holdings at a close that are not kept into known earnings.",
        mean_of("not held.has_earnings_risk", _HELD),
    ),
    Figure(
        "reconciled_closes",
        "share",
        ("=", 1),
        "Closes at which ledger and broker agreed.",
        mean_of("agrees_with_broker", "position_health"),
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
        mean_of("status = 'expired'", cards_of("exit")),
        NO_CARDS,
    ),
    Figure(
        "exit_slippage",
        "bps",
        ("<", 10),
        "Mean shortfall of a stop's fill from its price, gaps included.",
        mean_of("(1 - price / stop) * 10000", _STOP_FILLS),
    ),
    Figure(
        "exit_audit_completeness",
        "share",
        ("=", 1),
        "The agency's sales that are booked with their reason.",
        mean_of("exit_reason is not null", "cash_flows where kind = 'sell' and trace_id is not null"),
    ),
]
