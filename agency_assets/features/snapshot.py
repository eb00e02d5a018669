"""Assembles the feature snapshot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import Array, all_labels, constant, first_label, is_among, values
from agency_assets.core.bracket import spacing_of
from agency_assets.core.contracts.market import Liquidity
from agency_assets.core.policy.bundle import Conditions, Policy
from agency_assets.features.contraction import contraction_features
from agency_assets.features.earnings import earnings_features
from agency_assets.features.events import macro_features, newer_source, news_features, source_of, vix_features
from agency_assets.features.last_release import release_features
from agency_assets.features.own_features import STRATEGY_COLUMNS
from agency_assets.features.quality import provider_failures, quality_failures
from agency_assets.features.technical import technical_features
from agency_assets.features.valuation import valuation_features
from agency_assets.market.fundamentals import Fundamentals
from agency_assets.market.market import Cells, Market


def build_snapshot(
    universe: pa.Table, market: Market, fundamentals: Fundamentals, conditions: Conditions, also: Sequence[str] = ()
) -> pa.Table:
    """The built-in features; the strategy's columns are left null.

    Blocked tickers keep their features, because one of them may still be held. `also` adds unreviewed ones.
    """
    policy = conditions.policy
    is_covered = is_among(universe["ticker"], *policy.candidates.reviews, policy.data.benchmark, *also)
    is_member = is_covered & ~np.isnan(values(universe, "last_price"))
    is_member[is_member] = market.cells_of(universe.select(["session", "ticker"]).filter(is_member)).has_price
    members = universe.filter(is_member)
    cells = market.cells_of(members)

    features: dict[str, Any] = {name: values(members, name) for name in Liquidity.model_fields if name != "ticker"}
    features |= technical_features(market, cells) | contraction_features(market, cells)
    features |= fundamentals.features(cells, features["market_cap_usd"])
    features |= valuation_features(members, cells, features)
    features |= earnings_features(market, cells, policy.data) | release_features(market, cells, policy.data)
    features |= _without_earnings(features, _are_funds(members))
    features |= news_features(market, cells, policy.data)
    features |= vix_features(market, cells)
    features |= _risk_handoff(features, policy)
    features |= macro_features(market, cells, policy.data)
    is_degraded, is_blocked = provider_failures(market, cells)
    failures = {"provider_failed": is_blocked} | quality_failures(market, cells, features["atr_14"], policy.data)
    features |= _statuses(members, features, failures) | {
        "batch_status": first_label({"DEGRADED": is_degraded}, "PASS")
    }
    features |= market.key_columns(cells) | {
        "as_of": market.as_ofs[cells.session],
        "theme_tags": members["themes"],
        "last_bar_date": market.window[cells.latest(market.bar_row)],
        "benchmark_vs_sma_200": _of_benchmark(features["price_vs_sma_200"], market, cells, policy.data.benchmark),
        "source_manifest": _manifest(features, market, fundamentals, cells),
        "policy_hash": constant(conditions.policy_hash, len(cells)),
    }
    features |= {name: pa.nulls(len(cells), tables.SNAPSHOT.schema.field(name).type) for name in STRATEGY_COLUMNS}
    return tables.SNAPSHOT.from_columns(features)


def _are_funds(members: pa.Table) -> Array:
    return np.asarray(members["is_fund"].fill_null(False))


def _without_earnings(features: dict[str, Any], is_fund: Array) -> dict[str, Array]:
    """That a fund has no release is known, so the earnings gate passes it."""
    return {
        "next_earnings_date": np.where(is_fund, np.datetime64("NaT", "D"), features["next_earnings_date"]),
        "has_earnings_calendar": features["has_earnings_calendar"] | is_fund,
        **{name: features[name] & ~is_fund for name in ("is_earnings_date_estimated", "is_earnings_overdue")},
    }


def _of_benchmark(feature: Array, market: Market, cells: Cells, benchmark: str) -> Array:
    is_benchmark = cells.ticker == market.column_of[benchmark]
    per_session = np.full(len(market.sessions), np.nan)
    per_session[cells.session[is_benchmark]] = feature[is_benchmark]
    return np.asarray(per_session[cells.session])


def _risk_handoff(features: dict[str, Any], policy: Policy) -> dict[str, Any]:
    price, atr_pct, adv, data = features["last_price"], features["atr_pct"], features["adv_usd_20d"], policy.data
    to_stop, to_target = spacing_of(features["atr_14"], policy.exits).distances(price)
    volatility = {"LOW": atr_pct < data.medium_volatility_atr_pct, "MEDIUM": atr_pct < data.high_volatility_atr_pct}
    liquidity = {
        "FAIL": ~(adv >= policy.universe.min_adv_usd),
        "A": adv >= data.liquidity_a_adv_usd,
        "B": adv >= data.liquidity_b_adv_usd,
    }
    return {
        "stop_distance": to_stop,
        "suggested_stop_reference": price - to_stop,
        "target_reference": price + to_target,
        "volatility_bucket": first_label(volatility, "HIGH"),
        "gap_risk_flag": features["largest_gap_pct"] > to_stop / price,
        "liquidity_bucket": first_label(liquidity, "C"),
    }


def _statuses(members: pa.Table, features: dict[str, Any], failures: dict[str, Array]) -> dict[str, Any]:
    is_company = ~_are_funds(members)
    warnings = {
        "no_fundamentals": features["has_no_filing"] & is_company,
        "stale_fundamentals": features["has_stale_filing"] & is_company,
        "no_market_cap": np.isnan(features["market_cap_usd"]) & is_company,
        "no_earnings_calendar": ~features["has_earnings_calendar"],
        "estimated_earnings_date": features["is_earnings_date_estimated"],
        "earnings_overdue": features["is_earnings_overdue"],
        "no_vix": np.isnan(features["vix_level"]),
    }
    has_failure, has_warning = (np.logical_or.reduce(list(found.values())) for found in (failures, warnings))
    is_excluded = ~is_among(members["status"], "APPROVED")
    blocks = {
        "BLOCKED_UNIVERSE": ~is_among(members["theme_verdict"], "pass") & ~is_among(members["ethics_verdict"], "fail"),
        "BLOCKED_ETHICS": ~is_among(members["ethics_verdict"], "pass"),
        "BLOCKED_LIQUIDITY": is_excluded,
        "HOLD_DATA_ISSUE": has_failure,
    }
    filings = {"MISSING": features["has_no_filing"], "STALE": features["has_stale_filing"]}
    return {
        "tradability_status": first_label(blocks, "OK"),
        "data_quality_status": first_label({"FAIL": has_failure, "WARN": has_warning}, "PASS"),
        "data_quality_failures": all_labels(failures),
        "warnings": all_labels(warnings),
        "is_stale": failures["stale_bar"],
        "fundamental_status": first_label(filings, "PASS"),
        "sentiment_status": first_label({"UNSCORED": features["document_count"] > 0}, "MISSING"),
    }


def _manifest(features: dict[str, Any], market: Market, fundamentals: Fundamentals, cells: Cells) -> pa.Array:
    sources = {
        "bars": source_of(market.bars, cells.latest(market.bar_index)),
        "splits": source_of(market.splits, cells.of(market.newest_known(market.splits))),
        "fundamentals": source_of(fundamentals.filings, cells.of(fundamentals.newest)),
        "earnings": newer_source(features["earnings_source"], features["release_source"]),
        "news": features["news_source"],
        "vix": features["vix_source"],
    }
    return pa.StructArray.from_arrays(list(sources.values()), list(sources))
