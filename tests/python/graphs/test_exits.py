"""A node's `sys.exit` is a failure, and a node that blocks does not delay the end."""

import asyncio
import sys

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.func import task
from langgraph.graph import START, MessagesState
from langgraph.prebuilt import ToolNode

from agentrun_client.langgraph import run

from .harness import chain, drive, logs, side_by_side


def leave(_=None):
    sys.exit(0)


async def leave_later(_=None):
    await asyncio.gather(asyncio.sleep(0), asyncio.to_thread(leave))


async def leave_at_once(_=None):
    leave()


def in_tool(function):
    tools = ToolNode([tool("lint", description="Exits.")(function)], handle_tool_errors=True)
    call = AIMessage("", tool_calls=[{"name": "lint", "args": {}, "id": "1"}])
    return chain(MessagesState, model=lambda _: {"messages": [call]}, tools=tools, after=lambda _: {})


def with_handler():
    return side_by_side(a=logs("a")).add_node("b", leave, error_handler=lambda _: {}).add_edge(START, "b")


BLOCKING = {
    "node": lambda: chain(a=leave),
    "parallel node": lambda: side_by_side(a=logs("a"), b=leave),
    "edge": lambda: chain(a=logs("a")).add_conditional_edges("a", leave),
    "tool": lambda: in_tool(leave),
    "task": lambda: chain(a=lambda _: task(leave)().result()),
    "handled": with_handler,
}
AWAITING = {
    "node": lambda: chain(a=leave_at_once),
    "thread": lambda: chain(a=leave_later),
    "tool": lambda: in_tool(leave_at_once),
}


def assert_fails(local, agent):
    assert drive(local, agent, "--set", "budget.failures=0").code != 0
    assert "sys.exit(0) was called inside the graph, at test_exits.py" in local.status()["message"]


@pytest.mark.parametrize("place", BLOCKING)
def test_an_exit_with_0_is_a_failure(local, runner, place):
    assert_fails(local, lambda: runner(BLOCKING[place](), {}))


@pytest.mark.parametrize("place", AWAITING)
def test_an_exit_with_0_in_async_code_is_a_failure(local, place):
    assert_fails(local, lambda: run(AWAITING[place](), {}))


@pytest.mark.parametrize("last_line", ["run(graph, {})", "agentrun.run(lambda: invoke(graph, {}))"])
def test_a_terminated_agent_waits_for_its_effect_but_not_for_a_node_that_blocks(local, last_line):
    started = local.start(f"""
        import os, signal, threading, time
        from langgraph.graph import START, MessagesState, StateGraph
        import agentrun_client as agentrun
        from agentrun_client.langgraph import invoke, run
        from agentrun_client.langgraph._api import exits

        exits._GRACE_SECONDS = 0
        blocked = threading.Event()

        def block(state):
            blocked.set()
            time.sleep(3600)

        @agentrun.effect("pay")
        def pay():
            blocked.wait()
            os.kill(os.getpid(), signal.SIGTERM)
            # Room for a hasty exit. A slow machine cannot make the test fail.
            time.sleep(1)
            print("paid", file=open("ran", "a"))

        graph = StateGraph(MessagesState).add_node(block).add_node("pay", lambda _: pay())
        graph.add_edge(START, "block").add_edge(START, "pay")
        if agentrun.info().attempt == 1:
            {last_line}
        pay()
    """)
    assert started.wait().code == 0
    assert (local.status()["attempt"], local.lines("ran")) == (2, ["paid"])
