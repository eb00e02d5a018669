"""`agency init`."""

from pathlib import Path

from agency_assets.cli.commands.setup import Answers
from agency_assets.cli.one_server import one_server
from agency_assets.cli.terminal import say
from agency_assets.core.errors import AgencyError
from agency_assets.core.gates import Mode
from agency_assets.core.policy.bundle import Policy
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
