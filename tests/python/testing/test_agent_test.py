"""The fixture `agent_test`, as the author of an agent uses it."""

import asyncio
import contextlib
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from unittest import mock

import pytest

import agentrun_client as agentrun
from agentrun_client.testing import AgentTest

bank = mock.Mock()


@pytest.fixture(autouse=True)
def _new_bank():
    bank.reset_mock(side_effect=True)
    bank.pay.return_value = "receipt"


@dataclass
class Job:
    order: int = 7


@agentrun.step
def quote(order: int) -> Decimal:
    agentrun.usage(tokens=10)
    return Decimal("42.50")


@agentrun.step
def quote_again() -> int:
    return 1


@agentrun.effect("refund/{order}")
def pay(order: int, amount: Decimal) -> str:
    return bank.pay(order, amount, agentrun.idempotency_key())


def refund(job: Job):
    amount = quote(job.order)
    quote_again()
    if not agentrun.approval(f"ok/{job.order}", {"amount": amount}):
        return {"rejected": True}
    agentrun.sleep("cool-off", "30d")
    agentrun.sleep("moment", 4.9)
    return {"receipt": pay(job.order, amount), "amount": amount}


def test_an_agent_runs_through_an_approval_and_its_sleeps(agent_test):
    agent_test.approve("ok/*")
    run = agent_test.run(refund, Job(17))
    assert run.outputs == {"receipt": "receipt", "amount": "42.50"}
    assert run.returned["amount"] == Decimal("42.50")
    assert (run.attempts, run.usage) == (3, {"tokens": 10})
    [priced] = run.ran(quote)
    assert (priced.input, priced.result, priced.attempt) == ({"order": 17}, Decimal("42.50"), 1)
    [paid] = run.effects
    bank.pay.assert_called_once_with(17, Decimal("42.50"), paid.idempotency_key)
    assert [call.outcome for call in run.calls if call.key == priced.key] == ["ran", "replayed", "replayed"]
    assert [(it.key, it.input) for it in run.waits] == [
        ("ok/17", {"amount": "42.50"}),
        ("cool-off", None),
        ("moment", None),
    ]
    assert (len(run.steps), run.waits[0].result["approved"]) == (2, True)
    assert "AGENTRUN_URL" not in os.environ


def test_a_rejection_pays_nothing(agent_test):
    agent_test.reject()
    run = agent_test.run(refund)
    assert (run.outputs, run.effects, bank.pay.called) == ({"rejected": True}, [], False)


@pytest.mark.parametrize(("when", "times"), [("before", 1), ("during", 2), ("after", 1)])
def test_a_crash_at_a_step_repeats_only_lost_work(agent_test, when, times):
    agent_test.approve()
    agent_test.crash(quote, when)
    run = agent_test.run(refund)
    assert (len(run.ran(quote)), len(run.ran(quote_again)), run.attempts) == (times, 1, 4)
    assert run.ran(quote)[0].attempt == (2 if when == "before" else 1)


def test_a_crash_during_an_effect_escalates_unless_the_script_resolves_it(agent_test):
    agent_test.approve()
    agent_test.crash(pay)
    run = agent_test.run(refund, expect="EffectOutcomeUnknown")
    assert (run.phase, run.pending, bank.pay.call_count) == ("Escalated", ["refund/7"], 1)
    for applied, receipt, payments in ((True, "found", 1), (False, "receipt", 2)):
        bank.reset_mock()
        agent_test.approve()
        agent_test.crash("refund/7")
        agent_test.resolve(pay, applied=applied, result="found" if applied else None)
        assert (agent_test.run(refund).outputs["receipt"], bank.pay.call_count) == (receipt, payments)


def test_a_probe_is_called_without_waiting_for_its_timeout(agent_test):
    @agentrun.effect("ship/{{big}}[{n}]", kind="reconcile", timeout="1h")
    def ship(n: int) -> str:
        return "shipped"

    @ship.probe
    def find(n: int) -> str:
        return "found"

    agent_test.crash(ship)
    run = agent_test.run(lambda: ship(1))
    assert (run.outputs, [call.outcome for call in run.calls]) == ("found", ["ran", "probed"])
    assert len(run.ran(ship)) == 1


def test_one_step_is_crashed_several_times_and_a_swallowed_crash_records_nothing_more(agent_test):
    def stubborn():
        for _ in range(3):
            try:
                return quote(1)
            except BaseException:
                continue
        return "gave up"

    agent_test.crash(quote)
    agent_test.crash(quote)
    run = agent_test.run(stubborn)
    assert (run.outputs, [call.attempt for call in run.steps]) == ("42.50", [1, 2, 3])


def test_signals_have_values_and_an_unanswered_wait_waits_or_times_out(agent_test):
    agent_test.signal("job=1", Job(3))
    assert agent_test.run(lambda: agentrun.signal("job=1", Job)).returned == Job(3)
    assert agent_test.run(refund, expect="Waiting").pending == ["ok/7"]
    agent_test.run(lambda: agentrun.approval("late", timeout="7d"), expect="ApprovalTimedOut")


def test_a_run_that_goes_otherwise_than_the_script_fails_the_test(agent_test):
    with pytest.raises(AssertionError, match=r"is Waiting \(AwaitingApproval\), not Succeeded"):
        agent_test.run(refund)
    agent_test.approve()
    agent_test.crash("refnud/*")
    agent_test.signal("never")
    with pytest.raises(
        AssertionError, match=r"never came to: crash-during refnud/\*, signal never.*refund/7"
    ):
        agent_test.run(refund)
    with pytest.raises(TypeError, match="is no step"):
        agent_test.crash(refund)


def test_failures_are_retried_at_once_and_the_last_is_the_cause(agent_test):
    tries = mock.Mock(side_effect=[agentrun.RateLimited("slow down", retry_after="1h"), 5])
    run = agent_test.run(lambda: agentrun.call("ask", lambda: tries()))
    assert [(it.outcome, it.result) for it in run.steps] == [("failed", None), ("ran", 5)]
    assert "slow down" in run.steps[0].message
    with pytest.raises(AssertionError, match="Escalated") as raised:
        agent_test.run(lambda: 1 / 0, spec={"budget.failures": 1})
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("error", [AssertionError("inside"), pytest.fail.Exception("inside")])
def test_a_retry_does_not_hide_a_failed_assertion(agent_test, error):
    check = mock.Mock(side_effect=[error, None])
    with pytest.raises(type(error), match="inside"):
        agent_test.run(lambda: agentrun.call("check", lambda: check()))


def test_an_endless_agent_is_given_up(agent_test):
    def forever():
        while True:
            agentrun.heartbeat()

    with pytest.raises(AssertionError, match="did not end within"):
        agent_test.run(forever, timeout=0.5)


@agentrun.step("square/{n}")
async def square(n: int) -> int:
    await asyncio.sleep(0)
    return n * n


async def squares():
    return await asyncio.gather(*map(square, range(5)))


def test_parallel_tasks_and_threads_resume_after_a_crash(agent_test):
    def in_pool():
        with ThreadPoolExecutor(3) as pool:
            return [int(amount) for amount in pool.map(quote, range(6))]

    def in_thread():
        thread = threading.Thread(target=lambda: [quote(n) for n in range(3)])
        thread.start()
        thread.join()
        return quote_again()

    agent_test.crash("square/3", "after")
    run = agent_test.run(squares)
    assert (run.returned, run.attempts, len(run.ran("square/3"))) == ([0, 1, 4, 9, 16], 2, 1)
    for agent, outputs in ((in_pool, [42] * 6), (in_thread, 1)):
        agent_test.crash(quote)
        run = agent_test.run(agent)
        assert (run.outputs, run.attempts) == (outputs, 2)


async def test_an_async_test_awaits_the_run(agent_test):
    with pytest.raises(RuntimeError, match="run_async"):
        agent_test.run(squares)
    assert (await agent_test.run_async(squares)).outputs == [0, 1, 4, 9, 16]


def test_a_command_is_really_killed(agent_test, local):
    source = """
        import os
        import agentrun_client as agentrun

        try:
            agentrun.complete([agentrun.call("pid", os.getpid), os.getpid()])
        finally:
            print("unwound", os.environ["AGENTRUN_ATTEMPT"])
    """
    agent_test.crash("pid", "after")
    run = agent_test.run(local.script(source))
    assert run.outputs[0] == run.steps[0].result != run.outputs[1]
    assert ("unwound 1" in run.log, "unwound 2" in run.log) == (False, True)


def test_a_missing_program_or_a_bad_flag_is_named(monkeypatch):
    with pytest.raises(AssertionError, match="nonsense"):
        AgentTest().run([sys.executable, "-c", ""], spec={"budget.nonsense": 1})
    monkeypatch.setenv("AGENTRUN_BINARY", "/no/such/agentrun")
    with pytest.raises(FileNotFoundError, match="AGENTRUN_BINARY"):
        AgentTest().run(refund)


@agentrun.step("refund/{order}/notify")
def notify(order: int) -> None:
    pass


def test_a_function_does_not_stand_for_another_whose_key_is_longer(agent_test):
    run = agent_test.run(lambda: [notify(17), pay("a/b", 1)])
    assert [[call.key for call in run.ran(it)] for it in (pay, notify)] == [
        ["refund/a/b"],
        ["refund/17/notify"],
    ]
    agent_test.crash(pay)
    with pytest.raises(AssertionError, match="also matches 'refund/17/notify'"):
        agent_test.run(lambda: notify(17))


def test_a_part_of_a_key_does_not_pass_for_a_step_that_never_ran(agent_test):
    run = agent_test.run(lambda: [notify(17), quote(1)])
    for part in ("notify", "17/*", "refund", "quote"):
        with pytest.raises(AssertionError, match="only a part of the key"):
            run.ran(part)
    assert run.ran("ship/*") == []


def test_a_crash_before_an_effect_does_not_come_at_an_approval_with_its_key(agent_test):
    agent_test.approve()
    agent_test.crash(pay, "before")
    run = agent_test.run(lambda: agentrun.approval("refund/7") and pay(7, 1))
    assert [(call.attempt, call.kind) for call in run.calls] == [
        (1, "approval"),
        (2, "approval"),
        (3, "approval"),
        (3, "effect"),
    ]


def test_an_assertion_in_a_step_fails_the_test_even_if_the_agent_catches_it(agent_test):
    def tool():
        raise AssertionError("wrong order")

    def forgiving():
        with contextlib.suppress(Exception):
            agentrun.call("tool", tool)

    with pytest.raises(AssertionError, match="failed in 'tool': AssertionError: wrong order"):
        agent_test.run(forgiving)
