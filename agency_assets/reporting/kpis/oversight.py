"""The key figures of compliance, validation and operations."""

from agency_assets.core.gateway import OWN_BUDGETS
from agency_assets.reporting.kpis.figure import (
    BUYS,
    NO_CALLS,
    NO_CARDS,
    UNTIMED,
    Figure,
    cards_of,
    count_of,
    mean_of,
    median_of,
)

_ORDERS = """(
    select count(distinct body->>'bracket_order_id') as orders, max(body->>'approved_by') as approver from records
    where kind = 'Entry' and (body->>'submitted_at') is not null group by trace_id
)"""
_FILLS_DUE_IN_EUROS = """(
    select body->>'activity_id' as activity_id from records
    where kind = 'Posting' and trace_id is not null and (body->>'kind') in ('buy', 'sell')
        and (body->>'traded_on')::date + interval 2 day <= $now
) left join tax_report using (activity_id)"""
_FAILED_PLANS = """(
    select distinct session from check_verdicts where not passed and asset in (
        'universe_db', 'feature_snapshot', 'screen_result', 'debate_thesis', 'cio_decision', 'sized_order'
    )
)"""
_COUNCIL_CALLS = f"llm_calls where purpose not in {OWN_BUDGETS}"
_VALIDATION = "No validation has had enough data for it. Run: agency validate"
_NEWEST_REPORT = "backtest_report where session = (select max(session) from backtest_report)"

COMPLIANCE = [
    Figure(
        "approval_rate",
        "share",
        (),
        "Answered entry cards that were approved.",
        mean_of("status = 'approved'", f"{cards_of('entry')} and seconds is not null"),
        NO_CARDS,
    ),
    Figure(
        "review_time",
        "seconds",
        ("between", 10, 900),
        "Median time to answer a card.",
        median_of("seconds", cards_of("entry", "escalation", "exit")),
        NO_CARDS,
    ),
    Figure(
        "rubber_stamp_rate",
        "share",
        (),
        "Approvals that came too quickly for the card to have been read.",
        mean_of("is_rubber_stamp", f"{cards_of('entry', 'escalation', 'exit')} and status = 'approved'"),
        NO_CARDS,
    ),
    Figure(
        "audit_coverage",
        "share",
        ("=", 1),
        "Purchases that trace back to an approval and a decision.",
        mean_of("approver is not null and action is not null", f"{BUYS} left join cio_decision using (trace_id)"),
    ),
    Figure(
        "fills_in_euros",
        "share",
        ("=", 1),
        "Fills that are a full day old and have their euro amount in tax_report.",
        mean_of("amount_eur is not null", _FILLS_DUE_IN_EUROS),
    ),
]

VALIDATION = [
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
        mean_of("policy_hash in (select policy_hash from trials)", "backtest_report where sessions > 0"),
        _VALIDATION,
    ),
    Figure(
        "slippage_sweep_coverage",
        "count",
        ("=", 5),
        "Cost levels that were tried.",
        mean_of("nullif(len(slippage_sensitivity), 0)", _NEWEST_REPORT),
        _VALIDATION,
    ),
    Figure(
        "lockbox_violations",
        "count",
        ("=", 0),
        "Test sessions that an earlier strategy had been tried on.",
        mean_of("out_of_sample_sessions - unseen_sessions", _NEWEST_REPORT),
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
        mean_of("pbo", _NEWEST_REPORT),
        _VALIDATION,
    ),
    Figure(
        "whites_rc_pvalue",
        "score",
        ("<", 0.05),
        "White's Reality Check.",
        mean_of("whites_rc_pvalue", _NEWEST_REPORT),
        _VALIDATION,
    ),
    Figure(
        "edge_over_momentum",
        "share",
        (">", 0),
        "Return above momentum at 0.2 % slippage.",
        mean_of("edge_vs_d", _NEWEST_REPORT),
        _VALIDATION,
    ),
    Figure("evaluation_time", "seconds", ("<", 1800), "Time for one validation.", None, UNTIMED),
    Figure(
        "council_cost_per_session",
        "usd",
        ("<", 5),
        "Cost of the council's model calls for a session.",
        mean_of(
            "usd", f"(select sum(cost_usd) as usd from {_COUNCIL_CALLS} and purpose != 'classify' group by session)"
        ),
        NO_CALLS,
    ),
]

OPERATIONS = [
    Figure(
        "run_success_rate",
        "share",
        (">=", 0.99),
        "Finished Dagster runs that succeeded.",
        mean_of("succeeded", "runs"),
        "No Dagster run has finished.",
    ),
    Figure(
        "double_executions",
        "count",
        ("=", 0),
        "Plans that became more than one order.",
        count_of("orders > 1", _ORDERS),
    ),
    Figure(
        "ungated_orders",
        "count",
        ("=", 0),
        "Orders that were sent without an approval.",
        count_of("approver is null", _ORDERS),
    ),
    Figure(
        "budget_overruns",
        "count",
        ("=", 0),
        "Days whose model cost exceeds today's daily budget.",
        count_of(
            "usd > $daily_budget_usd",
            f"(select sum(cost_usd) as usd from {_COUNCIL_CALLS} "
            "group by timezone('America/New_York', called_at)::date)",
        ),
        NO_CALLS,
    ),
    Figure(
        "hold_on_error_rate",
        "share",
        ("=", 1),
        "Sessions with a failed check on their plan in which no entry was sent.",
        mean_of("session not in (select session from execution_result where submitted_at is not null)", _FAILED_PLANS),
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
]
