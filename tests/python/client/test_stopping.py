"""Waits, and what a Stop or a SIGTERM does to the agent's threads and tasks."""

import asyncio
import os
import signal
import subprocess
import sys
import textwrap

import pytest
from support.local import wait_until

import agentrun_client as agentrun

PRELUDE = """
import asyncio, os, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
import agentrun_client as agentrun
from agentrun_client import aio

def note(name, line=""):
    with open(name, "a") as file:
        print(line, file=file)

def is_stopped():
    return agentrun.values.write()

begun = threading.Event()

@agentrun.effect("pay")
def pay():
    begun.set()
    while not is_stopped():
        time.sleep(0.01)
    time.sleep(0.1)
    return "paid"

@agentrun.effect("pay")
async def pay_async():
    begun.set()
    while not await agentrun.values.awrite():
        await asyncio.sleep(0.01)
    await asyncio.sleep(0.1)
    return "paid"

def ask():
    begun.wait()
    try:
        agentrun.approval("go")
    except Exception:
        note("swallowed")

async def ask_async():
    await asyncio.to_thread(begun.wait)
    await aio.approval("go")
"""

# In each, an effect is still under way when a sibling is stopped.
SIBLINGS = {
    "pool": """
        def main():
            with ThreadPoolExecutor() as pool:
                pool.submit(pay)
                pool.submit(ask).result()
    """,
    "daemon": """
        def main():
            threading.Thread(target=pay, daemon=True).start()
            ask()
    """,
    "thread": """
        def main():
            threading.Thread(target=ask).start()
            pay()
    """,
    "gather": """
        async def main():
            await asyncio.gather(pay_async(), ask_async(), ask_async())
    """,
    "unawaited": """
        async def main():
            forgotten = asyncio.create_task(ask_async())
            await asyncio.gather(pay_async(), ask_async())
    """,
    "nested": """
        @agentrun.step
        async def outer():
            await asyncio.gather(pay_async(), asyncio.to_thread(ask))

        async def main():
            await outer()
    """,
    "executor": """
        @agentrun.step
        async def outer():
            await asyncio.get_running_loop().run_in_executor(None, ask)

        async def main():
            await asyncio.gather(pay_async(), outer())
    """,
}
if sys.version_info >= (3, 11):
    SIBLINGS["group"] = """
        async def main():
            async with asyncio.TaskGroup() as group:
                group.create_task(pay_async())
                group.create_task(ask_async())
                group.create_task(ask_async())
    """


def as_agent(local, source):
    """A process of the live attempt, whose own exit code and output the test can see."""
    command = local.script(PRELUDE + textwrap.dedent(source))
    return subprocess.Popen(command, cwd=local.directory, stderr=subprocess.PIPE, text=True)


def ending(agent):
    try:
        stderr = agent.communicate(timeout=60)[1]
    finally:
        agent.kill()
    return agent.returncode, stderr


@pytest.mark.parametrize("with_run", [True, False])
@pytest.mark.parametrize("name", SIBLINGS)
def test_a_stop_lets_a_siblings_effect_be_recorded_and_ends_the_agent_quietly(live, name, with_run):
    bare = "asyncio.run(main())" if "async def main" in SIBLINGS[name] else "main()"
    agent = as_agent(live, textwrap.dedent(SIBLINGS[name]) + ("agentrun.run(main)" if with_run else bare))
    assert ending(agent) == (75, "")
    assert live.lines("swallowed") == []
    assert agentrun.effect("pay")(lambda: "again")() == "paid"


def test_a_stop_from_a_child_process_ends_the_agent_quietly(live):
    source = """
        import concurrent.futures, multiprocessing
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            pool.submit(agentrun.signal, "go").result()
    """
    assert ending(as_agent(live, source)) == (75, "")


def test_an_error_beside_a_stop_is_still_shown(live):
    code, stderr = ending(
        as_agent(
            live,
            """
            try:
                agentrun.approval("go")
            except agentrun.Stop:
                pass
            1 / 0
            """,
        )
    )
    assert code == 1
    assert "ZeroDivisionError" in stderr


def test_several_approvals_are_asked_at_once_and_their_answers_come_back(local):
    agent = """
        import asyncio, dataclasses
        import agentrun_client as agentrun
        from agentrun_client import aio

        @dataclasses.dataclass
        class Refund:
            amount: int

        async def main():
            a, b, refund, more = await asyncio.gather(
                aio.approval("a", Refund(5), details={"why": ("late",)}, timeout="1h"),
                aio.approval("b", "secret", sensitive=True),
                aio.signal("refund", Refund),
                aio.approvals({"c": 1, "d": 2}),
            )
            await aio.sleep("nap", 0.01)
            return [bool(a), a.value, bool(b), b.comment, repr(refund), all(more.values())]

        agentrun.run(main)
    """
    assert local.run(agent, "--no-wait").code == 4
    subjects = {key: request.get("subject") for key, request in local.pending().items()}
    assert subjects == {"a": '{"amount":5}', "b": None, "refund": None, "c": "1", "d": "2"}
    local.decide("approve", "a", "--value", '{"$py": "as written"}')
    local.decide("reject", "b", "--comment", "no")
    local.decide("signal", "refund", "--value", '{"amount": 3}')
    local.decide("approve", "c")
    local.decide("approve", "d")
    assert local.run(agent).outputs == [True, {"$py": "as written"}, False, "no", "Refund(amount=3)", True]
    assert local.status()["spent"].get("failures", 0) == 0


def test_after_a_stop_only_replays_and_saves_work(live):
    agentrun.call("before", int, "1")
    with pytest.raises(agentrun.Stop, match="sleep"):
        agentrun.sleep("night", "8h")
    assert agentrun.call("before", int, "1") == 1
    with pytest.raises(agentrun.Stop):
        agentrun.call("after", pytest.fail)
    with pytest.raises(agentrun.Stop):
        agentrun.checkpoint("last", 2)
    assert agentrun.state() == 2
    with pytest.raises(agentrun.Stop, match="was stopped"):
        asyncio.run(agentrun.aio.complete())


def test_sigterm_ends_a_plain_step_at_once_with_a_code_other_than_zero(live):
    agent = as_agent(
        live, "agentrun.run(lambda: agentrun.call('slow', lambda: note('in') or time.sleep(99)))"
    )
    wait_until(lambda: live.lines("in"))
    agent.terminate()
    assert ending(agent) == (143, "")


@pytest.mark.parametrize("kind", ["", "async "])
def test_sigterm_lets_an_effect_finish_and_begins_nothing_more(live, kind):
    source = f"""
        @agentrun.effect("mail")
        {kind}def mail():
            os.kill(os.getpid(), {signal.SIGTERM:d})
            {"await asyncio" if kind else "time"}.sleep(0.05)
            return "sent"

        {kind}def main():
            {"await " if kind else ""}mail()
            agentrun.call("next", note, "next")

        agentrun.run(main)
    """
    assert ending(as_agent(live, source)) == (143, "")
    assert live.lines("next") == []
    assert agentrun.effect("mail")(lambda: "again")() == "sent"


def test_an_agent_that_swallows_sigterm_does_not_complete_the_run(live):
    source = f"""
        def main():
            try:
                os.kill(os.getpid(), {signal.SIGTERM:d})
                time.sleep(99)
            except BaseException:
                return "partial"

        agentrun.run(main)
    """
    assert ending(as_agent(live, source)) == (143, "")
    assert agentrun.call("open", os.getpid) == os.getpid()


def test_a_forked_child_dies_of_sigterm_though_it_runs_no_python_code(local):
    ended = local.run("""
        import multiprocessing, time
        import agentrun_client as agentrun

        def main():
            context = multiprocessing.get_context("fork")
            codes = []
            # Neither a child that has only just been forked, nor one that is busy in C, runs a handler.
            for pause in (0, 0, 0, 0.3):
                child = context.Process(target=sum, args=(range(10**12),))
                child.start()
                time.sleep(pause)
                child.terminate()
                child.join(5)
                codes.append(child.exitcode)
                child.kill()
            print(*codes, file=open("codes", "w"), flush=True)

        agentrun.run(main)
    """)
    assert ended.code == 0, ended.stderr
    assert local.lines("codes") == ["-15 -15 -15 -15"]
