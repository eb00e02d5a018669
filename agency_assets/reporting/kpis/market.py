"""The key figures of the universe and the data."""

from agency_assets.reporting.kpis.figure import UNTIMED, Figure, count_of, mean_of, verdicts_of

_NEWEST_UNIVERSE = "universe_db where session = (select max(session) from universe_db)"
_ADMITTED = "feature_snapshot where tradability_status in ('OK', 'HOLD_DATA_ISSUE')"
_QUARTERS = """(
    select list(ticker) as members, lag(list(ticker)) over (order by session) as earlier from universe_db
    where status = 'APPROVED'
        and session in (select min(session) from universe_db group by date_trunc('quarter', session))
    group by session
)"""
_VERIFY = "It takes a rebuild, whose result is not stored. Run: agency verify"

UNIVERSE = [
    Figure(
        "ethics_recall",
        "share",
        ("=", 1),
        "Candidates on an exclusion list or with an excluded SIC code that the newest universe excludes.",
        mean_of(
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
        mean_of("theme_verdict = 'pass'", f"{_NEWEST_UNIVERSE} and status = 'APPROVED'"),
    ),
    Figure(
        "liquid_at_order_time",
        "share",
        (">=", 0.95),
        "Orders whose spread was judged, and was narrow enough.",
        mean_of(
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
        mean_of("1 - len(list_intersect(members, earlier)) / len(earlier)", f"{_QUARTERS} where earlier is not null"),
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
]

DATA = [
    Figure(
        "snapshot_success_rate",
        "share",
        (">=", 0.9),
        "Snapshots of admitted tickers that are tradable.",
        mean_of("tradability_status = 'OK'", _ADMITTED),
    ),
    Figure(
        "stale_data_rate",
        "share",
        ("<", 0.02),
        "Snapshots of admitted tickers that lack the last bar.",
        mean_of("is_stale", _ADMITTED),
    ),
    Figure(
        "provider_divergence_rate",
        "share",
        (),
        "Closes that differ from the second source's by more than the policy allows.",
        mean_of(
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
        count_of("not passed", verdicts_of("point_in_time")),
    ),
    Figure(
        "coverage_for_breadth",
        "share",
        (),
        "Sessions with a tradable ticker to screen.",
        mean_of(
            "has_one",
            "(select bool_or(tradability_status = 'OK') as has_one from feature_snapshot group by session)",
        ),
    ),
    Figure(
        "atr_valid_rate",
        "share",
        (),
        "Snapshots of admitted tickers with an ATR to size on.",
        mean_of("coalesce(atr_14, 0) > 0", _ADMITTED),
    ),
    Figure(
        "sentiment_usable_rate",
        "share",
        (),
        "Ratings of headlines whose quotations hold.",
        mean_of("sentiment_status = 'PASS'", "news_sentiment"),
    ),
    Figure(
        "corporate_action_resolution",
        "seconds",
        ("<", 86400),
        "From a corporate action to usable prices.",
        None,
        UNTIMED,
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
        count_of(
            "tradability_status is distinct from 'OK'",
            "cio_decision left join feature_snapshot using (session, ticker) where action = 'buy'",
        ),
    ),
    Figure(
        "hold_on_uncertainty_rate",
        "share",
        (),
        "Snapshots of admitted tickers that doubtful data held.",
        mean_of("tradability_status != 'OK'", _ADMITTED),
    ),
    Figure(
        "source_audit_completeness",
        "share",
        ("=", 1),
        "Snapshots that name the source of their prices.",
        mean_of("source_manifest.bars.source is not null", "feature_snapshot"),
    ),
]
