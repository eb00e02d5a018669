"""Labels each decision after five sessions, scores the confidences, and fits Platt's curve to them.

A buy is right if the price then rose; a hold or a skip, if it did not.
"""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from agency_assets.core import tables
from agency_assets.core.arrays import Array
from agency_assets.core.calendar import nyse
from agency_assets.core.protocols import Ledger
from agency_assets.core.records import Calibration, Plan
from agency_assets.market.prices import PriceHistory

HORIZON_SESSIONS = 5
_BINS, _RESAMPLES = 10, 1000
_EDGE = 0.01
_CARRIED_OVER = {
    "ticker",
    "trace_id",
    "action",
    "council",
    "model_set",
    "majority_signal",
    "raw_agreeing_avg",
    "calibrated_confidence",
    "individual_signals",
    "individual_confidences",
}


def label_outcomes(ledger: Ledger, sessions: Sequence[date], prices: PriceHistory) -> pa.Table:
    """A label is stored in the first session that can know it."""
    known_on = {nyse().shift(session, -HORIZON_SESSIONS): session for session in sessions}
    plans = {
        plan.session: plan for plan in ledger.between(Plan, min(known_on), max(known_on)) if plan.session in known_on
    }
    rows = []
    for decided_on, plan in plans.items():
        for idea in plan.ideas:
            change = prices.change(idea.ticker, decided_on, known_on[decided_on])
            is_up = None if change is None else change > 0
            is_right = (
                None if is_up is None or idea.majority_signal is None else is_up == (idea.majority_signal == "buy")
            )
            outcome = {
                "session": known_on[decided_on],
                "decision_session": decided_on,
                "return_5d": change,
                "direction_correct_5d": is_right,
            }
            rows.append({name: getattr(idea, name) for name in _CARRIED_OVER} | outcome)
    return pa.Table.from_pylist(rows, tables.OUTCOME.schema)


def _signed_logit(confidence: Array, is_buy: Array) -> Array:
    bounded = np.clip(confidence, _EDGE, 1 - _EDGE)
    return np.asarray(np.log(bounded / (1 - bounded)) * np.where(is_buy, 1, -1))


def fit(outcomes: pa.Table, model_set: str, session: date, at_least: int) -> Calibration | None:
    """Uses only the outcomes that this session could know."""
    from scipy.optimize import minimize

    rows = [
        row
        for row in outcomes.to_pylist()
        if row["model_set"] == model_set and row["session"] <= session and row["direction_correct_5d"] is not None
    ]
    if len(rows) < at_least:
        return None
    score = _signed_logit(
        np.array([row["raw_agreeing_avg"] for row in rows]), np.array([row["majority_signal"] == "buy" for row in rows])
    )
    is_up = np.array([row["return_5d"] > 0 for row in rows])
    # Platt's softened targets keep the curve finite when the outcomes happen to separate.
    target = np.where(is_up, (is_up.sum() + 1) / (is_up.sum() + 2), 1 / ((~is_up).sum() + 2))

    def log_loss(curve: Array) -> float:
        logit = curve[0] * score + curve[1]
        return float(np.mean(np.logaddexp(0, logit) - target * logit))

    slope, intercept = minimize(log_loss, np.zeros(2)).x.round(6)
    return Calibration(session=session, model_set=model_set, slope=slope, intercept=intercept, decisions=len(rows))


def calibrated(curve: Calibration, confidence: float, is_buy: bool) -> float:
    logit = curve.slope * float(_signed_logit(np.array(confidence), np.array(is_buy))) + curve.intercept
    chance_of_rise = float(np.exp(-np.logaddexp(0, -logit)))
    return chance_of_rise if is_buy else 1 - chance_of_rise


class Score(NamedTuple):
    decisions: int
    hit_rate: float
    brier: float
    brier_interval: tuple[float, float]
    base_rate_brier: float
    """Of always stating the hit rate."""
    ece: float
    ece_interval: tuple[float, float]


def brier_and_ece(confidence: Array, is_right: Array) -> tuple[float, float]:
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    gaps = np.bincount(bins, is_right - confidence, minlength=_BINS)
    return float(np.mean((confidence - is_right) ** 2)), float(np.abs(gaps).sum() / len(confidence))


def score(confidence: Array, is_right: Array, days: Array) -> Score:
    """The 95 % intervals resample whole weeks, since neighbouring decisions share one market."""
    week = np.unique(days.astype("datetime64[W]"), return_inverse=True)[1]
    weeks = [np.flatnonzero(week == number) for number in range(week.max() + 1)]
    draws = np.random.default_rng(0).integers(len(weeks), size=(_RESAMPLES, len(weeks)))
    samples = (np.concatenate([weeks[number] for number in draw]) for draw in draws)
    low, high = np.quantile(
        [brier_and_ece(confidence[sample], is_right[sample]) for sample in samples], [0.025, 0.975], axis=0
    )
    (brier, ece), hit_rate = brier_and_ece(confidence, is_right), float(is_right.mean())
    return Score(len(confidence), hit_rate, brier, (low[0], high[0]), hit_rate * (1 - hit_rate), ece, (low[1], high[1]))
