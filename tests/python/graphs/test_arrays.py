"""Values of NumPy and pandas, and those with a codec, in a graph's state and its tasks."""

import asyncio
from typing import Any, TypedDict

import numpy as np
import pytest
from client.arrays import ARRAYS, assert_same, sales
from client.test_codecs import Money
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.func import entrypoint, task
from langgraph.types import interrupt

import agentrun_client as agentrun
from agentrun_client.langgraph import ainvoke, run
from agentrun_client.langgraph._base import identity
from agentrun_client.langgraph._base.display import plain
from agentrun_client.langgraph._codec.blobs import dump, load

from .harness import asked, attempt, chain, drive, escalation, note

SERDE = JsonPlusSerializer()


def test_every_value_comes_back_as_itself():
    for value in ARRAYS.values():
        assert_same(load(SERDE, dump(SERDE, value, "it")), value)


def test_a_state_keeps_them_and_a_change_in_place(local, runner):
    class State(TypedDict):
        frame: Any
        others: Any

    def change(state):
        state["frame"]["n"] *= 2
        return {"frame": state["frame"], "others": [np.arange(2), Money(5)]}

    def ask(state):
        interrupt({"total": state["frame"].n.sum()})
        assert_same([state["frame"], state["others"][0]], [sales().assign(n=[2, 4, 6]), np.arange(2)])
        return {"frame": state["frame"].n[:1]}

    def agent():
        runner(chain(State, change=change, ask=ask), {"frame": sales()})

    assert ["12" in it["subject"] for it in asked(local, agent).values()] == [True]
    local.decide("approve")
    assert drive(local, agent).outputs == {
        "frame": {"name": "n", "index": [0], "data": [2]},
        "others": [[0, 1], "0.05"],
    }


@task
def double(frame):
    note("double")
    return frame.n * 2


def doubling(sizes):
    @entrypoint()
    def main(_):
        doubled = {rows: double(sales()[:rows]).result() for rows in sizes()}
        interrupt("go on?")
        return {str(rows): series.sum() for rows, series in doubled.items()}

    return lambda: run(main, {})


def test_tasks_that_swap_places_get_the_results_for_their_own_frames(local):
    agent = doubling(lambda: [1, 2] if attempt() == 1 else [2, 1])
    asked(local, agent)
    local.decide("approve")
    assert drive(local, agent).outputs == {"1": 2, "2": 6}
    assert local.lines("ran") == ["double"] * 2


def test_a_task_that_is_given_another_frame_does_not_get_the_saved_result(local):
    agent = doubling(lambda: [attempt()])
    asked(local, agent)
    local.decide("approve")
    assert "with another input than it did before" in escalation(local, agent)


def test_a_task_that_was_saved_before_frames_counted_keeps_its_result(local):
    agent = doubling(lambda: [1, 2])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(identity, "of_contents", lambda *_: "")
        asked(local, agent)
    local.decide("approve")
    assert drive(local, agent).outputs == {"1": 2, "2": 6}
    assert local.lines("ran") == ["double"] * 2


def test_a_subject_shows_all_of_a_long_frame():
    assert plain(sales().n.repeat(100))["data"] == [1] * 100 + [2] * 100 + [3] * 100


class Totals(TypedDict):
    frame: Any
    total: int


def totalling(where, frame):
    """A graph and its arguments, which differ from another's only in the frame."""
    captured = frame if where == "closure" else None

    def add(state, config, runtime):
        note("add")
        held = (
            state.get("frame"),
            captured,
            (runtime.context or {}).get("frame"),
            config["configurable"].get("frame"),
        )
        return {"total": next(it for it in held if it is not None).n.sum()}

    given = {
        "input": {"input": {"frame": frame}},
        "closure": {},
        "context": {"context": {"frame": frame}},
        "configurable": {"config": {"configurable": {"frame": frame}}},
    }
    return chain(Totals, add=add).compile(), {"input": {"total": 0}} | given[where]


@pytest.mark.parametrize("where", ["input", "closure", "context", "configurable"])
def test_concurrent_calls_that_differ_only_in_a_frame_keep_their_own_results(local, where):
    async def total(rows):
        graph, given = totalling(where, sales()[:rows])
        return rows, (await ainvoke(graph, **given))["total"]

    async def main():
        # The second attempt makes the calls in the other order.
        first, second = (1, 2) if attempt() == 1 else (2, 1)
        early = asyncio.create_task(total(first))
        await asyncio.wait([early])
        totals = await asyncio.gather(early, total(second))
        await agentrun.aio.approval("go")
        return sorted(totals)

    asked(local, lambda: agentrun.run(main))
    local.decide("approve")
    assert drive(local, lambda: agentrun.run(main)).outputs == [[1, 1], [2, 3]]
    assert local.lines("ran") == ["add"] * 2
