"""Finds and repeats in-place changes to arrays, frames and values with a codec, by their digests."""

from __future__ import annotations

import contextlib
import time
from typing import Any

from agentrun_client._codec import contents, libraries

# The CPU time that one step may spend on looking for other tasks' changes while it is suspended.
_MAX_WATCH_SECONDS = 0.5


class NotRepeatable(Exception):
    """A recorded change cannot be made to the value in place."""


def _digest(value: Any) -> str:
    # These may be far too large to read at each step. One cannot change, and the other is a file.
    kind: type = type(value)
    if kind.__module__.startswith("numpy") and (
        kind.__name__ == "memmap"
        or (kind.__name__ == "ndarray" and not (value.flags.writeable or value.dtype.hasobject))
    ):
        return ""
    return contents.digest(value)


def _buffers(value: object) -> list[Any]:
    kind: type = type(value)
    library = libraries.of(kind)
    return library.buffers(value) if library else []


class ContentSnapshot:
    """The digests of some values, taken when a step was called."""

    def __init__(self, values: list[Any]) -> None:
        self.values = values
        self.digests = self._seen = self._now()
        self._buffers = [[(it, _digest(it)) for it in _buffers(value)] for value in values]
        self._seconds_left = _MAX_WATCH_SECONDS
        # Whether another task or thread may have changed one of the values.
        self.is_shared = False

    def _now(self) -> list[str]:
        return list(map(_digest, self.values))

    def suspend(self) -> None:
        """Called when the step lets other tasks run."""
        if self.values and self._seconds_left > 0:
            began = time.thread_time()
            self._seen = self._now()
            # `resume` will take as long again.
            self._seconds_left -= 2 * (time.thread_time() - began)

    def resume(self) -> None:
        """Called when the step begins or goes on."""
        if self.values and self._seconds_left > 0:
            self.is_shared |= self._now() != self._seen

    def changes(self) -> list[tuple[int, list[Any]]]:
        """Each changed value's number, with the numbers and contents of its buffers that were written."""
        now = self._now()
        # A change since the watch has ended may be anyone's.
        self.is_shared |= self._seconds_left <= 0 and now != self._seen
        return [
            (number, [[at, it] for at, (it, before) in enumerate(buffers) if _digest(it) != before])
            for number, buffers in enumerate(self._buffers)
            if now[number] != self.digests[number]
        ]


def repeat(target: Any, changed: object, written: list[Any]) -> None:
    """Makes `target` equal to `changed` in place, or raises `NotRepeatable`."""
    wanted = contents.digest(changed)
    # Whatever goes wrong here shows in the digest.
    with contextlib.suppress(Exception):
        buffers = _buffers(target)
        for number, content in written if buffers else ():
            _overwrite(buffers[number], content)
        if not written or contents.digest(target) != wanted:
            _overwrite(target, changed)
    if contents.digest(target) != wanted:
        raise NotRepeatable(f"the change cannot be made to a {type(target).__name__} in place")


def _overwrite(target: Any, source: Any) -> None:
    kind: type = type(target)
    if library := libraries.of(kind):
        library.overwrite(target, source)
    elif kind is bytearray:
        target[:] = source
