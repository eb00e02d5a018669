"""An OpenAI-compatible server on loopback. Unless told to misbehave, it cites what it was shown and says buy."""

import json
import re
import time
import zlib
from typing import NamedTuple

from agency_assets.core.policy.models import ROLES, ModelPin, ModelPolicy
from resources.storage.policy_files import write_section
from tests.support.loopback import Loopback
from tests.support.strict_schemas import parts, refusal

HANG = object()
CLAIMS = (
    "This reading suits a trade of a few sessions, and shows that buyers have stayed in control through pullbacks.",
    "It fits the rest of the picture, and gives no reason to expect a sudden reversal over the coming sessions.",
)


class Request(NamedTuple):
    body: dict
    authorization: str

    @property
    def kind(self):
        return self.body["response_format"]["json_schema"]["name"]

    @property
    def model(self):
        return self.body["model"]

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]

    @property
    def schema(self):
        return self.body.get("response_format", {}).get("json_schema", {}).get("schema")

    def choices(self, key):
        """What the schema lets a key of that name be."""
        return next(
            (part["properties"][key]["enum"] for part in parts(self.schema) if key in part.get("properties", {})), []
        )


def good_reply(request):
    """As many points as the schema allows. The seats cite different fields and documents, as real ones would."""
    buy = {"signal": "buy", "confidence": 0.8}
    if request.kind == "Mood":
        return {"spans": [{"source": "d1"}], "label": "positive", "score": 0.3}
    if request.kind == "Ruling":
        return {"explanation": "The arguments follow from their sources.", "flag": "pass"}
    sources = request.choices("source")
    documents = [source for source in sources if re.fullmatch(r"d\d+", source)]
    fields = [source for source in sources if source not in documents] or documents
    turn = zlib.crc32(request.prompt.encode())
    points = [{"source": fields[turn % len(fields)], "claim": CLAIMS[0]}]
    if request.kind == "Vote":
        return points[0] | buy
    others = documents or fields
    points.append({"source": others[turn // 7 % len(others)], "claim": CLAIMS[1]})
    return {"points": points} | buy | {"extreme_risk": False, "ethics_flag": False}


class FakeModels(Loopback):
    """`reply` gives a dict for JSON, a text, a (message, finish reason) pair, an HTTP status, or HANG."""

    def __init__(self, delay_seconds=0.0):
        self.reply, self.requests, self.delay_seconds = good_reply, [], delay_seconds
        self.usage = {"prompt_tokens": 500, "completion_tokens": 100, "total_tokens": 600}
        self.most_at_once, self._under_way, self.served_model = 0, [], None
        super().__init__()
        self.url += "/v1"

    def pin(self, name, **changes):
        prices = {"usd_per_million_input": 1.0, "usd_per_million_output": 5.0}
        return ModelPin(**{"name": f"openai/{name}", "family": name, "base_url": self.url} | prices | changes)

    def policy(self, **changes):
        """Each role has a model and family of its own name."""
        seated = {"models": {role: self.pin(role) for role in ROLES}, "seats": {role: role for role in ROLES}}
        return ModelPolicy(**seated | {"council": "llm", "backoff_seconds": 0, "retries": 1} | changes)

    def configure(self, home, **changes):
        write_section(home.policy_folder / "models.yaml", self.policy(**changes))

    def _answer(self, request):
        self.requests.append(request)
        if request.schema and (reason := refusal(request.schema)):
            return 400, {"error": {"message": f"Invalid schema: {reason}", "type": "invalid_request_error"}}
        self._under_way.append(request)
        self.most_at_once = max(self.most_at_once, len(self._under_way))
        time.sleep(self.delay_seconds)
        self._under_way.pop()
        reply = self.reply(request)
        if reply is HANG:
            self._released.wait(30)
            return None
        if isinstance(reply, int):
            return reply, {"error": {"message": f"Refused {request.authorization}", "type": "error", "code": None}}
        text = json.dumps(reply) if isinstance(reply, dict) else reply
        message, finish = reply if isinstance(reply, tuple) else ({"content": text}, "stop")
        choice = {"index": 0, "message": {"role": "assistant"} | message, "finish_reason": finish}
        about = {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 0,
            "model": self.served_model or request.model,
        }
        return 200, about | {"choices": [choice], "usage": self.usage}

    def _serve(self, handler):
        body = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
        if answer := self._answer(Request(body, handler.headers["Authorization"])):
            content = json.dumps(answer[1]).encode()
            handler.send_response(answer[0])
            handler.send_header("Content-Type", "application/json")
            handler.send_header("Content-Length", str(len(content)))
            handler.end_headers()
            handler.wfile.write(content)
