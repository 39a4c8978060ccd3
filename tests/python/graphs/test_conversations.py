"""Many calls in one run: chats, several threads, and sub-agents inside steps."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.types import interrupt

import agentrun_client as agentrun
from agentrun_client.langgraph import ainvoke, invoke, stream

from .agents import TASK, answer, calling, payer, payments
from .harness import WAITING, Model, asked, attempt, chain, die_once, drive, logs, note, on


def parrot():
    """Replies with all that the user has said, and dies once at each "two"."""

    def reply(messages):
        said = [it.text for it in messages if it.type == "human"]
        if said[-1] == "two":
            die_once(f"two after {said[0]}")
        note(said[-1])
        return AIMessage(" ".join(said))

    return create_agent(Model(reply=reply), [])


def turn(agent, thread, text):
    return answer(invoke(agent, {"messages": [("user", text)]}, on(thread)))


def streamed_turn(agent, thread, text):
    chunks = stream(agent, {"messages": [("user", text)]}, on(thread), stream_mode="messages")
    return "".join(message.text for message, _ in chunks)


def turn_in_step(agent, thread, text):
    return agentrun.call(f"turn/{thread}/{next(STEPS)}", lambda: turn(agent, thread, text))


STEPS = iter(range(100))


@pytest.mark.parametrize("take_turn", [turn, streamed_turn, turn_in_step])
def test_a_chat_keeps_its_history_over_waits_and_kills_though_the_user_repeats_themselves(local, take_turn):
    def main():
        agent = parrot()
        return [take_turn(agent, "chat", agentrun.signal(f"message/{number}")) for number in range(3)]

    for number, text in enumerate(["one", "two", "one"]):
        assert list(asked(local, lambda: agentrun.run(main))) == [f"message/{number}"]
        local.decide("signal", f"message/{number}", "--value", f'"{text}"')
    assert drive(local, lambda: agentrun.run(main)).outputs == ["one", "one two", "one two one"]
    assert local.lines("ran") == ["one", "two", "one"]


def test_concurrent_chats_on_their_own_threads_keep_apart(local):
    agent = parrot()

    async def chat(name):
        await ainvoke(agent, {"messages": [("user", name)]}, on(name))
        await agentrun.aio.approval(name)
        return answer(await ainvoke(agent, {"messages": [("user", "two")]}, on(name)))

    async def main():
        return await asyncio.gather(chat("ann"), chat("bob"))

    while (ended := drive(local, lambda: agentrun.run(main))).code == WAITING:
        for key in local.pending():
            local.decide("approve", key)
    assert ended.outputs == ["ann two", "bob two"]


@pytest.mark.parametrize("caller", ["program", "tool"])
def test_a_sub_agent_in_a_step_resumes_where_it_was_and_may_ask(local, runner, caller):
    inner = payer("ann", middleware=[HumanInTheLoopMiddleware({"pay": True})])

    @agentrun.step("delegate")
    def delegate() -> str:
        result = invoke(inner, TASK) if caller == "program" else inner.invoke(TASK)
        return die_once("in the step") or answer(result)

    @tool
    def helper() -> str:
        """Delegates."""
        result = delegate()
        return die_once("after the step") or result

    def agent():
        if caller == "program":
            return agentrun.run(lambda: {"messages": [{"content": delegate()}]})
        runner(create_agent(calling("helper", {}), [helper]), TASK)

    [request] = asked(local, agent).values()
    assert "ann" in request["subject"]
    local.decide("approve")
    assert drive(local, agent).outputs["messages"][-1]["content"] == "paid ann 5"
    assert payments(local) == ["paid ann 5"]
    assert local.lines("ran").count("model for pay") == 2


def test_sub_agents_in_steps_keep_their_own_work_and_answers_when_one_step_replays(local, runner):
    def sub_agent(name):
        inner = chain(work=logs(name), ask=lambda _: {"log": [interrupt("?")]}).compile()
        return agentrun.call(name, lambda: inner.invoke({})["log"])

    graph = chain(node=lambda _: {"log": [*sub_agent("a"), *sub_agent("b")]})
    for value in (1, 2):
        asked(local, lambda: runner(graph))
        local.decide("approve", "--value", value)
    assert drive(local, lambda: runner(graph)).outputs == {"log": ["a", 1, "b", 2]}
    assert local.lines("ran") == ["a", "b"]


def test_an_observation_that_has_expired_does_not_get_its_graphs_old_result(local):
    graph = chain(look=lambda _: {"log": [attempt()]})

    @agentrun.observation("price", max_age="1ms")
    def price() -> list:
        return invoke(graph, {})["log"]

    def main():
        seen = price()
        return die_once("end") or seen

    assert drive(local, lambda: agentrun.run(main)).outputs == [2]
