import asyncio
import contextlib
import sys
import threading
from pathlib import Path

import pytest
from adapters.forked import attempt, crash_in
from adapters.kits import note, perform, refund
from gateway.world import LOOKUP, NOTE, REFUND, RESULT, Fail, HangUp, Say, in_turn, results_in
from support.local import PATIENCE

import agentrun_client as agentrun
from agentrun_client.pydantic_ai import ToolEffect

ONCE = {"refund": ToolEffect("once")}
PAID = "refund A-17 4500"


def until_paid(moves):
    """A model that calls the tool again after any error."""
    return Say(PAID) if PAID in results_in(moves) else Say("", [REFUND])


def lose_first_reply(world):
    def hook(event):
        if event == "did refund" and len(world.did("refund")) == 1:
            raise HangUp

    world.hook = hook


@pytest.mark.parametrize("turns", [([REFUND], [REFUND]), ([REFUND, REFUND],)], ids=["in turn", "at once"])
def test_two_identical_calls_both_run_and_neither_runs_again(kit, run, world, turns):
    world.script = in_turn(*turns)
    run.kill_at("model", len(turns) + 1)
    assert run.go(lambda: kit.run(kit.agent(effects=ONCE))).outputs == f"{PAID} | {PAID}"
    assert len(world.did("refund")) == 2


def test_parallel_calls_overlap_and_each_keeps_its_result(kit, run, world):
    world.script = in_turn([("lookup", {"order": name}) for name in "abc"])
    together = threading.Barrier(3, timeout=PATIENCE)
    world.hook = lambda event: event == "tool lookup" and together.wait()
    run.kill_at("model", 2)
    assert run.go(lambda: kit.run(kit.agent())).outputs == "lookup a | lookup b | lookup c"
    assert len(world.did("lookup")) == 3


def test_an_effects_error_never_reaches_the_model(kit, run, world):
    world.script = until_paid
    lose_first_reply(world)

    async def main():
        with contextlib.suppress(Exception):
            await kit.run(kit.agent(effects=ONCE))
        return await kit.run(kit.agent(effects=ONCE))

    assert run.escalates(main).startswith("EffectOutcomeUnknown")
    assert (len(world.did("refund")), len(world.answered)) == (1, 1)


def test_an_effects_timeout_never_reaches_the_model(kit, run, world):
    async def refund(order: str, cents: int) -> str:
        perform("refund", order=order, cents=cents)
        await asyncio.Event().wait()

    world.script = until_paid
    message = run.escalates(lambda: kit.run(kit.agent([refund], effects=ONCE, timeout=0.05)))
    assert message.startswith("EffectOutcomeUnknown")
    assert (len(world.did("refund")), len(world.answered)) == (1, 1)


def test_an_idempotent_effect_is_repeated_with_its_key_and_another_call_gets_another(kit, run, world):
    def refund(order: str, cents: int) -> str:
        return perform("refund", key=agentrun.idempotency_key())

    world.script = in_turn([REFUND], [REFUND])
    lose_first_reply(world)
    assert run.go(lambda: kit.run(kit.agent([refund], effects={"refund": ToolEffect("idempotent")}))).outputs
    first, again, second = world.did("refund")
    assert first == again != second


@pytest.mark.parametrize(("kill", "result"), [("did refund", "found A-17 4500"), ("tool refund", "paid")])
def test_a_probe_gets_the_context_the_arguments_and_the_key(kit, run, world, kill, result):
    def refund(order: str, cents: int) -> str:
        perform("refund", key=agentrun.idempotency_key())
        return "paid"

    def find(ctx, order, cents):
        if {"key": agentrun.idempotency_key()} not in world.did("refund"):
            raise agentrun.NotApplied
        return f"{kit.data(ctx)} {order} {cents}"

    async def main():
        effects = {"refund": ToolEffect("reconcile", timeout="10ms", probe=find)}
        output = await kit.run(kit.agent([refund], effects=effects), context="found")
        crash_in(2)
        return output

    world.script = in_turn([REFUND])
    run.kill_at(kill)
    assert run.go(main).outputs == result
    assert len(world.did("refund")) == 1


def test_a_probe_that_returns_nothing_is_put_to_a_person(kit, run, world):
    effects = {"refund": ToolEffect("reconcile", timeout="10ms", probe=lambda order, cents: None)}
    run.kill_at("did refund")
    assert run.escalates(lambda: kit.run(kit.agent(effects=effects))).startswith("EffectOutcomeUnknown")


def test_not_applied_reaches_the_model_and_is_replayed(kit, run, world):
    def refund(order: str, cents: int) -> str:
        perform("refund")
        raise agentrun.NotApplied("the card has expired")

    world.script = in_turn([REFUND], [NOTE])
    run.kill_at("model", 3)
    output = run.go(lambda: kit.run(kit.agent([refund, note], effects=ONCE))).outputs
    assert "The call had no effect: the card has expired" in output
    assert len(world.did("refund")) == 1


def test_wrong_arguments_for_an_effect_go_back_to_the_model(kit, run, world):
    world.script = in_turn([("refund", {"order": "A-17", "cents": "many"})], [REFUND])
    run.kill_at("model", 3)
    assert run.go(lambda: kit.run(kit.agent(effects=ONCE))).outputs.endswith(f"| {PAID}")
    assert len(world.did("refund")) == 1


def test_a_tools_error_lets_the_effect_beside_it_end(kit, run, world):
    def main():
        began = asyncio.Event()

        async def lookup(order: str) -> str:
            if attempt() == 1:
                await began.wait()
                raise agentrun.Unavailable("the index is down", retry_after=0)
            return "found"

        async def refund(order: str, cents: int) -> str:
            began.set()
            await asyncio.sleep(0.3)
            return perform("refund", order=order, cents=cents)

        return kit.run(kit.agent([lookup, refund], effects=ONCE))

    world.script = in_turn([LOOKUP, REFUND])
    assert run.go(main).outputs == f"found | {PAID}"
    assert run.endings() == ["Unavailable", "Completed"]
    assert len(world.did("refund")) == 1


def test_a_providers_error_keeps_its_class(kit, run, world):
    script = world.script
    world.script = lambda moves: Fail(429) if len(world.seen) == 3 else script(moves)
    assert run.go(lambda: kit.run(kit.agent(effects=ONCE))).outputs == RESULT
    assert run.endings() == ["RateLimited", "Completed"]
    assert len(world.did("refund")) == 1


def test_a_spent_budget_stops_the_agent(kit, run, world):
    assert "tokens" in run.escalates(lambda: kit.run(kit.agent()), "--set", "budget.usage.tokens=100")
    assert len(world.answered) == 1


@pytest.mark.parametrize("how", ["run", "stream"])
def test_the_gateway_and_the_adapter_count_a_call_once(kit, run, world, how):
    run.kill_at("did refund")
    effects = {"refund": ToolEffect("idempotent")}
    assert run.go(lambda: getattr(kit, how)(kit.agent(effects=effects)), "--provider", "openai").outputs
    assert run.usage()["tokens"] == world.tokens


def test_a_rejection_reaches_the_model_with_its_comment(kit, run, world):
    def main():
        return kit.run(kit.agent(effects=ONCE, approval=[refund]))

    run.waits(main)
    run.decide("reject", "--comment", "too much")
    assert "A person rejected it. Their comment: too much" in run.go(main).outputs
    assert world.did("refund") == []


def test_parallel_approvals_are_asked_together_and_answered_apart(kit, run, world):
    def main():
        return kit.run(kit.agent(effects=ONCE, approval=[refund]))

    world.script = in_turn([REFUND, ("refund", {"order": "B-2", "cents": 1}), LOOKUP])
    assert len(run.waits(main)) == 2
    first, second = sorted(run.pending())
    run.decide("reject", first)
    run.decide("approve", second)
    assert run.go(main).outputs.endswith("rejected it. | refund B-2 1 | lookup A-17")
    assert world.performed == [LOOKUP, ("refund", {"order": "B-2", "cents": 1})]


def test_a_rejected_effect_is_not_made_once_its_approval_is_dropped(kit, run, world):
    run.waits(lambda: kit.run(kit.agent(effects=ONCE, approval=[refund])))
    run.decide("reject")
    assert "its approval has changed" in run.escalates(lambda: kit.run(kit.agent(effects=ONCE)))
    assert world.did("refund") == []


@pytest.mark.parametrize("how", ["run", "stream"])
def test_a_wait_inside_a_tool_passes_through_the_framework(kit, run, world, how):
    def lookup(order: str) -> str:
        return f"{agentrun.signal('stock')} in stock"

    def main():
        return getattr(kit, how)(kit.agent([lookup]))

    world.script = in_turn([LOOKUP])
    run.waits(main)
    assert len(world.answered) == 1
    run.decide("signal", "stock", "--value", "3")
    assert "".join(run.go(main).outputs).endswith("3 in stock")


def test_a_stream_is_replayed_through_an_approval(kit, run, world):
    async def main():
        pieces = await kit.stream(kit.agent(effects=ONCE, approval=[refund]))
        perform("read", text="".join(pieces))
        crash_in(2)

    run.waits(main)
    run.decide("approve")
    assert run.go(main).code == 0
    assert world.did("read") == [{"text": f"Step 1.Step 2.Step 3.{RESULT}"}] * 2
    assert (len(world.did("refund")), len(world.answered)) == (1, 4)
    assert run.usage()["tokens"] == world.tokens


def test_a_stream_that_breaks_is_asked_for_again(kit, run, world):
    def script(moves):
        events = iter(range(100))
        return Say(
            "a long answer", before_event=lambda _: len(world.seen) == 1 and next(events) == 3 and "cut"
        )

    world.script = script
    assert "".join(run.go(lambda: kit.stream(kit.agent())).outputs) == "a long answer"
    assert len(run.endings()) == 2


def test_an_agent_as_a_tool_resumes_inside_and_asks_its_approvals(kit, run, world):
    clerk, boss = world.script, in_turn([("ask", {"input": "go"})])
    world.script = lambda moves: (boss if moves[0] == ("user", "delegate") else clerk)(moves)

    async def main():
        result = await kit.delegate(kit.agent(effects=ONCE, approval=[refund]))
        crash_in(2)
        return result

    run.waits(main)
    run.decide("approve")
    assert run.go(main).outputs == [RESULT, world.tokens]
    assert (len(world.did("refund")), len(world.answered)) == (1, 6)
    assert run.usage()["tokens"] == world.tokens


async def with_mcp(kit, effects):
    async with kit.server([sys.executable, str(Path(__file__).with_name("mcp_shop.py"))]) as server:
        return await kit.run(kit.agent([], servers=[server], effects=effects))


def test_mcp_tools_are_steps_and_effects_whose_errors_never_reach_the_model(kit, run, world):
    world.script = in_turn([LOOKUP], [REFUND])
    lose_first_reply(world)
    assert run.escalates(lambda: with_mcp(kit, ONCE)).startswith("EffectOutcomeUnknown")
    run.decide("resolve", "--applied", "--value", '"paid"')
    assert run.go(lambda: with_mcp(kit, ONCE)).outputs == "lookup A-17 | paid"
    assert world.performed == [LOOKUP, REFUND]


def test_a_misspelt_mcp_tool_is_refused(kit, run, world):
    assert "Did you mean 'refund'?" in run.escalates(lambda: with_mcp(kit, {"refnud": ToolEffect()}))
    assert world.seen == []
