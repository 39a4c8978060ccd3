"""Receives the messages of a queue, for either transport."""

# A `timeout` in this module is how long a person may take, which no asyncio.timeout could express.

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, overload

from agentrun_client._attempt.message_positions import note_stored
from agentrun_client._attempt.state import RuntimeLink, current
from agentrun_client._base.compact_json import loads
from agentrun_client._base.errors import Permanent
from agentrun_client._base.validation import Duration, check_count, check_key, duration
from agentrun_client._codec.decoder import decode
from agentrun_client._codec.encoder import SUBJECT, encode
from agentrun_client._codec.registry import OWN_PREFIX, register_codec
from agentrun_client._http.transport import run_blocking

from .waits import Wait, wait_for

T = TypeVar("T")


@dataclass(frozen=True)
class Message(Generic[T]):
    """One message of the queue `key`. Numbers begin at 1, and `by` is its sender."""

    key: str
    number: int
    value: T
    by: str


def _wait(key: str, number: int, reply: object, timeout: Duration | None, sensitive: bool) -> Wait:
    fields = {"number": number, "timeout": duration("timeout", timeout), "sensitive": sensitive or None}
    return Wait(key, "message", fields, reply=reply)


def _message(key: str, number: int, answer: Any, hint: object) -> Message[Any]:
    value = decode(answer["value"], hint, f"message {number} of {key!r}", "value", tagged=False)
    return Message(key, number, value, answer["by"])


async def receive(
    link: RuntimeLink,
    key: str,
    number: int,
    hint: object,
    reply: object,
    timeout: Duration | None,
    sensitive: bool,
) -> Message[Any]:
    [answer] = await wait_for(link, [_wait(key, check_count("number", number), reply, timeout, sensitive)])
    return _message(key, number, answer, hint)


@dataclass(init=False)
class Inbox:
    """A place in a queue of messages. Iterate over it, with `for` or `async for`, and `reply` to each.

    An agent that replays from the start makes a new one. One that resumes from checkpoints keeps it in its
    state, and takes a checkpoint after a reply. `greeting` is shown with the wait for the first message.
    """

    key: str
    # How many messages have their reply, and the last reply as JSON, which the next wait shows.
    handled: int
    last_reply: Any

    def __init__(self, key: str, greeting: object = None) -> None:
        self.key, self.handled = check_key(key), 0
        self.last_reply = self._as_json(greeting)

    @overload
    def receive(self, *, timeout: Duration | None = None, sensitive: bool = False) -> Message[Any]: ...
    @overload
    def receive(
        self, as_type: type[T], *, timeout: Duration | None = None, sensitive: bool = False
    ) -> Message[T]: ...
    def receive(
        self, as_type: Any = Any, *, timeout: Duration | None = None, sensitive: bool = False
    ) -> Message[Any]:
        """The next message, with its value as JSON or as `as_type`. Raises `Stop` until it has come."""
        return run_blocking(self._receive(current().blocking, as_type, timeout, sensitive))

    @overload
    async def areceive(self, *, timeout: Duration | None = None, sensitive: bool = False) -> Message[Any]: ...
    @overload
    async def areceive(
        self, as_type: type[T], *, timeout: Duration | None = None, sensitive: bool = False
    ) -> Message[T]: ...
    async def areceive(
        self, as_type: Any = Any, *, timeout: Duration | None = None, sensitive: bool = False
    ) -> Message[Any]:
        """`receive` for a coroutine."""
        return await self._receive(current().asyncio, as_type, timeout, sensitive)

    def reply(self, value: object = None) -> None:
        """Marks the last message as handled. It makes no call: the wait for the next one shows `value`."""
        self._refuse_inside_step()
        shown = self._as_json(value)
        current().message_positions.close(self.key, self.handled)
        self.handled, self.last_reply = self.handled + 1, shown

    def __iter__(self) -> Iterator[Message[Any]]:
        return self

    def __next__(self) -> Message[Any]:
        return self.receive()

    def __aiter__(self) -> AsyncIterator[Message[Any]]:
        return self

    async def __anext__(self) -> Message[Any]:
        return await self.areceive()

    async def _receive(
        self, link: RuntimeLink, hint: object, timeout: Duration | None, sensitive: bool
    ) -> Message[Any]:
        self._refuse_inside_step()
        number = self.handled + 1
        with link.attempt.message_positions.receiving(self.key, number - 1):
            [answer] = await wait_for(link, [_wait(self.key, number, self.last_reply, timeout, sensitive)])
        # The message is open by now, so the agent can reply to one that does not fit its type.
        return _message(self.key, number, answer, hint)

    def _as_json(self, reply: object) -> Any:
        return loads(encode(reply, SUBJECT, f"the reply in {self.key!r}", "reply"))

    def _refuse_inside_step(self) -> None:
        if current().failure_tracker.flows.is_inside():
            raise Permanent(
                f"the Inbox {self.key!r} was used inside a step or a graph's node, which a later attempt "
                "skips, and so would lose count. Use it outside, or call receive(key, number)"
            )


def _store(inbox: Inbox) -> dict[str, Any]:
    stored = {"key": inbox.key, "handled": inbox.handled, "reply": inbox.last_reply}
    note_stored(inbox.key, stored["handled"])
    return stored


def _restore(stored: dict[str, Any]) -> Inbox:
    inbox = Inbox(stored["key"])
    inbox.handled, inbox.last_reply = stored["handled"], stored["reply"]
    note_stored(inbox.key, inbox.handled)
    return inbox


# Through a codec, a checkpoint learns which inboxes its state holds, however deep they are.
register_codec(Inbox, f"{OWN_PREFIX}inbox", encode=_store, decode=_restore)
