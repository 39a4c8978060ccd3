"""Waits that stay in their call, under `spec.linger`."""

import os
import signal
import textwrap

import pytest

LINGER = ("--set", "linger=10m")
PRELUDE = """
import asyncio, os, pathlib, threading, time
import agentrun_client as agentrun
from agentrun_client import aio
pathlib.Path("pid.new").write_text(str(os.getpid()))
os.rename("pid.new", "pid")
"""
GRAPHS = """
    import operator
    from concurrent.futures import ThreadPoolExecutor
    from typing import Annotated, TypedDict
    from langgraph.graph import START, StateGraph
    from langgraph.types import interrupt
    from agentrun_client.langgraph import ainvoke

    class State(TypedDict):
        log: Annotated[list, operator.add]

    def asking(*questions):
        graph = StateGraph(State)
        for it in questions:
            graph.add_node(it, lambda _, it=it: {"log": [interrupt(it)]}).add_edge(START, it)
        return graph.compile()

    async def main():
        # Neither graph's wait may keep the only thread from the other.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        ends = await asyncio.gather(ainvoke(asking("a", "b"), {"log": []}), ainvoke(asking("c"), {"log": []}))
        return [answer for end in ends for answer in end["log"]]
"""
APPROVALS = """
    def main():
        return [answer.approved for answer in agentrun.approvals(dict.fromkeys("abc")).values()]
"""


def agent(source):
    return f"{PRELUDE}{textwrap.dedent(source)}\nagentrun.run(main)"


@pytest.mark.parametrize("source", [APPROVALS, GRAPHS], ids=["approvals", "interrupts"])
def test_all_questions_are_asked_at_once_and_answered_in_the_same_attempt(local, source):
    started = local.start(agent(source), *LINGER)
    started.wait_until(lambda: len(local.pending()) == 3, "three questions")
    for key in reversed(local.pending()):
        local.decide("approve", key)
    assert started.wait().outputs == [True] * 3
    assert local.status()["attempt"] == 1


def test_a_linger_longer_than_a_calls_timeout_ends(local):
    source = """
        agentrun._http.transport.RESEND_AFTER = 0.5
        def main():
            return agentrun.signal("go")
    """
    assert local.run(agent(source), "--no-wait", "--set", "linger=1s").code == 4
    assert local.status()["reason"] == "AwaitingSignal"


@pytest.mark.parametrize(
    "source",
    ["def main(): return agentrun.signal('go')", "async def main(): return await aio.signal('go')"],
    ids=["blocking", "asyncio"],
)
def test_sigterm_ends_an_agent_that_lingers(local, source):
    started = local.start(agent(source), *LINGER)
    started.wait_until(local.pending, "the wait")
    [first] = local.lines("pid")
    os.kill(int(first), signal.SIGTERM)
    started.wait_until(lambda: local.status()["attempts"][0].get("reason"), "the attempt's end")
    local.decide("signal", "go", "--value", "7")
    assert started.wait().outputs == 7
    assert local.lines("pid") != [first]


def test_an_error_is_reported_while_another_thread_lingers(local):
    source = """
        def main():
            threading.Thread(target=agentrun.signal, args=["go"]).start()
            while not os.path.exists("asked"):
                time.sleep(0.01)
            raise agentrun.Final("given up")
    """
    started = local.start(agent(source), *LINGER)
    started.wait_until(local.pending, "the wait")
    (local.directory / "asked").touch()
    assert started.wait().code == 1
    assert "given up" in local.status()["message"]
