"""The threads that `agency up` runs beside Dagster in a paper home. They outlive any error, and Dagster's death."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Level
from agency_assets.operations import telegram_commands
from agency_assets.operations.alerts import alert
from agency_assets.operations.notifications import (
    AppriseChannel,
    Channel,
    Message,
    TelegramChannel,
    UndeliveredError,
    deliver_new,
)
from resources.messaging.addresses import ping
from resources.messaging.telegram import Json, Telegram, TelegramError
from resources.runtime import clock, heartbeat
from resources.runtime.logs import log
from resources.runtime.secrets import files_with_a_secret
from resources.storage.home import Home

Round = Callable[[], None]
_SECONDS_AFTER_AN_ERROR, _SECONDS_BETWEEN_WATCHES, _SECONDS_BETWEEN_SCANS = 3, 60, 3600


def bot_of(home: Home) -> Telegram | None:
    token, url = home.secrets.get("telegram_token"), home.provider_settings().telegram_url
    return Telegram(url, token) if token and url and home.operations().telegram_chat_id else None


def channels_of(home: Home) -> list[Channel]:
    addresses = (home.secrets.get("alert_addresses") or "").split()
    channels: list[Channel] = [AppriseChannel(number, address) for number, address in enumerate(addresses, 1)]
    if bot := bot_of(home):
        channels.insert(0, TelegramChannel(home.ledger, bot, home.operations().telegram_chat_id))
    return channels


def start_threads(home: Home, stopping: threading.Event) -> None:
    threads: list[tuple[Callable[[Home], Round], float]] = [
        *((partial(notifier, number), 0.5) for number in range(len(channels_of(home)))),
        *[(telegram_listener, 0.0)] * (bot_of(home) is not None),
        (watchdog, _SECONDS_BETWEEN_WATCHES),
        (leak_scanner, _SECONDS_BETWEEN_SCANS),
    ]
    for make_round, seconds in threads:
        # Each has its own connection to the ledger.
        own = make_round(Home(home.root))
        threading.Thread(target=_repeat, args=(home.root, own, seconds, stopping), daemon=True).start()


def _repeat(root: Path, one_round: Round, seconds: float, stopping: threading.Event) -> None:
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
    return partial(deliver_new, home.ledger, home.operations, channels_of(home)[number])


def telegram_listener(home: Home) -> Round:
    bot, operations, handled = bot_of(home), home.operations(), list[Json]()

    def listen() -> None:
        nonlocal operations
        if bot is None:
            return
        try:
            fresh = bot.updates(after=handled)
        except TelegramError as error:
            if error.status in (401, 409):
                alert(home, f"telegram/{error.status}/{clock.today()}", f"Button presses may be lost. {error}.")
            raise
        handled.clear()
        with suppress(AgencyError):  # A file that is being edited must not swallow a /halt.
            operations = home.operations()
        for update in fresh:
            handled.append(update)
            telegram_commands.handle(home, bot, operations, update)

    return listen


def watchdog(home: Home) -> Round:
    """Sends its alert directly, since the ledger may be what has failed."""
    started, told, channels = time.time(), set[str](), channels_of(home)

    def watch() -> None:
        if heartbeat.is_alive(home.root):
            told.clear()
            if url := home.secrets.get("heartbeat_url"):
                ping(url)
        elif time.time() - started >= heartbeat.STALE_AFTER_SECONDS:
            text = "🚨 The position monitor has stopped. The broker's stops stay in place. Look at agency up's output."
            for channel in (channel for channel in channels if channel.name not in told):
                with suppress(UndeliveredError):
                    channel.deliver(Message(text))
                    told.add(channel.name)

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
