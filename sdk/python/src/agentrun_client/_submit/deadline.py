"""The time that a blocking call has, and how a coroutine awaits such a call."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import contextvars
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")


class Deadline:
    """A deadline that passes after `seconds`, never if that is None, or when another thread cancels it."""

    def __init__(self, seconds: float | None) -> None:
        if seconds is not None and not seconds >= 0:
            raise ValueError(f"timeout must be None or at least 0 seconds, not {seconds!r}")
        self.seconds = math.inf if seconds is None else seconds
        self._end = time.monotonic() + self.seconds
        self._cancelled = threading.Event()
        self._interrupt: Callable[[], None] = lambda: None

    def left(self) -> float:
        return 0 if self._cancelled.is_set() else max(0, self._end - time.monotonic())

    def sleep(self, seconds: float) -> None:
        self._cancelled.wait(min(seconds, self.left()))

    def cancel(self) -> None:
        self._cancelled.set()
        self._interrupt()

    @contextlib.contextmanager
    def interrupting(self, interrupt: Callable[[], None], at_most: float) -> Iterator[None]:
        """Calls `interrupt` from another thread if the block outlasts this deadline or `at_most` seconds."""
        self._interrupt = interrupt
        timer = threading.Timer(min(at_most, self.left()), interrupt)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            self._interrupt = lambda: None


async def in_thread(work: Callable[[Deadline], T], deadline: Deadline) -> T:
    """Awaits `work`, and cancels its deadline if the task is cancelled.

    It gets a thread of its own, since a few waits of hours would fill the loop's default executor.
    """
    future: concurrent.futures.Future[T] = concurrent.futures.Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work(deadline))
            except BaseException as error:
                future.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(run,), name="agentrun-submit", daemon=True).start()
    try:
        return await asyncio.wrap_future(future)
    finally:
        deadline.cancel()
