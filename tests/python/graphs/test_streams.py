"""Every attempt streams what LangGraph would have streamed with no crash and no wait."""

import asyncio
import json
import threading
from typing import Annotated, get_args

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.func import task
from langgraph.graph import MessagesState
from langgraph.types import StreamMode, interrupt
from pydantic import BaseModel
from support.local import wait_until

import agentrun_client as agentrun
from agentrun_client import values
from agentrun_client.langgraph import Signal, ainvoke, astream, invoke, stream
from agentrun_client.langgraph._base.display import plain

from .harness import (
    Log,
    asked,
    attempt,
    chain,
    die,
    die_once,
    drive,
    escalation,
    logs,
    note,
    on,
    saved,
    side_by_side,
    throw,
)

MODES = list(get_args(StreamMode))


@pytest.fixture(params=["asyncio", "threads"])
def read(request):
    """Reads a stream into `into`, up to the chunk for which `until` is true."""

    def read_sync(*arguments, into=None, until=lambda _: False, **options):
        got = [] if into is None else into
        for chunk in stream(*arguments, **options):
            got.append(chunk)
            if until(chunk):
                break
        return got

    async def read_async(*arguments, into=None, until=lambda _: False, **options):
        got = [] if into is None else into
        async for chunk in astream(*arguments, **options):
            got.append(chunk)
            if until(chunk):
                break
        return got

    if request.param == "threads":
        return read_sync
    runner = asyncio.Runner()
    return lambda *arguments, **options: runner.run(read_async(*arguments, **options))


def say(text):
    get_stream_writer()(text)


def talk(text):
    return GenericFakeChatModel(messages=iter([text])).invoke("?")


def everything(trouble, ask, step):
    """A graph with chunks from each kind of work that a resume skips, and `trouble` after each."""

    @tool
    def look(what: str) -> str:
        """Looks."""
        return f"saw {what}"

    @task
    def fetch():
        say("in a task")
        return "fetched"

    def first(_):
        say("first")
        return {"messages": [talk("one two"), AIMessage(look.invoke("otters"))]}

    def inner_first(_):
        say("inner")
        return {"messages": [talk("three four")]}

    def inner_last(_):
        say("before the question")
        trouble("inner")
        return {"messages": [AIMessage(str(ask("?")))]}

    inner = chain(MessagesState, inner_first=inner_first, inner_last=inner_last).compile()

    def middle(state):
        say("before the step")
        drafted = step("draft", lambda: talk("five six").content)
        trouble("step")
        fetched = fetch().result()
        trouble("task")
        messages = inner.invoke(state)["messages"]
        trouble("subgraph")
        return {"messages": [*messages, AIMessage(f"{drafted} {fetched}")]}

    def last(_):
        trouble("last")
        return {"messages": [talk("seven")]}

    return chain(MessagesState, first=first, middle=middle, last=last)


def outline(value):
    """A chunk as JSON, without its ids and times."""
    varying = ("id", "timestamp", "metadata", "config", "parent_config", "state", "tool_call_id")
    if isinstance(value, dict):
        if "langgraph_node" in value:
            return value["langgraph_node"]
        return {key: outline(held) for key, held in value.items() if key not in varying}
    if isinstance(value, list | tuple):
        return [outline(item) for item in value]
    if isinstance(value, str):
        return value.partition(":")[0]
    return plain(value)


def by_mode(chunks):
    """The order between modes depends on LangGraph's threads."""
    return {mode: [outline(it) for it in chunks if it[1] == mode] for mode in MODES}


def untroubled(**options):
    graph = everything(lambda _: None, lambda _: True, lambda _, work: work()).compile(InMemorySaver())
    return list(graph.stream({"messages": [("user", "hi")]}, on("t"), **options))


def test_all_modes_of_all_graphs_are_whole_after_kills_and_an_approval(local, read):
    graph, options = everything(die_once, interrupt, agentrun.call), {"stream_mode": MODES, "subgraphs": True}

    def main():
        chunks = read(graph, {"messages": [("user", "hi")]}, **options)
        with open("streamed", "a") as file:
            print(json.dumps(by_mode(chunks)), file=file)
        die_once("end")

    asked(local, lambda: agentrun.run(main))
    local.decide("approve")
    assert drive(local, lambda: agentrun.run(main)).code == 0
    expected = by_mode(untroubled(**options))
    assert all(expected.values())
    resumed, replayed = map(json.loads, local.lines("streamed"))
    for mode in MODES:
        assert resumed[mode] == expected[mode]
    assert replayed == resumed
    assert local.status()["attempt"] == 8


@pytest.mark.parametrize("mode", [None, *MODES, ["updates", "custom"]], ids=str)
def test_each_mode_has_langgraphs_own_chunks_after_a_kill(local, mode):
    graph = everything(lambda at: at == "subgraph" and die_once(at), lambda _: True, agentrun.call)

    def main():
        return outline(list(stream(graph, {"messages": [("user", "hi")]}, stream_mode=mode)))

    assert drive(local, lambda: agentrun.run(main)).outputs == outline(untroubled(stream_mode=mode))


def test_version_2_gives_parts_with_the_class_of_the_state(local):
    class State(BaseModel):
        count: int = 0

    graph = chain(State, a=lambda _: {"count": 1}, b=lambda _: die_once("b") or {"count": 2})

    def main():
        parts = stream(graph, {"count": 0}, stream_mode="values", version="v2")
        return [[part["type"], part["data"].count] for part in parts]

    assert drive(local, lambda: agentrun.run(main)).outputs == [["values", count] for count in range(3)]


def test_a_finished_sibling_is_streamed_once_and_an_unfinished_one_only_as_it_ran_again(local, read):
    def quick(_):
        say(f"quick {attempt()}")
        return {"log": ["fast"]}

    def slow(_):
        say(f"slow {attempt()}")
        wait_until(lambda: saved("fast"), "the sibling's write")
        return die_once("slow") or {"log": ["slow"]}

    def main():
        return read(side_by_side(quick=quick, slow=slow), {}, stream_mode=["custom", "updates"])

    assert drive(local, lambda: agentrun.run(main)).outputs == [
        ["custom", "quick 1"],
        ["updates", {"quick": {"log": ["fast"]}}],
        ["custom", "slow 2"],
        ["updates", {"slow": {"log": ["slow"]}}],
    ]


def test_an_answer_that_is_already_there_does_not_repeat_finished_work(local, read):
    graph = chain(a=logs("a"), ask=lambda _: {"log": [interrupt("?")]})

    def main():
        agentrun.signal("start")
        return read(graph, {}, stream_mode="values", on_interrupt=lambda _: Signal("reply"))

    asked(local, lambda: agentrun.run(main))
    local.decide("signal", "reply", "--value", "1")
    local.decide("signal", "start")
    assert drive(local, lambda: agentrun.run(main)).outputs[-2:] == [{"log": ["a"]}, {"log": ["a", 1]}]


def talks_on(_):
    note("talks")
    for word in ("one", "two", "three"):
        say(f"{word} {attempt()}")
    return {"log": ["talked"]}


def test_a_program_that_stopped_early_and_went_on_gets_the_same_chunks_again(local, read):
    read_on = threading.Event()

    def stalls(state):
        talks_on(state)
        read_on.wait(10)
        throw()

    def is_enough(chunk):
        return chunk.startswith("two") and not read_on.set()

    def main():
        try:
            got = read(chain(talk=stalls), {}, stream_mode="custom", until=is_enough)
        finally:
            read_on.set()
        agentrun.approval("publish", got)
        return got

    asked(local, lambda: agentrun.run(main))
    local.decide("approve")
    assert drive(local, lambda: agentrun.run(main)).outputs == ["one 1", "two 1"]
    assert local.lines("ran") == ["talks"]


def test_a_program_that_waited_on_a_chunk_of_an_unfinished_node_gets_no_mix_of_two_runs(local):
    def main():
        got = []
        for chunk in stream(chain(talk=lambda it: talks_on(it) and die_in_turn()), {}, stream_mode="custom"):
            got.append(chunk)
            agentrun.call("first word", note, "seen")
            has_acted.set()
            while attempt() == 1:
                threading.Event().wait()
        return got

    def die_in_turn():
        return die() if attempt() == 1 and has_acted.wait() else {}

    has_acted = threading.Event()
    assert drive(local, lambda: agentrun.run(main)).outputs == ["one 3", "two 3", "three 3"]


def test_a_program_may_ask_about_each_update(local, read):
    def main():
        graph = chain(a=logs("a"), b=logs("b"))
        chunks = read(graph, {}, until=lambda chunk: not agentrun.approval(next(iter(chunk))))
        return [next(iter(chunk)) for chunk in chunks]

    for key in "ab":
        assert list(asked(local, lambda: agentrun.run(main))) == [key]
        local.decide("approve")
    assert drive(local, lambda: agentrun.run(main)).outputs == ["a", "b"]
    assert local.lines("ran") == ["a", "b"]


@pytest.mark.parametrize("how", ["sync", "async"])
def test_the_next_call_on_a_thread_goes_on_from_a_stream_that_was_left_open(local, how):
    graph = chain(a=logs("a"), b=logs("b"))

    async def main():
        if how == "sync":
            left = stream(graph, {"log": ["hi"]}, on("t"), stream_mode="values")
            next(left), next(left)
        else:
            left = astream(graph, {"log": ["hi"]}, on("t"), stream_mode="values")
            await anext(left), await anext(left)
        state = await ainvoke(graph, {"log": ["again"]}, on("t"))
        with pytest.raises(agentrun.Permanent, match="read on in a stream"):
            next(left) if how == "sync" else await anext(left)
        return die_once("end") or state

    assert drive(local, lambda: agentrun.run(main)).outputs == {"log": ["hi", "a", "again", "a", "b"]}
    assert local.lines("ran") == ["a", "a", "b"]


def test_a_stream_that_is_read_further_than_before_its_thread_went_on_escalates(local):
    graph = chain(a=logs("a"), b=logs("b"))

    def main():
        for _ in stream(graph, {"log": ["hi"]}, on("t"), stream_mode="values"):
            if attempt() == 1:
                break
        invoke(graph, {"log": ["again"]}, on("t"))
        die()

    assert "further than in an earlier attempt" in escalation(local, lambda: agentrun.run(main))


def test_leaving_a_stream_lets_a_nodes_async_effect_end(local):
    @agentrun.effect("send")
    async def send() -> None:
        say("sending")
        # Room for a cancellation to arrive. A slow machine cannot make the test fail.
        await asyncio.sleep(0.2)
        note("sent")

    async def node(_):
        await send()

    async def main():
        chunks = astream(chain(node=node), {}, stream_mode="custom")
        await anext(chunks)
        await chunks.aclose()

    assert (drive(local, lambda: agentrun.run(main)).code, local.lines("ran")) == (0, ["sent"])


def test_the_chunks_before_an_error_that_the_program_caught_come_again(local, read):
    def main():
        got = []
        with pytest.raises(RuntimeError, match="the node broke"):
            read(chain(talk=lambda it: talks_on(it) and throw()), {}, stream_mode="custom", into=got)
        agentrun.call("fallback", note, "fallback")
        return die_once("end") or got

    assert drive(local, lambda: agentrun.run(main)).outputs == ["one 1", "two 1", "three 1"]
    assert local.lines("ran") == ["talks", "fallback"]


@pytest.mark.parametrize("cause", ["not streamed", "another mode", "unstorable"])
def test_chunks_that_cannot_be_replayed_escalate_once(local, cause):
    graph = chain(
        a=lambda _: say(threading.Lock() if cause == "unstorable" else "a"),
        b=lambda _: die_once("b") or say("b"),
    )

    def main():
        if attempt() == 1 and cause == "not streamed":
            invoke(graph, {})
        return list(
            stream(graph, {}, stream_mode="values" if (attempt(), cause) == (1, "another mode") else "custom")
        )

    assert "would lack chunks" in escalation(local, lambda: agentrun.run(main))
    local.decide("retry")
    assert drive(local, lambda: agentrun.run(main)).outputs == ["b"]


def test_an_unknown_mode_is_refused():
    with pytest.raises(agentrun.Permanent, match="has only values, updates"):
        stream(chain(a=logs("a")), {}, stream_mode="value")


def stored():
    return b"".join(item.value for item in values.page("langgraph/", values=True).items)


def test_chunks_hold_no_untracked_value_and_nothing_of_the_config(local):
    class State(Log):
        session: Annotated[str, UntrackedValue]

    def main():
        graph = chain(State, a=lambda _: {"session": "hush"}, b=logs("b"))
        config = {"configurable": {"login": {"password": "hush"}}}
        chunks = list(stream(graph, {}, config, stream_mode=MODES))
        return ["hush" in repr(chunks), b"hush" in stored()]

    assert drive(local, lambda: agentrun.run(main)).outputs == [True, False]


def test_streaming_the_state_does_not_store_its_history_again_and_again(local):
    graph = chain(a=logs("a"), b=logs("b"))

    def main():
        counts = []
        for turn in range(4):
            list(stream(graph, {"log": [f"turn {turn}"]}, on("t"), stream_mode=["values", "debug"]))
            counts.append(stored().count(b"turn 0"))
        return counts

    assert len(set(drive(local, lambda: agentrun.run(main)).outputs)) == 1


def test_a_stream_in_a_node_is_a_subgraphs(local):
    graph = chain(outer=lambda _: {"log": list(stream(chain(a=logs("a")), {}, stream_mode="updates"))})
    ended = drive(local, lambda: agentrun.run(lambda: invoke(graph, {})))
    assert ended.outputs == {"log": [{"a": {"log": ["a"]}}]}
