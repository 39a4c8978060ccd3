"""Which recorded call of an agent a new one is taken for, and what happens when none fits."""

import asyncio
import uuid

import pytest
from adapters.forked import attempt, crash_in
from adapters.kits import lookup, note, perform, refund
from gateway.world import REFUND, RESULT, Say, in_turn

import agentrun_client as agentrun
from agentrun_client.pydantic_ai import ToolEffect

ONCE = {"refund": ToolEffect("once")}


@pytest.fixture
def counting(world):
    """A model that numbers its answers."""
    world.script = lambda moves: Say(f"{moves[-1][1]} {len(world.seen)}")


def test_the_same_prompt_twice_gets_two_answers(kit, run, world, counting):
    def main():
        agent = kit.agent()
        outputs = [kit.run_sync(agent), kit.run_sync(agent)]
        crash_in(1)
        return [*outputs, kit.run_sync(agent)]

    assert run.go(main).outputs == ["go 1", "go 2", "go 3"]


def test_a_chat_with_history_is_replayed(kit, run, world, counting):
    run.kill_at("model", 3)
    assert run.go(lambda: kit.chat(kit.agent(), ["a", "a", "b"])).outputs == ["a 1", "a 2", "b 4"]
    assert [text for _, text in world.answered[-1]] == ["a", "a 1", "a", "a 2", "b"]


@pytest.mark.parametrize("differ_in", ["prompt", "context"])
def test_concurrent_calls_keep_their_results_in_another_order(kit, run, world, differ_in):
    def refund(ctx: kit.Context, order: str, cents: int) -> str:
        return perform("refund", to=kit.data(ctx) or "the prompt", key=agentrun.idempotency_key())

    async def main():
        agent, names = kit.agent([refund], effects=ONCE), "abc" if attempt() == 1 else "cba"
        outputs = await asyncio.gather(*(kit.run(agent, **{differ_in: name}) for name in names))
        perform("outputs", **dict(zip(names, outputs, strict=True)))
        crash_in(1)

    world.script = in_turn([REFUND])
    assert run.go(main).code == 0
    first, second = world.did("outputs")
    assert first == second
    assert len(set(first.values())) == len(world.did("refund")) == 3


def test_calls_that_differ_only_in_instructions_are_not_swapped(kit, run, world, counting):
    async def main():
        for day in ("2031-01-01", "2031-01-02")[:: 1 if attempt() == 1 else -1]:
            await kit.run(kit.agent(instructions=f"Report on {day}."))
        crash_in(1)

    assert "recorded for other instructions" in run.escalates(main)


def test_another_date_in_the_instructions_changes_nothing(kit, run, world):
    def main():
        now = ["Monday, March 31, 2031 at 9:15 PM", "Tuesday, April 1, 2031 at 10:02 AM"][attempt() - 1]
        return kit.run(kit.agent(effects=ONCE, instructions=f"It is {now}."))

    run.kill_at("model", 3)
    assert run.go(main).outputs == RESULT
    assert (len(world.did("refund")), len(world.answered)) == (1, 4)


def test_other_instructions_escalate_once_and_repeat_nothing(kit, run, world):
    async def main():
        output = await kit.run(kit.agent(effects=ONCE, instructions=f"Your id is {uuid.uuid4()}."))
        crash_in(3)
        return output

    run.kill_at("model", 3)
    assert "recorded for other instructions" in run.escalates(main)
    run.decide("retry")
    assert run.go(main).outputs == RESULT
    assert (len(world.did("refund")), len(world.answered)) == (1, 4)


@pytest.mark.parametrize("differ_in", ["prompt", "context"])
def test_another_input_after_an_effect_escalates_before_a_second_one(kit, run, world, differ_in):
    async def main():
        await kit.run(kit.agent(effects=ONCE), **{differ_in: f"try {attempt()}"})
        crash_in(1)

    assert f"The calls differ in their {differ_in}." in run.escalates(main)
    assert len(world.did("refund")) == 1


def test_another_prompt_before_any_effect_starts_afresh(kit, run, world):
    run.kill_at("model", 2)
    assert run.go(lambda: kit.run(kit.agent(effects=ONCE), f"try {attempt()}")).outputs == RESULT
    assert len(world.did("refund")) == 1


@pytest.mark.parametrize(("gone", "complaint"), [(refund, "tool/refund/1"), (lookup, "['lookup/1']")])
def test_a_tool_that_has_run_and_is_gone_escalates(kit, run, world, gone, complaint):
    def main():
        if attempt() == 1:
            return kit.run(kit.agent(effects=ONCE))
        return kit.run(kit.agent([it for it in (lookup, refund, note) if it is not gone]))

    run.kill_at("model", 3)
    message = run.escalates(main, "--set", "budget.failures=2")
    assert complaint in message or f"Tool {gone.__name__} not found" in message
    assert len(world.answered) == 2


def test_a_step_around_a_call_tells_it_apart_and_may_be_replayed_whole(kit, run, world):
    @agentrun.step("round")
    async def again(number: int) -> str:
        return await kit.run(kit.agent(effects=ONCE))

    @agentrun.step
    async def once(number: int) -> str:
        return await kit.run(kit.agent(effects=ONCE))

    async def main():
        return [await again(1), await again(2), await once(1), crash_in(1), await once(2)]

    world.script = in_turn([REFUND])
    assert run.go(main).code == 0
    assert len(world.did("refund")) == 4


def rounds(kit, prompt):
    async def main():
        for number in range(await agentrun.aio.state(0), 3):
            await kit.run(kit.agent(effects=ONCE), prompt(number))
            await agentrun.aio.checkpoint(f"round-{number}", number + 1)

    return main


def test_a_program_may_skip_calls_by_a_checkpoint(kit, run, world):
    world.script = in_turn([REFUND])
    run.kill_at("model", 4)
    assert run.go(rounds(kit, str)).code == 0
    assert len(world.did("refund")) == 3


def test_the_same_prompt_after_a_checkpoint_is_not_taken_for_the_earlier_call(kit, run, world):
    world.script = in_turn([REFUND])
    run.kill_at("model", 3)
    assert "before the checkpoint" in run.escalates(rounds(kit, lambda _: "go on"))


def test_after_a_rewind_the_same_effect_stays_done(kit, run, world):
    async def main():
        output = await kit.run(kit.agent(effects=ONCE))
        if attempt() == 1:
            raise agentrun.Permanent("look at this")
        return output

    run.escalates(main)
    run.decide("rewind", "0")
    assert run.go(main).outputs == RESULT
    assert (len(world.did("refund")), len(world.answered)) == (1, 8)
