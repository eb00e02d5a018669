"""The one gateway for model calls: reuse, budget, concurrency, retries, validation and a record of each."""

import json
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from agency_assets.core.gateway import Failure, Question, T
from agency_assets.core.ids import digest
from agency_assets.core.policy.models import ModelPin, ModelPolicy
from resources.models import litellm_client
from resources.models.call_log import ANSWERED, DEEP_SHARE, QUICK_SHARE, CallLog
from resources.models.capacity import FEWEST_BYTES_PER_TOKEN, Capacity, capacity_of, fitted
from resources.models.catalog import Price, price_of, provider_of, thinking_tokens
from resources.models.errors import CallError
from resources.models.litellm_client import Completion
from resources.models.pace import INTERRUPTED, LONGEST_PAUSE_SECONDS, pace_of

MAX_REPLY_CHARACTERS = 20_000
_MOST_RATE_LIMITS = 20
"""For one call: a request that is too large for its limit is refused for ever, while others pass."""
_FENCE = "```"
_MOST_TOKENS = 10_000_000
_FREE = {"cost_usd": 0.0, "is_cost_estimated": False}


class LiteLlmGateway:
    def __init__(
        self,
        policy: ModelPolicy,
        log: CallLog,
        publish: Callable[[], None],
        trip_kill_switch: Callable[[str], None],
        stored_only: str | None = None,
        pinned_at: datetime | None = None,
    ) -> None:
        """With `stored_only`, nothing is sent, and a question without a stored outcome fails with that reason."""
        self._policy, self._log, self._publish = policy, log, publish
        self._trip_kill_switch, self._stored_only, self._pinned_at = trip_kill_switch, stored_only, pinned_at
        self._settled, self._under_way = threading.Condition(), 0
        self._capacities, self._probing = dict[ModelPin, Capacity](), threading.Lock()

    def ask(self, questions: Sequence[Question[T]]) -> list[T | Failure]:
        pools: dict[str, ThreadPoolExecutor] = {}
        stop = threading.Event()
        with ExitStack() as stack:
            stack.callback(self._publish)
            for provider in {provider_of(question.model) for question in questions}:
                pools[provider] = ThreadPoolExecutor(self._policy.concurrent_calls)
                stack.callback(pools[provider].shutdown, cancel_futures=True)
            stack.callback(stop.set)  # Or Ctrl-C would wait for every pause to end.
            futures = [
                pools[provider_of(question.model)].submit(self._answer, question, stop) for question in questions
            ]
            return [future.result() for future in futures]

    def trial(self, question: Question[Any]) -> dict[str, Any]:
        """Asks one question, and returns the row of its last try."""
        self.ask([question])
        return dict(self._log.newest(_prompt_hash(question, litellm_client.request_for(question))) or {})

    def capacity(self, pin: ModelPin) -> Capacity:
        with self._probing:
            if pin not in self._capacities:
                self._capacities[pin] = capacity_of(pin, litellm_client.key_of(pin))
            return self._capacities[pin]

    def _answer(self, question: Question[T], stop: threading.Event) -> T | Failure:
        request = litellm_client.request_for(question)
        prompt_hash = _prompt_hash(question, request)
        stored = self._log.newest(prompt_hash)
        if not (stored and self._is_final(stored)) and not self._stored_only:
            self._call(question, request, prompt_hash, stop)
            stored = self._log.newest(prompt_hash)
        if stored is None:
            return Failure(self._stored_only or "not asked")
        answer = _parsed(question.schema, stored["reply"]) if stored["status"] == "ok" else str(stored["problem"])
        if not isinstance(answer, str):
            return answer
        failure = Failure(answer)
        failure.reply, failure.is_over_budget = stored["reply"] or "", stored["status"] == "over_budget"
        return failure

    def _is_final(self, stored: sqlite3.Row) -> bool:
        """A pinned plan keeps its failures too, or running it twice could turn a hold into a buy."""
        is_since_pin = self._pinned_at is not None and datetime.fromisoformat(stored["called_at"]) >= self._pinned_at
        return stored["status"] in ANSWERED or (is_since_pin and stored["problem"] != INTERRUPTED)

    def _call(self, question: Question[Any], request: dict[str, Any], prompt_hash: str, stop: threading.Event) -> None:
        from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt, wait_exponential

        def pause(state: RetryCallState) -> float:
            asked = getattr(state.outcome and state.outcome.exception(), "retry_after_seconds", None) or 0
            return max(wait_exponential(self._policy.backoff_seconds)(state), min(asked, LONGEST_PAUSE_SECONDS))

        def sleep(seconds: float) -> None:
            stop.wait(seconds)

        pin = question.model
        call = {name: getattr(question, name) for name in ("ticker", "agent", "purpose")} | {
            "session": str(question.session),
            "model": pin.name,
            "family": pin.family,
            "prompt_hash": prompt_hash,
            "prompt": f"{question.instructions}\n\n{question.prompt}",
            "status": "failed",
            "problem": INTERRUPTED,
        }
        retrying = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, CallError) and error.may_pass),
            stop=stop_after_attempt(self._policy.retries + 1),
            wait=pause,
            sleep=sleep,
            reraise=True,
        )
        with suppress(CallError):  # The log has it.
            if retrying(self._attempt, question, request, call, stop):
                self._capacities[pin] = self.capacity(pin)._replace(is_seen_thinking=True)
                retrying(self._attempt, question, request, call, stop)

    def _attempt(
        self, question: Question[Any], request: dict[str, Any], call: dict[str, Any], stop: threading.Event
    ) -> bool:
        """Each has its own reservation and its own row. True if the model turns out to think, and had no room to."""
        pin, price = question.model, price_of(question.model, self._policy)
        capacity = self.capacity(pin)
        try:
            sent = fitted(pin, request, capacity)
        except CallError as error:
            self._log.add(call | {"problem": str(error), "latency_ms": 0} | _FREE)
            raise
        most_usd = price.of(len(json.dumps(request).encode()) / FEWEST_BYTES_PER_TOKEN, sent["max_tokens"])
        booking = call | {"cost_usd": most_usd, "is_cost_estimated": True}
        if (call_id := self._reserve(booking, DEEP_SHARE if question.is_deep else QUICK_SHARE)) is None:
            return False
        outcome: dict[str, Any] = {"latency_ms": 0}
        try:
            completion = self._send(pin, sent, outcome, stop)
            outcome |= _answered(question, completion, price)
            room = thinking_tokens(pin, is_seen_thinking=capacity.is_seen_thinking)
            if lacked_room := completion.is_cut_while_thinking and room < thinking_tokens(pin, is_seen_thinking=True):
                outcome["status"] = "failed"
            return lacked_room
        except CallError as error:
            outcome |= {"problem": str(error)} | ({} if error.may_be_billed else _FREE)
            raise
        finally:
            self._settle(call_id, outcome)

    def _send(self, pin: ModelPin, sent: dict[str, Any], outcome: dict[str, Any], stop: threading.Event) -> Completion:
        """Waits for its turn, and waits out rate limits. The latency in `outcome` leaves those waits out."""
        pace, refusals = pace_of(pin.name, pin.base_url), 0
        litellm_client.load()  # Calls that waited for the import together would leave together.
        while True:
            sent_at = pace.wait_turn(pin, stop)
            try:
                completion = litellm_client.complete(pin, sent, self._policy.timeout_seconds)
            except CallError as error:
                refusals += 1
                may_wait = error.is_rate_limit and self._policy.retries and refusals < _MOST_RATE_LIMITS
                if not (may_wait and pace.waits_out(error, sent_at, self._policy.backoff_seconds)):
                    error.may_pass &= not pace.has_given_up
                    raise
            else:
                pace.answered()
                return completion
            finally:
                outcome["latency_ms"] = round((time.monotonic() - sent_at) * 1000)

    def _reserve(self, call: dict[str, Any], share: float) -> int | None:
        with self._settled:
            # Calls under way mostly cost far less than was set aside, so room may come free.
            while (call_id := self._log.reserve(call, self._policy, share)) is None and self._under_way:
                self._settled.wait()
            if call_id is None:
                refusal = {"status": "over_budget", "problem": f"over {share:.0%} of the model budget"}
                self._log.add(call | refusal | _FREE)
            self._under_way += call_id is not None
            return call_id

    def _settle(self, call_id: int, outcome: dict[str, Any]) -> None:
        with self._settled:
            self._under_way -= 1
            self._settled.notify_all()
            self._log.settle(call_id, outcome)
            if self._log.spend().state(self._policy) == "KILL_150":
                self._trip_kill_switch("model calls have cost 150 % of their budget")


def _prompt_hash(question: Question[Any], request: dict[str, Any]) -> str:
    """Each seat and session has its own reply, even to the same words, so that a rebuild finds the one it had.

    The room that code works out is no part of it, so a stored reply outlives a change in LiteLLM's table.
    """
    asker = [question.agent, str(question.session), question.ticker, question.model.base_url]
    stated_room = question.model.model_dump(include={"thinking_tokens", "context_tokens"})
    return digest(json.dumps([*asker, request | stated_room], sort_keys=True))


def _answered(question: Question[Any], completion: Completion, price: Price) -> dict[str, Any]:
    reply = completion.text[:MAX_REPLY_CHARACTERS].encode(errors="replace").decode()
    parsed = completion.problem or _parsed(question.schema, reply)
    outcome: dict[str, Any] = (
        {"status": "invalid", "problem": parsed} if isinstance(parsed, str) else {"status": "ok", "problem": None}
    )
    outcome["reply"], counts = reply, (completion.input_tokens or 0, completion.output_tokens or 0)
    # A count that cannot be would refund the budget or trip the kill switch, so the estimate stands.
    if not all(isinstance(count, int) and 0 <= count <= _MOST_TOKENS for count in counts):
        return outcome
    outcome |= {"input_tokens": completion.input_tokens, "output_tokens": completion.output_tokens}
    if completion.input_tokens is None:
        return outcome
    return outcome | {
        "cost_usd": price.of(completion.input_tokens, completion.output_tokens or 0),
        "is_cost_estimated": price.is_guess,
    }


def _parsed(schema: type[T], reply: str) -> T | str:
    """The whole reply must be the JSON asked for. Nothing is searched for in prose, and nothing is repaired."""
    if (reply := reply.strip()).startswith(_FENCE) and reply.endswith(_FENCE):
        reply = reply.removeprefix(_FENCE).removeprefix("json").removesuffix(_FENCE)
    try:
        return schema.model_validate_json(reply)
    except ValidationError as error:
        first = error.errors()[0]
        field = next((part for part in first["loc"] if part in schema.model_fields), "reply")
        return "not JSON" if first["type"] == "json_invalid" else f"{field}: {first['msg']}"
