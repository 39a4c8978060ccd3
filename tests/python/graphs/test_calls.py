"""Each call of a graph, a subgraph or a `@task` gets its own result."""

import asyncio
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.func import entrypoint, task
from langgraph.managed import RemainingSteps
from langgraph.types import interrupt
from support.local import wait_until

import agentrun_client as agentrun
from agentrun_client.langgraph import Signal, ainvoke, invoke, run

from .harness import (
    Log,
    asked,
    attempt,
    chain,
    die,
    drive,
    escalation,
    first_time,
    logs,
    note,
    on,
    saved,
    throw,
)


def echo(state, config):
    note(state["log"][-1])
    return {"log": [f"done {state['log'][-1]}"]}


def in_order(names):
    """Reversed after the first attempt."""
    return names if attempt() == 1 else names[::-1]


CALLS = {
    "own threads": lambda name: (chain(n=echo), {"log": [name]}, on(name)),
    "no thread": lambda name: (chain(n=echo), {"log": [name]}, None),
    "made-up threads": lambda name: (chain(n=echo), {"log": [name]}, on(uuid.uuid4())),
    "own graphs": lambda name: (
        chain(n=lambda _: {"log": [name, *echo({"log": [name]}, {})["log"]]}),
        {},
        None,
    ),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("how", ["gathered", "in threads"])
def test_concurrent_calls_keep_their_results_in_whatever_order_they_are_made_again(local, call, how):
    async def gathered(calls):
        return await asyncio.gather(*(ainvoke(*it) for it in calls))

    def main():
        # The first attempt dies before it has made the call that the second makes first.
        names = "ab" if attempt() == 1 else "cba"
        calls = [CALLS[call](name) for name in names]
        if how == "gathered":
            results = asyncio.run(gathered(calls))
        else:
            results = list(ThreadPoolExecutor(3).map(lambda it: invoke(*it), calls))
        return die() if first_time() else dict(zip(names, results, strict=True))

    assert drive(local, lambda: agentrun.run(main)).outputs == {
        name: {"log": [name, f"done {name}"]} for name in "abc"
    }
    assert sorted(local.lines("ran")) == ["a", "b", "c"]


def test_concurrent_calls_on_one_thread_each_go_on_from_what_was_there(local):
    graph = chain(n=echo, thread=lambda _, config: {"log": [config["configurable"]["thread_id"]]})

    async def main():
        await ainvoke(graph, {"log": ["a"]}, on("t"))
        results = await asyncio.gather(*(ainvoke(graph, {"log": [it]}, on("t")) for it in in_order("bc")))
        return die() if first_time() else [it["log"] for it in results]

    assert drive(local, lambda: agentrun.run(main)).outputs == [
        ["a", "done a", "t", name, f"done {name}", "t"] for name in "cb"
    ]
    assert sorted(local.lines("ran")) == ["a", "b", "c"]


def test_calls_in_a_row_continue_their_thread_and_each_waits_for_its_own_signal(local):
    graph = chain(ask=lambda _: {"log": [interrupt("?")]})

    def main():
        thread = on(uuid.uuid4())
        return [
            invoke(graph, {"log": ["hi"]}, thread, on_interrupt=lambda _: Signal("reply")) for _ in range(2)
        ]

    for number, key in enumerate(["reply", "reply/2"]):
        assert list(asked(local, lambda: agentrun.run(main))) == [key]
        local.decide("signal", key, "--value", number)
    assert drive(local, lambda: agentrun.run(main)).outputs == [
        {"log": ["hi", 0]},
        {"log": ["hi", 0, "hi", 1]},
    ]


def test_a_call_that_failed_resumes_when_it_is_made_again(local):
    graph = chain(a=logs("a"), b=lambda _: throw() if first_time() else {})

    def main():
        try:
            return invoke(graph)
        except RuntimeError:
            return invoke(graph)

    assert drive(local, lambda: agentrun.run(main)).outputs == {"log": ["a"]}
    assert local.lines("ran") == ["a"]


@pytest.mark.parametrize("calls", [1, 2])
def test_an_input_may_change_between_attempts_only_if_there_is_one_call(local, calls):
    def main():
        results = [invoke(chain(n=echo), {"log": [f"{number} in {attempt()}"]}) for number in range(calls)]
        return die() if first_time() else [it["log"][-1] for it in results]

    if calls == 1:
        assert drive(local, lambda: agentrun.run(main)).outputs == ["done 0 in 1"]
    else:
        assert "another input" in escalation(local, lambda: agentrun.run(main))
        local.decide("retry")
        assert drive(local, lambda: agentrun.run(main)).outputs == ["done 0 in 3", "done 1 in 3"]


def test_a_call_from_a_node_is_a_subgraph(local):
    inner = chain(n=echo, crash=lambda _: die() if first_time() else {})
    assert drive(local, lambda: run(chain(call=lambda _: invoke(inner, {"log": ["a"]})))).outputs == {
        "log": ["a", "done a"]
    }
    assert local.lines("ran") == ["a"]


@task
def shout(name):
    note(name)
    return f"done {name}"


@pytest.mark.parametrize("callee", ["task", "subgraph"])
def test_a_nodes_concurrent_calls_keep_their_results_in_another_order(local, callee):
    inner = chain(n=echo).compile()

    async def one(name):
        return await shout(name) if callee == "task" else (await inner.ainvoke({"log": [name]}))["log"][-1]

    async def node(_):
        results = await asyncio.gather(*map(one, "ab" if attempt() == 1 else "cba"))
        return {"log": [*results, interrupt("?")]}

    asked(local, lambda: run(chain(node=node)))
    local.decide("approve")
    assert drive(local, lambda: run(chain(node=node))).outputs == {
        "log": ["done c", "done b", "done a", True]
    }
    assert sorted(local.lines("ran")) == ["a", "b", "c"]


@pytest.mark.parametrize("callee", ["task", "subgraph"])
def test_a_finished_call_whose_input_has_changed_is_neither_replayed_nor_repeated_unasked(
    local, runner, callee
):
    inner = chain(n=echo).compile()

    def node(_):
        name = f"try {attempt()}"
        result = shout(name).result() if callee == "task" else inner.invoke({"log": [name]})["log"][-1]
        wait_until(lambda: saved(result), "the result's write")
        return die() if first_time() else {"log": [result]}

    assert "'node' calls" in escalation(local, lambda: runner(chain(node=node)))
    assert local.lines("ran") == ["try 1"]
    local.decide("retry")
    assert drive(local, lambda: runner(chain(node=node))).outputs == {"log": ["done try 3"]}


def test_a_task_inside_a_step_that_replays_does_not_lend_its_result_to_the_next(local, runner):
    @entrypoint()
    def flow(_):
        inside = agentrun.call("step", lambda: shout("a").result())
        interrupt("?")
        return [inside, shout("b").result()]

    asked(local, lambda: runner(flow))
    local.decide("approve")
    assert drive(local, lambda: runner(flow)).outputs == {"result": ["done a", "done b"]}


def declined_once(_):
    note("card")
    return throw() if first_time("declined") else {"log": ["card"]}


def card(callee):
    if callee == "task":
        return task(declined_once)(None).result()
    return chain(card=declined_once).compile().invoke({})


@pytest.mark.parametrize("callee", ["task", "subgraph"])
@pytest.mark.parametrize("then", ["interrupt", "approval", "kill"])
def test_an_error_that_a_node_went_past_is_replayed(local, runner, callee, then):
    def node(_):
        try:
            paid = card(callee)["log"][0]
        except RuntimeError as error:
            paid = shout(str(error)).result() if then == "kill" else str(error)
        if then == "kill":
            wait_until(lambda: saved(paid), "the fallback's write")
            return die() if first_time() else {"log": [paid]}
        interrupt("?") if then == "interrupt" else agentrun.approval("ship")
        return {"log": [paid]}

    if then != "kill":
        asked(local, lambda: runner(chain(node=node)))
        local.decide("approve")
    [paid] = drive(local, lambda: runner(chain(node=node))).outputs["log"]
    assert paid.endswith("the node broke")
    assert local.lines("ran").count("card") == 1


def test_a_task_whose_error_ends_the_node_runs_again_though_the_node_undid_it_first(local):
    def node(_):
        try:
            return card("task")
        except RuntimeError:
            shout("undone").result()
            raise

    assert drive(local, lambda: run(chain(node=node))).outputs == {"log": ["card"]}
    assert (local.lines("ran"), local.status()["attempt"]) == (["card", "undone", "card"], 2)


def test_a_task_that_always_fails_makes_no_progress(local):
    graph = chain(node=lambda _: task(lambda _: throw())(uuid.uuid4()).result())
    assert "budget" in escalation(local, lambda: run(graph), "--set", "budget.failures=2").lower()


def test_remaining_steps_in_a_subgraphs_input_may_differ_after_a_wait(local):
    class State(Log):
        remaining: RemainingSteps

    inner = chain(ask=lambda _: {"log": [interrupt("?")]}).compile()
    graph = chain(State, a=lambda _: {}, b=lambda _: {}, call=lambda state: inner.invoke(state))
    asked(local, lambda: run(graph))
    local.decide("approve")
    assert drive(local, lambda: run(graph)).outputs == {"log": [True]}


@pytest.mark.parametrize("caller", ["node", "program"])
def test_a_graph_that_failed_is_not_tried_again_once_an_effect_has_stood_in_for_it(local, caller):
    @agentrun.effect("wallet")
    def wallet():
        note("wallet")
        return "wallet"

    def pay(_=None):
        try:
            paid = invoke(chain(card=declined_once), {})["log"]
        except RuntimeError:
            paid = [wallet()]
        return die() if first_time() else {"log": paid}

    ended = drive(local, lambda: run(chain(pay=pay)) if caller == "node" else agentrun.run(pay))
    assert (ended.outputs, local.lines("ran")) == ({"log": ["wallet"]}, ["card", "wallet"])


def test_a_graph_whose_error_ends_the_attempt_resumes_though_a_step_came_between(local):
    def main():
        try:
            return invoke(chain(card=declined_once), {})
        except RuntimeError:
            agentrun.call("log", note, "logged")
            raise

    assert drive(local, lambda: agentrun.run(main)).outputs == {"log": ["card"]}
    assert (local.lines("ran"), local.status()["attempt"]) == (["card", "logged", "card"], 2)
