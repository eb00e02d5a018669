"""Takes presses and commands from Telegram. Anyone in a group can press, so each is checked for who and where."""

import sqlite3
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from agency_assets.core.errors import AgencyError
from agency_assets.core.operations import Level, Operations
from agency_assets.operations import controls, sale_question, telegram_answers
from agency_assets.operations.health import health
from agency_assets.operations.notifications import parts_of
from resources.messaging.telegram import Buttons, Json, Telegram, TelegramError
from resources.runtime import clock
from resources.runtime.logs import log
from resources.storage.home import Home

TEST_PRESS = "test"
_HELP = """/status: the health, and what waits for you
/positions: each position and its result
/profit: the result so far
/why TICKER: why it was bought, or not
/sell TICKER: close a position, after one more question
/again TICKER: price a missed card afresh
/away DATE: no cards through that day; /away back ends that
/halt: stop analysis and entries
/freeze: send nothing more to the broker
To resume, run agency resume on the machine."""


class Reply(NamedTuple):
    text: str
    buttons: Buttons = ()
    replaces_question: bool = False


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
    by = f"the operator in Telegram (user {sender})"
    try:
        reply = _pressed(home, press.get("data") or "", by) if press else _typed(home, message.get("text") or "", by)
    except (AgencyError, sqlite3.Error, OSError) as error:
        reply = Reply(f"That did not work: {error}")
    if press:
        with suppress(TelegramError):
            bot.acknowledge(press["id"], reply.text)
    with suppress(TelegramError):
        if reply.replaces_question and (question := message.get("message_id")):
            bot.edit(operations.telegram_chat_id, question, parts_of(reply.text)[-1])
        elif reply.text and not press:
            for part in parts_of(reply.text):
                bot.send(operations.telegram_chat_id, part, reply.buttons)


def _pressed(home: Home, reference: str, by: str) -> Reply:
    action, _, subject = reference.partition(":")
    if action in ("approve", "reject"):
        return Reply(controls.answer(home, subject, by, approves=action == "approve")[1])
    if action == "again":
        return Reply(controls.ask_again(home, subject))
    if action in ("sell", "keep"):
        return _answer_sale(home, subject, by, sells=action == "sell")
    return Reply("That works. Nothing was ordered." if action == TEST_PRESS else "That button is not one of mine.")


def _answer_sale(home: Home, question_id: str, by: str, *, sells: bool) -> Reply:
    try:
        text = sale_question.answer(home, question_id, by, sells=sells)
    except AgencyError as error:
        text = f"That did not work: {error}"
    return Reply(text or "That question is no longer open.", replaces_question=text is not None)


def _typed(home: Home, text: str, by: str) -> Reply:
    command, _, rest = " ".join(text.split()).partition(" ")
    command = command.partition("@")[0].lower()
    if command == "/sell" and rest:
        question_id, question = sale_question.ask(home, rest)
        return Reply(question, [("Sell", f"sell:{question_id}"), ("Keep", f"keep:{question_id}")])
    return Reply(_obey(home, command, rest, by))


def _obey(home: Home, command: str, rest: str, by: str) -> str:
    match command:
        case "/status":
            return "\n".join(controls.situation(home, health(home)))
        case "/positions":
            return telegram_answers.positions(home)
        case "/profit":
            return telegram_answers.profit(home)
        case "/halt":
            return controls.stop(home.root, Level.HALTED, by, rest)
        case "/freeze":
            return controls.stop(home.root, Level.FROZEN, by, rest)
        case "/why" | "/sell" | "/again" if not rest:
            return f"Add the ticker, as in: {command} NVDA"
        case "/why":
            return telegram_answers.why(home, rest)
        case "/again":
            return controls.ask_again(home, rest)
        case "/away":
            return _away(home, rest, by)
    return _HELP if command.startswith("/") else ""


def _away(home: Home, rest: str, by: str) -> str:
    try:
        until = None if rest.lower() == "back" else date.fromisoformat(rest)
    except ValueError:
        return f"Add your last day away, as in: /away {clock.today()}\nTo get cards again: /away back"
    return controls.go_away(home, until, by)
