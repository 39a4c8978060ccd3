"""Tracks how far this attempt has got in each queue of messages, so that none is skipped or handled twice."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from agentrun_client._base.errors import Permanent

# The key and the position of each inbox in the state that is being encoded or decoded.
_in_state: ContextVar[list[tuple[str, int]] | None] = ContextVar("agentrun_inboxes_in_state", default=None)


def note_stored(key: str, handled: int) -> None:
    """Called for an inbox that is being encoded or decoded."""
    if (found := _in_state.get()) is not None:
        found.append((key, handled))


@contextlib.contextmanager
def _collecting() -> Iterator[list[tuple[str, int]]]:
    found: list[tuple[str, int]] = []
    token = _in_state.set(found)
    try:
        yield found
    finally:
        _in_state.reset(token)


@dataclass
class _Position:
    handled: int = 0
    # What is happening to the message after those. It is open from its arrival to its reply.
    next: Literal["idle", "awaited", "open"] = "idle"


class MessagePositions:
    """The position in each queue that an inbox has read, or that the resumed state holds an inbox for."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._positions: dict[str, _Position] = {}

    @contextlib.contextmanager
    def receiving(self, key: str, handled: int) -> Iterator[None]:
        """Surrounds the wait for the message after `handled`, which is open afterwards."""
        with self._lock:
            position = self._positions.setdefault(key, _Position())
            if position.next == "awaited":
                raise Permanent(f"another thread or task is waiting for the next message of {key!r}")
            if position.next == "open":
                raise Permanent(
                    f"message {position.handled + 1} of {key!r} has no reply yet. Call the inbox's reply() "
                    "before the next message, with no argument if there is nothing to say"
                )
            if handled < position.handled:
                raise Permanent(
                    f"message {handled + 1} of {key!r} has been handled, and this Inbox would give it again. "
                    "Use one Inbox for a key, and the one in the state if the agent resumes from a checkpoint"
                )
            position.handled, position.next = handled, "awaited"
        try:
            yield
        except BaseException:
            position.next = "idle"
            raise
        position.next = "open"

    def close(self, key: str, handled: int) -> None:
        """Counts the open message, which must be the one after `handled`, as handled."""
        with self._lock:
            if self._positions.get(key) != _Position(handled, "open"):
                raise Permanent(f"the Inbox {key!r} has no message to reply to; each takes one reply")
            self._positions[key] = _Position(handled + 1)

    @contextlib.contextmanager
    def resuming(self) -> Iterator[None]:
        """Surrounds the decoding of a checkpoint's state."""
        with _collecting() as found:
            yield
        with self._lock:
            for key, handled in found:
                position = self._positions.setdefault(key, _Position())
                if position.next == "idle":
                    position.handled = max(position.handled, handled)

    @contextlib.contextmanager
    def saving(self, checkpoint: str) -> Iterator[None]:
        """Surrounds the encoding of a checkpoint's state, and refuses one that a resume would get wrong."""
        with _collecting() as found:
            yield
        with self._lock:
            for key, position in self._positions.items():
                if position.next == "open":
                    raise Permanent(
                        f"the checkpoint {checkpoint!r} comes before the reply to message "
                        f"{position.handled + 1} of {key!r}, which a resume would handle again. Reply first"
                    )
                if position.handled and (key, position.handled) not in found:
                    raise Permanent(
                        f"the state of the checkpoint {checkpoint!r} lacks the Inbox that has read {key!r}, "
                        "so a resume would handle its messages again. Keep that Inbox in the state"
                    )
