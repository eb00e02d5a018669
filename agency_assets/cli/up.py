"""`agency up`."""

from agency_assets.cli.terminal import say
from agency_assets.desk.server import serving
from agency_assets.operations.background_threads import bot_of
from agency_assets.operations.supervision import claiming, supervise
from resources.storage.home import Home
from sensors.catch_up import catching_up


def run_up(home: Home, host: str, port: int) -> None:
    with claiming(home, port) as claim, serving(home, host, port + 1, port) as login:
        say(f"The desk, with its login: {login}", "bold")
        say(f"Dagit is starting at http://127.0.0.1:{port}. Stop it with Ctrl-C.")
        if home.mode == "paper":
            where = "Telegram" if bot_of(home) else "the desk and agency approvals, as no Telegram bot is paired"
            say(f"Trading on the {home.operations().broker} broker. Cards go to {where}.")
        with catching_up(home, port, claim.stopping):
            supervise(home, host, port, claim, lambda name: say(f"{name} has stopped, and is started again.", "red"))
