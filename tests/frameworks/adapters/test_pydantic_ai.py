"""What only Pydantic AI has."""

import asyncio
import json

import pytest
from adapters.forked import attempt, crash_in
from adapters.kits import KITS, lookup, perform, refund
from gateway.world import LOOKUP, REFUND, RESULT, Say, in_turn
from pydantic import BaseModel
from pydantic_ai import Agent, ApprovalRequired, CombinedToolset, FunctionToolset, ModelRetry, RunContext
from pydantic_ai.capabilities import AbstractCapability

from agentrun_client.pydantic_ai import AgentRunDurability, ToolEffect

ONCE = {"refund": ToolEffect("once")}


@pytest.fixture
def kit():
    return KITS["pydantic-ai"]


def test_an_approvals_value_replaces_the_arguments(kit, run, world):
    async def main():
        output = await kit.run(kit.agent(effects=ONCE, approval=[refund]))
        crash_in(2)
        return output

    run.waits(main)
    run.decide("approve", "--value", '{"order": "A-17", "cents": 100}')
    assert "refund A-17 100" in run.go(main).outputs
    assert world.did("refund") == [{"order": "A-17", "cents": 100}]


def test_a_value_that_is_no_arguments_makes_no_call(kit, run, world):
    def main():
        return kit.run(kit.agent(effects=ONCE, approval=[refund]))

    run.waits(main)
    run.decide("approve", "--value", "100")
    assert "A person asks for this instead: 100" in run.go(main).outputs
    assert world.did("refund") == []


def test_a_tool_may_ask_for_its_own_approval(kit, run, world):
    def refund(ctx: RunContext, order: str, cents: int) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired({"why": "a large sum"})
        return perform("refund", order=order, cents=cents)

    async def main():
        output = await kit.run(kit.agent([refund], effects=ONCE))
        crash_in(2)
        return output

    world.script = in_turn([REFUND])
    assert json.loads(*run.waits(main))["tool"] == "refund"
    run.decide("approve")
    assert run.go(main).outputs == "refund A-17 4500"
    assert len(world.did("refund")) == 1


def test_a_steps_model_retry_is_replayed_and_an_effects_is_a_doubt(kit, run, world):
    def lookup(order: str) -> str:
        raise ModelRetry(perform("lookup", order=order))

    def refund(order: str, cents: int) -> str:
        raise ModelRetry(perform("refund"))

    message = run.escalates(lambda: kit.run(kit.agent([lookup, refund], effects=ONCE)))
    assert message.startswith("EffectOutcomeUnknown")
    assert [name for name, _ in world.performed] == ["lookup", "refund"]


class Verdict(BaseModel):
    cents: int


def test_structured_output_and_its_retries_are_replayed(kit, run, world):
    async def main():
        agent = kit.agent(output_type=Verdict, retries=2)

        @agent.output_validator
        def positive(verdict: Verdict) -> Verdict:
            if verdict.cents < 0:
                raise ModelRetry("it must be positive")
            return verdict

        result = await agent.run("go")
        perform("ids", run=result.run_id, conversation=result.conversation_id)
        crash_in(1)
        return result.output.cents

    world.script = in_turn(*([("final_result", {"cents": it})] for it in ("many", -1, 5)))
    assert run.go(main).outputs == 5
    assert len(world.answered) == 3
    first, second = world.did("ids")
    assert first == second


def test_a_stream_that_is_left_early_is_recorded_whole(kit, run, world):
    async def main():
        async with kit.agent().run_stream("go") as stream:
            first = await anext(stream.stream_text(debounce_by=None))
        perform("read", text=first)
        crash_in(1)

    world.script = lambda _: Say(f"answer number {len(world.seen)}")
    assert run.go(main).code == 0
    first, second = world.did("read")
    assert first == second
    assert run.usage()["tokens"] == world.tokens


def test_a_handler_of_events_gets_text_live_and_no_event_twice(kit, run, world):
    async def handle(ctx, events):
        async for event in events:
            await asyncio.to_thread(perform, "event", kind=event.event_kind)

    def main():
        durability = AgentRunDurability(event_stream_handler=handle)
        return kit.run(Agent(kit.agent().model, tools=[lookup], capabilities=[durability]))

    world.script = in_turn([LOOKUP])
    run.kill_at("model", 2)
    assert run.go(main).outputs == "lookup A-17"
    kinds = [event["kind"] for event in world.did("event")]
    assert kinds.count("function_tool_call") == kinds.count("function_tool_result") == 1
    assert "part_delta" in kinds


class AddsRefund(AbstractCapability):
    def get_wrapper_toolset(self, toolset):
        return CombinedToolset([toolset, FunctionToolset([refund])])


@pytest.mark.parametrize("source", ["run", "function", "capability"])
def test_tools_are_recorded_wherever_they_come_from(kit, run, world, source):
    async def main():
        agent = kit.agent([], effects=ONCE, capabilities=[AddsRefund()] if source == "capability" else [])
        if source == "function":
            agent.toolset(lambda _: FunctionToolset([refund]))
        return (await agent.run("go", toolsets=[FunctionToolset([refund])] if source == "run" else [])).output

    world.script = in_turn([REFUND])
    run.kill_at("did refund")
    assert run.escalates(main).startswith("EffectOutcomeUnknown")


def test_a_run_id_of_the_programs_own_changes_nothing(kit, run, world):
    async def main():
        return (await kit.agent(effects=ONCE).run("go", run_id=f"try-{attempt()}")).output

    run.kill_at("model", 3)
    assert run.go(main).outputs == RESULT
    assert (len(world.did("refund")), len(world.answered)) == (1, 4)
