"""`agency init`."""

import re
from ipaddress import ip_address
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from agency_assets.cli.commands.setup import Answers
from agency_assets.cli.terminal import say
from agency_assets.core.errors import AgencyError
from agency_assets.core.gates import Mode
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.models import ROLES, ModelPin, ModelPolicy, Role
from agency_assets.universe.starter import starter_list
from resources.storage.home import Home
from resources.storage.layout import SETTINGS_FILE, locate


def init_home(path: Path | None, mode: Mode, answers: Answers) -> None:
    root, candidates, model = locate(path), starter_list(), answers.llm_model
    if mode != "paper" and answers != Answers(llm_base_url=answers.llm_base_url, llm_model=model):
        raise AgencyError("A replay home takes only --llm-base-url and --llm-model. The other options are for paper.")
    had_demo = (root / SETTINGS_FILE).exists()
    home = Home.create(root, mode, Policy(candidates=candidates, models=one_server(answers.llm_base_url, model)))
    say(f"Made a {mode} home at {home.root}{', in place of the demo' * had_demo}.")
    say(f"Its policy is in {home.policy_folder}, with {len(candidates.reviews)} model-labelled reviews to start from.")
    if model:
        paper = " A paper home plans with it only once you set allow_single_family: true in models.yaml."
        say(f"{model} holds every seat, so its decisions are labelled single-family.{paper * (mode == 'paper')}")
    if mode == "paper":
        from agency_assets.cli.paper_setup import set_up

        set_up(home, answers)
        return
    say("Next: agency import FOLDER. Or set ALPACA_API_KEY and ALPACA_SECRET_KEY, put your name and e-mail address")
    say(f"under sec_contact in {home.root / 'providers.yaml'}, which the SEC asks for, and run agency sync.")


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
