"""What only the OpenAI Agents SDK has."""

import asyncio
import json

import agents
import pytest
from adapters.forked import attempt, crash_in
from adapters.kits import KITS, OpenAIAgents, perform, refund, text_in
from agents import Runner, SQLiteSession
from gateway.world import LOOKUP, REFUND, RESULT, Say, in_turn
from pydantic import BaseModel
from support.local import wait_until

from agentrun_client.openai_agents import ToolEffect, durable

ONCE = {"refund": ToolEffect("once")}


@pytest.fixture
def kit():
    return KITS["openai-agents"]


@pytest.mark.parametrize("how", ["run", "stream"])
def test_chat_completions_are_replayed_too(run, world, how):
    kit = OpenAIAgents(agents.OpenAIChatCompletionsModel)
    run.kill_at("model", 4)
    assert "".join(run.go(lambda: getattr(kit, how)(kit.agent(effects=ONCE))).outputs).endswith(RESULT)
    assert (len(world.did("refund")), len(world.answered)) == (1, 4)


def test_a_handoff_is_replayed_and_its_targets_effect_holds_for_a_clone(kit, run, world):
    async def main():
        triage = kit.agent(
            [], name="triage", handoffs=[agents.handoff(clerk := kit.agent(approval=[refund]))]
        )
        durable(triage, effects=ONCE)
        return (await Runner.run(triage.clone(handoffs=[clerk.clone()]), "go")).last_agent.name

    world.script = in_turn([("transfer_to_clerk", {})], [REFUND])
    run.waits(main)
    run.decide("approve")
    run.kill_at("did refund")
    assert run.escalates(main).startswith("EffectOutcomeUnknown")
    run.decide("resolve", "--applied")
    assert run.go(main).outputs == "clerk"
    assert (len(world.did("refund")), len(world.answered)) == (1, 3)


def test_an_approval_with_a_value_makes_no_call_and_tells_the_model(kit, run, world):
    def main():
        return kit.run(kit.agent(effects=ONCE, approval=[refund]))

    run.waits(main)
    run.decide("approve", "--value", '{"cents": 100}')
    assert 'A person asks for this instead: {"cents": 100}' in run.go(main).outputs
    assert world.did("refund") == []


def test_a_steps_error_reaches_the_model_once(kit, run, world):
    def lookup(order: str) -> str:
        raise KeyError(perform("lookup", order=order))

    world.script = in_turn([LOOKUP])
    run.kill_at("model", 2)
    assert "An error occurred" in run.go(lambda: kit.run(kit.agent([lookup]))).outputs
    assert len(world.did("lookup")) == 1


class Verdict(BaseModel):
    cents: int


@pytest.mark.parametrize("source", ["model", "tool"])
def test_structured_output_keeps_its_type(kit, run, world, source):
    def lookup(order: str) -> Verdict:
        return Verdict(cents=5)

    async def main():
        output = await kit.run(
            kit.agent([lookup], output_type=Verdict, tool_use_behavior="stop_on_first_tool")
        )
        crash_in(1)
        return output == Verdict(cents=5)

    world.script = lambda _: Say('{"cents": 5}') if source == "model" else Say("", [LOOKUP])
    assert run.go(main).outputs is True
    assert len(world.answered) == 1


@pytest.mark.parametrize("how", ["run", "stream"])
def test_no_tool_runs_before_a_slow_guardrail_has_tripped(kit, run, world, how):
    @agents.input_guardrail
    async def judge(ctx, agent, given):
        await asyncio.sleep(0.3)
        verdict = await kit.run(kit.agent([], name="judge"), "judge")
        return agents.GuardrailFunctionOutput(verdict, tripwire_triggered=verdict == "bad")

    async def main():
        with pytest.raises(agents.InputGuardrailTripwireTriggered):
            await getattr(kit, how)(kit.agent(effects=ONCE, input_guardrails=[judge]))
        crash_in(1)

    world.script = lambda moves: Say("bad") if moves[0] == ("user", "judge") else Say("", [REFUND])
    assert run.go(main).code == 0
    assert world.did("refund") == []
    assert world.answered.count([("user", "judge")]) == 1


def read_and_cancel(kit, count):
    async def main():
        result, pieces = Runner.run_streamed(kit.agent(effects=ONCE), "go"), []
        async for event in result.stream_events():
            pieces += filter(None, [text_in(event)])
            if len(pieces) == count():
                result.cancel()
        await asyncio.to_thread(perform, "read", text="".join(pieces))
        crash_in(1)

    return main


def stalling(world):
    """A model that stalls after two pieces of text, until the agent has gone on."""

    def script(moves):
        pieces = []

        def before(event):
            if len(pieces) == 2:
                wait_until(lambda: world.did("read"))
            pieces.extend([event] if event["type"] == "response.output_text.delta" else [])

        return Say(f"answer {len(world.seen)} is long", [REFUND], before_event=before)

    return script


def test_a_cancelled_stream_is_replayed_as_far_as_it_was_read(kit, run, world):
    world.script = stalling(world)
    assert run.go(read_and_cancel(kit, lambda: 2)).code == 0
    assert world.did("read") == [{"text": "answer 1 is "}] * 2
    assert (len(world.seen), world.did("refund")) == (1, [])


def test_a_cancelled_stream_that_is_now_read_on_escalates(kit, run, world):
    world.script = stalling(world)
    assert "cancelled the stream" in run.escalates(read_and_cancel(kit, lambda: 2 if attempt() == 1 else 99))


@pytest.mark.parametrize("place", [":memory:", "session.db"])
@pytest.mark.parametrize("streams", [False, True])
def test_a_session_gets_each_item_once(kit, run, world, place, streams):
    async def main():
        session, agent = SQLiteSession("chat", place), kit.agent(effects=ONCE, approval=[refund])
        for prompt in ("a", "a", "b"):
            if streams:
                async for _ in Runner.run_streamed(agent, prompt, session=session).stream_events():
                    pass
            else:
                await Runner.run(agent, prompt, session=session)
        return [item.get("role") or item["type"] for item in await session.get_items()]

    paying = in_turn([REFUND])
    world.script = lambda moves: paying(moves) if ("user", "b") in moves else Say(f"answer {len(moves)}")
    run.kill_at("model", 2)
    run.waits(main)
    run.decide("approve")
    run.kill_at("model")
    kinds = run.go(main).outputs
    assert [kinds.count(it) for it in ("user", "assistant", "function_call_output")] == [3, 4, 1]
    assert [text for _, text in world.answered[-1][:5]] == ["a", "answer 1", "a", "answer 3", "b"]
    assert len(world.did("refund")) == 1


def test_a_session_that_has_changed_escalates(kit, run, world):
    async def main():
        session = SQLiteSession("chat")
        await session.add_items([{"role": "user", "content": f"try {attempt()}"}])
        await Runner.run(kit.agent(), "go", session=session)

    run.kill_at("model", 2)
    assert "no longer begins with the 1 items" in run.escalates(main)


def test_a_tool_that_cannot_be_recorded_is_refused(kit, run, world):
    shell = agents.ShellTool(executor=lambda request: json.dumps(perform("shell")))
    message = run.escalates(lambda: kit.run(kit.agent(other_tools=[shell])))
    assert "the ShellTool 'shell' cannot be replayed" in message
    assert world.seen == []


def test_a_run_state_is_refused(kit, run, world):
    async def main():
        await Runner.run(agent := kit.agent(), (await Runner.run(agent, "go")).to_state())

    assert "cannot start from a RunState" in run.escalates(main)


def test_a_hooks_change_between_parallel_tools_is_not_made_twice(kit, run, world):
    async def main():
        began, counted = asyncio.Event(), asyncio.Event()

        async def lookup(order: str) -> str:
            began.set() if order == "slow" else None
            await (counted if order == "slow" else began).wait()
            return order

        class Counting(agents.AgentHooks):
            async def on_tool_end(self, ctx, *_):
                ctx.context["tools"] += 1
                counted.set()

        await kit.run(kit.agent([lookup], hooks=Counting()), context=(context := {"tools": 0}))
        crash_in(1)
        return context

    world.script = in_turn([("lookup", {"order": "quick"}), ("lookup", {"order": "slow"})])
    ended = run.go(main)
    # Which of the two it is depends on whether the hook runs before the stored change is repeated.
    assert "other code changed it" in run.status()["message"] or ended.outputs == {"tools": 2}
