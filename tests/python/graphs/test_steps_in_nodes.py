"""The client's steps, effects and Stop inside nodes and tools."""

import asyncio
import threading

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState
from langgraph.prebuilt import ToolNode
from langgraph.types import RetryPolicy, interrupt

import agentrun_client as agentrun
from agentrun_client.langgraph import invoke, run

from .harness import ESCALATED, asked, chain, die, drive, first_time, logs, note, side_by_side, throw


@agentrun.effect("pay/{order}", kind="once")
def pay(order: int) -> str:
    note(f"paid {order}")
    return f"receipt {order}"


def calls(*names):
    requests = [
        {"name": name, "args": {"order": number}, "id": str(number)} for number, name in enumerate(names)
    ]
    return lambda _: {"messages": [AIMessage("", tool_calls=requests)]}


@pytest.mark.parametrize("ask", [lambda: agentrun.approval("refund").approved, lambda: interrupt("refund")])
def test_a_tool_can_wait_and_its_neighbours_effect_happens_once(local, runner, ask):
    @tool
    def charge(order: int) -> str:
        """Pays."""
        return pay(order)

    @tool
    def refund(order: int) -> str:
        """Asks, and pays."""
        receipt = pay(order) if ask() else "refused"
        return die() if first_time() else receipt

    tools = ToolNode([charge, refund], handle_tool_errors=True)
    graph = chain(
        MessagesState,
        model=calls("charge", "refund"),
        tools=tools,
        last=lambda state: note(state["messages"][-1].content),
    )
    assert len(asked(local, lambda: runner(graph, {"messages": []}))) == 1
    assert "paid 1" not in local.lines("ran")
    local.decide("approve")
    assert drive(local, lambda: runner(graph)).code == 0
    assert sorted(local.lines("ran")) == ["paid 0", "paid 1", "receipt 1"]


def test_a_retry_policy_replays_an_effect_and_does_not_retry_a_stop(local, runner):
    def node(state):
        note("try")
        receipt = pay(1)
        if first_time():
            throw()
        return {"log": [receipt, agentrun.approval("ship").approved]}

    graph = chain(a=lambda _: {}).add_edge("a", "node")
    graph.add_node(
        "node", node, retry_policy=RetryPolicy(initial_interval=0, jitter=False, retry_on=lambda _: True)
    )
    assert list(asked(local, lambda: runner(graph))) == ["ship"]
    assert local.lines("ran") == ["try", "paid 1", "try"]
    local.decide("approve")
    assert drive(local, lambda: runner(graph)).outputs == {"log": ["receipt 1", True]}


def test_an_error_handler_takes_errors_but_cannot_carry_the_graph_past_a_stop(local, runner):
    graph = side_by_side(a=lambda _: {"log": ["a"]})
    graph.add_node(
        "b",
        lambda _: {"log": [agentrun.approval("b").approved]},
        error_handler=lambda _: {"log": ["swallowed"]},
    )
    graph.add_node("c", lambda _: throw(), error_handler=lambda _: {"log": ["handled"]})
    graph.add_node("d", logs("d")).add_edge(START, "b").add_edge("b", "c").add_edge("a", "d")
    assert list(asked(local, lambda: runner(graph))) == ["b"]
    assert local.lines("ran") == []
    local.decide("approve")
    assert sorted(map(str, drive(local, lambda: runner(graph)).outputs["log"])) == [
        "True",
        "a",
        "d",
        "handled",
    ]


@pytest.mark.parametrize("trouble", [throw, lambda: agentrun.signal("go")], ids=["error", "stop"])
def test_a_siblings_error_or_stop_does_not_leave_an_async_effect_in_doubt(local, trouble):
    begun = threading.Event()

    @agentrun.effect("send", kind="once")
    async def send() -> None:
        begun.set()
        # Room for a cancellation to arrive. A slow machine cannot make the test fail.
        await asyncio.sleep(0.3)
        note("sent")

    async def sender(state):
        await send()

    def sibling(state):
        if first_time():
            begun.wait()
            trouble()

    drive(local, lambda: run(side_by_side(sender=sender, sibling=sibling)))
    assert local.status()["phase"] == ("Succeeded" if trouble is throw else "Waiting")
    assert local.lines("ran") == ["sent"]


@pytest.mark.parametrize("inside", ["interrupt", "graph in an effect", "graph in an observation"])
def test_what_a_step_could_not_resume_is_refused_inside_it(local, runner, inside):
    inner = chain(inner=logs("inner")).compile()
    work = {
        "interrupt": agentrun.step("wrapped")(lambda: interrupt("first")),
        "graph in an effect": agentrun.effect("wrapped", kind="idempotent")(lambda: inner.invoke({})),
        "graph in an observation": agentrun.observation("wrapped", max_age="1m")(lambda: inner.invoke({})),
    }[inside]
    graph = chain(node=lambda _: {"log": [work()]})
    assert drive(local, lambda: runner(graph)).code == ESCALATED
    assert "inside the step 'wrapped'" in local.status()["message"]
    assert local.lines("ran") == []


def test_a_step_may_hold_the_whole_graph_or_one_without_checkpoints(local):
    unsaved = chain(inner=logs("inner")).compile(checkpointer=False)
    graph = chain(node=lambda _: agentrun.call("inner", lambda: unsaved.invoke({})))
    ended = drive(local, lambda: agentrun.run(lambda: agentrun.call("whole", lambda: invoke(graph))))
    assert ended.outputs == {"log": ["inner"]}
