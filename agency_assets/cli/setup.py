"""Making a home, and opening it in Dagit."""

import os
import re
import signal
import sys
from ipaddress import ip_address
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from agency_assets.cli.terminal import say
from agency_assets.core.errors import AgencyError
from agency_assets.core.gates import Mode
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.models import ROLES, ModelPin, ModelPolicy, Role
from agency_assets.universe.starter import starter_list
from resources.home import SETTINGS_FILE, Home, locate


def init_home(path: Path | None, mode: Mode, llm_base_url: str | None, llm_model: str | None) -> None:
    root, candidates = locate(path), starter_list()
    had_demo = (root / SETTINGS_FILE).exists()
    home = Home.create(root, mode, Policy(candidates=candidates, models=_one_server(llm_base_url, llm_model)))
    say(f"Made a {mode} home at {home.root}{', in place of the demo' * had_demo}.")
    say(f"Its policy is in {home.policy_folder}, with {len(candidates.reviews)} model-labelled reviews to start from.")
    if llm_model:
        paper = " A paper home plans with it only once you set allow_single_family: true in models.yaml." * (
            mode == "paper"
        )
        say(f"{llm_model} holds every seat, so its decisions are labelled single-family.{paper}")
    if mode == "paper":
        say("A paper home makes plans, but this release connects to no broker and sends no order.")
    say("Next: agency import FOLDER. Or set ALPACA_API_KEY and ALPACA_SECRET_KEY, put your name and e-mail address")
    say(f"under sec_contact in {home.root / 'providers.yaml'}, which the SEC asks for, and run agency sync.")


def _one_server(url: str | None, model: str | None) -> ModelPolicy:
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


def start_dagit(home: Home, port: int) -> None:
    say(f"Dagit is starting at http://127.0.0.1:{port}. Stop it with Ctrl-C.")
    environment = os.environ | {"AGENCY_HOME": str(home.root), "DAGSTER_HOME": str(home.dagster_folder)}
    options = ["--module-name", "agency_assets.definitions", "--host", "127.0.0.1", "--port", str(port)]
    # A background job inherits "ignore" for this signal, and Dagster would then ignore kill as well.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.chdir(home.dagster_folder)
    command = [sys.executable, "-W", "ignore", "-m", "dagster", "dev", *options, "--log-level", "warning"]
    os.execve(sys.executable, command, environment)
