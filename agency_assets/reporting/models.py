"""What the models cost, and how well they answer."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from agency_assets.core.contracts.council import SEATS
from agency_assets.core.money import dollars
from agency_assets.core.policy.models import ModelPolicy
from agency_assets.decision.calibration import Score, score
from resources.models.call_log import QUICK_SHARE, Spend
from resources.models.catalog import retirement_warnings
from resources.runtime import clock
from resources.storage.home import Home
from resources.storage.lake import ParquetLake
from resources.storage.queries import Views
from resources.storage.watchlists import read_research_settings

_VOICES = {
    **{str(seat): (f"individual_signals[{n}]", f"individual_confidences[{n}]") for n, seat in enumerate(SEATS, 1)},
    "overall, raw": ("majority_signal", "raw_agreeing_avg"),
    "overall, calibrated": ("majority_signal", "calibrated_confidence"),
}
_REPLIES = """
    select model, count(*) as calls, avg((status = 'ok')::int) as valid
    from llm_calls where status <> 'over_budget' group by 1 order by 1
"""
_AGREEMENT = """
    select successors, count(distinct session) as sessions, count(action) as decisions,
        avg((recommendation = shadow_recommendation)::int) as screens, avg((action = shadow_action)::int) as actions
    from successor_shadow group by 1 order by 1
"""


class Usage(NamedTuple):
    calls: int
    tokens: int
    usd: float


class Replies(NamedTuple):
    model: str
    calls: int
    valid: float


class Agreement(NamedTuple):
    """How often successors in shadow came to the seated models' screen result and decision."""

    successors: str
    sessions: int
    decisions: int
    screens: float | None
    actions: float | None


class Budget(NamedTuple):
    name: str
    spend: Spend
    daily_budget_usd: float
    monthly_budget_usd: float


class ModelAlarm(NamedTuple):
    text: str
    stops_calls: bool = False


def usage(views: Views, condition: str, *parameters: object) -> Usage:
    sums = (
        "count(*) as calls, coalesce(sum(input_tokens + output_tokens), 0) as tokens, coalesce(sum(cost_usd), 0) as usd"
    )
    return views.typed(Usage, f"select {sums} from llm_calls where {condition}", *parameters)[0]


def usage_by_model(lake: ParquetLake) -> dict[str, Usage]:
    """The dearest first."""
    views = Views(lake)
    models = views.rows("select model from llm_calls group by 1 order by sum(cost_usd) desc, 1")
    return {row["model"]: usage(views, "model = ?", row["model"]) for row in models}


def valid_replies(lake: ParquetLake) -> list[Replies]:
    return Views(lake).typed(Replies, _REPLIES)


def agreement_of_successors(lake: ParquetLake) -> list[Agreement]:
    return Views(lake).typed(Agreement, _AGREEMENT)


def budgets(home: Home, models: ModelPolicy) -> list[Budget]:
    return [
        Budget(name, calls.spend(), limits.daily_budget_usd, limits.monthly_budget_usd)
        for name, calls, limits in (
            ("council", home.call_log, models),
            ("research", home.research_call_log, read_research_settings(home.root)),
            ("shadow CIO", home.shadow_call_log, home.shadow_profile()),
        )
    ]


def model_alarms(home: Home, models: ModelPolicy) -> Iterator[ModelAlarm]:
    if not (models.seats or models.research_seats):
        return
    spend = home.call_log.spend()
    if (state := spend.state(models)) != "OK":
        text = f"Model budget {state}: {dollars(spend.today_usd)} today, {dollars(spend.month_usd)} this month."
        yield ModelAlarm(text, stops_calls=spend.share(models) >= QUICK_SHARE)
    yield from map(ModelAlarm, retirement_warnings(models, clock.today()))


def calibration_scores(lake: ParquetLake) -> dict[str, dict[str, Score]]:
    """For each set of models, the score of each seat and of their majority."""
    views = Views(lake)
    model_sets = views.rows("select distinct model_set from decision_outcome order by 1")
    return {row["model_set"]: dict(_scores(views, row["model_set"])) for row in model_sets}


def _scores(views: Views, model_set: str) -> Iterator[tuple[str, Score]]:
    for voice, (signal, confidence) in _VOICES.items():
        if found := views.rows(
            f"select {confidence}, (({signal} = 'buy') = (return_5d > 0))::int, decision_session "
            f"from decision_outcome where model_set = ? and return_5d is not null and {signal} <> 'absent'",
            model_set,
        ):
            confidences, hits, days = zip(*(row.values() for row in found), strict=True)
            yield voice, score(np.array(confidences), np.array(hits), np.array(days, "datetime64[D]"))
