"""A route to a name that is no node is ignored, as in LangGraph, unless the run began with that node."""

import pytest
from langgraph.types import Command, Send

from agentrun_client.langgraph import run

from .harness import attempt, chain, die, drive, escalation, first_time, logs


def routed(how, target):
    """Goes to the node that the input names."""

    def route(state):
        name = state["log"][0]
        return Send(name, {}) if how == "send" else name

    graph = chain(
        crash=lambda _: die() if first_time() else {},
        choose=lambda state: {} if how == "edge" else Command(goto=route(state)),
    )
    if how == "edge":
        graph.add_conditional_edges("choose", route)
    return graph.add_node(target, logs("reviewed"))


@pytest.mark.parametrize("how", ["goto", "edge", "send"])
def test_a_route_to_a_name_that_never_was_a_node_is_ignored(local, how):
    assert drive(local, lambda: run(routed(how, "review"), {"log": ["typo"]})).outputs == {"log": ["typo"]}


@pytest.mark.parametrize("how", ["goto", "edge", "send"])
def test_a_route_to_a_renamed_node_escalates_until_the_name_is_mapped(local, runner, how):
    def agent(**options):
        runner(routed(how, "review" if attempt() == 1 else "check"), {"log": ["review"]}, **options)

    assert "renamed={'review'" in escalation(local, agent)
    local.decide("retry")
    assert drive(local, lambda: agent(renamed={"review": "check"})).outputs == {"log": ["review", "reviewed"]}
