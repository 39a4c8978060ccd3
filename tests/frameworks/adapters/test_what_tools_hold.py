"""Tools that are closures or bound methods."""

import asyncio

import pydantic_ai
import pytest
from adapters.forked import attempt, crash_in
from adapters.kits import KITS, perform
from gateway.world import NOTE, REFUND, in_turn
from pydantic_ai.models.test import TestModel

from agentrun_client.pydantic_ai import AgentRunDurability, ToolEffect
from agentrun_client.testing.plugin import agent_test  # noqa: F401

ONCE = {"refund": ToolEffect("once")}


class Account:
    def __init__(self, owner):
        self.owner, self.notes = owner, []

    def refund(self, order: str, cents: int) -> str:
        return perform("refund", to=self.owner)

    def note(self, text: str) -> str:
        self._keep(text)
        return text

    def _keep(self, text):
        self.notes.append(text)


def in_changing_order(kit, tool_for, owners):
    async def main():
        outputs = {}
        for owner in owners[:: 1 if attempt() == 1 else -1]:
            outputs[owner] = await kit.run(kit.agent([tool_for(owner)], effects=ONCE))
            crash_in(1)
        return outputs

    return main


def test_agents_that_differ_only_in_a_closure_keep_their_results(kit, run, world):
    def tool_for(owner):
        def refund(order: str, cents: int) -> str:
            return perform("refund", to=owner)

        return refund

    world.script = in_turn([REFUND])

    main = in_changing_order(kit, tool_for, ["ann", "bob"])
    # Until the program comes to the first call, the second may be that call with other data.
    assert "differ in their tools' captured data" in run.escalates(main)
    run.decide("retry")
    assert run.go(main).outputs == {"ann": "refund ann", "bob": "refund bob"}
    assert world.did("refund") == [{"to": "ann"}, {"to": "bob"}]


@pytest.mark.parametrize("owners", [("ann", "bob"), (1, 2)], ids=["names", "numbers"])
def test_agents_that_differ_only_in_an_instance_are_not_swapped(kit, run, world, owners):
    world.script = in_turn([REFUND])
    main = in_changing_order(kit, lambda owner: Account(owner).refund, owners)
    assert "tools that held other data" in run.escalates(main)
    assert world.did("refund") == [{"to": owners[0]}]


def test_a_replay_repeats_changes_to_an_instance_and_to_captured_variables(kit, run, world):
    async def main():
        account, orders, count = Account("ann"), [], 0

        def refund(order: str, cents: int) -> str:
            nonlocal count
            count += 1
            orders.append(order)
            return order

        await kit.run(kit.agent([account.note, refund]))
        crash_in(1)
        return [len(account.notes), orders, count]

    world.script = in_turn([NOTE, REFUND], [REFUND])
    assert run.go(main).outputs == [1, ["A-17", "A-17"], 2]
    assert len(world.answered) == 3


def test_concurrent_calls_may_collect_in_one_list(kit, run, world):
    async def main():
        notes = []

        async def note(text: str) -> str:
            notes.append(text)
            return text

        await asyncio.gather(*(kit.run(kit.agent([note]), prompt) for prompt in "abc"))
        crash_in(1)
        return len(notes)

    world.script = in_turn([NOTE])
    assert run.go(main).outputs == 3


def test_a_replayed_delegation_repeats_the_changes_of_the_delegates_tools(kit, run, world):
    clerk, boss = in_turn([NOTE]), in_turn([("ask", {"input": "go"})])
    world.script = lambda moves: (boss if moves[0] == ("user", "delegate") else clerk)(moves)

    async def main():
        account = Account("ann")
        await kit.delegate(kit.agent([account.note]))
        crash_in(1)
        return len(account.notes)

    assert run.go(main).outputs == 1


def test_a_toolset_of_the_program_and_its_callback_keep_their_changes(run, world):
    class Notebook(pydantic_ai.FunctionToolset):
        def __init__(self, tell):
            super().__init__()
            self.count = 0

            def note(text: str) -> str:
                self.count += 1
                tell(text)
                return text

            self.add_function(note)

    async def main():
        kit, told = KITS["pydantic-ai"], []
        await kit.agent([]).run("go", toolsets=[notebook := Notebook(told.append)])
        crash_in(1)
        return [notebook.count, len(told)]

    world.script = in_turn([NOTE])
    assert run.go(main).outputs == [1, 1]


def test_a_list_that_outlives_the_attempts_of_a_test_is_not_changed_again(agent_test):  # noqa: F811
    calls = []

    def note() -> str:
        calls.append("note")
        return "noted"

    agent = pydantic_ai.Agent(TestModel(), tools=[note], capabilities=[AgentRunDurability()])
    agent_test.crash("*/tool/note/1", "after")
    agent_test.run(lambda: agent.run_sync("go").output)
    assert calls == ["note"]
