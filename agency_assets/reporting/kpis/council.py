"""The key figures of the screen, the debate and the CIO."""

from agency_assets.reporting.kpis.figure import NO_CALLS, NO_CARDS, Figure, cards_of, mean_of, median_of


def _calls(*purposes: str, per: str = "session, ticker") -> str:
    sums = "sum(cost_usd) as usd, sum(latency_ms) / 1000 as seconds"
    return f"(select {sums} from llm_calls where list_contains({list(purposes)}, purpose) group by {per})"


_DEBATE = ("opening", "rebuttal", "third_round", "ballot")
CONFIDENCES = """
    select list(calibrated_confidence), list(direction_correct_5d), count(*) from decision_outcome
    where calibrated_confidence is not null and direction_correct_5d is not null
"""
_BUY_BALLOTS = "debate_thesis join cio_decision using (session, ticker) where action = 'buy' and final_signal = 'buy'"

SCREEN = [
    Figure(
        "cost_per_screen",
        "usd",
        ("<", 0.5),
        "Model cost per screened ticker.",
        mean_of("usd", _calls("screen")),
        NO_CALLS,
    ),
    Figure(
        "shortlist_hit_rate",
        "share",
        (),
        "Shortlisted tickers that rose over five sessions.",
        mean_of("return_5d > 0", "decision_outcome"),
    ),
    Figure(
        "scan_time",
        "seconds",
        ("<", 900),
        "Model time per session's screen, as if no two calls overlapped.",
        mean_of("seconds", _calls("screen", per="session")),
        NO_CALLS,
    ),
]

DEBATE = [
    Figure(
        "source_coverage",
        "share",
        (">", 0.95),
        "Claims whose citation holds.",
        mean_of("claim.is_supported", "(select unnest(arguments) as claim from debate_thesis)"),
    ),
    Figure(
        "unsupported_figures",
        "share",
        ("<", 0.05),
        "Claims with a figure or quotation that its source does not bear out.",
        mean_of(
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
        median_of(
            "score", f"(select max(debate_divergence_score) as score from {_BUY_BALLOTS} group by session, ticker)"
        ),
    ),
    Figure(
        "cost_per_debate",
        "usd",
        ("<", 0.5),
        "Model cost per debated ticker.",
        mean_of("usd", _calls(*_DEBATE)),
        NO_CALLS,
    ),
    Figure(
        "debate_time",
        "seconds",
        ("<", 180),
        "Model time per debated ticker, as if no two calls overlapped.",
        mean_of("seconds", _calls(*_DEBATE)),
        NO_CALLS,
    ),
    Figure(
        "buy_hit_rate",
        "share",
        (">", 0.55),
        "Buy majorities after which the price rose over five sessions.",
        mean_of("return_5d > 0", "decision_outcome where majority_signal = 'buy'"),
    ),
    Figure(
        "schema_validity",
        "share",
        (">", 0.99),
        "Model replies that fit their schema.",
        mean_of("status = 'ok'", "llm_calls where status in ('ok', 'invalid')"),
        NO_CALLS,
    ),
]

CIO = [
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
        mean_of("action = 'ESCALATE_HITL'", "cio_decision"),
    ),
    Figure(
        "agreement_rate",
        "share",
        (">", 0.75),
        "Decisions on which two seats of three agree.",
        mean_of("majority_count >= 2", "cio_decision"),
    ),
    Figure(
        "directional_hit_rate",
        "share",
        (">", 0.55),
        "Majorities that were right about the next five sessions.",
        mean_of("direction_correct_5d", "decision_outcome"),
    ),
    Figure(
        "source_coverage_of_buys",
        "share",
        ("=", 1),
        "Citations that hold, in the buy ballots behind a buy.",
        mean_of("source_coverage_rate", _BUY_BALLOTS),
    ),
    Figure(
        "fail_closed_compliance",
        "share",
        ("=", 1),
        "Decisions without two buy ballots that are no buy.",
        mean_of(
            "action != 'buy'", "cio_decision where len([1 for signal in individual_signals if signal = 'buy']) < 2"
        ),
    ),
    Figure(
        "decision_persistence",
        "share",
        ("=", 1),
        "Debated tickers that have a stored decision.",
        mean_of(
            "action is not null",
            "(select distinct session, ticker from debate_thesis) left join cio_decision using (session, ticker)",
        ),
    ),
    Figure(
        "judge_time",
        "seconds",
        ("<", 45),
        "Model time per judged decision.",
        mean_of("seconds", _calls("judge")),
        "No judge has been asked.",
    ),
    Figure(
        "cost_per_decision",
        "usd",
        ("<", 0.2),
        "Model cost per judged decision. Without a judge it is free.",
        mean_of("usd", _calls("judge")),
        "No judge has been asked.",
    ),
    Figure(
        "escalation_timeout_rate",
        "share",
        ("<", 0.1),
        "Escalations that lapsed unanswered.",
        mean_of("status = 'expired'", cards_of("escalation")),
        NO_CARDS,
    ),
]
