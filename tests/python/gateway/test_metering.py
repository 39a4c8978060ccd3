"""Usage, budgets, and the classes of a provider's failures."""

import threading
import time

import openai
import pytest
from support.local import wait_until

from .apis import CACHED, OUTPUT
from .run import ESCALATED
from .test_relaying import ROUTES, post
from .test_resuming import PLAIN
from .world import LOOKUP, RESULT, Fail, Say

PRICES = {"m": {"input": 2, "cachedInput": 0.5, "output": 10}}
STUBBORN = """
import time
while True:
    try:
        print(converse())
        break
    except Exception:
        time.sleep(0.01)"""


def test_cost_follows_the_prices_and_is_counted_once_across_a_crash(run, world):
    run.use_provider(prices=PRICES)
    run.kill_at(PLAIN, "tool note")
    run.prints(PLAIN)
    read = world.tokens - 4 * OUTPUT
    cost = ((read - 4 * CACHED) * 2 + 4 * CACHED * 0.5 + 4 * OUTPUT * 10) / 1e6
    assert run.usage() == {
        "tokens": world.tokens,
        "inputTokens": read,
        "outputTokens": 4 * OUTPUT,
        "costUsd": pytest.approx(cost),
    }
    assert sum(call["usage"]["costUsd"] for call in run.calls()) == pytest.approx(cost)


def test_a_client_that_reports_the_same_call_adds_only_what_the_gateway_has_not_seen(run, world):
    run.use_provider(prices={"m": {"input": 1000, "output": 1000}})
    run.gateway = {}
    agent = """
import agentrun_client as agentrun
@agentrun.step
def draft():
    body = {"model": "m", "messages": [user("Hello")]}
    answer = post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    agentrun.usage(tokens=answer["usage"]["total_tokens"])
def main():
    draft()
    agentrun.usage(costUsd=0.5)
    agentrun.usage(tokens=5, pages=1)
agentrun.run(main)"""
    assert run.go(agent).code == 0
    assert (run.usage()["tokens"], run.usage()["pages"]) == (world.tokens + 5, 1)
    assert run.usage()["costUsd"] == pytest.approx(0.5 + world.tokens / 1000)


@pytest.mark.parametrize(
    ("field", "low", "high"), [("budget.usage.tokens", 250, 9000), ("gateway.maxTurns", 2, 4)]
)
def test_an_agent_that_catches_every_error_is_stopped_at_its_budget_until_that_is_raised(
    run, world, field, low, high
):
    run.spec[field] = low
    assert f"spec.{field} ({low}) is spent" in run.escalates(STUBBORN, "ResourceBudgetExhausted")
    assert len(world.seen) == 2
    run.spec[field] = high
    assert run.prints(STUBBORN) == RESULT
    assert (len(world.seen), len(world.did("refund"))) == (4, 1)


@pytest.mark.parametrize(
    ("field", "limit", "most"), [("budget.usage.tokens", 1000, 9), ("gateway.maxTurns", 5, 5)]
)
def test_parallel_calls_overshoot_a_budget_by_one_call_at_most(run, world, field, limit, most):
    world.script = lambda _: time.sleep(0.05) or Say("hello")
    run.spec[field] = limit
    agent = """
from concurrent.futures import ThreadPoolExecutor
list(ThreadPoolExecutor(32).map(converse, map(str, range(32))))"""
    run.escalates(agent, "ResourceBudgetExhausted")
    assert len(world.seen) == most
    assert run.usage()["tokens"] == world.tokens


def test_a_cost_budget_with_an_unpriced_model_is_an_error(run, world):
    run.spec["budget.usage.costUsd"] = 5
    assert 'no price for the model "m"' in run.escalates(PLAIN, "PermanentFailure")
    assert not world.seen


def test_a_premium_tier_has_a_price_of_its_own_or_none(run, world):
    rates = {"*": 1, "m": 2, "m@priority": 4, "o*@fast": 12}
    run.use_provider(prices={name: {"input": 0, "output": rate} for name, rate in rates.items()})
    run.spec["budget.usage.costUsd"] = 1000
    world.script = lambda _: Say("hello")
    with run.clients() as clients:
        clients.chat(service_tier="auto")
        clients.chat(service_tier="priority")
        clients.chat(model="opus", extra_body={"speed": "fast"})
        clients.chat(model="opus@20260101")
        with pytest.raises(openai.BadRequestError, match=r"no price for the model .*opus@priority"):
            clients.chat(model="opus", service_tier="priority")
    assert [call["usage"]["costUsd"] * 1e6 / OUTPUT for call in run.calls()] == pytest.approx([2, 4, 12, 1])


@pytest.mark.parametrize(
    ("route", "details"), [("chat", "prompt_tokens_details"), ("responses", "input_tokens_details")]
)
def test_openais_writes_to_its_cache_have_their_own_price(run, world, route, details):
    run.use_provider(prices={"m": {"input": 0, "output": 0, "cacheWrite": 1e6}})
    world.script = lambda _: Say("hello", usage={details: {"cache_write_tokens": 30}})
    with run.clients() as clients:
        _, path, request = ROUTES[route]
        clients.openai.post(path, body=request, cast_to=object)
    assert run.calls()[0]["usage"]["costUsd"] == 30


def test_what_anthropics_compaction_and_advisor_use_is_added_to_its_totals(run, world):
    parts = [
        {"type": kind, "input_tokens": read, "output_tokens": written}
        for kind, read, written in [
            ("compaction", 9000, 300),
            ("advisor_message", 800, 20),
            ("message", 90, 7),
        ]
    ]
    totals = {"input_tokens": 90, "cache_read_input_tokens": 0, "output_tokens": 7}
    world.script = lambda _: Say("hello", usage={**totals, "iterations": parts})
    with run.clients() as clients:
        post(clients, "messages").raise_for_status()
    assert run.calls()[0]["usage"] == {"tokens": 10217, "inputTokens": 9890, "outputTokens": 327}


def test_an_answer_with_no_usage_is_charged_an_estimate(run, world):
    world.script = lambda _: Say("word " * 400, has_usage=False)
    run.prints(PLAIN)
    assert 500 <= run.usage()["outputTokens"] < 600
    assert run.calls()[0]["estimated"]


def test_a_call_whose_agent_has_died_is_finished_counted_and_not_paid_again(run, world):
    def slow(moves):
        wait_until(lambda: run.calls()[0].get("error"), "the estimate")
        return Say("late")

    world.script = slow
    agent = """
import threading, time
if os.environ["AGENTRUN_ATTEMPT"] == "1":
    threading.Thread(target=converse).start()
    while not os.path.exists("asked"):
        time.sleep(0.01)
    os._exit(1)
print(converse())"""
    world.hook = lambda _: (run.directory / "asked").touch()
    assert run.prints(agent) == "late"
    assert (len(world.seen), run.usage()["tokens"]) == (1, world.tokens)


@pytest.mark.parametrize(
    ("failure", "ending", "escalation"),
    [
        (Fail(429), "RateLimited", "DeferralBudgetExhausted"),
        (Fail(529, "Overloaded"), "Unavailable", "DeferralBudgetExhausted"),
        (Fail(400, "prompt is too long: 9 tokens > 8 maximum"), "ContextOverflow", "DeferralBudgetExhausted"),
        (Fail(400, "Input is too long for requested model."), "ContextOverflow", "DeferralBudgetExhausted"),
        (Fail(400, "longer than the maximum model length"), "ContextOverflow", "DeferralBudgetExhausted"),
        (Fail(401), "Permission", "PermissionMissing"),
        (Fail(400, "You have reached your specified API usage limits."), "Permission", "PermissionMissing"),
        (Fail(429, "enforced_spend_limit_reached"), "Permission", "PermissionMissing"),
        (Fail(429, "credit_balance_exhausted"), "Permission", "PermissionMissing"),
        (Fail(429, "project_spend_limit_exceeded"), "Permission", "PermissionMissing"),
        (Fail(429, "insufficient_quota"), "Permission", "PermissionMissing"),
        (Fail(400, "unknown field"), "Error", "FailureBudgetExhausted"),
    ],
)
def test_an_agent_that_exits_after_a_providers_error_gets_its_class(run, world, failure, ending, escalation):
    world.script = lambda _: failure
    run.spec |= {"budget.deferrals": 0, "budget.failures": 0}
    run.escalates(PLAIN, escalation)
    assert run.status()["attempts"][0]["reason"] == ending


def test_geminis_error_is_read_from_its_list(run, world):
    said = "The input token count (9) exceeds the maximum number of tokens allowed (8)."
    world.script = lambda _: Fail(400, body=[{"error": {"code": 400, "message": said}}])
    run.spec["budget.deferrals"] = 0
    run.escalates(PLAIN, "DeferralBudgetExhausted")
    assert run.status()["attempts"][0]["reason"] == "ContextOverflow"
    assert run.calls()[0]["error"].endswith(f"answered 400: {said}")


def test_a_swallowed_error_is_no_success_and_one_that_was_got_over_is_forgotten(run, world):
    failures = [Fail(503), Fail(503)]
    world.script = lambda _: failures.pop() if failures else Say("fine")
    agent = """
for _ in range(int(os.environ["AGENTRUN_ATTEMPT"])):
    try:
        print(converse())
    except OSError:
        pass"""
    assert run.prints(agent) == "fine"
    assert [attempt["reason"] for attempt in run.status()["attempts"]] == ["Unavailable", "Completed"]


def test_a_swallowed_refusal_of_the_last_call_is_no_success(run, world):
    world.script = lambda _: Fail(404, "there is no such model")
    agent = "import contextlib\nwith contextlib.suppress(OSError): converse()"
    assert "there is no such model" in run.escalates(agent, "PermanentFailure")


def test_a_swallowed_refusal_by_the_gateway_is_no_success(run):
    agent = """import contextlib
with contextlib.suppress(OSError):
    post(os.environ["OPENAI_BASE_URL"] + "/responses", {"model": "m", "background": True})"""
    assert "background" in run.escalates(agent, "PermanentFailure")
    assert run.calls() == []


def test_an_answer_that_has_failed_is_counted_and_its_calls_are_kept_from_the_agent(run, world):
    api = world.apis["responses"]
    whole = api.answer
    api.answer = lambda *given: whole(*given) | {"status": "failed", "error": {"message": "it broke"}}
    with run.clients() as clients:
        with pytest.raises(openai.InternalServerError, match="it broke") as raised:
            clients.openai.responses.create(model="m", input="Refund A-17")
        assert "lookup" not in raised.value.response.text
        assert run.calls()[0]["usage"]["tokens"] == world.tokens


def test_a_long_retry_after_is_waited_out_with_no_agent(run, world):
    world.script = lambda _: Fail(429, headers={"Retry-After": 3600})
    started = run.launch("import contextlib\nwith contextlib.suppress(OSError): converse()\nconverse()")
    status = started.wait_until(lambda: run.status().get("reason") == "Backoff" and run.status())
    assert "follows after 1h" in status["message"]
    assert (status["attempts"][0]["reason"], len(world.seen)) == ("RateLimited", 1)


def test_an_agent_that_loops_on_a_refused_request_is_stopped(run, world):
    world.script = lambda _: Fail(400, "unknown field")
    agent = "import contextlib\nfor _ in range(500):\n    with contextlib.suppress(OSError): converse()"
    assert "unknown field" in run.escalates(agent, "PermanentFailure")
    assert len(world.seen) == 101


def test_a_fenced_attempt_gets_no_tool_call_and_has_no_call_forwarded(run, world, tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    run.providers += ["--store", store]
    thinking, successor = threading.Event(), type(run)(tmp_path_factory.mktemp("other"), world)
    successor.providers = run.providers
    world.script = lambda _: (
        thinking.set() or (wait_until((successor.directory / "began").exists) and Say("", [LOOKUP]))
    )
    agent = """
import signal, urllib.error
signal.signal(signal.SIGTERM, signal.SIG_IGN)
for prompt in ("First", "Second"):
    try:
        print(converse(prompt))
    except urllib.error.HTTPError as error:
        print(error.code, json.load(error)["error"]["message"])"""
    with successor:
        fenced = run.launch(agent)
        assert thinking.wait(60)
        assert successor.go("open('began', 'w')").code == 0
        ended = fenced.wait()
    assert ended.code == ESCALATED
    assert [line[:46] for line in ended.stdout.splitlines()] == [
        "400 agentrun: this attempt may no longer write"
    ] * 2
    assert (len(world.seen), world.performed) == (1, [])
    assert run.status()["reason"] == "Superseded"


def test_a_long_prompt_has_its_surcharge_on_every_token(run, world):
    long = {"above": 200, "input": 2e5, "output": 3e5}
    run.use_provider(prices={"m": {"input": 1e5, "cachedInput": 1e4, "output": 1e5, "longPrompt": long}})
    with run.clients() as clients:
        for read in (200, 201):
            usage = {"prompt_tokens": read, "completion_tokens": 10, "total_tokens": read + 10}
            usage["prompt_tokens_details"] = {"cached_tokens": 100}
            world.script = lambda _, usage=usage: Say("hello", usage=usage)
            clients.chat(f"a prompt of {read}")
    assert [call["usage"]["costUsd"] for call in run.calls()] == pytest.approx([10 + 1 + 1, 20.2 + 2 + 3])


@pytest.mark.parametrize("priced", [True, False])
def test_a_tier_that_the_providers_project_has_by_default_is_priced_or_stops_the_run(run, world, priced):
    rates = {"m": 1, "m@priority": 2} if priced else {"m": 1}
    run.use_provider(prices={name: {"input": 0, "output": rate} for name, rate in rates.items()})
    run.spec["budget.usage.costUsd"] = 1000
    world.script = lambda _: Say("hello", usage={"service_tier": "priority"})
    with run.clients() as clients:
        clients.chat()
        if not priced:
            with pytest.raises(openai.BadRequestError, match=r"no price for the model .*m@priority"):
                clients.chat("again")
    assert run.calls()[0]["usage"]["costUsd"] * 1e6 / OUTPUT == pytest.approx(2 if priced else 1)
