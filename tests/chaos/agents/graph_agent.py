"""The rounds of agent.sh as a graph, with a node for each step, approval and payment."""

import contextlib
import operator
import os
from collections.abc import Callable
from typing import Annotated, Any, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from reporting import EFFECT_TIMEOUT, EXPIRED, NoReply, acknowledged, charge, draw, start, tell

import agentrun_client as agentrun
from agentrun_client.langgraph import Approval, run

NEEDS_APPROVAL = os.environ["NEEDS_APPROVAL"]


class State(TypedDict):
    results: Annotated[dict[str, str], operator.or_]


def perform(key: str, ticket: str) -> str:
    if (receipt := charge(key, ticket, agentrun.idempotency_key())) == EXPIRED:
        raise agentrun.NotApplied("the ticket has expired")
    return receipt


EFFECTS = {
    "pay-idempotent": agentrun.effect("{key}", kind="idempotent", ignore=["ticket"])(perform),
    "pay-reconcile": agentrun.effect("{key}", kind="reconcile", timeout=EFFECT_TIMEOUT, ignore=["ticket"])(
        perform
    ),
    "pay-once": agentrun.effect("{key}", kind="once", ignore=["ticket"])(perform),
}


@EFFECTS["pay-reconcile"].probe
def probe(key: str, ticket: str) -> str:
    if receipt := tell("probe", key):
        return receipt
    raise agentrun.NotApplied


def pay(key: str) -> str:
    while True:
        with contextlib.suppress(agentrun.NotApplied, NoReply):
            return EFFECTS[key](key, tell("open", key))


def ask(_: str) -> str:
    return "Approve" if interrupt(f"pay-{NEEDS_APPROVAL}") else "Reject"


def saved(state: State) -> dict[str, str]:
    """A super-step is saved before the next begins, so a result that is in the state is acknowledged."""
    for key, result in state["results"].items():
        acknowledged(key, result)
    return state["results"]


def conclude(state: State) -> dict[str, str]:
    results = saved(state)
    tell("concluded")
    return results


def node(key: str, work: Callable[[str], str]) -> tuple[str, Any]:
    def act(state: State) -> State:
        rejected = saved(state).get("approval") == "Reject" and key == f"pay-{NEEDS_APPROVAL}"
        return {"results": {} if rejected else {key: work(key)}}

    return key, act


nodes = []
for kind in os.environ["PAYMENTS"].split():
    nodes.append(node(f"before-{kind}", draw))
    if kind == NEEDS_APPROVAL:
        nodes.append(node("approval", ask))
    nodes += [node(f"pay-{kind}", pay), node(f"after-{kind}", draw)]

start()
run(
    StateGraph(State).add_sequence(nodes).add_edge(START, nodes[0][0]),
    {"results": {}},
    outputs=conclude,
    on_interrupt=lambda _: Approval(resume=bool),
)
