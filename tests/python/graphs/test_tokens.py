"""`publish_tokens`."""

import asyncio
import contextlib

import pytest
from client.recorded import answers, events
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langgraph.types import interrupt

import agentrun_client as agentrun
from agentrun_client.langgraph import astream, run, stream

from .harness import Model, asked, chain, drive


def model(text):
    return GenericFakeChatModel(messages=iter([text]))


def says(text, **config):
    return lambda state: {"log": [model(text).invoke("hi", config).content]}


class Breaking(Model):
    def _stream(self, *_, **__):
        blocks = [{"type": "reasoning", "reasoning": "Hm"}, {"type": "text", "text": "half"}]
        yield ChatGenerationChunk(message=AIMessageChunk(blocks))
        raise ConnectionError


def test_tokens_are_published_with_their_node_and_not_again_by_a_resumed_graph(local, runner):
    def careful(state):
        text = agentrun.call("ask", lambda: model("in a step").invoke("hi").content)
        interrupt("?")
        return {"log": [text]}

    def falling_back(state):
        with contextlib.suppress(ConnectionError):
            Breaking(reply=None).invoke("hi")
        return {"log": [Model(reply=lambda _: AIMessage("é" * 40_000)).invoke("hi").content[0]]}

    inner = chain(deep=says("one two")).compile()
    graph = chain(inner=inner, quiet=says("hush", tags=["nostream"]), careful=careful, last=falling_back)
    asked(local, lambda: runner(graph, publish_tokens=True))
    local.decide("approve")
    outputs = drive(local, lambda: runner(graph, publish_tokens=True)).outputs
    assert outputs == {"log": ["one two", "hush", "in a step", "é"]}
    assert answers(local) == [("one two", False), ("in a step", False), ("half", True), ("é" * 40_000, False)]
    assert [(data["node"], data["text"]) for _, data in events(local)[:3]] == [
        ("deep", piece) for piece in ("one", " ", "two")
    ]


async def speak(state):
    return {"log": [(await model("one two").ainvoke("hi")).content]}


def test_nothing_is_published_unasked(local):
    assert drive(local, lambda: run(chain(speak=speak))).outputs == {"log": ["one two"]}
    assert events(local) == []


@pytest.mark.parametrize("is_async", [False, True])
def test_the_programs_own_stream_is_the_same(local, is_async):
    async def collect(**options):
        return [chunk async for chunk in astream(chain(speak=speak), {"log": []}, **options)]

    def chunks(**options):
        options["stream_mode"] = ["messages", "updates"]
        found = (
            asyncio.run(collect(**options))
            if is_async
            else stream(chain(speak=says("one two")), {"log": []}, **options)
        )
        return [chunk[0].content if mode == "messages" else chunk for mode, chunk in found]

    plain, publishing = drive(
        local, lambda: agentrun.run(lambda: [chunks(), chunks(publish_tokens=True)])
    ).outputs
    assert plain == publishing == ["one", " ", "two", {"speak": {"log": ["one two"]}}]
    assert answers(local) == [("one two", False)]
