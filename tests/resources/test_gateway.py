import pytest

from agency_assets.core.gateway import Question
from agency_assets.core.policy.models import ModelPin, ModelPolicy
from agency_assets.llm.replies import Ruling
from agency_assets.pipeline.batches import new_gateway
from resources.models.call_log import Spend
from resources.models.catalog import price_of
from tests.support.fake_models import FakeModels, good_reply
from tests.support.homes import day, sql


def ask(home, policy, count=1, pin=None, is_deep=False):
    pin = pin or policy.pin("judge")
    questions = [
        Question(pin, "judge", "judge", day("2024-03-11"), "AAA", "Rule.", f"Case {number}", Ruling, is_deep)
        for number in range(count)
    ]
    return new_gateway(home, policy).ask(questions)


def test_a_call_is_recorded_with_its_cost_and_never_repeated(empty_home, models):
    assert ask(empty_home, models.policy()) == ask(empty_home, models.policy())
    assert len(models.requests) == 1
    assert sql(empty_home, "select agent, prompt, input_tokens, output_tokens, cost_usd, status from llm_calls") == [
        ("judge", "Rule.\n\nCase 0", 500, 100, pytest.approx(0.001), "ok")
    ]


@pytest.mark.parametrize(("status", "tries"), [(429, 8), (500, 3), (400, 1), (401, 1)])
def test_retries_are_bounded_and_a_failure_is_not_reused(empty_home, models, status, tries):
    models.reply = lambda _: status
    assert str(status) in ask(empty_home, models.policy(retries=2))[0]
    assert len(models.requests) == tries
    models.reply = good_reply
    assert ask(empty_home, models.policy())[0].flag == "pass"


def test_a_dead_server_is_not_reported_as_a_servers_own_error(empty_home):
    with FakeModels() as stopped:
        policy = stopped.policy()
    assert ask(empty_home, policy)[0] == "the server cannot be reached: Connection error"


def test_calls_run_side_by_side_up_to_the_limit(empty_home, models):
    models.delay_seconds = 0.2
    ask(empty_home, models.policy(concurrent_calls=3), count=9)
    assert 1 < models.most_at_once <= 3


@pytest.mark.parametrize(("is_deep", "limit"), [(False, 0.02), (True, 0.018)])
def test_the_budget_holds_under_concurrent_calls(empty_home, models, is_deep, limit):
    models.delay_seconds = 0.02
    answers = ask(empty_home, models.policy(daily_budget_usd=0.02), count=40, is_deep=is_deep)
    assert limit - 0.004 < empty_home.call_log.spend().today_usd <= limit
    assert sum("model budget" in str(answer) for answer in answers) == 40 - len(models.requests)


def test_the_ladder_follows_the_tighter_budget():
    states = [Spend(0, month).state(ModelPolicy()) for month in (69, 70, 90, 100, 150)]
    assert states == ["OK", "WARN_70", "QUICK_ONLY_90", "BLOCKED_100", "KILL_150"]


def test_a_bill_far_above_the_estimate_sets_the_kill_switch(empty_home, models):
    models.usage = {"prompt_tokens": 8_000_000, "completion_tokens": 1, "total_tokens": 8_000_001}
    ask(empty_home, models.policy())
    assert empty_home.is_halted()


def test_an_unknown_price_or_usage_is_never_free(empty_home, models):
    unpriced = models.pin("gpt-4o", usd_per_million_input="listed", usd_per_million_output="listed")
    ask(empty_home, models.policy(), pin=unpriced)
    models.usage = None
    ask(empty_home, models.policy())
    assert sql(empty_home, "select cost_usd > 0.003, is_cost_estimated from llm_calls") == [(True, True)] * 2
    assert price_of(ModelPin(name="claude-haiku-4-5-20251001", family="a"), ModelPolicy()) == (1, 5, False)


def test_a_key_goes_only_to_its_own_server_and_is_never_stored(empty_home, models, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-another-server")
    monkeypatch.setenv("OWN_API_KEY", "sk-for-this-server")
    models.reply = lambda _: 401
    ask(empty_home, models.policy())
    ask(empty_home, models.policy(), pin=models.pin("keyed", key_variable="OWN_API_KEY"))
    models.reply = lambda request: request.authorization
    ask(empty_home, models.policy(), pin=models.pin("keyed", key_variable="OWN_API_KEY"))
    assert [request.authorization for request in models.requests[:2]] == ["Bearer none", "Bearer sk-for-this-server"]
    assert "sk-for" not in str(sql(empty_home, "from llm_calls select prompt, reply, problem"))
