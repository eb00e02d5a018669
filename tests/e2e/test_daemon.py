"""`agency up` as the operator runs it: Dagster's daemon, its sensors and jobs, and the Telegram listener."""

import json
import re

import psutil

from agency_assets.core.records import Mark, Position
from resources.runtime import heartbeat
from tests.support.desk_client import DeskClient
from tests.support.fake_providers import KEYS
from tests.support.fake_telegram import TOKEN
from tests.support.homes import sql
from tests.support.paper_world import TUESDAY, WEDNESDAY, PaperWorld, wait_for


def test_a_day_from_plan_to_tax_line(tmp_path):
    with PaperWorld(tmp_path) as world:
        world.run(*world.init_arguments)
        home, alpaca, telegram = world.connect(monitor_seconds=5), world.alpaca, world.telegram
        world.set_time(TUESDAY, "10:00")
        with world.up(**KEYS) as up:
            reference = wait_for("a card", lambda: telegram.buttons("Approve"), 240)[0]
            assert alpaca.orders == []
            wait_for("a good health", lambda: "Healthy" in heartbeat.read(home.root))
            assert json.loads(world.run("status", "--json"))["is_running"]
            login, key = re.search(r"http\S+/login\?key=(\S+)", (tmp_path / "up.log").read_text()).group(0, 1)
            assert ">Approve<" in DeskClient(login).log_in().text("/")
            assert world.files_with(key) == [str(tmp_path / "up.log")]
            inherited = [value for child in psutil.Process(up.pid).children() for value in child.environ().values()]
            assert inherited
            assert not {*KEYS.values(), key} & set(inherited)

            # The first try fails with an error that repeats the keys.
            alpaca.fail("GET /v2/assets/", 500)
            telegram.faults["answerCallbackQuery"] = [500]
            telegram.press(reference)
            telegram.press(reference)
            wait_for("the fill", lambda: telegram.texts("Bought"))
            [held] = home.ledger.still_open(Position)
            [bracket] = [order for order in alpaca.orders if order.side == "buy"]
            assert (bracket.order_class, alpaca.positions) == ("bracket", {held.ticker: held.qty})

            alpaca.set_price(held.ticker, round(held.entry_price + 2.1 * held.atr_at_entry, 2))
            world.set_time(TUESDAY, "15:35")
            wait_for("the ratchet", lambda: home.ledger.still_open(Position)[0].stop_price >= held.entry_price)
            [stop] = [order for order in alpaca.working() if order.type == "stop"]
            assert stop.price >= held.entry_price

            world.run("universe", "exclude", held.ticker, "--reason", "It has begun to sell arms.", "--yes")
            wait_for("the exit", lambda: telegram.texts("ethics exclusion."))
            assert not any(alpaca.positions.values())
            assert alpaca.working() == []

            world.set_time(TUESDAY, "16:30")
            wait_for("the report", lambda: telegram.texts(f"Close of {TUESDAY}"))
            taxed = wait_for("the tax line", lambda: sql(home, "select ticker from tax_report where kind = 'sell'"))
            assert taxed == [(held.ticker,)]
            assert wait_for("the trade", lambda: sql(home, "select exit_reason from trades")) == [("ETHICS_EXCLUSION",)]
        assert home.ledger.last(Mark).agrees_with_broker
        # It was started after the plan was due. The one failed order wakes nobody.
        assert ["There is no plan" in text for text in telegram.texts("🚨")] == [True]
        assert world.files_with(*KEYS.values(), TOKEN, home.secrets.get("signing_secret")) == []
        logged = [json.loads(line) for line in (home.root / "logs" / f"{TUESDAY}.jsonl").read_text().splitlines()]
        assert {"approved", "recorded"} <= {line["event"] for line in logged if line["trace_id"] == held.trace_id}
        world.set_time(WEDNESDAY, "07:00")
        assert "reproduce" in world.run("verify")
