"""Threads from another saver."""

import asyncio
from typing import Annotated

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from langgraph.types import interrupt

import agentrun_client as agentrun
from agentrun_client.langgraph import AgentRunSaver, ainvoke, import_thread, invoke

from .harness import asked, attempt, chain, die_once, drive, logs, on, side_by_side


def elsewhere(builder, given, **options):
    saver = InMemorySaver()
    builder.compile(saver).invoke(given, on("t"), **options)
    return saver


def test_a_checkpoint_with_another_savers_versions_can_be_put_and_resumed(live):
    builder = chain(a=lambda _: {"log": ["a"]}, b=lambda _: {"log": ["b"]})
    found, saver = elsewhere(builder, {}, interrupt_before=["b"]).get_tuple(on("t")), AgentRunSaver()
    saver.put(on("t"), found.checkpoint, found.metadata, found.checkpoint["channel_versions"])
    assert builder.compile(saver).invoke(None, on("t")) == {"log": ["a", "b"]}


@pytest.mark.parametrize("version", ["9", "v1"])
def test_a_version_that_has_no_successor_is_refused(version):
    with pytest.raises(agentrun.UnreadableValue, match="padded with zeros"):
        AgentRunSaver().get_next_version(version, None)


def test_calls_go_on_from_an_imported_conversation_which_is_read_only_once(local):
    builder = chain(a=lambda state: die_once(state["log"][-1]) if "new" in state["log"] else {})

    async def main():
        import_thread(elsewhere(builder, {"log": ["old"]}) if attempt() == 1 else InMemorySaver(), "t")
        both = await asyncio.gather(*(ainvoke(builder, {"log": [it]}, on("t")) for it in ("new", "other")))
        return [it["log"] for it in both]

    assert drive(local, lambda: agentrun.run(main)).outputs == [["old", "new"], ["old", "other"]]


def test_a_thread_that_waited_in_a_subgraph_asks_and_repeats_no_finished_node(local):
    inner = chain(inner=logs("inner"), ask=lambda _: {"log": [interrupt("may I?")]}).compile()
    builder = side_by_side(done=logs("done"), waits=inner)

    def main():
        import_thread(elsewhere(builder, {"log": []}) if attempt() == 1 else InMemorySaver(), "t")
        return invoke(builder, None, on("t"))

    assert [it["subject"] for it in asked(local, lambda: agentrun.run(main)).values()] == ["may I?"]
    local.decide("approve")
    assert drive(local, lambda: agentrun.run(main)).outputs == {"log": ["done", "inner", True]}
    assert sorted(local.lines("ran")) == ["done", "inner"]


def test_an_imported_thread_may_have_a_node_that_has_been_renamed(local):
    def main():
        import_thread(elsewhere(chain(a=logs("a"), old=logs("old")), {}, interrupt_before=["old"]), "t")
        return invoke(chain(a=logs("a"), new=logs("new")), None, on("t"), renamed={"old": "new"})

    assert drive(local, lambda: agentrun.run(main)).outputs == {"log": ["a", "new"]}


def history(builder, saver):
    return [(it.config, it.values, it.next) for it in builder.compile(saver).get_state_history(on("t"))]


def test_an_import_that_broke_off_starts_again_and_copies_the_whole_history(live):
    class Flaky(InMemorySaver):
        reads = 0

        def get_tuple(self, config):
            self.reads += 1
            return None if self.reads == 4 else super().get_tuple(config)

    builder, source = chain(a=lambda _: {"log": ["a"]}, b=lambda _: {"log": ["b"]}), Flaky()
    builder.compile(source).invoke({}, on("t"))
    with pytest.raises(RuntimeError, match="lost a checkpoint"):
        import_thread(source, "t")
    import_thread(source, "t")
    assert history(builder, AgentRunSaver()) == history(builder, source)


def test_delta_and_transcript_channels_are_imported_whole(live):
    from langgraph.channels.delta import DeltaChannel
    from langgraph.channels.transcript import TranscriptChannel

    class State(MessagesState):
        log: Annotated[list, DeltaChannel(lambda log, updates: sum(updates, log))]
        said: Annotated[list, TranscriptChannel]

    nodes = {name: lambda _, it=name: {"log": [it], "said": [("ai", it)]} for name in "abcdef"}
    builder = side_by_side(State, **nodes)
    source = elsewhere(builder, {"log": ["first"]})
    import_thread(source, "t")
    assert history(builder, AgentRunSaver()) == history(builder, source)


def test_a_thread_that_is_missing_or_already_in_the_run_is_refused(live):
    builder = chain(a=lambda _: {})
    with pytest.raises(agentrun.Permanent, match="has no thread 't'"):
        import_thread(InMemorySaver(), "t")
    builder.compile(AgentRunSaver()).invoke({}, on("t"))
    with pytest.raises(agentrun.Permanent, match="already has a thread 't'"):
        import_thread(elsewhere(builder, {}), "t")
