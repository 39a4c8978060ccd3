"""What nodes change in the graph's context is there after a resume, or the run escalates."""

import asyncio
import threading
from dataclasses import dataclass, field

import pytest
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.runtime import get_runtime
from langgraph.types import interrupt
from pydantic import BaseModel
from support.local import wait_until

import agentrun_client as agentrun
from agentrun_client.langgraph import ainvoke, invoke, run

from .harness import Log, asked, attempt, chain, die, drive, escalation, first_time, saved, side_by_side


@dataclass
class Context:
    count: int = 0
    seen: list = field(default_factory=list)
    client: object = field(default_factory=threading.Lock)
    api_key: str = ""


class Settings(BaseModel):
    count: int = 0
    seen: list = []


def fields():
    context = get_runtime().context
    return context if isinstance(context, dict) else vars(context)


def count(_=None):
    fields()["count"] += 1
    fields()["seen"].append(fields()["count"])
    return {"log": ["counted"]}


def show(_):
    return {"log": [fields()["count"], fields()["seen"]]}


def crash(_=None):
    return die() if first_time() else {}


CONTEXTS = {"dataclass": Context, "model": Settings, "dict": lambda: {"count": 0, "seen": []}}


@pytest.mark.parametrize("kind", CONTEXTS)
def test_each_node_changes_the_context_once(local, runner, kind):
    inner = chain(b=count, c=lambda _: count() and crash()).compile()
    graph = chain(a=count, inner=inner, show=show)
    assert drive(local, lambda: runner(graph, context=CONTEXTS[kind]())).outputs["log"][-2:] == [3, [1, 2, 3]]


def test_a_context_that_langgraph_builds_from_a_dict_lasts_through_a_wait(local):
    builder = StateGraph(Log, context_schema=Context).add_edge(START, "a")
    builder.add_sequence([("a", count), ("ask", lambda _: interrupt(count()) and {}), ("show", show)])
    local.decide("approve", *asked(local, lambda: run(builder, context={})))
    assert drive(local, lambda: run(builder, context={})).outputs["log"][-2:] == [2, [1, 2]]


def test_the_program_sees_what_finished_calls_changed_in_the_context_and_the_config(local):
    def visit(state, config):
        config["configurable"]["visits"].append("visit")
        del config["configurable"]["options"]["first"]

    def main():
        context, given = Context(), {"visits": [], "options": {"first": True}}
        invoke(chain(a=count, b=visit), {}, {"configurable": given}, context=context)
        invoke(chain(a=count), {}, context=context)
        return crash() or [context.seen, given]

    assert drive(local, lambda: agentrun.run(main)).outputs == [[1, 2], {"visits": ["visit"], "options": {}}]


def test_a_context_that_is_a_list_is_saved(local):
    graph = chain(
        a=lambda _: get_runtime().context.append("a"), crash=crash, b=lambda _: {"log": get_runtime().context}
    )
    assert drive(local, lambda: run(graph, context=["given"])).outputs == {"log": ["given", "a"]}


def test_an_entrypoint_that_runs_again_changes_the_context_once(local, runner):
    @entrypoint()
    def flow(state):
        count()
        task(lambda: None)().result()
        return crash() or show(state)

    assert drive(local, lambda: runner(flow, {}, context=Context())).outputs == {"log": [1, [1]]}


def test_a_field_that_no_node_changed_takes_its_new_value(local):
    graph = chain(a=lambda _: fields()["seen"].append("a"), crash=crash, show=show)
    assert drive(local, lambda: run(graph, context=Context(count=attempt()))).outputs == {"log": [2, ["a"]]}


def test_a_client_or_a_credential_that_a_node_sets_is_named_and_stops_nothing(local, capfd):
    def connect(_):
        fields().update(client=threading.Lock(), api_key="hunter2")

    graph = chain(connect=connect, a=count, crash=crash, show=lambda _: {"log": [fields()["api_key"]]})
    assert drive(local, lambda: run(graph, context=Context())).outputs == {"log": ["counted", ""]}
    assert "context.api_key, context.client" in capfd.readouterr().err


def crash_after_count(_=None):
    wait_until(lambda: saved("counted"), "the other node's writes")
    return crash()


@entrypoint()
def in_a_task(_):
    return task(count)().result() and crash()


def beside_a_crash():
    has_begun = threading.Event()
    return side_by_side(
        a=lambda _: has_begun.wait() and count(), b=lambda _: crash_after_count(has_begun.set())
    )


UNSAVED = {
    "a task": lambda: in_a_task,
    "a sibling": beside_a_crash,
    "a subgraph's own context": lambda: chain(
        n=lambda _: chain(a=count, b=crash).compile().invoke({}, context=Context())
    ),
}


@pytest.mark.parametrize("where", UNSAVED)
def test_a_change_beside_unfinished_work_escalates_once(local, where):
    def agent():
        run(UNSAVED[where](), {}, context=Context())

    assert "context.count, context.seen" in escalation(local, agent)
    local.decide("retry")
    assert drive(local, agent).code == 0


def test_concurrent_calls_that_change_one_context_escalate(local):
    async def main():
        context = Context()
        await asyncio.gather(*(ainvoke(chain(a=count), {"log": [it]}, context=context) for it in "ab"))
        return crash()

    assert "context.count" in escalation(local, lambda: agentrun.run(main))
