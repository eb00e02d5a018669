"""`agency models`: pins, spend, successors and calibration; and what a replay with models would cost."""

from collections.abc import Sequence
from datetime import date

import numpy as np

from agency_assets.cli import facts
from agency_assets.cli.terminal import heading, percent, say, show_table, usd
from agency_assets.core import tables
from agency_assets.core.contracts.council import SEATS
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.models import ModelPolicy
from agency_assets.core.policy.shadow import CioProfile
from agency_assets.core.watchlists import ResearchSettings
from agency_assets.reporting.summaries import model_alarms
from resources.models.call_log import DEEP_SHARE, CallLog
from resources.models.cost import session_estimate
from resources.models.litellm_client import price_of
from resources.storage.home import Home
from resources.storage.policy_files import write_section
from resources.storage.queries import Row, Views
from resources.storage.watchlists import read_research_settings

_VALID_REPLIES = """
    select model, count(*) as calls, avg((status = 'ok')::int) as valid
    from llm_calls where status <> 'over_budget' group by 1 order by 1
"""


def say_estimated_cost(home: Home, policy: Policy, sessions: Sequence[date]) -> float:
    models, one = policy.models, session_estimate(policy)
    cost, calls = one.usd * len(sessions), one.calls * len(sessions)
    guessed = ", at a high guess for a model whose price is unknown" * one.is_guess
    say(f"Estimated cost: up to {usd(cost)} for up to {calls:,} model calls{guessed}. Stored replies are free.")
    if home.call_log.spend().share(models, cost) > DEEP_SHARE:
        say("That is more than the budget leaves. Once it is reached, the remaining sessions buy nothing.", "yellow")
    if remembered := sum(map(models.may_remember, sessions)):
        say(f"CONTAMINATED: {remembered:,} of these sessions may lie within the models' training.", "yellow")
    return cost


def show_models(home: Home) -> None:
    models, views = home.policy().models, Views(home, tables.SUCCESSORS, tables.OUTCOME, tables.LLM_CALLS)
    say(f"Council: {models.council}.")
    seats = [*models.seats.items(), *((f"research: {role}", alias) for role, alias in models.research_seats.items())]
    seats += [(f"shadow: {role}", alias) for role, alias in models.shadow_seats.items() if alias in models.models]
    pins = [(role, models.models[alias], price_of(models.models[alias], models)) for role, alias in seats]
    spend, replies, agreement = home.call_log.spend(), views.rows(_VALID_REPLIES), _agreement(views)
    facts.record(council=models.council)
    facts.record(seats=[{"seat": role, "model": pin, "price": price} for role, pin, price in pins])
    facts.record(spend=spend, daily_budget_usd=models.daily_budget_usd, monthly_budget_usd=models.monthly_budget_usd)
    facts.record(replies=replies, successors=agreement, calibration=[])
    if seats:
        show_table(
            ["Seat", "Model", "Family", "Cutoff", "Retires", "USD per million in, out", "Successor"],
            [
                [
                    role,
                    pin.name,
                    pin.family,
                    pin.training_cutoff,
                    pin.retires_on,
                    f"{price.input_usd:g}, {price.output_usd:g}" + " (guess)" * price.is_guess,
                    pin.successor,
                ]
                for role, pin, price in pins
            ],
        )
    _show_budgets(home, models)
    for alarm in model_alarms(home, models):
        say(alarm.text, "yellow")
    for row in replies:
        say(f"{row['model']}: {row['calls']:,} calls, {percent(row['valid'])} with a valid reply.")
    for row in agreement:
        heading(f"In shadow: {row['successors']}")
        say(
            f"Over {row['sessions']} sessions: the same screen result {percent(row['screens'])} of the time, "
            f"and the same decision {percent(row['actions'])} of {row['decisions']} times."
        )
    _show_calibration(views)


def _show_budgets(home: Home, models: ModelPolicy) -> None:
    budgets: list[tuple[str, CallLog, ModelPolicy | ResearchSettings | CioProfile]] = [
        ("council", home.call_log, models),
        ("research", home.research_call_log, read_research_settings(home.root)),
        ("shadow CIO", home.shadow_call_log, home.shadow_profile()),
    ]
    rows = []
    for name, calls, limits in budgets:
        spend, daily, monthly = calls.spend(), limits.daily_budget_usd, limits.monthly_budget_usd
        facts.append(
            "budgets", {"name": name, "spend": spend, "daily_budget_usd": daily, "monthly_budget_usd": monthly}
        )
        rows.append([name, *map(usd, (spend.today_usd, daily, spend.month_usd, monthly))])
    say()
    show_table(["Budget", "Spent today", "Daily limit", "Spent this month", "Monthly limit"], rows)


def _agreement(views: Views) -> list[Row]:
    return views.rows(
        "select successors, count(distinct session) as sessions, count(action) as decisions, "
        "avg((recommendation = shadow_recommendation)::int) as screens, avg((action = shadow_action)::int) as actions "
        "from successor_shadow group by 1 order by 1"
    )


def _show_calibration(views: Views) -> None:
    from agency_assets.decision import calibration  # Needs the calendar, which status should not wait for.

    voices: dict[str, tuple[str, str]] = {
        seat: (f"individual_signals[{place}]", f"individual_confidences[{place}]")
        for place, seat in enumerate(SEATS, 1)
    }
    voices |= {
        "overall, raw": ("majority_signal", "raw_agreeing_avg"),
        "overall, calibrated": ("majority_signal", "calibrated_confidence"),
    }
    for models in views.rows("select distinct model_set from decision_outcome order by 1"):
        rows = []
        for voice, (signal, confidence) in voices.items():
            found = views.rows(
                f"select {confidence} as confidence, (({signal} = 'buy') = (return_5d > 0))::int as is_right, "
                "decision_session from decision_outcome "
                f"where model_set = ? and return_5d is not null and {signal} <> 'absent'",
                models["model_set"],
            )
            if found:
                confidences, hits, days = zip(*(row.values() for row in found), strict=True)
                score = calibration.score(np.array(confidences), np.array(hits), np.array(days, "datetime64[D]"))
                facts.append("calibration", models | {"voice": voice} | score._asdict())
                brier, ece = (
                    f"{value:.3f} ({low:.3f} to {high:.3f})"
                    for value, (low, high) in ((score.brier, score.brier_interval), (score.ece, score.ece_interval))
                )
                rows.append(
                    [voice, f"{score.decisions:,}", percent(score.hit_rate), brier, f"{score.base_rate_brier:.3f}", ece]
                )
        heading(f"Calibration of {models['model_set']}, after five sessions")
        show_table(["Voice", "Decisions", "Right", "Brier (95 %)", "Base-rate Brier", "ECE (95 %)"], rows)


def promote(home: Home, successor: str) -> None:
    with home.locked():
        models = home.policy().models
        retiring = {alias for alias in models.seats.values() if models.models[alias].successor == successor}
        if not retiring:
            raise AgencyError(f"{successor!r} is no seated model's successor. Set that in models.yaml first.")
        name = models.models[successor].name
        decides = successor in models.with_successors().seats.values()
        if decides and not any(
            name in row["successors"].split(" + ") for row in _agreement(Views(home, tables.SUCCESSORS))
        ):
            raise AgencyError(f"{name} has not run in shadow yet. Plan a session first: agency run")
        seats = {role: successor if alias in retiring else alias for role, alias in models.seats.items()}
        write_section(home.policy_folder / "models.yaml", models.model_copy(update={"seats": seats}))
    facts.record(promoted=name, replaced=sorted(retiring))
    say(f"{name} now holds the seats of {', '.join(sorted(retiring))}. A new set of debaters is calibrated afresh.")
