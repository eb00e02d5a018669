"""`agency init` and `agency setup`."""

from pathlib import Path

from agency_assets.cli.commands.setup import Answers
from agency_assets.cli.council_setup import is_about_council_only, one_server, set_up_council
from agency_assets.cli.terminal import is_at_terminal, say
from agency_assets.core.errors import AgencyError
from agency_assets.core.gates import Mode
from agency_assets.core.policy.bundle import Policy
from agency_assets.universe.starter import starter_list
from resources.storage.home import Home
from resources.storage.layout import SETTINGS_FILE, locate


def init_home(path: Path | None, mode: Mode, answers: Answers) -> None:
    root, candidates = locate(path), starter_list()
    if mode != "paper":
        _require_council_options(mode, answers)
    if answers.llm_base_url or answers.llm_model:
        one_server(answers.llm_base_url, answers.llm_model)  # A slip in them leaves no home behind.
    had_demo = (root / SETTINGS_FILE).exists()
    home = Home.create(root, mode, Policy(candidates=candidates))
    say(f"Made a {mode} home at {home.root}{', in place of the demo' * had_demo}.")
    say(f"Its policy is in {home.policy_folder}, with {len(candidates.reviews)} model-labelled reviews to start from.")
    if mode == "paper":
        from agency_assets.cli.paper_setup import set_up

        set_up(home, answers)
        return
    set_up_council(home, answers, may_ask=is_at_terminal())
    say("Next: agency import FOLDER. Or set ALPACA_API_KEY and ALPACA_SECRET_KEY, put your name and e-mail address")
    say(f"under sec_contact in {home.root / 'providers.yaml'}, which the SEC asks for, and run agency sync.")


def change_home(home: Home, answers: Answers) -> None:
    if home.mode == "paper":
        from agency_assets.cli.paper_setup import set_up

        set_up(home, answers)
        return
    _require_council_options(home.mode, answers)
    if answers == Answers():
        raise AgencyError(f"A {home.mode} home has only its council to set up: agency setup --council llm")
    set_up_council(home, answers, may_ask=is_at_terminal())


def _require_council_options(mode: Mode, answers: Answers) -> None:
    if not is_about_council_only(answers):
        raise AgencyError(
            f"A {mode} home takes only --council, --llm-base-url, --llm-model and --daily-budget. "
            "The other options are for paper: agency init --mode paper"
        )
