"""Takes presses and commands from Telegram. Anyone in a group can press, so each is checked for who and where."""

import sqlite3
from contextlib import suppress

from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Level, Operations
from agency_assets.operations import controls
from agency_assets.operations.health import health
from agency_assets.operations.notifications import parts_of
from resources.messaging.telegram import Json, Telegram, TelegramError
from resources.runtime.logs import log
from resources.storage.home import Home

TEST_PRESS = "test"
_HELP = "I answer /status, /halt, /freeze and /again TICKER. To resume, run agency resume on the machine."


def handle(home: Home, bot: Telegram, operations: Operations, update: Json) -> None:
    """A reply that fails undoes nothing."""
    press = update.get("callback_query")
    message = (press or update).get("message") or {}
    sender, chat = ((press or message).get("from") or {}).get("id"), (message.get("chat") or {}).get("id")
    if (sender, chat) != (operations.telegram_user_id, operations.telegram_chat_id):
        log(home.root, "stranger_ignored", "warning", sender=sender, chat=chat)
        if press:
            with suppress(TelegramError):
                bot.acknowledge(press["id"], "Only the operator can answer.")
        return
    by = f"telegram:{sender}"
    try:
        reply = _pressed(home, press.get("data") or "", by) if press else _typed(home, message.get("text") or "", by)
    except (AgencyError, sqlite3.Error, OSError) as error:
        reply = f"That did not work: {error}"
    with suppress(TelegramError):
        if press:
            bot.acknowledge(press["id"], reply)
        elif reply:
            for part in parts_of(reply):
                bot.send(operations.telegram_chat_id, part)


def _pressed(home: Home, reference: str, by: str) -> str:
    action, _, subject = reference.partition(":")
    if action in ("approve", "reject"):
        return controls.answer(home, subject, by, approves=action == "approve")[1]
    if action == "again":
        return controls.ask_again(home, subject)
    return "That works. Nothing was ordered." if action == TEST_PRESS else "That button is not one of mine."


def _typed(home: Home, text: str, by: str) -> str:
    command, _, rest = text.strip().partition(" ")
    match command.partition("@")[0].lower():
        case "/status":
            return "\n".join(controls.situation(home, health(home)))
        case "/halt":
            return controls.stop(home.root, Level.HALTED, by, rest)
        case "/freeze":
            return controls.stop(home.root, Level.FROZEN, by, rest)
        case "/again" if rest:
            return controls.ask_again(home, rest)
    return _HELP if command.startswith("/") else ""
