"""Progress events."""

import asyncio
import math
import threading

import pytest
from support.local import wait_until
from support.rehearsal import assert_passes, rehearse

import agentrun_client as agentrun
from agentrun_client import aio
from agentrun_client.testing import AgentTest, Event

from .recorded import events
from .relay import refusal


def test_events_arrive_in_order_in_batches_and_once_despite_a_lost_reply(live, relay):
    relay.faults = ["cut"]
    wanted = [("n", number) for number in range(2500)] + [("large", "x" * 65_534)] * 40 + [("é", None)]
    for kind, data in wanted:
        agentrun.publish(kind, data)
    wait_until(lambda: len(events(live)) >= len(wanted), "the events, with no further call")
    assert events(live) == wanted
    assert relay.requests[0] == relay.requests[1]
    assert len(relay.requests) < 100


def test_a_publisher_waits_while_the_runtime_does_and_the_event_loop_goes_on(live, relay):
    relay.faults, published = [gate := threading.Event()], []

    async def produce():
        for number in range(100):
            await aio.publish("large", [number, "x" * 60_000])
            published.append(number)

    async def main():
        producer = asyncio.create_task(produce())
        await asyncio.sleep(0)
        assert 0 < len(published) < 100
        gate.set()
        await producer
        await aio.complete()

    asyncio.run(main())
    assert [data[0] for _, data in events(live)] == list(range(100))


@pytest.mark.parametrize("ending", ["complete", "fail", "wait"])
def test_events_are_sent_before_the_call_that_ends_the_attempt(live, relay, ending):
    agentrun.publish("last")
    if ending == "complete":
        agentrun.complete()
    else:
        with pytest.raises(agentrun.Stop):
            agentrun.fail(agentrun.Final("no")) if ending == "fail" else agentrun.approval("go")
    assert [request.split()[1] for request in relay.requests][:-1] == [b"/v1/events"]
    assert events(live) == [("last", None)]


def test_a_bad_event_raises_at_its_call_and_spoils_no_other(live):
    agentrun.publish("before")
    for data in (object(), math.nan, "x" * 65_535, "\ud800"):
        with pytest.raises(agentrun.UnstorableValue, match="the event 'bad'"):
            agentrun.publish("bad", data)
    for kind in ("", "a\nb", "x" * 513):
        with pytest.raises(ValueError, match="1 to 512 bytes"):
            agentrun.publish(kind)
    deepest = []
    for _ in range(127):
        deepest = [deepest]
    agentrun.publish("deep", deepest)
    agentrun.complete()
    assert events(live) == [("before", None), ("deep", deepest)]


@pytest.mark.parametrize(
    ("fault", "warning", "kept"),
    [(refusal(404, "notFound"), "takes no progress events", []), (refusal(413, "tooLarge"), "tooLarge", [2])],
    ids=["old runtime", "over the limit"],
)
def test_a_refusal_is_warned_about_once_and_fails_nothing(live, relay, capsys, fault, warning, kept):
    for number in range(3):
        relay.faults = [fault] if number == 0 or (number == 1 and kept) else []
        agentrun.publish("n", number)
        agentrun.sleep(f"flush/{number}", 0)
    assert capsys.readouterr().err.count(warning) == 1
    assert [data for _, data in events(live)] == kept


def test_sensitive_events_are_hidden_until_asked_for(live):
    agentrun.publish("salary", 90_000, sensitive=True)
    agentrun.complete()
    assert [data for _, data in events(live)] == [None]
    assert events(live, "--show-sensitive") == [("salary", 90_000)]


def test_a_plain_script_loses_and_repeats_nothing_with_threads_forks_pools_and_exit_handlers(local):
    agent = """
        import atexit, multiprocessing, os, sys, threading
        atexit.register(lambda: publish("late exit handler", 0))
        from agentrun_client import publish
        atexit.register(publish, "exit handler", 0)

        def count(name, up_to=300):
            for number in range(up_to):
                publish(name, number)

        count("parent")
        if not os.fork():
            atexit._clear()
            count("fork")
            sys.exit()
        os.wait()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply(count, ["pool", 3])
        for name in "ab":
            threading.Thread(target=count, args=[name]).start()
    """
    ended = local.run(agent, "--set", "budget.failures=0")
    assert ended.code == 0, ended.stderr
    found = {}
    for kind, data in events(local):
        found.setdefault(kind, []).append(data)
    counts = dict.fromkeys(["parent", "fork", "a", "b"], 300)
    counts |= {"pool": 3, "exit handler": 1, "late exit handler": 1}
    assert found == {kind: list(range(count)) for kind, count in counts.items()}


def test_a_test_sees_the_events_and_a_replayed_step_publishes_nothing():
    def main():
        agentrun.publish("started")
        agentrun.call("work", agentrun.publish, "working", {"done": 1})
        return agentrun.approval("go").approved

    test = AgentTest()
    test.approve()
    wanted = [Event(1, "started", None), Event(1, "working", {"done": 1}), Event(2, "started", None)]
    assert test.run(main).events == wanted


def test_an_agent_that_publishes_passes_a_rehearsal(local):
    agent = """
        import os, random
        import agentrun_client as agentrun

        def main():
            for _ in range(int(os.environ["AGENTRUN_ATTEMPT"])):
                agentrun.publish("noise", random.random())
                agentrun.sleep("flush", 0)
            return agentrun.call("work", lambda: agentrun.publish("working") or 1)

        agentrun.run(main)
    """
    assert_passes(rehearse(local, agent, "--sample", "3"))


def test_the_verb_publishes_an_argument_or_its_input_and_refuses_what_is_no_json(local):
    script = """
        agentrun publish progress '{"wei": 12345678901234567891}'
        echo '[1]' | agentrun publish piped -
        agentrun publish bare
        if agentrun publish bad '{'; then exit 1; fi
        if agentrun publish '' 1; then exit 1; fi
    """
    ended = local.run(["sh", "-euc", script], "--set", "budget.failures=0")
    assert ended.code == 0, ended.stderr
    assert events(local) == [("progress", {"wei": 12345678901234567891}), ("piped", [1]), ("bare", None)]
