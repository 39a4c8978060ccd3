"""Token usage, providers' errors, overflows and outputs."""

import json
import uuid
from dataclasses import dataclass
from datetime import date

import httpx
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.graph import MessagesState
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import interrupt
from support.local import wait_until

import agentrun_client as agentrun
from agentrun_client.langgraph import run
from agentrun_client.langgraph._base.display import default_outputs

from .harness import ESCALATED, Model, asked, chain, die, drive, first_time, note, saved, side_by_side, throw


def answer(messages):
    note("model")
    return AIMessage("hello", usage_metadata={"input_tokens": 7, "output_tokens": 3, "total_tokens": 10})


MODEL = Model(reply=answer)


def speak(state):
    return {"log": [MODEL.invoke("hi").content]}


def tokens(local):
    return local.status()["spent"]["usage"]["tokens"]


def test_each_model_call_is_counted_once_however_its_attempt_ends(local, runner):
    def troubled(state):
        MODEL.invoke("hi")
        for crash in (throw, die):
            if first_time(crash.__name__):
                crash()
        return {"log": [interrupt("?")]}

    graph = chain(inner=chain(speak=speak).compile(), troubled=troubled)
    asked(local, lambda: runner(graph))
    assert tokens(local) == 40
    local.decide("approve")
    assert drive(local, lambda: runner(graph)).code == 0
    assert len(local.lines("ran")) == 5
    assert local.status()["spent"]["usage"] == {"tokens": 50, "inputTokens": 35, "outputTokens": 15}


def test_streamed_and_async_calls_are_counted_and_cached_ones_are_not(local):
    cached = Model(reply=answer, cache=InMemoryCache())

    async def node(state):
        async for _ in MODEL.astream("hi"):
            pass
        for _ in range(3):
            await cached.ainvoke("hi")

    assert drive(local, lambda: run(chain(node=node))).code == 0
    assert (len(local.lines("ran")), tokens(local)) == (2, 20)


def test_a_spent_budget_stops_the_graph_and_keeps_the_answer_that_spent_it(local, runner):
    graph = chain(a=speak, b=speak, c=speak)
    assert drive(local, lambda: runner(graph), "--set", "budget.usage.tokens=15").code == ESCALATED
    assert (local.status()["reason"], tokens(local)) == ("ResourceBudgetExhausted", 20)
    assert drive(local, lambda: runner(graph), "--set", "budget.usage.tokens=99").outputs == {
        "log": ["hello"] * 3
    }
    assert tokens(local) == 30


@pytest.mark.parametrize("is_async", [False, True])
def test_a_spent_budget_stops_a_node_that_never_returns(local, is_async):
    def blocking(state):
        while True:
            MODEL.invoke("hi")

    async def awaiting(state):
        while True:
            await MODEL.ainvoke("hi")

    graph = chain(node=awaiting if is_async else blocking)
    assert drive(local, lambda: run(graph), "--set", "budget.usage.tokens=25").code == ESCALATED
    assert tokens(local) == 30


def test_the_graphs_own_callbacks_config_and_context_still_apply(local):
    class Listener(BaseCallbackHandler):
        def __init__(self, name):
            self.name = name

        def on_llm_end(self, *_, **__):
            note(self.name)

    def node(state, config, runtime):
        MODEL.invoke("hi")
        return {"log": [config["configurable"]["bound"], config["configurable"]["given"], runtime.context]}

    graph = chain(node=node).compile().with_config(callbacks=[Listener("bound")], configurable={"bound": 1})
    config = {"callbacks": [Listener("given")], "configurable": {"given": 2}}
    assert drive(local, lambda: run(graph, None, config, context=3)).outputs == {"log": [1, 2, 3]}
    assert (sorted(local.lines("ran")), tokens(local)) == (["bound", "given", "model"], 10)


def refusing(status):
    def node(state):
        request = httpx.Request("POST", f"http://provider.invalid/{uuid.uuid4()}")
        note("call")
        httpx.Response(status, headers={"retry-after": "0"}, request=request).raise_for_status()

    return node


@pytest.mark.parametrize(
    ("status", "reason", "calls"), [(429, "DeferralBudgetExhausted", 3), (401, "PermissionMissing", 1)]
)
def test_a_providers_error_has_its_class_and_failing_again_is_no_progress(local, status, reason, calls):
    ended = drive(local, lambda: run(chain(node=refusing(status))), "--set", "budget.deferrals=2")
    assert (ended.code, local.status()["reason"]) == (ESCALATED, reason)
    assert len(local.lines("ran")) == calls


def limited(state):
    if sum(len(message.content) for message in state["messages"]) > 100:
        wait_until(lambda: saved("sibling"), "the sibling's write")
        raise ContextOverflowError("too long")
    if first_time():
        wait_until(lambda: saved("hello"), "the summary's write")
        die()
    return {"messages": [AIMessage(f"saw {len(state['messages'])}")]}


def sibling(state):
    note("sibling")
    return {"messages": [AIMessage("sibling")]}


LONG = {"messages": [HumanMessage("x" * 80), HumanMessage("y" * 80)]}


def test_after_an_overflow_the_hook_rebuilds_the_context_once(local):
    async def summarise(state):
        summary = await MODEL.ainvoke(state["messages"])
        return {
            "messages": [
                RemoveMessage(REMOVE_ALL_MESSAGES),
                HumanMessage(f"{summary.content} {len(state['messages'])}"),
            ]
        }

    graph = side_by_side(MessagesState, a=limited, b=sibling)
    outputs = drive(local, lambda: run(graph, LONG, on_overflow=summarise)).outputs
    assert [message["content"] for message in outputs["messages"]] == ["hello 2", "saw 1", "sibling"]
    assert (local.lines("ran"), tokens(local)) == (["sibling", "model"], 10)


def test_a_hook_that_does_not_help_escalates(local, runner):
    graph = side_by_side(MessagesState, a=limited, b=sibling)
    ended = drive(
        local, lambda: runner(graph, LONG, on_overflow=lambda _: {"messages": [HumanMessage("more")]})
    )
    assert ended.code == ESCALATED
    assert "after 5 calls of on_overflow" in local.status()["message"]


def test_a_long_conversation_completes_with_its_end_as_the_outputs(local):
    class State(MessagesState):
        verdict: str

    messages = [AIMessage(f"{number} " + "é" * 2000) for number in range(200)]
    graph = chain(State, node=lambda _: {"messages": messages, "verdict": "pass"})
    outputs = drive(local, lambda: run(graph)).outputs
    assert (outputs["verdict"], outputs["_shortened"]) == ("pass", ["messages"])
    assert outputs["messages"][-2:] == [
        {"type": "ai", "content": message.content} for message in messages[-2:]
    ]


@dataclass
class Odd:
    day: date
    ratio: float
    tags: set
    raw: bytes


def test_default_outputs_are_json_whatever_the_result_holds():
    odd = Odd(date(2026, 1, 2), float("nan"), {"b", "a"}, b"\xff")
    assert default_outputs([odd, "\ud800"]) == {
        "result": [{"day": "2026-01-02", "ratio": "nan", "tags": ["a", "b"], "raw": "_w=="}, "?"]
    }
    circle = {}
    circle["next"] = circle
    assert json.dumps(default_outputs(circle)).count("{") == 30


@pytest.mark.parametrize(
    "result",
    [
        "😀" * 100_000,
        [["x" * 100_000]],
        list(range(100_000)),
        {f"key {number}": "x" * 300 for number in range(5000)},
        {"k" * 100_000: 1, "a": {"b": "x" * 100_000, "c": ["y" * 100_000]}},
    ],
    ids=["text", "nested", "numbers", "fields", "mixed"],
)
def test_default_outputs_use_the_room_and_fit_in_it(result):
    assert 20_000 < len(json.dumps(default_outputs(result), separators=(",", ":"))) <= 64 * 1024


def test_a_wait_inside_an_async_models_call_prints_no_traceback(local, capfd):
    model = Model(reply=lambda _: agentrun.approval("model"))

    async def node(_):
        await model.ainvoke("hello")

    assert list(asked(local, lambda: run(chain(node=node)))) == ["model"]
    assert "Traceback" not in capfd.readouterr().err
