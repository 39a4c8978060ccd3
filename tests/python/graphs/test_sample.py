"""Values that a release stored, which every later one must read. Never regenerate a released sample.

Each holds all values of a run that waits: for a review, or for a second signal after the signal "first".
"""

import base64
import json
from pathlib import Path
from typing import Annotated, Any, TypedDict

import pandas as pd
import pytest
from client.shapes import VALUES
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.func import task
from langgraph.graph import MessagesState
from langgraph.store.memory import InMemoryStore
from langgraph.types import interrupt

import agentrun_client as agentrun
from agentrun_client import values
from agentrun_client.langgraph import AgentRunSaver, Signal, import_thread, invoke, run, stream

from .agents import TASK, payer
from .harness import asked, chain, drive, escalation, note, on

THREAD = {"configurable": {"thread_id": "a thread/é"}}


class State(MessagesState):
    steps: Annotated[list, DeltaChannel(lambda steps, updates: sum(updates, steps))]
    count: int
    plan: dict


def graph():
    inner = chain(State, ask=lambda _: {"plan": {"replies": [interrupt("one"), interrupt("two")]}})
    return chain(
        State,
        add=lambda _: {"messages": [AIMessage("a", id="1"), AIMessage("b", id="2")], "steps": ["add"]},
        edit=lambda _: {
            "messages": [AIMessage("edited", id="1")],
            "steps": ["edit"],
            "count": 7,
            "plan": {"a": 1},
        },
        inner=inner.compile(),
    )


def agent(config=None):
    run(graph(), {"messages": [HumanMessage("hi", id="0")]}, config, on_interrupt=lambda _: Signal("reply"))


def restore(sample):
    stored = json.loads((Path(__file__).parent / "samples" / sample).read_text())
    values.write({key: base64.b64decode(text) for key, text in stored.items()})


@pytest.mark.parametrize("sample", ["1.json"])
def test_a_stored_run_has_its_history_and_goes_on_to_its_end(local, sample):
    with local.attempt():
        restore(sample)
        history = list(graph().compile(AgentRunSaver()).get_state_history(THREAD))
    assert [
        (it.next, [message.content for message in it.values["messages"]], it.values["steps"])
        for it in history
    ] == [
        (("inner",), ["hi", "edited", "b"], ["add", "edit"]),
        (("edit",), ["hi", "a", "b"], ["add"]),
        (("add",), ["hi"], []),
        (("__start__",), [], []),
    ]
    assert (history[0].values["count"], history[0].values["plan"]) == (7, {"a": 1})

    assert list(asked(local, agent)) == ["reply/2"]
    local.decide("signal", "reply/2", "--value", '"second"')
    outputs = drive(local, agent).outputs
    assert outputs["plan"] == {"replies": ["first", "second"]}
    assert [message["content"] for message in outputs["messages"]] == ["hi", "edited", "b"]


class Held(TypedDict):
    held: Any
    replies: list


def two_calls():
    memory = InMemoryStore()
    memory.put(("notes",), "seed", {"at": (0,)})

    @task
    def fetch(name):
        note(name)
        return VALUES[name]

    def fill(_):
        note("fill")
        memory.put(("notes",), "added", {"at": (1,)})
        return {"held": VALUES["times"]}

    def ask(_):
        return {"replies": [repr(fetch("generic").result()), interrupt("one"), interrupt("two")]}

    invoke(chain(Held, fill=fill).compile(store=memory), {}, {"configurable": {"thread_id": "filling"}})
    state = invoke(
        chain(Held, ask=ask), {"held": VALUES["collections"]}, on_interrupt=lambda _: Signal("reply")
    )
    return [repr(state["held"]), *state["replies"], repr([it.value for it in memory.search(("notes",))])]


def test_a_stored_run_keeps_its_calls_exact_values_questions_tasks_and_store(local):
    with local.attempt():
        restore("1-calls.json")
    assert list(asked(local, lambda: agentrun.run(two_calls))) == ["reply/2"]
    local.decide("signal", "reply/2", "--value", '"second"')
    assert drive(local, lambda: agentrun.run(two_calls)).outputs == [
        repr(VALUES["collections"]),
        repr(VALUES["generic"]),
        "first",
        "second",
        "[{'at': (0,)}, {'at': (1,)}]",
    ]
    assert local.lines("ran") == []


def imported_and_streamed():
    source, agent = InMemorySaver(), payer("ann", middleware=[HumanInTheLoopMiddleware({"pay": True})])
    chain(MessagesState, old=lambda _: {}).compile(source).invoke({"messages": [("user", "old")]}, on("t"))
    import_thread(source, "t")
    left = next(
        stream(chain(talk=lambda _: note("talk") or get_stream_writer()("said")), {}, stream_mode="custom")
    )
    chunks = stream(agent, TASK, on("t"), stream_mode="values")
    return [left, *([message.text for message in state["messages"]] for state in chunks)]


def test_a_stored_run_keeps_its_imported_thread_its_chunks_and_its_review(local):
    with local.attempt():
        restore("1-streams.json")
    asked(local, lambda: agentrun.run(imported_and_streamed))
    local.decide("approve", "--value", '{"args": {"amount": 3}}')
    left, first, second, *_, last = drive(local, lambda: agentrun.run(imported_and_streamed)).outputs
    assert (left, first, second) == ("said", ["old", "pay them"], ["old", "pay them", ""])
    assert last[-1].endswith("paid ann 3")
    assert local.lines("ran") == ["paid ann 3", "model for pay"]


def on_own_thread(step):
    helper = chain(reply=lambda _: {}).compile(InMemorySaver())
    agentrun.call(step, lambda: helper.invoke({}, on("own")))


def changed_in_place():
    frame = pd.DataFrame({"n": [1]})

    def double(_, runtime):
        note("double")
        runtime.context["frame"]["n"] *= 2

    def ask(_):
        task(lambda items: note("add") or items.append("added") or items)(items := []).result()
        return {"log": [*items, interrupt("?")]}

    state = invoke(chain(double=double, ask=ask), {}, context={"frame": frame})
    return [*state["log"], int(frame.n[0])]


def test_a_stored_run_keeps_its_changes_in_place(local):
    with local.attempt():
        restore("1-in-place.json")
    asked(local, lambda: agentrun.run(changed_in_place))
    local.decide("approve")
    assert drive(local, lambda: agentrun.run(changed_in_place)).outputs == ["added", True, 2]
    assert local.lines("ran") == []


def test_a_stored_run_knows_the_thread_that_a_step_began(local):
    with local.attempt():
        restore("1-in-place.json")
    assert "'own' of an InMemorySaver" in escalation(
        local, lambda: agentrun.run(lambda: on_own_thread("second"))
    )
