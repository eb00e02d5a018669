"""The threads that `agency up` runs beside Dagster. They outlive any error, and Dagster's death."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Level
from agency_assets.operations import telegram_commands
from agency_assets.operations.alerts import alert, follow
from agency_assets.operations.card_charts import send_chart_soon
from agency_assets.operations.health import health, write_heartbeat
from agency_assets.operations.notifications import (
    AppriseChannel,
    Channel,
    Message,
    TelegramChannel,
    UndeliveredError,
    deliver_new,
)
from agency_assets.operations.open_alerts import OpenAlert
from agency_assets.operations.round_problems import CHANNEL, LISTENER, STOPPED
from agency_assets.operations.ticks import recorded
from resources.messaging.addresses import ping
from resources.messaging.telegram import LONG_POLL_SECONDS, Json, Telegram
from resources.runtime import clock, heartbeat
from resources.runtime.logs import log
from resources.runtime.secrets import files_with_a_secret
from resources.storage.home import Home

Round = Callable[[], None]
_SECONDS_AFTER_AN_ERROR, _SECONDS_BETWEEN_WATCHES, _SECONDS_BETWEEN_SCANS = 3, 60, 3600


def bot_of(home: Home) -> Telegram | None:
    if home.mode != "paper":
        return None
    token, url = home.secrets.get("telegram_token"), home.provider_settings(with_ranges=False).telegram_url
    return Telegram(url, token) if token and url and home.operations().telegram_chat_id else None


def channels_of(home: Home) -> list[Channel]:
    addresses = (home.secrets.get("alert_addresses") or "").split()
    channels: list[Channel] = [AppriseChannel(number, address) for number, address in enumerate(addresses, 1)]
    if bot := bot_of(home):
        chat = home.operations().telegram_chat_id
        channels.insert(0, TelegramChannel(home.ledger, bot, chat, partial(send_chart_soon, home, bot, chat)))
    return channels


def start_threads(home: Home, stopping: threading.Event) -> None:
    threads: list[tuple[Callable[[Home], Round], float]] = [(watchdog, _SECONDS_BETWEEN_WATCHES)]
    if home.mode == "paper":
        threads += [
            *((partial(notifier, number), 0.5) for number in range(len(channels_of(home)))),
            *[(telegram_listener, 0.0)] * (bot_of(home) is not None),
            (leak_scanner, _SECONDS_BETWEEN_SCANS),
        ]
    for make_round, seconds in threads:
        # Each has its own connection to the ledger.
        own = make_round(Home(home.root))
        threading.Thread(target=repeat, args=(home.root, own, seconds, stopping), daemon=True).start()


def repeat(root: Path, one_round: Round, seconds: float, stopping: threading.Event) -> None:
    last_problem = None
    while not stopping.is_set():
        try:
            one_round()
            last_problem = None
        except Exception as error:
            if (problem := f"{type(error).__name__}: {error}") != last_problem:
                log(root, "attendant_failed", "error", problem=(last_problem := problem))
            stopping.wait(_SECONDS_AFTER_AN_ERROR)
        stopping.wait(seconds)


def notifier(number: int, home: Home) -> Round:
    channel = channels_of(home)[number]

    def notify() -> None:
        with recorded(home, f"{CHANNEL}{channel.name}"):
            deliver_new(home.ledger, home.operations, channel)

    return notify


def telegram_listener(home: Home, wait_seconds: int = LONG_POLL_SECONDS) -> Round:
    bot, operations, handled = bot_of(home), home.operations(), list[Json]()

    def listen() -> None:
        nonlocal operations
        if bot is None:
            return
        with recorded(home, LISTENER):
            fresh = bot.updates(handled, wait_seconds)
        handled.clear()
        with suppress(AgencyError):  # A file that is being edited must not swallow a /halt.
            operations = home.operations()
        for update in fresh:
            handled.append(update)
            telegram_commands.handle(home, bot, operations, update)

    return listen


def watchdog(home: Home) -> Round:
    """Pings the outside monitor, and sends directly what no sensor can put in the ledger."""
    started, channels = clock.now(), channels_of(home)
    told = {channel.name: dict[str, OpenAlert]() for channel in channels}

    def send(channel: Channel, _key: str, text: str, is_alert: bool) -> None:
        channel.deliver(Message("🚨 " * is_alert + text))

    def watch() -> None:
        found = health(home)
        if home.mode == "paper":
            write_heartbeat(home, found)
            if found.beats and (url := home.secrets.get("heartbeat_url")):
                ping(url)
            is_starting = (clock.now() - started).total_seconds() < heartbeat.STALE_AFTER_SECONDS
            own = [one for one in found.problems if one.is_told_directly and not (is_starting and one.key == STOPPED)]
            found = replace(found, problems=own)
        for channel in channels:
            with suppress(UndeliveredError):
                follow(found, told[channel.name], partial(send, channel))

    return watch


def leak_scanner(home: Home) -> Round:
    scanned_at = 0.0

    def scan() -> None:
        nonlocal scanned_at
        since, scanned_at = scanned_at, time.time()
        for path in files_with_a_secret(home.root, home.secrets, since):
            name = path.relative_to(home.root)
            home.kill_switch.trip(f"a secret is in {name}", Level.FROZEN)
            advice = "Replace that key, run agency setup, remove it from the file, and then agency resume."
            alert(home, f"leak/{name}/{clock.today()}", f"A secret is in {name}, so the home is frozen. {advice}")

    return scan
