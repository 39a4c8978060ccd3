"""An answer reaches only the question that was shown."""

import asyncio
import time
import uuid

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.func import task
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolNode
from langgraph.types import interrupt

from agentrun_client.langgraph import Approval, Signal, run

from .harness import WAITING, asked, attempt, chain, drive, escalation, note


def yes_or_no(_):
    return Approval(resume=bool)


def lag(name):
    """Lets "read" come first in the first attempt, and last in the others."""
    return 0.2 * ((name == "read") != (attempt() == 1))


def answer_all(local, agent, approves):
    for _ in range(6):
        if (ended := drive(local, agent)).code != WAITING:
            return ended
        for key, request in local.pending().items():
            local.decide("approve" if approves(request["subject"]) else "reject", key)
    raise AssertionError("the run keeps asking")


def ask(name):
    return interrupt(f"may I {name}?")


def through_subgraph(name):
    return (
        chain(ask=lambda state: {"log": [ask(state["log"][0])]}).compile().invoke({"log": [name]})["log"][1]
    )


def through_task(name):
    return task(ask)(name).result()


def tools_that_ask(asking):
    @tool
    def act(name: str) -> str:
        """Asks first."""
        time.sleep(lag(name))
        return f"{name}: {asking(name)}"

    calls = [{"name": "act", "args": {"name": name}, "id": name} for name in ("read", "drop")]
    model = {"messages": [AIMessage("", tool_calls=calls)]}
    return chain(MessagesState, model=lambda _: model, tools=ToolNode([act]))


def results(ended):
    return [message["content"] for message in ended.outputs["messages"][1:]]


@pytest.mark.parametrize("asking", [ask, through_subgraph, through_task])
def test_parallel_tools_get_their_own_answers_in_whatever_order_they_ask(local, runner, asking):
    graph = tools_that_ask(asking)
    ended = answer_all(local, lambda: runner(graph, {}, on_interrupt=yes_or_no), lambda it: "read" in it)
    assert results(ended) == ["read: True", "drop: False"]


def test_parallel_tools_that_ask_the_same_keep_the_answer_that_each_was_given(local):
    graph, verdicts = tools_that_ask(lambda _: interrupt("may I?")), iter([True, False])
    ended = answer_all(local, lambda: run(graph, {}, on_interrupt=yes_or_no), lambda _: next(verdicts))
    assert results(ended) == ["read: True", "drop: False"]


def gathering(asking):
    async def one(name):
        await asyncio.sleep(lag(name))
        return asking(name)

    async def node(_):
        return {"log": await asyncio.gather(one("read"), one("drop"))}

    return chain(node=node)


def test_coroutines_of_one_node_get_their_own_signals(local):
    def agent():
        run(gathering(ask), on_interrupt=lambda _: Signal("reply"))

    for key in ("reply", "reply/2"):
        assert list(asked(local, agent)) == [key]
        local.decide("signal", key, "--value", f'"{key}"')
    assert drive(local, agent).outputs == {"log": ["reply", "reply/2"]}


def test_coroutines_that_ask_the_same_and_are_answered_differently_escalate(local):
    graph, verdicts = gathering(lambda _: interrupt("may I?")), iter([True, False])
    answer_all(local, lambda: run(graph, on_interrupt=yes_or_no), lambda _: next(verdicts))
    assert local.status()["phase"] == "Escalated"
    assert "asked the same" in local.status()["message"]


def test_a_node_may_ask_the_same_twice_or_change_the_order_of_its_questions(local):
    def node(_):
        names = ["read", "drop", "read"] if attempt() == 1 else ["drop", "read", "read"]
        return {"log": [f"{name}: {ask(name)}" for name in names]}

    verdicts = iter([True, False, False])
    ended = answer_all(local, lambda: run(chain(node=node), on_interrupt=yes_or_no), lambda _: next(verdicts))
    assert ended.outputs == {"log": ["drop: False", "read: True", "read: False"]}


def test_a_value_that_is_new_each_time_is_asked_about_again_and_then_escalates(local):
    graph = chain(node=lambda _: ask(f"send {uuid.uuid4()}") and note("sent"))
    answer_all(local, lambda: run(graph), lambda _: True)
    assert "'node' asks something else" in local.status()["message"]
    assert local.lines("ran") == []

    local.decide("retry")
    steady = Approval(subject="send?")
    assert drive(local, lambda: run(graph, on_interrupt=lambda _: steady)).code == 0
    assert local.lines("ran") == ["sent"]


def test_a_signal_is_neither_given_to_another_question_nor_dropped_in_silence(local):
    graph = chain(node=lambda _: {"log": [interrupt(f"question {attempt()}")]})
    asked(local, lambda: run(graph, on_interrupt=lambda _: Signal("reply")))
    local.decide("signal", "reply", "--value", "1")
    assert "asks something else" in escalation(
        local, lambda: run(graph, on_interrupt=lambda _: Signal("reply"))
    )
    local.decide("retry")
    steady = Signal("reply", subject="any")
    assert drive(local, lambda: run(graph, on_interrupt=lambda _: steady)).outputs == {"log": [1]}


def test_a_subgraph_without_checkpoints_is_given_its_answer(local):
    graph = chain(inner=chain(node=lambda _: {"log": [ask("read")]}).compile(checkpointer=False))
    assert answer_all(local, lambda: run(graph), lambda _: True).outputs == {"log": [True]}
