"""Telegram's Bot API on a loopback port, with its limits: presses that lapse, one poller, and 429."""

import io
import json
import threading
import time
from contextlib import suppress
from email import message_from_bytes

from PIL import Image

from tests.support.loopback import Loopback

TOKEN = "123456:telegram-token-789"
CHAT, OPERATOR = -1001, 42
_PRESS_LASTS_SECONDS = 150


class _RefusalError(Exception):
    pass


def _length(text):
    return len(text.encode("utf-16-le")) // 2


def _fields(content_type, body):
    if not content_type.startswith("multipart/form-data"):
        return json.loads(body)
    parts = message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body).get_payload()
    found = {part.get_param("name", header="content-disposition"): part.get_payload(decode=True) for part in parts}
    return {name: value if name == "photo" else value.decode() for name, value in found.items()}


class FakeTelegram(Loopback):
    """`faults` maps a method to the statuses that its next calls get."""

    def __init__(self):
        self.messages, self.acknowledged, self.faults, self.photos = [], [], {}, []
        self._updates, self._next_id, self._pollers, self._news = [], 500, 0, threading.Condition()
        super().__init__()

    def _push(self, **update):
        with self._news:
            self._next_id += 1
            self._updates.append((time.monotonic(), {"update_id": self._next_id, **update}))
            self._news.notify_all()

    def type(self, text, user=OPERATOR, chat=CHAT):
        self._push(message={"text": text, "from": {"id": user}, "chat": {"id": chat}})

    def press(self, reference, user=OPERATOR, chat=CHAT):
        press = {"id": str(self._next_id), "data": reference, "from": {"id": user}, "message": {"chat": {"id": chat}}}
        for number, message in enumerate(self.messages, 1):
            if f'"{reference}"' in json.dumps(message["reply_markup"]):
                press["message"]["message_id"] = number
        self._push(callback_query=press)

    def buttons(self, label):
        """What each button with that label sends, among those that are still shown."""
        rows = [row for message in self.messages for row in message["reply_markup"]["inline_keyboard"]]
        return [button["callback_data"] for row in rows for button in row if button["text"] == label]

    def texts(self, part=""):
        return [message["text"] for message in self.messages if part in message["text"]]

    def _serve(self, handler):
        request = _fields(handler.headers["Content-Type"], handler.rfile.read(int(handler.headers["Content-Length"])))
        _, bot, method = handler.path.split("/")
        try:
            if bot != f"bot{TOKEN}":
                raise _RefusalError(401, "Unauthorized")
            if self.faults.get(method):
                raise _RefusalError(self.faults[method].pop(0), f"Could not serve {handler.path}")
            status, reply = 200, {"ok": True, "result": getattr(self, f"_{method.lower()}")(request)}
        except _RefusalError as refusal:
            status, description = refusal.args
            reply = {"ok": False, "error_code": status, "description": description}
            reply |= {"parameters": {"retry_after": 0.01}} if status == 429 else {}
        body = json.dumps(reply).encode()
        with suppress(OSError):
            handler.send_response(status)
            handler.send_header("Content-Length", str(len(body)))
            handler.end_headers()
            handler.wfile.write(body)

    def _getme(self, _):
        return {"username": "agency_test_bot"}

    def _check(self, request):
        rows = request["reply_markup"]["inline_keyboard"]
        if not 0 < _length(request["text"]) <= 4096:
            raise _RefusalError(400, "Bad Request: message is too long")
        if any(len(button["callback_data"].encode()) > 64 for row in rows for button in row):
            raise _RefusalError(400, "Bad Request: BUTTON_DATA_INVALID")

    def _sendmessage(self, request):
        self._check(request)
        self.messages.append(request)
        return {"message_id": len(self.messages)}

    def _sendphoto(self, request):
        if _length(request.get("caption", "")) > 1024:
            raise _RefusalError(400, "Bad Request: message caption is too long")
        try:
            size = Image.open(io.BytesIO(request["photo"])).convert("RGB").size
        except OSError:
            raise _RefusalError(400, "Bad Request: IMAGE_PROCESS_FAILED") from None
        if len(request["photo"]) > 10 * 2**20 or sum(size) > 10_000 or max(size) > 20 * min(size):
            raise _RefusalError(400, "Bad Request: PHOTO_INVALID_DIMENSIONS")
        if not 0 < (card := json.loads(request["reply_parameters"])["message_id"]) <= len(self.messages):
            raise _RefusalError(400, "Bad Request: message to be replied not found")
        self.photos.append(request | {"under": self.messages[card - 1]["text"]})
        return {"message_id": 1_000_000 + len(self.photos)}

    def _editmessagetext(self, request):
        self._check(request)
        self.messages[request["message_id"] - 1] = request
        return True

    def _answercallbackquery(self, request):
        if len(request["text"]) > 200:
            raise _RefusalError(400, "Bad Request: MESSAGE_TOO_LONG")
        self.acknowledged.append(request["text"])
        return True

    def _getupdates(self, request):
        with self._news:
            self._pollers += 1
            mine = self._pollers
            self._news.notify_all()
            self._updates = [
                (at, update)
                for at, update in self._updates
                if update["update_id"] >= request.get("offset", 0)
                and ("message" in update or time.monotonic() - at < _PRESS_LASTS_SECONDS)
            ]
            self._news.wait_for(lambda: self._updates or self._pollers != mine, min(request["timeout"], 2))
            if self._pollers != mine:
                raise _RefusalError(409, "Conflict: terminated by other getUpdates request")
            return [update for _, update in self._updates[:100]]
