"""A replay does to a step's arguments what the step did."""

import asyncio
import collections
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pydantic
import pytest

import agentrun_client as agentrun


@dataclass
class Tally:
    total: int = 0
    seen: set[str] = field(default_factory=set)


class Note(pydantic.BaseModel):
    text: str = ""


def add(tally):
    tally.total += 3
    tally.seen.add("a")


CHANGES = {
    "append": (lambda: ["hi"], lambda it: it.append({"reply": (1, 2)})),
    "nested": (lambda: {"b": ([1],), "a": {}}, lambda it: it["b"][0].insert(0, it.pop("a"))),
    "counter": (lambda: collections.Counter("aab"), lambda it: it.update("bc")),
    "deque": (lambda: collections.deque([1, 2], 2), lambda it: it.append(3)),
    "bytes": (lambda: bytearray(b"a"), lambda it: it.extend(b"b")),
    "dataclass": (Tally, add),
    "model": (Note, lambda it: setattr(it, "text", "new")),
}


def test_changes_are_repeated(local):
    ran = []
    for _ in range(2):
        with local.attempt():
            for name, (make, change) in CHANGES.items():

                @agentrun.step(name, ignore=["change"])
                def step(value, change):
                    ran.append(change)
                    change(value)
                    return "done"

                expected, decorated, called = make(), make(), make()
                change(expected)
                assert step(decorated, change) == "done"
                agentrun.call(f"call/{name}", change, called)
                assert decorated == called == expected
    assert len(ran) == len(CHANGES)


def test_what_has_only_moved_stays_the_same_object(local):
    for _ in range(2):
        with local.attempt():
            first, second = {"n": 1}, {"n": 2}
            rows = [first, second]
            agentrun.call("reverse", list.reverse, rows)
            assert rows[0] is second
            assert rows[1] is first
            assert (first, second) == ({"n": 1}, {"n": 2})


@agentrun.step
async def enrich(row):
    await asyncio.sleep(0.01)
    row["seen"] = True


def test_parallel_steps_change_their_own_arguments(local):
    async def main():
        rows = [{"n": n} for n in range(3)]
        await asyncio.gather(*map(enrich, rows))
        return rows

    for _ in range(2):
        with local.attempt():
            assert asyncio.run(main()) == [{"n": n, "seen": True} for n in range(3)]


def in_tasks():
    began, appended, history = asyncio.Event(), asyncio.Event(), ["a"]

    async def summarise(_):
        began.set()
        await appended.wait()

    async def append():
        await began.wait()
        history.append("b")
        appended.set()

    async def main():
        await asyncio.gather(agentrun.aio.call("summarise", summarise, history), append())

    asyncio.run(main())


def in_threads():
    barrier, results = threading.Barrier(2, timeout=30), []

    def collect(into):
        barrier.wait()
        into.append(1)
        barrier.wait()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda key: agentrun.call(key, collect, results), "ab"))


def in_gathered_steps():
    began = []

    async def collect(into):
        began.append(True)
        while len(began) < 2:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        into.append(1)

    async def main():
        results = []
        await asyncio.gather(*(agentrun.aio.call(key, collect, results) for key in "ab"))

    asyncio.run(main())


def unstorable():
    agentrun.call("open", lambda into: into.append(object()), [])


@pytest.mark.parametrize("agent", [in_tasks, in_threads, in_gathered_steps, unstorable])
def test_a_change_that_cannot_be_repeated_stops_only_the_replay(local, agent):
    with local.attempt():
        agent()
    with local.attempt(), pytest.raises(agentrun.Permanent, match=r"changed while it ran.*Pass a copy"):
        agent()
