"""Queues of messages: each is handled once, whether the agent replays or resumes."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from pydantic import BaseModel
from support.local import wait_until

import agentrun_client as agentrun
from agentrun_client import aio, values
from agentrun_client._codec.decoder import decode, round_trip
from agentrun_client.testing import AgentTest


@agentrun.step("double/{value}")
def double(value):
    return 2 * value


class Chat(BaseModel):
    inbox: agentrun.Inbox
    seen: list[int] = []


def replaying():
    inbox, seen = agentrun.Inbox("chat", "hello"), []
    for message in inbox:
        if not message.value:
            return seen
        seen.append(message.value)
        inbox.reply(double(message.value))


async def resuming():
    chat = await aio.state(Chat(inbox=agentrun.Inbox("chat", "hello")))
    async for message in chat.inbox:
        if not message.value:
            return chat.seen
        chat.seen.append(message.value)
        chat.inbox.reply(await asyncio.to_thread(double, message.value))
        # The second turn has no checkpoint, and is replayed from the first's.
        if message.number != 2:
            await aio.checkpoint("turn", chat)
        if message.number == 3 and not await values.aget("has failed"):
            await values.awrite({"has failed": b"1"})
            raise agentrun.Transient("between a checkpoint and the wait that shows its reply")


def counting():
    seen, reply = agentrun.state([[], "hello"])
    while value := agentrun.receive("chat", len(seen) + 1, int, reply=reply).value:
        seen, reply = [*seen, value], double(value)
        agentrun.checkpoint("turn", [seen, reply])
    return seen


@pytest.mark.parametrize("main", [replaying, resuming, counting])
def test_each_message_is_handled_once_and_gets_its_reply_through_crashes(main):
    test = AgentTest()
    for value in (1, 2, 3, 0):
        test.message("chat", value)
    test.crash("double/1", "before")
    test.crash("double/2", "after")
    test.crash("double/3")
    run = test.run(main)
    assert run.outputs == [1, 2, 3]
    assert run.replies("chat") == ["hello", 2, 4, 6]


@dataclass
class Order:
    number: int


def test_what_would_skip_or_repeat_a_message_is_refused(local):
    def refused(text, call, *args):
        with pytest.raises(agentrun.Permanent, match=text):
            call(*args)

    with local.attempt():
        for value in ('"text"', '{"number": 7}'):
            local.decide("send", "--key", "chat", "--value", value)
        inbox = agentrun.Inbox("chat")
        refused("no message to reply to", inbox.reply)
        refused("inside a step", agentrun.call, "step", lambda: inbox.receive())
        refused("message 1 of 'chat' cannot be read", inbox.receive, Order)
        refused("has no reply yet", inbox.receive)
        refused("before the reply to message 1", agentrun.checkpoint, "early", inbox)
        refused("the reply in 'chat' cannot be stored", inbox.reply, object())
        inbox.reply("Send an order")
        refused("no message to reply to", inbox.reply)
        refused("lacks the Inbox", agentrun.checkpoint, "without", [])
        refused("lacks the Inbox", lambda: values.write({}, checkpoint=("other", agentrun.Inbox("chat"))))
        refused("would give it again", agentrun.Inbox("chat").receive)
        with pytest.raises(agentrun.Refused, match="none can be left out"):
            agentrun.receive("chat", 3)
        agentrun.checkpoint("turn", {"deep": [inbox]})
    with local.attempt():
        [inbox] = agentrun.state()["deep"]
        refused("would give it again", agentrun.Inbox("chat").receive)
        assert inbox.receive(Order).value == Order(7)


def test_an_inbox_keeps_its_stored_form():
    stored = b'{"$py":"codec","name":"agentrun.dev/inbox","value":{"key":"chat","handled":2,"reply":["ok"]}}'
    inbox = decode(json.loads(stored), agentrun.Inbox, "", "")
    assert (inbox.key, inbox.handled, inbox.last_reply) == ("chat", 2, ["ok"])
    assert round_trip(inbox, agentrun.Inbox, "", "", None)[0] == stored


def test_two_threads_cannot_wait_on_one_inbox_and_a_cancelled_wait_loses_nothing(local):
    inbox = agentrun.Inbox("chat")

    async def give_up():
        waiting = asyncio.create_task(inbox.areceive())
        await asyncio.to_thread(wait_until, local.pending)
        with pytest.raises(agentrun.Permanent, match="another thread or task"):
            await asyncio.to_thread(inbox.receive)
        waiting.cancel()
        await asyncio.wait([waiting])

    with ThreadPoolExecutor() as pool, local.attempt("--set", "linger=5m"):
        asyncio.run(give_up())
        received = pool.submit(inbox.receive)
        local.decide("send", "one")
        assert (received.result(60).number, received.result().value) == (1, "one")
