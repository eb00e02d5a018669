"""Making a home, and opening it in Dagit."""

import os
import signal
import sys
from pathlib import Path

from agency_assets.cli.terminal import say
from agency_assets.core.gates import Mode
from agency_assets.core.policy.bundle import Policy
from agency_assets.universe.starter import starter_list
from resources.home import SETTINGS_FILE, Home, locate


def init_home(path: Path | None, mode: Mode) -> None:
    root, candidates = locate(path), starter_list()
    had_demo = (root / SETTINGS_FILE).exists()
    home = Home.create(root, mode, Policy(candidates=candidates))
    say(f"Made a {mode} home at {home.root}{', in place of the demo' * had_demo}.")
    say(f"Its policy is in {home.policy_folder}, with {len(candidates.reviews)} model-labelled reviews to start from.")
    if mode == "paper":
        say("A paper home makes plans, but this release connects to no broker and sends no order.")
    say("Next: agency import FOLDER; or set ALPACA_API_KEY and ALPACA_SECRET_KEY, and run agency sync.")


def start_dagit(home: Home, port: int) -> None:
    say(f"Dagit is starting at http://127.0.0.1:{port}. Stop it with Ctrl-C.")
    environment = os.environ | {"AGENCY_HOME": str(home.root), "DAGSTER_HOME": str(home.dagster_folder)}
    options = ["--module-name", "agency_assets.definitions", "--host", "127.0.0.1", "--port", str(port)]
    # A background job inherits "ignore" for this signal, and Dagster would then ignore kill as well.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.chdir(home.dagster_folder)
    command = [sys.executable, "-W", "ignore", "-m", "dagster", "dev", *options, "--log-level", "warning"]
    os.execve(sys.executable, command, environment)
