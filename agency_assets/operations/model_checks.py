"""The doctor's check of the models: their budget and seats, and one real question to each."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from uuid import uuid4

from agency_assets.core.errors import AgencyError, BusyError
from agency_assets.core.gateway import CHECK_PURPOSE, Question
from agency_assets.core.policy.bundle import Policy
from agency_assets.core.policy.models import ModelPin
from agency_assets.llm.assets import require_independent_debaters
from agency_assets.llm.prompts import JUDGE
from agency_assets.llm.replies import Ruling
from agency_assets.operations.rehearsal import Diagnosis
from agency_assets.reporting.models import model_alarms
from resources.models.gateway import LiteLlmGateway
from resources.models.litellm_client import load, missing_keys
from resources.runtime import clock
from resources.storage import locks
from resources.storage.home import Home

_CASE = (
    "close=104.2 sma_200=91.5 rsi_14=58\n"
    "bull: The price is above its long average (sma_200).\nbear: Momentum is only moderate (rsi_14)."
)
_SEE_FILE = "see policy/models.yaml"
_ROOMY_CONTEXT_TOKENS = 8192


def check_models(home: Home, policy: Policy) -> Iterator[Diagnosis]:
    models = policy.models
    for alarm in model_alarms(home, models):
        yield Diagnosis("models", "FAIL" if alarm.stops_calls else "WARN", alarm.text, _SEE_FILE)
    try:
        require_independent_debaters(home.conditions())
    except AgencyError as error:
        yield Diagnosis("models", "FAIL", *str(error).split(". ", 1))
    trading = {alias for role, alias in models.seats.items() if role != "classifier" and models.council == "llm"}
    successors = {pin.successor: models.models[pin.successor] for pin in models.seated.values() if pin.successor}
    distinct: dict[tuple[str, ...], tuple[ModelPin, bool]] = {}
    for alias, pin in sorted((models.seated | successors).items(), key=lambda item: item[0] not in trading):
        distinct.setdefault((pin.name, pin.base_url, pin.key_variable), (pin, alias in trading))
    if not distinct:
        return
    load()  # So that the seconds of its import count for no model.
    once = models.model_copy(update={"retries": 0})
    gateway = LiteLlmGateway(once, home.call_log, lambda: None, home.kill_switch.trip)
    with ThreadPoolExecutor() as pool:
        yield from pool.map(lambda one: _asked(home, gateway, policy.data.benchmark, *one), distinct.values())
    # While a run holds the home, the calls count in the budget at once, and reach llm_calls with the next ones.
    with suppress(BusyError), locks.WRITING.held(home.root, wait_seconds=0):
        home.call_log.publish(home.lake)


def _asked(home: Home, gateway: LiteLlmGateway, ticker: str, pin: ModelPin, is_trading: bool) -> Diagnosis:
    def failed(text: str, fix: str) -> Diagnosis:
        return Diagnosis(pin.name, "FAIL" if is_trading else "WARN", text, fix)

    if lacking := missing_keys(pin):
        return failed("no key", f"set {' or '.join(lacking)}")
    if home.is_halted():
        return Diagnosis(pin.name, "off", "not asked, as the kill switch is set")
    prompt = f"Case {uuid4().hex[:8]}\n{_CASE}"  # A new one each time, or the stored reply would answer.
    call = gateway.trial(Question(pin, "doctor", CHECK_PURPOSE, clock.today(), ticker, JUDGE, prompt, Ruling, False))
    if call["status"] == "over_budget":
        return Diagnosis(pin.name, "off", f"not asked, as that would be {call['problem']}")
    if call["status"] == "failed":
        return failed(call["problem"], f"check its key, balance and server, and {_SEE_FILE}")
    context = gateway.capacity(pin).context_tokens
    facts = (
        f"in {call['latency_ms'] / 1000:.1f} s, for {'at most ' * call['is_cost_estimated']}${call['cost_usd']:.4f}; "
        + (f"context of {context:,} tokens" if context else "context unknown")
    )
    if call["status"] == "invalid":
        return failed(f"an invalid reply ({call['problem']}) {facts}", _SEE_FILE)
    if context and context < _ROOMY_CONTEXT_TOKENS:
        fix = f"a debate that does not fit is a hold; use a context of {_ROOMY_CONTEXT_TOKENS:,} or more"
        return Diagnosis(pin.name, "WARN", f"a valid reply {facts}", fix)
    return Diagnosis(pin.name, "ok", f"a valid reply {facts}")
