"""A resumed agent sees its concurrent steps end as they did, though a replay takes no time."""

import pytest

from .failing import assert_diverged, run

# Each offer ends only after the one before it has been seen, so the first attempt's order is certain.
THREADS = """
import threading
from concurrent.futures import as_completed
seen = {name: threading.Event() for name in "abcd"}

@agentrun.step("offer/{name}")
def offer(name, after):
    if after:
        seen[after].wait()
        time.sleep(0.02)
    if name == FAILING:
        raise ValueError(name)
    return name

def main():
    order = []
    with ThreadPoolExecutor(4) as pool:
        futures = {pool.submit(offer, *pair): pair[0] for pair in ["ab", "bc", "cd", ("d", None)]}
        for future in as_completed(futures):
            order.append(futures[future])
            seen[order[-1]].set()
    do(order[0])
    die_once()
    return order
"""

TASKS = """
seen = {name: asyncio.Event() for name in "abcd"}

@agentrun.step("offer/{name}")
async def offer(name, after):
    if after:
        await seen[after].wait()
    if name == FAILING:
        raise ValueError(name)
    return name

async def main():
    order = []
    tasks = {asyncio.create_task(offer(*pair)): pair[0] for pair in ["ab", "bc", "cd", ("d", None)]}
    while tasks:
        for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
            task.exception()
            order.append(tasks.pop(task))
            seen[order[-1]].set()
    do(order[0])
    die_once()
    return order
"""


@pytest.mark.parametrize("failing", [None, "b"])
@pytest.mark.parametrize("body", [THREADS, TASKS], ids=["threads", "tasks"])
def test_steps_end_in_the_order_in_which_they_did(local, body, failing):
    assert run(local, body.replace("FAILING", repr(failing))).outputs == list("dcba")
    assert local.lines("log") == ["d"]


@pytest.mark.parametrize("ends_before_the_kill", [True, False])
def test_a_future_that_was_given_up_on_is_given_up_on_again(local, ends_before_the_kill):
    body = f"""
        import threading
        begun, gone_on = threading.Event(), threading.Event()

        @agentrun.step
        def slow():
            if ATTEMPT == 1:
                begun.set()
                gone_on.wait()
            return "primary"

        def main():
            with ThreadPoolExecutor() as pool:
                future = pool.submit(slow)
                if ATTEMPT == 1:
                    begun.wait()
                try:
                    choice = future.result(timeout=1)
                except TimeoutError:
                    choice = "fallback"
                do(choice)
                if not {ends_before_the_kill}:
                    die_once()
                gone_on.set()
            die_once()
            return choice
    """
    assert run(local, body).outputs == "fallback"
    assert local.lines("log") == ["fallback"]


def test_a_step_is_not_held_for_ever_for_code_that_is_gone(local):
    body = """
        import threading
        begun, gone_on = threading.Event(), threading.Event()

        @agentrun.step
        def slow():
            begun.set()
            return gone_on.wait()

        def main():
            with ThreadPoolExecutor() as pool:
                future = pool.submit(slow)
                if ATTEMPT == 1:
                    begun.wait()
                    agentrun.call("removed", gone_on.set)
            die_once()
            return future.result()
    """
    ended = run(local, body)
    assert ended.outputs is True
    assert "no longer comes by 'removed'" in ended.stderr


@pytest.mark.parametrize(("decision", "paid"), [("--applied", "wallet"), ("--not-applied", "card")])
def test_a_loop_that_tries_more_often_than_before_its_fallback_is_put_to_a_person(local, decision, paid):
    body = """
        def main():
            # As under a time limit, which replayed failures do not use up.
            for _ in range(2 if ATTEMPT == 1 else 5):
                try:
                    return card()
                except agentrun.NotApplied:
                    pass
            do("wallet")
            die_once()
            return "wallet"
    """
    assert_diverged(local, run(local, body), "tries once more")
    assert local.lines("log") == ["wallet"]
    local.decide("resolve", "card", decision)
    assert run(local, body).outputs == paid


def test_workers_on_a_queue_fill_the_same_batches_again(local):
    agent = """
        import asyncio, os, random
        import agentrun_client as agentrun

        @agentrun.step
        async def work(job):
            await asyncio.sleep(random.random() / 20)
            return job

        @agentrun.effect("send/{number}")
        async def send(number, batch):
            pass

        async def main():
            jobs, done = iter(range(48)), asyncio.Queue()

            async def worker():
                for job in jobs:
                    done.put_nowait(await work(job))

            async def sink():
                for number in range(12):
                    await send(number, [await done.get() for _ in range(4)])

            await asyncio.gather(sink(), *(worker() for _ in range(4)))
            if os.environ["AGENTRUN_ATTEMPT"] == "1":
                os.kill(os.getpid(), 9)
            return os.environ["AGENTRUN_ATTEMPT"]

        agentrun.run(main)
    """
    assert local.run(agent, "--no-wait").outputs == "2"
