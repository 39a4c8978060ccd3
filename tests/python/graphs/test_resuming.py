"""The runner's choice between a first start and a resume, and what is not done twice."""

import asyncio
import time
import uuid
from datetime import UTC, datetime, timedelta
from typing import Annotated, TypedDict

import pytest
from langgraph import channels
from langgraph.checkpoint.conformance.test_utils import generate_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send, interrupt
from support.local import wait_until

import agentrun_client as agentrun
from agentrun_client import values
from agentrun_client.langgraph import AgentRunSaver, ainvoke, run

from .harness import (
    ESCALATED,
    Log,
    asked,
    chain,
    die,
    die_once,
    drive,
    first_time,
    logs,
    note,
    saved,
    side_by_side,
    throw,
)


def crashes_once(crash, after=None):
    def node(state):
        if first_time():
            wait_until(lambda: after is None or saved(after), "the sibling's write")
            crash()
        return {"log": ["recovered"]}

    return node


@pytest.mark.parametrize(
    "form", [lambda it: it, lambda it: it.compile(), lambda it: it.compile(InMemorySaver())]
)
def test_a_killed_graph_goes_on_from_its_last_step_in_whatever_form_it_is_given(local, form):
    async def last(state):
        return {"log": ["async"]}

    graph = form(chain(first=logs("first"), crash=crashes_once(die), last=last))

    def agent():
        run(graph, config={"configurable": {"thread_id": uuid.uuid4()}})

    ended = drive(local, agent, "--input", '{"log": ["input"]}')
    assert ended.outputs == {"log": ["input", "first", "recovered", "async"]}
    assert local.lines("ran") == ["first"]


def test_a_kill_before_or_after_any_write_changes_neither_the_result_nor_a_saved_step(local):
    graph = chain(a=logs("a"), inner=chain(b=logs("b"), c=logs("c")).compile(), d=logs("d"))

    def agent():
        write = values.write

        def fatal(puts, **options):
            name = f"write-{len(values.page('langgraph/').items)}"
            if first_time(f"before-{name}"):
                die()
            stopped = write(puts, **options)
            if first_time(f"after-{name}"):
                die()
            return stopped

        values.write = fatal
        run(graph, lambda given: {"log": [given]})

    ended = drive(local, agent, "--input", '"in"', "--set", "budget.failures=100")
    # A subgraph returns its whole state, which the caller's reducer appends.
    assert ended.outputs == {"log": ["in", "a", "in", "a", "b", "c", "d"]}
    assert local.status()["attempt"] > 14
    assert local.lines("ran") == sorted(local.lines("ran"))


def test_a_graph_that_had_finished_completes_without_running_again(local):
    def outputs(state):
        return die() if first_time() else {"steps": state["log"]}

    assert drive(local, lambda: run(chain(a=logs("a")), outputs=outputs)).outputs == {"steps": ["a"]}
    assert local.lines("ran") == ["a"]


@pytest.mark.parametrize("crash", [throw, die])
@pytest.mark.parametrize("nested", [False, True])
def test_a_node_that_finished_before_its_sibling_crashed_is_not_run_again(local, runner, crash, nested):
    graph = side_by_side(a=logs("quick"), b=crashes_once(crash, after="quick"))
    graph = chain(inner=graph.compile()) if nested else graph
    assert drive(local, lambda: runner(graph)).outputs == {"log": ["quick", "recovered"]}
    assert local.lines("ran") == ["quick"]
    assert local.status()["attempt"] == 2


def test_a_subgraph_without_a_checkpointer_runs_and_starts_again_after_a_crash(local, runner):
    unsaved = chain(b=logs("b"), c=crashes_once(throw)).compile(checkpointer=False)
    graph = chain(inner=unsaved, d=logs("d"))
    assert drive(local, lambda: runner(graph)).outputs == {"log": ["b", "recovered", "d"]}
    assert local.lines("ran") == ["b", "b", "d"]


def test_finished_sends_are_saved_while_others_still_wait_for_a_thread(local):
    def work(number):
        if number > 0:
            wait_until(lambda: saved("result 0"), "the first task's write")
        if number == 39 and first_time():
            die()
        note(number)
        return {"log": [f"result {number}"]}

    graph = StateGraph(Log).add_node("work", work)
    graph.add_conditional_edges(START, lambda _: [Send("work", number) for number in range(40)])
    assert drive(local, lambda: run(graph)).outputs == {"log": [f"result {number}" for number in range(40)]}
    assert local.lines("ran").count("0") == 1


def test_a_failed_conditional_edge_is_tried_again_and_does_not_end_the_graph(local, runner):
    graph = chain(a=logs("a")).add_node("b", logs("b"))
    graph.add_conditional_edges("a", lambda _: throw() if first_time() else "b")
    assert drive(local, lambda: runner(graph)).outputs == {"log": ["a", "b"]}


def test_a_delta_channel_survives_a_kill_between_parallel_writes(local):
    class State(TypedDict):
        log: Annotated[list, channels.DeltaChannel(lambda log, updates: sum(updates, log))]

    graph = side_by_side(State, a=crashes_once(die, after="quick"), b=logs("quick"))
    graph.add_node("ask", lambda _: {"log": [interrupt("?")]}).add_edge(["a", "b"], "ask")
    assert len(asked(local, lambda: run(graph, {"log": ["in"]}))) == 1
    local.decide("approve")
    assert drive(local, lambda: run(graph)).outputs == {"log": ["in", "recovered", "quick", True]}


@pytest.mark.parametrize("is_async", [False, True])
def test_an_entrypoint_keeps_its_finished_tasks_its_answers_and_its_result(local, is_async):
    @task
    def double(number):
        note(number)
        return 2 * number

    @task
    def ask(total):
        return interrupt(total)

    def blocking(numbers):
        total = sum(double(number).result() for number in numbers)
        return [total, ask(total).result()]

    async def awaiting(numbers):
        total = sum(await asyncio.gather(*map(double, numbers)))
        return [total, await ask(total)]

    flow = entrypoint()(awaiting if is_async else blocking)

    async def main():
        result = await ainvoke(flow, [1, 2])
        return die() if first_time() else {"result": result}

    [request] = asked(local, lambda: agentrun.run(main)).values()
    assert request["subject"] == "6"
    local.decide("approve")
    assert drive(local, lambda: agentrun.run(main)).outputs == {"result": [6, True]}
    assert sorted(local.lines("ran")) == ["1", "2"]


def test_status_names_each_step_and_a_rewind_goes_back_to_one(local):
    graph = chain(a=logs("a"), b=logs("b"), ask=lambda _: {"log": [interrupt("?")]})
    [before] = asked(local, lambda: run(graph))
    last = local.status()["lastCheckpoint"]
    assert last["step"] == "step 2, before ask"

    local.decide("rewind", last["number"] - 1)
    [after] = asked(local, lambda: run(graph))
    assert after != before
    assert local.lines("ran") == ["a", "b", "b"]

    local.decide("rewind", 0)
    asked(local, lambda: run(graph))
    local.decide("approve")
    assert drive(local, lambda: run(graph)).outputs == {"log": ["a", "b", True]}
    assert local.lines("ran") == ["a", "b", "b", "a", "b"]


def test_a_machine_whose_clock_is_behind_the_last_checkpoint_writes_none(live):
    later = (datetime.now(UTC) + timedelta(minutes=1)).isoformat()
    AgentRunSaver().put(
        {"configurable": {"thread_id": "main"}}, generate_checkpoint() | {"ts": later}, {}, {}
    )
    with pytest.raises(agentrun.Unavailable, match="clock") as caught:
        asyncio.run(ainvoke(chain(a=logs("a"))))
    assert time.time() + caught.value.retry_after >= datetime.fromisoformat(later).timestamp()


def test_checkpoints_of_a_later_release_escalate_instead_of_starting_afresh(local):
    def agent():
        values.write({"langgraph/2/anything": b""})
        run(chain(a=logs("a")))

    assert drive(local, agent).code == ESCALATED
    assert "upgrade" in local.status()["message"]
    assert local.lines("ran") == []


def test_the_recursion_limit_escalates_instead_of_being_granted_again(local):
    graph = chain(a=logs("a")).add_conditional_edges("a", lambda _: "a", ["a", END])
    assert drive(local, lambda: run(graph.compile().with_config(recursion_limit=5))).code == ESCALATED
    assert "Recursion limit of 5" in local.status()["message"]
    assert local.status()["attempt"] == 1


async def test_misuse_is_named(live):
    graph = chain(a=lambda _: {})
    with pytest.raises(agentrun.Permanent, match="'durability' is not an option"):
        await ainvoke(graph, durability="exit")
    with pytest.raises(agentrun.Permanent, match="names a checkpoint"):
        await ainvoke(graph, None, {"configurable": {"checkpoint_id": "1"}})
    with pytest.raises(agentrun.Permanent, match="compiled graph"):
        await ainvoke(print)
    with pytest.raises(agentrun.Permanent, match="renamed must map"):
        await ainvoke(graph, renamed=["a"])


def test_strict_reading_keeps_the_classes_of_the_schema_and_names_any_other(local):
    agent = """
        from dataclasses import dataclass
        from typing import Any, TypedDict

        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
        from langgraph.graph import START, StateGraph

        import agentrun_client as agentrun
        from agentrun_client.langgraph import run

        @dataclass
        class Known:
            number: int

        @dataclass
        class Other:
            number: int

        class State(TypedDict):
            known: Known
            other: Any

        def make(state):
            return {"known": Known(1), "other": Other(2)}

        def fail_once(state):
            assert agentrun.info().attempt > 1

        graph = StateGraph(State).add_sequence([make, fail_once]).add_edge(START, "make")
        allowed = [Other] if agentrun.info().attempt > 2 else None
        saver = InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=allowed))
        run(graph.compile(saver), outputs=lambda state: [repr(state[name]) for name in ("known", "other")])
    """
    strict = {"LANGGRAPH_STRICT_MSGPACK": "true"}
    assert local.run(agent, env=strict).code == ESCALATED
    assert all(
        words in local.status()["message"] for words in ("'other'", "__main__:Other", "does not allow")
    )
    local.decide("retry")
    assert local.run(agent, env=strict).outputs == ["Known(number=1)", "Other(number=2)"]


def test_a_finished_node_of_a_subgraph_does_not_run_again_with_its_sibling(local, runner):
    def slow(_):
        wait_until(lambda: saved("fast"), "the sibling's write")
        die_once("slow")

    inner = side_by_side(quick=lambda _: note("quick") or {"log": ["fast"]}, slow=slow).compile()
    assert drive(local, lambda: runner(chain(inner=inner))).outputs == {"log": ["fast"]}
    assert local.lines("ran") == ["quick"]
