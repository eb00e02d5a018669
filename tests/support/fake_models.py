"""An OpenAI-compatible server on loopback. Unless told to misbehave, it cites what it was shown and says buy."""

import json
import math
import re
import threading
import time
import zlib
from typing import NamedTuple

from agency_assets.core.policy.models import ROLES, ModelPin, ModelPolicy
from resources.storage.policy_files import write_section
from tests.support.loopback import Loopback
from tests.support.strict_schemas import parts, refusal

HANG = object()
RULE = {"entry": "breakout", "level": 20, "trailing_stop_pct": 0.05, "take_profit_pct": None, "max_hold_sessions": None}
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


def _research_step(request, sources):
    keys = {key for part in parts(request.schema) for key in part.get("properties", {})}
    if not sources:
        return RULE if "entry" in keys else None
    more = {"backtest": "b1", "stance": "buy", "confidence": 0.8, "confidence_cut": 0.1}
    return {"points": [{"source": sources[0], "claim": CLAIMS[0]}]} | {key: more[key] for key in more if key in keys}


def good_reply(request):
    """As many points as the schema allows. The seats cite different fields and documents, as real ones would."""
    buy = {"signal": "buy", "confidence": 0.8}
    if request.kind == "Mood":
        return {"spans": [{"source": "d1"}], "label": "positive", "score": 0.3}
    if request.kind == "Ruling":
        return {"explanation": "The arguments follow from their sources.", "flag": "pass"}
    sources = request.choices("source")
    if request.kind == "Step":
        return {"next": _research_step(request, sources)}
    documents = [source for source in sources if re.fullmatch(r"d\d+", source)]
    fields = [source for source in sources if source not in documents] or documents
    turn = zlib.crc32(request.prompt.encode())
    points = [{"source": fields[turn % len(fields)], "claim": CLAIMS[0]}]
    if request.kind == "Vote":
        return points[0] | buy
    others = documents or fields
    points.append({"source": others[turn // 7 % len(others)], "claim": CLAIMS[1]})
    return {"points": points} | buy | {"extreme_risk": False, "ethics_flag": False}


class Refusal(NamedTuple):
    status: int
    message: str
    headers: dict | None = None
    code: str | None = None


class RateLimit:
    """A `reply` that answers so many requests in any window, and refuses the rest as OpenAI does."""

    def __init__(self, requests, window_seconds, names_the_wait=True):
        self._requests, self._window_seconds, self._names_the_wait = requests, window_seconds, names_the_wait
        self._admitted, self._lock, self.refused = [], threading.Lock(), 0

    def __call__(self, request):
        with self._lock:
            now = time.monotonic()
            recent = [moment for moment in self._admitted if now - moment < self._window_seconds]
            if len(recent) < self._requests:
                self._admitted.append(now)
                return good_reply(request)
            self.refused += 1
        wait = recent[0] + self._window_seconds - now
        headers = {"retry-after": math.ceil(wait), "retry-after-ms": math.ceil(wait * 1000)}
        return Refusal(429, "Rate limit reached for requests", headers if self._names_the_wait else None)


class FakeModels(Loopback):
    """`reply` gives a dict for JSON, a text, a (message, finish reason) pair, an HTTP status, a Refusal or HANG."""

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
        if isinstance(reply, Refusal):
            return reply.status, {"error": {"message": reply.message, "code": reply.code}}, reply.headers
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

    def _route(self, path, request):
        is_chat = path.endswith("/chat/completions")
        return self._answer(request) if is_chat else (404, {"error": {"message": "Not found"}})

    def _serve(self, handler):
        body = json.loads(handler.rfile.read(int(handler.headers["Content-Length"] or 0)) or "{}")
        if answer := self._route(handler.path, Request(body, handler.headers["Authorization"])):
            status, reply, headers = (*answer, None)[:3]
            content = json.dumps(reply).encode()
            handler.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(content)}.items():
                handler.send_header(name, str(value))
            for name, value in (headers or {}).items():
                handler.send_header(name, str(value))
            handler.end_headers()
            handler.wfile.write(content)


class FakeOllama(FakeModels):
    """Like Ollama, it thinks for 1,000 tokens unless told not to, and cuts a long prompt without a word."""

    def __init__(self, trained_context=32_768, is_behind_proxy=False):
        self.trained_context, self.is_behind_proxy, self.cut_prompts = trained_context, is_behind_proxy, 0
        super().__init__()

    def _route(self, path, request):
        if path.startswith("/api/") and self.is_behind_proxy:
            return 404, {}
        if path == "/api/version":
            return 200, {"version": "0.20.0"}
        if path == "/api/show":
            info = {"qwen3.context_length": self.trained_context}
            return 200, {"model_info": info, "capabilities": ["completion", "thinking"]}
        self.requests.append(request)
        body, is_native = request.body, path == "/api/chat"
        options = body["options"] if is_native else {"num_predict": body["max_tokens"]}
        context, tokens = min(options.get("num_ctx", 4096), self.trained_context), len(request.prompt) // 2
        if tokens > context and is_native and body.get("truncate") is False:
            return 400, {"error": f"request ({tokens} tokens) exceeds the available context size ({context} tokens)"}
        self.cut_prompts += tokens > context
        is_cut = body.get("think") is not False and body.get("reasoning_effort") != "none"
        is_cut &= options["num_predict"] < 1000
        content = "" if is_cut else json.dumps({"flag": "pass", "explanation": "It follows."})
        message, finish = {"role": "assistant", "content": content}, "length" if is_cut else "stop"
        if is_native:
            counts = {"prompt_eval_count": min(tokens, context), "eval_count": 20}
            return 200, {"model": body["model"], "message": message, "done": True, "done_reason": finish} | counts
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return 200, {
            "model": body["model"],
            "system_fingerprint": "fp_ollama",
            "choices": [choice],
            "usage": self.usage,
        }
