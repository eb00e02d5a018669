"""Telegram's Bot API. Messages have no markup, so nothing in them needs escaping."""

from collections.abc import Sequence
from typing import Any

import requests

from resources.secrets import redacted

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


class Telegram:
    def __init__(self, url: str, token: str) -> None:
        self._url, self._session = f"{url}/bot{token}", requests.Session()

    def _call(self, method: str, **parameters: Any) -> Any:
        seconds = _TIMEOUT_SECONDS + parameters.get("timeout", 0)
        try:
            response = self._session.post(
                f"{self._url}/{method}", json=parameters, timeout=seconds, allow_redirects=False
            )
            reply = response.json()
            if reply["ok"]:
                return reply["result"]
        except (requests.RequestException, LookupError, TypeError):
            # The library's message would quote the address, and the token is in it.
            raise TelegramError("Telegram did not answer") from None
        status, wait = response.status_code, (reply.get("parameters") or {}).get("retry_after", 0)
        raise TelegramError(
            f"Telegram answered {status}: {_ADVICE.get(status) or reply.get('description')}", status, wait
        )

    def bot_name(self) -> str:
        return str(self._call("getMe")["username"])

    def send(self, chat_id: int, text: str, buttons: Buttons = ()) -> int:
        """Returns the message's id."""
        return int(self._call("sendMessage", chat_id=chat_id, **_content(text, buttons))["message_id"])

    def edit(self, chat_id: int, message_id: int, text: str, buttons: Buttons = ()) -> None:
        self._call("editMessageText", chat_id=chat_id, message_id=message_id, **_content(text, buttons))

    def updates(self, after: list[Json], wait_seconds: int = LONG_POLL_SECONDS) -> list[Json]:
        """Confirms the last batch. No older id is kept, since after an idle week ids start anew."""
        offset = {"offset": after[-1]["update_id"] + 1} if after else {}
        kinds = ["message", "callback_query"]
        return list(self._call("getUpdates", timeout=wait_seconds, allowed_updates=kinds, **offset))

    def acknowledge(self, press_id: str, text: str) -> None:
        self._call("answerCallbackQuery", callback_query_id=press_id, text=text[:_LONGEST_ACKNOWLEDGEMENT])


def _content(text: str, buttons: Buttons) -> Json:
    row = [{"text": label, "callback_data": reference} for label, reference in buttons]
    keyboard = {"inline_keyboard": [row] if row else []}
    return {"text": text, "reply_markup": keyboard, "link_preview_options": {"is_disabled": True}}
