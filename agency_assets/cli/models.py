"""`agency models`: pins, spend, successors and calibration; and what a replay with models would cost."""

from collections.abc import Sequence
from datetime import date

from agency_assets.cli import facts
from agency_assets.cli.terminal import heading, percent, say, show_table, usd
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.models import ModelPin, ModelPolicy
from agency_assets.decision.calibration import Score
from agency_assets.reporting.models import (
    agreement_of_successors,
    budgets,
    calibration_scores,
    model_alarms,
    valid_replies,
)
from resources.models.call_log import DEEP_SHARE
from resources.models.catalog import price_of, retirement_of
from resources.models.cost import session_estimate
from resources.storage.home import Home
from resources.storage.policy_files import write_section


def say_estimated_cost(home: Home, policy: Policy, sessions: Sequence[date]) -> float:
    models, one = policy.models, session_estimate(policy, len(policy.strategy.personas))
    cost, calls = one.usd * len(sessions), one.calls * len(sessions)
    guessed = ", at a high guess for a model whose price is unknown" * one.is_guess
    say(f"Estimated cost: up to {usd(cost)} for up to {calls:,} model calls{guessed}. Stored replies are free.")
    if home.call_log.spend().share(models, cost) > DEEP_SHARE:
        say("That is more than the budget leaves. Once it is reached, the remaining sessions buy nothing.", "yellow")
    if remembered := sum(map(models.may_remember, sessions)):
        say(f"CONTAMINATED: {remembered:,} of these sessions may lie within the models' training.", "yellow")
    return cost


def _seats(models: ModelPolicy) -> list[tuple[str, ModelPin]]:
    """With the day on which each retires, wherever that is known from."""
    seats = [*models.seats.items(), *((f"research: {role}", alias) for role, alias in models.research_seats.items())]
    seats += [(f"shadow: {role}", alias) for role, alias in models.shadow_seats.items() if alias in models.models]
    pins = [(role, models.models[alias]) for role, alias in seats]
    return [(role, pin.model_copy(update={"retires_on": retirement_of(pin) or "unknown"})) for role, pin in pins]


def show_seats(models: ModelPolicy) -> None:
    rows = []
    for role, pin in _seats(models):
        price = price_of(pin, models)
        prices = f"{price.input_usd:g}, {price.output_usd:g}" + " (guess)" * price.is_guess
        rows.append([role, pin.name, pin.family, pin.training_cutoff, pin.retires_on, prices, pin.successor])
    if rows:
        show_table(["Seat", "Model", "Family", "Cutoff", "Retires", "USD per million in, out", "Successor"], rows)


def show_models(home: Home) -> None:
    models = home.policy().models
    say(f"Council: {models.council}.")
    spent, replies, agreement = budgets(home, models), valid_replies(home.lake), agreement_of_successors(home.lake)
    facts.record(council=models.council, budgets=spent, **facts.without(spent[0], "name"))
    facts.record(seats=[{"seat": role, "model": pin, "price": price_of(pin, models)} for role, pin in _seats(models)])
    facts.record(replies=replies, successors=agreement, calibration=[])
    show_seats(models)
    say()
    show_table(
        ["Budget", "Spent today", "Daily limit", "Spent this month", "Monthly limit"],
        [
            [name, *map(usd, (spend.today_usd, daily, spend.month_usd, monthly))]
            for name, spend, daily, monthly in spent
        ],
    )
    for alarm in model_alarms(home, models):
        say(alarm.text, "yellow")
    for one in replies:
        say(f"{one.model}: {one.calls:,} calls, {percent(one.valid)} with a valid reply.")
    for row in agreement:
        heading(f"In shadow: {row.successors}")
        say(
            f"Over {row.sessions} sessions: the same screen result {percent(row.screens)} of the time, "
            f"and the same decision {percent(row.actions)} of {row.decisions} times."
        )
    for model_set, scores in calibration_scores(home.lake).items():
        _show_calibration(model_set, scores)


def _show_calibration(model_set: str, scores: dict[str, Score]) -> None:
    rows = []
    for voice, score in scores.items():
        facts.append("calibration", {"model_set": model_set, "voice": voice} | score._asdict())
        brier, ece = (
            f"{value:.3f} ({low:.3f} to {high:.3f})"
            for value, (low, high) in ((score.brier, score.brier_interval), (score.ece, score.ece_interval))
        )
        rows.append(
            [voice, f"{score.decisions:,}", percent(score.hit_rate), brier, f"{score.base_rate_brier:.3f}", ece]
        )
    heading(f"Calibration of {model_set}, after five sessions")
    show_table(["Voice", "Decisions", "Right", "Brier (95 %)", "Base-rate Brier", "ECE (95 %)"], rows)


def promote(home: Home, successor: str) -> None:
    with home.locked():
        models = home.policy().models
        retiring = {alias for alias in models.seats.values() if models.models[alias].successor == successor}
        if not retiring:
            raise AgencyError(f"{successor!r} is no seated model's successor. Set that in models.yaml first.")
        name = models.models[successor].name
        decides = successor in models.with_successors().seats.values()
        if decides and not any(name in row.successors.split(" + ") for row in agreement_of_successors(home.lake)):
            raise AgencyError(f"{name} has not run in shadow yet. Plan a session first: agency run")
        seats = {role: successor if alias in retiring else alias for role, alias in models.seats.items()}
        write_section(home.policy_folder / "models.yaml", models.model_copy(update={"seats": seats}))
    facts.record(promoted=name, replaced=sorted(retiring))
    say(f"{name} now holds the seats of {', '.join(sorted(retiring))}. A new set of debaters is calibrated afresh.")
