"""A crash changes neither a graph's branches nor which call gets which result."""

import asyncio
from typing import Annotated, TypedDict

import pytest
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END
from langgraph.managed import RemainingSteps
from langgraph.types import interrupt
from support.local import wait_until

import agentrun_client as agentrun
from agentrun_client.langgraph import ainvoke, invoke, run

from .harness import Log, asked, attempt, chain, die, drive, escalation, first_time, logs, note, saved


def crash(_=None):
    return die() if first_time() else {}


def test_a_subgraph_with_its_own_memory_takes_the_input_of_the_round_that_crashed(local):
    class Rounds(TypedDict):
        round: int
        log: list

    inner = chain(work=logs("work")).compile(checkpointer=True)

    def outer(state):
        if state["round"] == 1:
            crash()
        return {"round": state["round"] + 1, **inner.invoke({"log": [state["round"]]})}

    graph = chain(Rounds, outer=outer)
    graph.add_conditional_edges("outer", lambda state: END if state["round"] == 3 else "outer")
    assert drive(local, lambda: run(graph, {"round": 0})).outputs["log"] == [0, "work", 1, "work", 2, "work"]


def test_a_subgraph_with_its_own_memory_resumes_in_a_later_round(local):
    def middle(state):
        return crash() if "second" in state["log"] else {}

    inner = chain(work=logs("work"), middle=middle).compile(checkpointer=True)

    def outer(state):
        inner.invoke({"log": ["second" if state["log"] else "first"]})
        return {"log": ["round"]}

    graph = chain(outer=outer)
    graph.add_conditional_edges("outer", lambda state: END if len(state["log"]) == 2 else "outer")
    assert drive(local, lambda: run(graph)).outputs == {"log": ["round", "round"]}
    assert local.lines("ran") == ["work", "work"]


def test_a_crash_grants_no_further_steps(local):
    class Counted(TypedDict):
        count: int
        left: RemainingSteps

    def count(state):
        if state["count"] == 3:
            crash()
        return {"count": state["count"] + 1}

    graph = chain(Counted, count=count)
    graph.add_conditional_edges("count", lambda state: END if state["left"] <= 2 else "count")
    assert drive(local, lambda: run(graph, {"count": 0}, {"recursion_limit": 8})).outputs == {"count": 6}


def test_an_untracked_value_that_a_crash_has_lost_is_named(local, capfd):
    class Scratch(Log):
        scratch: Annotated[str, UntrackedValue(str)]

    graph = chain(Scratch, fill=lambda _: {"scratch": "x"}, crash=crash, last=logs("last"))
    assert drive(local, lambda: run(graph)).outputs == {"log": ["last"]}
    assert "UntrackedValue 'scratch' was lost" in capfd.readouterr().err


def test_a_subgraph_that_is_streamed_again_escalates_once(local):
    inner = chain(a=logs("a"), b=logs("b")).compile()

    def outer(_):
        chunks = list(inner.stream({}, stream_mode="updates"))
        return crash() or {"log": chunks}

    assert "streams a subgraph" in escalation(local, lambda: run(chain(outer=outer)))
    local.decide("retry")
    assert drive(local, lambda: run(chain(outer=outer))).code == 0


async def slow_at_first(_=None):
    note("slow")
    await asyncio.sleep(60 if attempt() == 1 else 0)
    return {"log": ["slow"]}


async def or_else(call):
    try:
        await asyncio.wait_for(call, 1)
    except TimeoutError:
        return "fallback"
    return "slow"


SLOW = {
    "task": lambda: task(slow_at_first)(),
    "subgraph": lambda: chain(n=slow_at_first).compile().ainvoke({}),
}


@pytest.mark.parametrize("call", SLOW)
@pytest.mark.parametrize("then", ["step", "interrupt"])
def test_a_call_that_timed_out_in_a_node_times_out_again(local, call, then):
    async def node(_):
        branch = await or_else(SLOW[call]())
        if then == "step":
            await agentrun.aio.call(branch, note, branch)
            crash()
        else:
            interrupt(branch)
        return {"log": [branch]}

    if then == "interrupt":
        local.decide("approve", *asked(local, lambda: run(chain(node=node))))
    assert drive(local, lambda: run(chain(node=node))).outputs == {"log": ["fallback"]}


def test_a_graph_that_timed_out_times_out_again(local):
    async def main():
        branch = await or_else(ainvoke(chain(n=slow_at_first), {}))
        await agentrun.aio.call(branch, note, branch)
        return crash() or branch

    assert drive(local, lambda: agentrun.run(main)).outputs == "fallback"
    assert local.lines("ran") == ["slow", "fallback"]


@pytest.mark.parametrize("call", SLOW)
def test_a_call_whose_timeout_ended_the_attempt_runs_again(local, call):
    async def node(_):
        try:
            return await asyncio.wait_for(SLOW[call](), 1)
        finally:
            await agentrun.aio.call("tidy", note, "tidy")

    assert drive(local, lambda: run(chain(node=node))).outputs == {"log": ["slow"]}


def closure(held):
    @task
    async def answer():
        note(held)
        return {"log": [held]}

    return answer()


def made_for(held):
    return chain(n=lambda _: note(held) or {"log": [held]}).compile()


def reading(state, config, runtime):
    held = runtime.context or config["configurable"]["name"]
    return note(held) or {"log": [held]}


ALIKE = {
    "a task's text": closure,
    "a task's list": lambda name: closure([name]),
    "a subgraph's list": lambda name: made_for([name]).ainvoke({}),
    "a subgraph's context": lambda name: chain(n=reading).compile().ainvoke({}, context=name),
    "a subgraph's config": lambda name: (
        chain(n=reading).compile().ainvoke({}, {"configurable": {"name": name}})
    ),
}


async def in_a_new_order(call):
    async def one(name):
        await asyncio.sleep(0.3 if (name == "a") == (attempt() > 1) else 0)
        return "".join((await call(f"own {name}"))["log"][0]).removeprefix("own ")

    results = await asyncio.gather(one("a"), one("b"))
    await asyncio.to_thread(wait_until, lambda: saved("own a") and saved("own b"), "both results")
    return crash() or {"results": results}


@pytest.mark.parametrize("call", ALIKE)
def test_concurrent_calls_with_one_input_keep_their_own_results(local, call):
    @entrypoint()
    async def flow(_):
        return await in_a_new_order(ALIKE[call])

    assert drive(local, lambda: run(flow, {})).outputs == {"results": ["a", "b"]}
    assert len(local.lines("ran")) == 2


def test_concurrent_graphs_from_one_factory_keep_their_own_results(local):
    async def main():
        return await in_a_new_order(lambda name: ainvoke(made_for([name]), {}))

    assert drive(local, lambda: agentrun.run(main)).outputs == {"results": ["a", "b"]}
    assert len(local.lines("ran")) == 2


@pytest.mark.parametrize("how", ["sync", "async", "invoke"])
def test_the_result_of_a_task_is_saved_before_its_caller_acts_on_it(local, how):
    @task
    def choose():
        return "card" if attempt() == 1 else "wallet"

    def pay(method):
        note(method)
        return crash() or method

    @entrypoint()
    def blocking(_):
        return pay(choose().result())

    @entrypoint()
    async def awaiting(_):
        return pay(await choose())

    def agent():
        if how == "invoke":
            return agentrun.run(lambda: {"result": invoke(blocking, {})})
        return run(blocking if how == "sync" else awaiting, {})

    assert drive(local, agent).outputs == {"result": "card"}


def test_a_thread_that_a_node_keeps_in_memory_escalates_once_when_it_is_lost(local):
    inner = chain(reply=logs("reply")).compile(InMemorySaver())

    def talk(_):
        return inner.invoke({}, {"configurable": {"thread_id": "chat"}})

    graph = chain(first=talk, crash=crash, second=talk)
    assert "'chat' of its own InMemorySaver" in escalation(local, lambda: run(graph))
    local.decide("retry")
    assert drive(local, lambda: run(graph)).code == 0


@pytest.mark.parametrize("how", ["as_completed", "wait"])
def test_the_task_that_won_a_race_wins_it_again(local, how):
    @task
    async def nap(seconds):
        return await asyncio.sleep(seconds, seconds)

    @entrypoint()
    async def race(_):
        naps = [nap(1.0), nap(0.1), nap(0.6)]
        if how == "wait":
            done, _ = await asyncio.wait(naps, return_when=asyncio.FIRST_COMPLETED)
            order = [it.result() for it in done]
            await asyncio.gather(*naps)
        else:
            order = [await it for it in asyncio.as_completed(naps)]
        return crash() or order

    assert drive(local, lambda: run(race, {})).outputs == {
        "result": [0.1] if how == "wait" else [0.1, 0.6, 1.0]
    }


def test_a_new_call_does_not_take_the_record_of_one_that_differs_in_a_captured_list(local):
    async def one(name):
        is_late = (name == "a") == (attempt() > 1)
        await asyncio.sleep(1.5 if is_late else 0)
        result = await ainvoke(made_for([name]), {})
        return crash() or result["log"]

    async def main():
        return await asyncio.gather(one("a"), one("b"))

    assert drive(local, lambda: agentrun.run(main)).outputs == [[["a"]], [["b"]]]
    assert len(local.lines("ran")) == 2
