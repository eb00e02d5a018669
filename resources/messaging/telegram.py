"""Telegram's Bot API. Messages have no markup, so nothing in them needs escaping."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import requests
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from resources.runtime.secrets import redacted

T = TypeVar("T")
Json = dict[str, Any]
Buttons = Sequence[tuple[str, str]]
"""Each with its label, and the short reference that a press sends back."""
LONG_POLL_SECONDS = 25
_TIMEOUT_SECONDS = 10
_LONGEST_ACKNOWLEDGEMENT = 200
_ADVICE = {401: "check the bot's token", 404: "check the bot's token", 409: "another program is polling this bot"}


class TelegramError(Exception):
    def __init__(self, message: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(redacted(message))
        self.status, self.retry_after = status, retry_after


class _Shape(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)


class _Refusal(_Shape):
    retry_after: float = Field(0, ge=0)


class _Sent(_Shape):
    message_id: int


class _Party(_Shape):
    id: int


class _Message(_Shape):
    chat: _Party
    message_id: int | None = None
    sender: _Party | None = Field(None, alias="from")
    text: str | None = None


class _Press(_Shape):
    id: str
    sender: _Party = Field(alias="from")
    message: _Message | None = None
    data: str | None = None


class _Update(_Shape):
    update_id: int
    message: _Message | None = None
    callback_query: _Press | None = None


def _updates(found: Any) -> list[Json]:
    """One that cannot be read keeps only its id, so that it is confirmed and blocks no other."""

    def read(update: Any) -> _Update:
        try:
            return _Update.model_validate(update)
        except ValidationError:
            return _Update(update_id=update["update_id"])

    return [read(update).model_dump(by_alias=True, exclude_none=True) for update in found]


class Telegram:
    def __init__(self, url: str, token: str) -> None:
        self._url, self._session = f"{url}/bot{token}", requests.Session()

    def _call(self, method: str, read: Callable[[Any], T], **parameters: Any) -> T:
        seconds = _TIMEOUT_SECONDS + parameters.get("timeout", 0)
        return self._post(self._session, method, read, json=parameters, timeout=seconds)

    def _post(self, session: requests.Session, method: str, read: Callable[[Any], T], **request: Any) -> T:
        try:
            response = session.post(f"{self._url}/{method}", allow_redirects=False, **request)
            reply = response.json()
            if reply["ok"]:
                return read(reply["result"])
            wait = _Refusal.model_validate(reply.get("parameters") or {}).retry_after
        except (requests.RequestException, LookupError, TypeError, ValueError, RecursionError):
            # The library's message would quote the address, and the token is in it.
            raise TelegramError("Telegram did not answer") from None
        status = response.status_code
        raise TelegramError(
            f"Telegram answered {status}: {_ADVICE.get(status) or reply.get('description')}", status, wait
        )

    def bot_name(self) -> str:
        return self._call("getMe", lambda bot: str(bot["username"]))

    def send(self, chat_id: int, text: str, buttons: Buttons = ()) -> int:
        """Returns the message's id."""
        sent = self._call("sendMessage", _Sent.model_validate, chat_id=chat_id, **_content(text, buttons))
        return sent.message_id

    def send_photo(self, chat_id: int, png: bytes, caption: str, reply_to: int) -> None:
        """Without a sound, and on a connection of its own, so that another thread may call it."""
        fields = {"chat_id": chat_id, "caption": caption, "disable_notification": "true"}
        fields["reply_parameters"] = json.dumps({"message_id": reply_to})
        with requests.Session() as session:
            files = {"photo": ("chart.png", png, "image/png")}
            self._post(session, "sendPhoto", bool, data=fields, files=files, timeout=_TIMEOUT_SECONDS)

    def edit(self, chat_id: int, message_id: int, text: str, buttons: Buttons = ()) -> None:
        self._call("editMessageText", bool, chat_id=chat_id, message_id=message_id, **_content(text, buttons))

    def updates(self, after: list[Json], wait_seconds: int = LONG_POLL_SECONDS) -> list[Json]:
        """Confirms the last batch. No older id is kept, since after an idle week ids start anew."""
        offset = {"offset": after[-1]["update_id"] + 1} if after else {}
        kinds = ["message", "callback_query"]
        return self._call("getUpdates", _updates, timeout=wait_seconds, allowed_updates=kinds, **offset)

    def acknowledge(self, press_id: str, text: str) -> None:
        self._call("answerCallbackQuery", bool, callback_query_id=press_id, text=text[:_LONGEST_ACKNOWLEDGEMENT])


def _content(text: str, buttons: Buttons) -> Json:
    row = [{"text": label, "callback_data": reference} for label, reference in buttons]
    keyboard = {"inline_keyboard": [row] if row else []}
    return {"text": text, "reply_markup": keyboard, "link_preview_options": {"is_disabled": True}}
