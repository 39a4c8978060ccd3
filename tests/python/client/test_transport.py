"""Calls survive a bad connection. A relay in front of the real runtime makes the faults."""

import asyncio
import contextlib
import os
import re
import socket
import time

import pytest

import agentrun_client as agentrun
from agentrun_client import values
from agentrun_client._attempt import state
from agentrun_client._http import transport

from .relay import refusal


@pytest.fixture(params=["blocking", "asyncio"])
def pay(request):
    """Calls an effect that may happen only once, by either transport."""

    def blocking(order):
        call.paid.append(order)
        return order

    async def in_task(order):
        return blocking(order)

    def call(order):
        if request.param == "blocking":
            return agentrun.effect("pay/{order}")(blocking)(order)
        return asyncio.run(agentrun.effect("pay/{order}")(in_task)(order))

    call.paid = []
    return call


def test_a_call_is_sent_again_unchanged_after_a_lost_reply_or_a_503(relay, pay, monkeypatch):
    relay.faults += ["cut", refusal(503, "unavailable"), None, "cut"]
    assert pay(1) == 1
    first, second = relay.requests[0], relay.requests[-1]
    assert relay.requests == [first] * 3 + [second] * 2
    assert len({re.search(rb"Idempotency-Key: (\w+)", it)[1] for it in (first, second)}) == 2
    monkeypatch.setattr(transport, "RESEND_AFTER", 0.3)
    relay.faults.append("silence")
    assert [pay(2), pay(1)] == [2, 1]
    assert pay.paid == [1, 2]


def test_one_connection_serves_many_calls_and_no_proxy_is_used(relay, pay, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        assert [pay(order) for order in range(5)] == list(range(5))
    assert (relay.connections, len(relay.requests)) == (1, 10)


def test_every_409_is_a_stop_and_other_refusals_are_errors(relay, pay):
    for code in ("stopped", "fenced", "journalDamaged"):
        relay.faults.append(refusal(409, code))
        with pytest.raises(agentrun.Stop, match=code), contextlib.suppress(Exception):
            pay(1)
    relay.faults += [refusal(413, "tooLarge"), b"SSH-2.0\r\n\r\n"]
    with pytest.raises(agentrun.Refused, match=r"'pay/1'.*because tooLarge") as refused:
        pay(1)
    assert refused.value.code == "tooLarge"
    with pytest.raises(agentrun.Refused, match="is not a runtime's"):
        pay(1)
    assert pay.paid == []


def test_a_runtime_that_never_answers_is_given_up(pay, monkeypatch):
    monkeypatch.setattr(transport, "GIVE_UP_AFTER", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AGENTRUN_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(agentrun.RuntimeUnreachable, match=r"does not answer.*refused"):
            pay(1)


def test_a_runtime_without_pages_replays_by_calls(relay):
    recorded = [agentrun.call(f"step/{number}", os.urandom, 8) for number in range(3)]
    relay.faults += [None, None, refusal(404, "notFound")]
    assert [agentrun.call(f"step/{number}", os.urandom, 8) for number in range(3)] == recorded
    assert relay.requests[-2].startswith(b"GET /v1/steps?after=step%2F1 ")


def test_a_call_over_a_limit_is_refused_without_being_sent_and_escalates(relay):
    large = bytes(301 << 20)
    for call, limit in [
        (lambda: values.write({"a": large}), "300 MiB"),
        (lambda: asyncio.run(values.awrite({"a": large[: 230 << 20], "b": b""})), "300 MiB"),
        (lambda: values.page("a" * 100_000), "512 bytes"),
    ]:
        with pytest.raises(agentrun.Refused, match=f"the limit is {limit}") as refused:
            call()
        assert isinstance(agentrun.classify(refused.value), agentrun.Permanent)
    assert relay.requests == []


async def test_a_wait_sends_heartbeats_until_its_deadline_or_until_it_is_ended(relay, monkeypatch):
    monkeypatch.setattr(state, "_HEARTBEAT_INTERVAL", 0.05)
    link, ends = state.current().asyncio, iter([False, False, True])

    async def pause(_):
        return next(ends)

    assert await link.wait_with_heartbeats(time.monotonic() + 3600, pause)
    assert [it.split()[1] for it in relay.requests] == [b"/v1/heartbeat"] * 2
    deadline = time.monotonic() + 0.2
    assert not await link.wait_with_heartbeats(deadline)
    assert time.monotonic() >= deadline
    assert len(relay.requests) > 2
