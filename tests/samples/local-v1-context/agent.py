"""The agent that wrote this sample, with IS_NEW=1, up to its approval."""

import os
import time
from typing import TypedDict

from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore

import agentrun_client as agentrun
from agentrun_client.langgraph import run

UNSAVED = InMemoryStore()


class State(TypedDict):
    seen: list


def remember(_, runtime):
    runtime.context["notes"].append(os.environ["IS_NEW"])
    UNSAVED.put(("notes",), "lost", {})


@task
def slow():
    time.sleep(2)
    return os.environ["IS_NEW"]


def ask(_, runtime):
    answer = slow()
    try:
        seen = [answer.result(0.1)]
    except TimeoutError:
        seen = ["timed out", answer.result()]
    agentrun.approval("go")
    return {"seen": seen + runtime.context["notes"]}


def recall(_):
    UNSAVED.get(("notes",), "lost")


graph = StateGraph(State, dict).add_sequence([remember, ask, recall]).add_edge(START, "remember")
run(graph, context={"notes": []})
