"""The checkpointers that graphs were compiled with decide who shares a thread, and lose nothing silently."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver

import agentrun_client as agentrun
from agentrun_client.langgraph import import_thread, invoke

from .harness import ESCALATED, chain, die_once, drive, escalation, on


def build(saver, name="model", prompt=""):
    return chain(**{name: lambda _: {"log": [prompt][:0]}}).compile(saver)


def say(graph, text, call=invoke):
    return call(graph, {"log": [text]}, on("1"))["log"]


def plainly(graph, *arguments):
    return graph.invoke(*arguments)


def two_steps(graphs, call=invoke):
    """`graphs` gives a function for each step, which returns its graph."""

    def main():
        first, second = graphs()
        agentrun.call("a", lambda: say(first(), "a", call))
        die_once("between")
        return agentrun.call("b", lambda: say(second(), "b", call))

    return lambda: agentrun.run(main)


def existing(*graphs):
    return [lambda it=it: it for it in graphs]


def two_agents():
    return existing(build(InMemorySaver()), build(InMemorySaver(), prompt="judge"))


def on_one_saver():
    return existing(build(saver := InMemorySaver()), build(saver, "review"))


def rebuilt():
    saver = InMemorySaver()
    return [lambda it=it: build(saver, prompt=it) for it in ("monday", "tuesday")]


def rebuilt_with_saver():
    return [lambda: build(InMemorySaver())] * 2


def twins():
    return existing(build(InMemorySaver()), build(InMemorySaver()))


SHARING = {two_agents: ["b"], on_one_saver: ["a", "b"], rebuilt: ["a", "b"]}


@pytest.mark.parametrize("graphs", [*SHARING, twins])
def test_graphs_share_a_thread_as_in_langgraph(local, graphs):
    def main():
        return [
            [say(it(), text, call) for it, text in zip(graphs(), "ab", strict=True)]
            for call in (invoke, plainly)
        ]

    ours, plain = drive(local, lambda: agentrun.run(main)).outputs
    assert ours == plain


@pytest.mark.parametrize("graphs", SHARING)
def test_a_replayed_step_changes_nothing_about_that(local, graphs):
    assert drive(local, two_steps(graphs)).outputs == SHARING[graphs]


def test_an_equal_graph_that_another_run_of_this_process_has_used_raises_no_doubt(local):
    def graphs():
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AGENTRUN_RUN_ID", "earlier")
            say(left := build(InMemorySaver()), "earlier", plainly)
        first, second = on_one_saver()
        return first, lambda: left and second()

    assert drive(local, two_steps(graphs)).outputs == ["a", "b"]


def test_a_replayed_step_that_may_have_used_an_equal_graphs_saver_escalates_once(local):
    assert "thread_id of its own" in escalation(local, two_steps(twins))
    local.decide("retry")
    assert drive(local, two_steps(twins)).outputs == ["b"]


@pytest.mark.parametrize("graphs", [on_one_saver, rebuilt])
def test_a_thread_that_steps_keep_in_memory_escalates_once_when_it_is_lost(local, graphs):
    assert "'1' of an InMemorySaver" in escalation(local, two_steps(graphs, plainly))
    local.decide("retry")
    assert drive(local, two_steps(graphs, plainly)).outputs == ["b"]


@pytest.mark.parametrize("graphs", [two_agents, rebuilt_with_saver])
def test_steps_that_have_a_saver_each_lose_nothing(local, graphs):
    assert drive(local, two_steps(graphs, plainly)).outputs == ["b"]


@pytest.mark.parametrize("before", ["nothing", "a call", "an import"])
def test_update_state_is_refused_unless_the_thread_is_then_imported(local, before):
    def main():
        graph = build(saver := InMemorySaver())
        if before == "a call":
            say(graph, "a")
        graph.update_state(on("1"), {"log": ["update"]}, as_node="model")
        if before == "an import":
            import_thread(saver, "1")
        return die_once("end") or say(graph, "b")

    if before == "an import":
        assert drive(local, lambda: agentrun.run(main)).outputs == ["update", "b"]
    else:
        assert "update_state has changed the thread '1'" in escalation(local, lambda: agentrun.run(main))


def test_a_program_that_never_imports_the_adapter_escalates_too(local):
    source = """
import os
import agentrun_client as agentrun
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint

helper = entrypoint(InMemorySaver())(lambda text: text)

def main():
    for key in "ab":
        agentrun.call(key, lambda: helper.invoke("hi", {"configurable": {"thread_id": "1"}}))
        if agentrun.info().attempt == 1:
            os._exit(1)

agentrun.run(main)
"""
    assert local.run(local.script(source), "--no-wait").code == ESCALATED
    assert "'1' of an InMemorySaver" in local.status()["message"]
