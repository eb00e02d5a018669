"""An OpenAI-compatible server on loopback. Unless told to misbehave, it cites what it was shown and says buy."""

import json
import re
import time
from typing import NamedTuple

from agency_assets.core.policy.models import ROLES, ModelPin, ModelPolicy
from resources.storage.policy_files import write_section
from tests.support.loopback import Loopback

HANG = object()
CLAIMS = (
    "The price has held above its longer averages, which shows that buyers have stayed in control through pullbacks.",
    "Momentum is firm without being stretched, so there is room for the move to go on over the coming sessions.",
    "The newest headline fits the trend and gives no reason to expect a sudden reversal in demand.",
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

    def number(self, field):
        return float(re.search(rf"\b{field}=(\S+)", self.prompt)[1])

    @property
    def headline(self):
        found = re.search(r"^d1 (.*)$", self.prompt, re.MULTILINE)
        return found and json.loads(found[1])


def good_reply(request):
    buy = {"signal": "buy", "confidence": 0.85}
    if request.kind == "Vote":
        return buy | {"claim": CLAIMS[0], "source": "rsi_14", "value": request.number("rsi_14")}
    if request.kind == "Mood":
        return {"label": "positive", "score": 0.4, "spans": [{"source": "d1", "quote": request.headline}]}
    if request.kind == "Ruling":
        return {"flag": "pass", "explanation": "The arguments follow from their sources."}
    cited = [(field, request.number(field)) for field in ("sma_200", "rsi_14")]
    cited += [("d1", request.headline[:60])] if request.headline else []
    points = [
        {"claim": claim, "source": source, "evidence": evidence}
        for claim, (source, evidence) in zip(CLAIMS, cited, strict=False)
    ]
    return buy | {"points": points, "extreme_risk": False, "ethics_flag": False}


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
