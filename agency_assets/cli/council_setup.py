"""The council's part of `agency init` and `agency setup`, in a home of any mode."""

import re
from dataclasses import replace
from ipaddress import ip_address
from typing import Any, Literal
from urllib.parse import urlsplit

import typer

from agency_assets.cli.commands.setup import Answers, CouncilKind
from agency_assets.cli.models import show_seats
from agency_assets.cli.terminal import say, usd
from agency_assets.core.errors import AgencyError
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.models import DEBATERS, ROLES, ModelPin, ModelPolicy, Role
from resources.models.call_log import DEEP_SHARE
from resources.models.cost import session_estimate
from resources.models.proposal import FAMILIES, propose_seats
from resources.runtime import clock
from resources.storage.home import Home
from resources.storage.policy_files import validated, write_section

_KEYS = ", ".join(family.key_variables[0] for family in FAMILIES)
_SESSIONS_A_MONTH = 21
_THINKERS_TIMEOUT_SECONDS = 180


def is_about_council_only(answers: Answers) -> bool:
    own = ("council", "llm_base_url", "llm_model", "daily_budget", "allow_single_family")
    return replace(answers, **dict.fromkeys(own)) == Answers()


def set_up_council(home: Home, answers: Answers, *, may_ask: bool) -> None:
    """Writes models.yaml once, after the last question."""
    path, policy = home.policy_folder / "models.yaml", home.policy()
    current, seating = policy.models, _seating(policy.models, answers, may_ask=may_ask)
    given = {
        "council": answers.council and answers.council.value,
        "daily_budget_usd": answers.daily_budget,
        "allow_single_family": answers.allow_single_family,
    }
    changes = seating | {name: value for name, value in given.items() if value is not None}
    wanted = validated(path, ModelPolicy, dict(current) | changes)
    if wanted.council == "llm" and changes:
        is_proposal = bool(seating) and not wanted.pin("bull").base_url
        _show(policy.model_copy(update={"models": wanted}))
        if is_proposal:
            say("A new model's cutoff is set to today, the latest that it can be. Keys stay in your environment.")
        if is_proposal and may_ask and not typer.confirm("Seat these models?", default=True):
            return say("models.yaml is unchanged.")
        if home.mode == "paper" and wanted.debate_families < len(DEBATERS) and not wanted.allow_single_family:
            say("The debaters are not of three families, and models of one family share their blind spots.")
            if may_ask and answers.allow_single_family is None:
                if not typer.confirm("Plan with them all the same (allow_single_family)?"):
                    return say(f"models.yaml is unchanged. For three families, set three of {_KEYS}.")
                wanted = wanted.model_copy(update={"allow_single_family": True})
            elif is_proposal:
                raise AgencyError(f"Nothing was seated. Set three of {_KEYS}, or add --allow-single-family.")
            else:
                say("No session is planned until you allow that: agency setup --allow-single-family", "yellow")
    if wanted != current:
        write_section(path, wanted)
    if changes:
        check = " To put one question to each model, run agency doctor." * (wanted.council == "llm")
        say(f"Council: {wanted.council}, {'written to' if wanted != current else 'as before in'} {path}.{check}")
    return None


def _seating(current: ModelPolicy, answers: Answers, *, may_ask: bool) -> dict[str, Any]:
    """The settings that seat new models. Seats that are filled stay, unless a new key adds a family to them."""
    url, model = answers.llm_base_url, answers.llm_model
    if not (url or model):
        if answers.council is not CouncilKind.LLM:
            return {}
        proposed = propose_seats(clock.today())
        if {"screen", *DEBATERS} <= set(current.seats):
            families = len({proposed[role].family for role in DEBATERS}) if proposed else 0
            if families <= current.debate_families or any(current.pin(role).base_url for role in DEBATERS):
                return {}
        if proposed:
            return _seated(current, proposed)
        if not may_ask:
            raise AgencyError(
                f"The model council needs seats, and no key was found. Set three of {_KEYS}, and run agency setup "
                "--council llm again. For a server of your own, give --llm-base-url and --llm-model."
            )
        say(f"No key was found for hosted models ({_KEYS}).")
    if may_ask:
        url = url or typer.prompt("Address of an OpenAI-compatible server", "http://localhost:11434/v1")
        model = model or typer.prompt("Model on that server")
    server = one_server(url, model)
    return {name: getattr(server, name) for name in server.model_fields_set} | {
        "models": current.models | server.models
    }


def _seated(current: ModelPolicy, proposed: dict[Role, ModelPin]) -> dict[str, Any]:
    """A model that the file already has keeps its short name and its settings."""
    models, seats = dict(current.models), dict(current.seats)
    for role, pin in proposed.items():
        known = (alias for alias, one in models.items() if (one.name, one.base_url) == (pin.name, ""))
        alias = next(known, pin.name.rpartition("/")[2])
        models.setdefault(alias, pin)
        seats[role] = alias
    timeout = max(current.timeout_seconds, _THINKERS_TIMEOUT_SECONDS)
    return {"models": models, "seats": seats, "timeout_seconds": timeout}


def _show(policy: Policy) -> None:
    models, day = policy.models, session_estimate(policy, len(policy.strategy.personas))
    show_seats(models)
    if models.debate_families == 1:
        say("One family holds the debate, so its decisions are labelled single-family.")
    guessed = ", at a high guess for a model whose price is unknown" * day.is_guess
    say(
        f"A day takes up to {day.calls:,} calls and costs about {usd(day.usd)}{guessed}. A month costs about "
        f"{usd(day.usd * _SESSIONS_A_MONTH)}. The budgets are {usd(models.daily_budget_usd)} and "
        f"{usd(models.monthly_budget_usd)}."
    )
    if day.usd > DEEP_SHARE * min(models.daily_budget_usd, models.monthly_budget_usd / _SESSIONS_A_MONTH):
        say("That is more than the budgets allow. Once one is reached, nothing more is bought.", "yellow")


def one_server(url: str | None, model: str | None) -> ModelPolicy:
    if url is None and model is None:
        return ModelPolicy()
    if not model or not url or not re.fullmatch(r"https?://[^@\s/?#\[]+(/[^\s?#]*)?|http://\[::1\]\S*", url):
        raise AgencyError("Give both --llm-model NAME and an --llm-base-url such as http://localhost:11434/v1.")
    base = url.rstrip("/") + "/v1" * (urlsplit(url).path in ("", "/"))
    # Only a server of one's own is known to be free. Any other is charged at a high guess until it has a price.
    price: float | Literal["listed"] = 0.0 if _is_own(url) else "listed"
    pin = ModelPin(
        name=f"openai/{model}",
        family=model,
        base_url=base,
        temperature=0.0,
        usd_per_million_input=price,
        usd_per_million_output=price,
    )
    seats: dict[Role, str] = {role: "local" for role in ROLES if role != "judge"}
    return ModelPolicy(council="llm", models={"local": pin}, seats=seats, concurrent_calls=4, timeout_seconds=180)


def _is_own(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_private
    except ValueError:
        return "." not in host or host.endswith(".local")
