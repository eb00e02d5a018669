"""Seconds from a press in Telegram to the order at the broker, through `agency up` and Dagster's daemon."""

import json
import random
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.support.homes import set_policy
from tests.support.paper_world import TICKERS, TUESDAY, PaperWorld, wait_for

PRESSES, TARGET_SECONDS = 12, 15


def main() -> None:
    waits, pauses = [], random.Random(0)
    with TemporaryDirectory() as folder, PaperWorld(Path(folder)) as world:
        world.run(*world.init_arguments)
        home = world.connect()
        # Small orders and a long shortlist, so that one day has enough cards.
        set_policy(home, "risk", max_position_pct=0.015, approval_valid_minutes=60)
        set_policy(home, "council", shortlist_size=len(TICKERS))
        world.set_time(TUESDAY, "10:00")
        with world.up():
            wait_for("a card", lambda: world.telegram.buttons("Approve"), 400)
            time.sleep(len(TICKERS))
            for count, reference in enumerate(world.telegram.buttons("Approve")[:PRESSES]):
                time.sleep(pauses.uniform(3, 8))  # So that presses fall anywhere between two sensor ticks.
                pressed = time.monotonic()
                world.telegram.press(reference)
                wait_for("the order", lambda count=count: len(_entries(world)) > count)
                waits.append(_entries(world)[count].arrived - pressed)
    p50, p95 = np.percentile(waits, [50, 95]).round(1)
    figures = {"presses": len(waits), "median_seconds": p50, "p95_seconds": p95, "target_seconds": TARGET_SECONDS}
    print(json.dumps(figures))


def _entries(world: PaperWorld) -> list:
    return [order for order in world.alpaca.orders if order.side == "buy"]


if __name__ == "__main__":
    main()
