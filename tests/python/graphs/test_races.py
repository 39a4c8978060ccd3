"""A node that runs again sees its sync tasks and its subgraphs finish as they did before."""

import asyncio
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, as_completed, wait
from pathlib import Path

import pytest
from langgraph.func import entrypoint, task
from support.local import wait_until

import agentrun_client as agentrun
from agentrun_client.langgraph import run

from .harness import attempt, chain, die, drive, first_time, note

RANKS, NEVER = [4, 0, 3, 1, 2], 99


def crash():
    return die() if first_time() else None


def after_notes(count):
    """In the first attempt, it returns once the agent has made that many notes."""
    ran = Path("ran")
    wait_until(lambda: attempt() > 1 or (ran.read_text().count("\n") if ran.exists() else 0) >= count)
    return count


def noted(value):
    note(value)
    return value


nap = task(after_notes)


def one_by_one(pending):
    order = []
    while pending:
        done, pending = wait(pending, return_when=FIRST_COMPLETED)
        order += [noted(it.result()) for it in done]
    return order


ORDERS = {
    "wait": one_by_one,
    "as_completed": lambda futures: [noted(it.result()) for it in as_completed(futures)],
}


@pytest.mark.parametrize("how", ORDERS)
def test_sync_tasks_finish_in_the_same_order(local, runner, how):
    @entrypoint()
    def race(_):
        order = ORDERS[how]([nap(it) for it in RANKS])
        return crash() or order

    assert drive(local, lambda: runner(race, {}, {"max_concurrency": 9})).outputs == {"result": sorted(RANKS)}


@pytest.mark.parametrize("is_over_at_once", [False, True])
def test_a_loser_that_had_not_finished_loses_again(local, runner, is_over_at_once):
    @entrypoint()
    def race(_):
        futures = [nap(NEVER), nap(0)]
        if is_over_at_once:
            futures[1].result()
        # Gives the loser a chance to finish first.
        time.sleep(0 if attempt() == 1 else 0.3)
        winners = [it.result() for it in wait(futures, return_when=FIRST_COMPLETED).done]
        agentrun.call("next", note, "next")
        return crash() or winners

    assert drive(local, lambda: runner(race, {})).outputs == {"result": [0]}


TIMEOUTS = {
    "result": lambda future: future.result(0.2),
    "wait": lambda future: wait([future], 0.2).done,
    "as_completed": lambda future: list(as_completed([future], 0.2)),
}


@pytest.mark.parametrize("how", TIMEOUTS)
def test_a_sync_task_that_timed_out_times_out_again(local, runner, how):
    @entrypoint()
    def flow(_):
        future = nap(1)
        try:
            branch = "in time" if TIMEOUTS[how](future) else "late"
        except TimeoutError:
            branch = "late"
        agentrun.call(branch, note, branch)
        result = future.result()
        return crash() or [branch, result]

    assert drive(local, lambda: runner(flow, {})).outputs == {"result": ["late", 1]}
    assert local.lines("ran") == ["late"]


def test_a_timeout_that_ended_the_attempt_is_not_replayed(local, runner):
    @entrypoint()
    def flow(_):
        try:
            return nap(1).result(0.2 if attempt() == 1 else 60)
        finally:
            agentrun.call("tidy", note, "tidy")

    assert drive(local, lambda: runner(flow, {})).outputs == {"result": 1}


def test_a_node_whose_code_no_longer_has_the_timeout_gets_the_result(local):
    @entrypoint()
    def flow(_):
        done, _ = wait([nap(NEVER)], 0.1 if attempt() == 1 else None)
        agentrun.call("next", note, "next")
        return crash() or len(done)

    assert drive(local, lambda: run(flow, {})).outputs == {"result": 1}


@pytest.mark.parametrize("how", ["threads", "asyncio"])
def test_subgraphs_finish_in_the_same_order(local, how):
    def node(state):
        after_notes(state["log"][0])

    inner = chain(n=node).compile()
    inputs = [{"log": [it]} for it in (2, 0, 1)]

    def in_threads(_, config):
        pool = ThreadPoolExecutor(3)
        futures = [pool.submit(inner.invoke, it, config) for it in inputs]
        order = [noted(it.result()["log"][0]) for it in as_completed(futures)]
        return crash() or {"log": order}

    async def in_tasks(_):
        order = [
            noted((await it)["log"][0]) for it in asyncio.as_completed([inner.ainvoke(it) for it in inputs])
        ]
        return crash() or {"log": order}

    graph = chain(race=in_threads if how == "threads" else in_tasks)
    assert drive(local, lambda: run(graph)).outputs == {"log": [0, 1, 2]}
