"""A run that meets a graph whose names have changed escalates, and goes on once they are mapped."""

import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from agentrun_client.langgraph import run

from .harness import Log, asked, chain, drive, escalation, logs, note, side_by_side


def asks(_):
    return {"log": [interrupt("?")]}


def waiting(name):
    return chain(a=logs("a"), **{name: asks}, z=logs("z"))


def in_subgraph(name):
    return chain(inner=waiting(name).compile())


def in_hidden_subgraph(name):
    hidden = {"graph": waiting(name).compile()}
    return chain(call=lambda state: next(iter(hidden.values())).invoke(state))


def subgraph_itself(name):
    return chain(**{name: waiting("ask").compile()})


def sent_to(name):
    graph = chain(a=lambda state: Command(update=logs("a")(state), goto=Send(name, {})))
    return graph.add_sequence([(name, asks), ("z", logs("z"))])


def finished_sibling(name):
    return (
        side_by_side(**{name: logs("a"), "wait": asks}).add_node("z", logs("z")).add_edge([name, "wait"], "z")
    )


def next_of_finished_sibling(name):
    graph = side_by_side(a=lambda state: Command(update=logs("a")(state), goto=name), wait=asks)
    return graph.add_node(name, logs("z"))


def start_of_join(name):
    graph = side_by_side(**{name: logs("a"), "first": lambda _: {}}).add_node("wait", asks)
    return graph.add_node("z", logs("z")).add_edge("first", "wait").add_edge([name, "wait"], "z")


def end_of_join(name):
    graph = side_by_side(a=logs("a"), b=lambda _: {})
    return graph.add_sequence([(name, waiting_subgraph()), ("z", logs("z"))]).add_edge(["a", "b"], name)


def waiting_subgraph():
    inner = chain(ask=asks).compile()
    return lambda _: inner.invoke({})


def deferred(name):
    graph = side_by_side(a=logs("a")).add_node("wait", asks).add_node(name, logs("z"), defer=True)
    return graph.add_edge("a", "wait").add_edge("a", name)


def flow(task_name, flow_name):
    def first(_):
        return logs("a")({})["log"]

    def whole(_):
        return {"log": [*step(1).result(), interrupt("?"), *logs("z")({})["log"]]}

    step = task(name=task_name)(first)
    whole.__name__ = flow_name
    return entrypoint()(whole)


def a_task(name):
    return flow(name, "flow")


def an_entrypoint(name):
    return flow("first", name)


@pytest.mark.parametrize(
    "build",
    [
        waiting,
        in_subgraph,
        in_hidden_subgraph,
        subgraph_itself,
        sent_to,
        finished_sibling,
        next_of_finished_sibling,
        start_of_join,
        end_of_join,
        deferred,
        a_task,
        an_entrypoint,
    ],
)
def test_a_renamed_node_is_named_and_once_mapped_keeps_its_work_and_its_answer(local, build):
    asked(local, lambda: run(build("old")))
    local.decide("approve")
    assert "renamed={'old':" in escalation(local, lambda: run(build("new")))
    local.decide("retry")
    assert drive(local, lambda: run(build("new"), renamed={"old": "new"})).outputs == {
        "log": ["a", True, "z"]
    }
    assert local.lines("ran") == ["a", "z"]


def test_a_removed_node_may_be_dropped_or_replaced(local, runner):
    asked(local, lambda: runner(side_by_side(a=asks, b=asks)))
    for key in local.pending():
        local.decide("approve", key)
    graph = chain(start=logs("start")).add_node("c", logs("c"))
    assert "node 'a (now x)'" in escalation(local, lambda: runner(graph, renamed={"a": "x", "b": None}))
    local.decide("retry")
    assert drive(local, lambda: runner(graph, renamed={"a": "c", "b": None})).outputs == {"log": ["c"]}


def test_a_renamed_node_is_still_held_at_its_breakpoint(local):
    def agent(name, **options):
        return lambda: run(
            chain(a=logs("a"), **{name: logs("b")}).compile(interrupt_before=[name]), **options
        )

    asked(local, agent("old"))
    assert len(asked(local, agent("new", renamed={"old": "new"}))) == 1
    local.decide("approve")
    assert drive(local, agent("new", renamed={"old": "new"})).outputs == {"log": ["a", "b"]}


def test_a_renamed_state_key_is_named_and_once_mapped_keeps_its_value(local):
    def graph(key):
        state = TypedDict("State", {key: Annotated[list, operator.add], "log": list})
        return chain(state, a=lambda _: {key: ["kept"]}, b=asks, c=lambda state: note(state[key]))

    asked(local, lambda: run(graph("old")))
    local.decide("approve")
    assert "state key 'old'" in escalation(local, lambda: run(graph("new")))
    local.decide("retry")
    assert drive(local, lambda: run(graph("new"), renamed={"old": "new"})).outputs["new"] == ["kept"]


@pytest.mark.parametrize("finished", ["in an earlier step", "in the same step"])
def test_a_join_that_is_added_does_not_wait_for_a_node_that_has_run(local, finished):
    def graph():
        builder = StateGraph(Log).add_node("a", logs("a")).add_node("wait", asks).add_edge(START, "a")
        return builder.add_edge("a" if finished == "in an earlier step" else START, "wait")

    asked(local, lambda: run(graph()))
    local.decide("approve")
    joined = graph().add_node("z", logs("z")).add_edge(["a", "wait"], "z")
    assert drive(local, lambda: run(joined)).outputs == {"log": ["a", True, "z"]}
