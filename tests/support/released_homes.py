"""The homes that a released commit wrote, and releases that have yet to come."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import time
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

from tests.support.alpaca_market import Order

CHECKOUT = Path(__file__).parents[2]
FORMAT_1 = CHECKOUT / "tests" / "upgrades" / "format-1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())
THURSDAY = date(2024, 3, 7)
_PLAIN = ("account_id", "account_number", "configuration", "positions", "prices", "spread", "delay", "renews_legs")


def unpack(name, folder):
    with tarfile.open(FORMAT_1 / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "home"


def revive(world):
    """Unpacks the paper home without opening it, and puts its services back as they were."""
    unpack("paper", world.folder)
    state = json.loads((FORMAT_1 / "alpaca.json").read_text())
    world.set_time(THURSDAY, "10:05")
    _restore(world.alpaca, state)
    world.telegram.messages[:] = state["telegram_messages"]
    own = dict.fromkeys(("alpaca_trading_url", "alpaca_data_url"), world.alpaca.url)
    world.providers.configure(world, telegram_url=world.telegram.url, **own)
    return world


def _restore(market, state):
    vars(market).update({name: state[name] for name in _PLAIN}, cash=Decimal(state["cash"]), _is_funded=True)
    market.highs = {
        (one, date.fromisoformat(day)): high for day, of in state["highs"].items() for one, high in of.items()
    }
    market.activities = [(datetime.fromisoformat(at), row) for at, row in state["activities"]]
    market._shares_on_offer, groups = state["shares_on_offer"], {}
    for row in state["orders"]:
        links = {"group": groups.setdefault(row["group"], []), "replaces": market._by_id.get(row["replaces"])}
        order = Order(
            **row | links | {"created_at": datetime.fromisoformat(row["created_at"])}, arrived=time.monotonic()
        )
        order.group.append(order)
        market._by_id[order.id] = order
    market.orders = list(market._by_id.values())


class LaterRelease:
    """A copy of the source with some edits, each a file, a pattern and its replacement."""

    def __init__(self, folder, *edits, environment=os.environ):
        for package in ("agency_assets", "resources", "sensors"):
            shutil.copytree(CHECKOUT / package, folder / package)
        for name, pattern, replacement in edits:
            text, count = re.subn(pattern, replacement, (folder / name).read_text(), count=1)
            assert count, f"{name} has no {pattern}"
            (folder / name).write_text(text)
        paths = filter(None, (str(folder), environment.get("PYTHONPATH")))
        self._folder, self._environment = folder, {**environment, "PYTHONPATH": os.pathsep.join(paths)}

    def run(self, *lines):
        """Commands and steps of the trading day, in one process. Gives what they printed."""
        command = [sys.executable, "-c", _RUN, *lines]
        done = subprocess.run(command, cwd=self._folder, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


_RUN = """
import shlex, sys
from agency_assets.cli.main import app
from agency_assets.execution.day import paper
from resources.storage import home, layout
for line in sys.argv[1:]:
    if "_" in line and " " not in line:
        paper.perform(home.Home(layout.locate()), line)
    else:
        app(shlex.split(line), standalone_mode=False)
"""
