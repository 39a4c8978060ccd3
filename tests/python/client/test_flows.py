"""An effect counts as a compensation only if its thread, task or job could know of the failure."""

import pytest

from .failing import ESCALATED, assert_diverged, run

ON_A_REUSED_THREAD = """
    def main():
        do("flight")
        with ThreadPoolExecutor(1) as pool:
            booking = pool.submit(agentrun.call, "hotel", flaky, "hotel")
            if booking.exception():
                pool.submit(do, "cancel")
        return booking.result()
"""
IN_A_TASK = """
    async def trip():
        do("flight")
        [booked] = await asyncio.gather(agentrun.aio.call("hotel", flaky, "hotel"), return_exceptions=True)
        if isinstance(booked, Exception):
            do("cancel")
            raise booked

    async def main():
        await asyncio.gather(trip())
"""


WHEN_CANCELLED = """
    async def flight():
        do("flight")
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            await asyncio.to_thread(do, "cancel")
            raise

    async def main():
        async with asyncio.TaskGroup() as group:
            group.create_task(flight())
            group.create_task(agentrun.aio.call("hotel", flaky, "hotel"))
"""


@pytest.mark.parametrize(
    "body", [ON_A_REUSED_THREAD, IN_A_TASK, WHEN_CANCELLED], ids=["thread", "task", "cancelled"]
)
def test_a_compensation_by_whoever_can_know_of_the_failure_is_put_to_a_person(local, body):
    assert_diverged(local, run(local, body), '"hotel"')
    assert local.lines("log") == ["flight", "hotel", "cancel"]


def test_a_compensation_by_a_worker_stops_the_run_once_a_retry_has_left_it_out(local):
    body = """
        from multiprocessing.pool import ThreadPool

        def main():
            with ThreadPool(1) as pool, ThreadPool(1) as undoer:
                pool.apply(do, ["flight"])
                try:
                    return pool.apply(agentrun.call, ["hotel", flaky, "hotel"])
                except ValueError:
                    undoer.apply(do, ["cancel"])
                    raise
    """
    assert run(local, body).code == ESCALATED
    assert '"do/cancel" was made after "hotel" had failed' in local.status()["message"]
    local.decide("retry")
    assert (run(local, body).outputs, local.lines("log")) == ("hotel", ["flight", "hotel", "cancel", "hotel"])


NESTED_POOL = """
    from concurrent.futures import wait
    import threading

    def main():
        do("first")
        is_submitted = threading.Event()

        def fails():
            is_submitted.wait()
            agentrun.call("fetch", flaky, "fetch")

        def pays():
            wait([failing])
            with ThreadPoolExecutor(1) as inner:
                inner.submit(do, "second").result()

        with ThreadPoolExecutor(2) as pool:
            failing = pool.submit(fails)
            pool.submit(pays)
            is_submitted.set()
        failing.result()
"""
NESTED_TASK = """
    async def pays(failing):
        await asyncio.wait([failing])
        await asyncio.gather(asyncio.to_thread(do, "second"))

    async def main():
        do("first")
        failing = asyncio.create_task(agentrun.aio.call("fetch", flaky, "fetch"))
        await asyncio.create_task(pays(failing))
        await failing
"""


@pytest.mark.parametrize("body", [NESTED_POOL, NESTED_TASK], ids=["thread", "task"])
def test_what_a_neighbour_starts_after_the_failure_is_no_compensation(local, body):
    ended = run(local, body)
    assert (ended.code, local.lines("log")) == (0, ["first", "fetch", "second", "fetch"]), ended.stderr
