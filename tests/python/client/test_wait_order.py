"""Waits that are open together return in one order in every attempt."""

import textwrap

import pytest
from local.agents import ESCALATED, WAITING, expect

CHILDREN = ("--set", "children={}")
LINGER = ("--set", "linger=10m")
PRELUDE = """
import asyncio, os, time
from concurrent.futures import ThreadPoolExecutor, as_completed
import agentrun_client as agentrun
from agentrun_client import aio

def note(line):
    with open("log", "a") as log:
        print(line, file=log)

def child(name):
    while name == "slow" and not os.path.exists("fast"):
        time.sleep(0.01)
    return name

async def winner(*calls):
    done, _ = await asyncio.wait(map(asyncio.create_task, calls), return_when=asyncio.FIRST_COMPLETED)
    return " ".join(it.result() for it in done)

def winner_of_threads(call, *arguments):
    with ThreadPoolExecutor() as pool:
        return next(as_completed([pool.submit(call, it) for it in arguments])).result()

async def result(name):
    return await (await aio.spawn(name, name)).aresult()

async def main(given=None):
    if given:
        return child(given)
    note(await race())
    await aio.approval("go")
"""
RESULTS = {
    "tasks": "return await winner(result('slow'), result('fast'))",
    "threads": """
        children = [await aio.spawn(it, it) for it in ("slow", "fast")]
        return await asyncio.to_thread(winner_of_threads, agentrun.Child.result, *children)
    """,
}
SIGNALS = {
    "tasks": "return await winner(aio.signal('ann'), aio.signal('bob'))",
    "threads": "return await asyncio.to_thread(winner_of_threads, agentrun.signal, 'ann', 'bob')",
}


def agent(race):
    return (
        f"{PRELUDE}\nasync def race():\n{textwrap.indent(textwrap.dedent(race), '    ')}\nagentrun.run(main)"
    )


@pytest.mark.parametrize(("flows", "flags"), [("tasks", ()), ("tasks", LINGER), ("threads", ())])
def test_the_child_that_ended_first_wins_in_every_attempt(local, flows, flags):
    source = agent(RESULTS[flows])
    started = local.start(source, *CHILDREN, *flags)
    started.wait_until(lambda: local.status().get("children", {}).get("succeeded"), "the fast child")
    (local.directory / "fast").touch()
    started.wait_until(lambda: "go" in local.pending(), "the approval")
    local.decide("approve", "go")
    expect(started.wait(), 0)
    assert set(local.lines("log")) == {"fast"}


@pytest.mark.parametrize("flows", SIGNALS)
def test_no_attempt_goes_on_with_a_signal_that_was_called_later(local, flows):
    source = agent(SIGNALS[flows])
    for key in ("bob", "ann"):
        expect(local.run(source, "--no-wait"), WAITING)
        assert (key in local.pending(), local.lines("log")) == (True, [])
        local.decide("signal", key, "--value", f'"{key}"')
    expect(local.run(source, "--no-wait"), WAITING)
    local.decide("approve", "go")
    expect(local.run(source, "--no-wait"), 0)
    assert local.lines("log") == ["ann", "ann"]


def test_a_signal_that_lingers_is_not_overtaken(local):
    started = local.start(agent(SIGNALS["tasks"]), *LINGER)
    started.wait_until(lambda: len(local.pending()) == 2, "both waits")
    for key in ("bob", "ann"):
        local.decide("signal", key, "--value", f'"{key}"')
        started.wait_until(lambda key=key: key not in local.pending(), "the answer")
    started.wait_until(lambda: "go" in local.pending(), "the approval")
    local.decide("approve", "go")
    expect(started.wait(), 0)
    assert (local.lines("log"), local.status()["attempt"]) == (["ann"], 1)


def test_a_thread_that_asks_too_late_for_an_earlier_result_is_refused(local):
    source = agent("""
        await result("early"), await result("late")
        with ThreadPoolExecutor() as pool:
            ahead = pool.submit(agentrun.join, ["late"])
            return pool.submit(lambda: ahead.result() and agentrun.join(["early"])).result()
    """)
    expect(local.run(source, *CHILDREN, "--no-wait"), ESCALATED, "Use first()")
