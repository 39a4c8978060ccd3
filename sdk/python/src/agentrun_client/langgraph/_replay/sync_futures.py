"""Replays what a sync caller saw of its `@task`s: which came first, and which timed out.

A wait is a call of `concurrent.futures.wait` or `as_completed`, or of `result` with a timeout. Each future
counts the beginnings and ends of the waits that it sits through unfinished. A later attempt withholds its
result until the count is the same again, and releases those that are due in the order in which they finished.
"""

import concurrent.futures
import math
import threading
from concurrent.futures import Future
from typing import Any

from agentrun_client.langgraph._base.private import chain_future

from .caught_errors import ActiveCall, CaughtErrors

_POLL_INTERVAL = 0.05


class TaskFuture(Future[Any]):
    """The future that a sync caller gets for a `@task`. The task's outcome is to be set on `source`."""

    def __init__(self, active: ActiveCall, caught: CaughtErrors, *, is_replayed: bool) -> None:
        super().__init__()
        self._active, self._caught, self.is_replayed = active, caught, is_replayed
        # `concurrent.futures` announces a wait only by taking this lock, and adding itself to this list.
        self._condition, self._waiters = _CountingCondition(self), _Waiters(self)
        self._recorded, self._releasing = active.slot.waits, threading.Lock()
        self.rank = (active.slot.finished or math.inf) if is_replayed else math.inf
        self.source: Future[Any] = Future()
        self.is_withheld = True
        # Cancelling this future releases it, so that the cancellation reaches the task.
        self.add_done_callback(lambda _: self.release())
        self.release_if_due()

    def count_wait(self, *, timed_out: bool = False) -> None:
        if not self.done():
            self._caught.waited(self._active, timed_out=timed_out)

    def release_if_due(self) -> None:
        if self._active.waits >= self._recorded:
            self.release()

    def release(self) -> None:
        with self._releasing:
            if not self.is_withheld:
                return
            self.is_withheld = False
        if self.is_replayed and self._recorded:
            # Under asyncio a saved result takes a turn of the event loop, and must not be overtaken.
            concurrent.futures.wait([self.source])
        chain_future(self.source, self)

    def result(self, timeout: float | None = None) -> Any:
        self._wait(timeout)
        return super().result(0)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._wait(timeout)
        return super().exception(0)

    def _wait(self, timeout: float | None) -> None:
        if timeout is None:
            self.release()
        else:
            self.count_wait()
            self.release_if_due()
        try:
            # A withheld result cannot come, so the time need not pass again.
            super().exception(0 if self.is_withheld else timeout)
        except TimeoutError:
            self.count_wait(timed_out=True)
            self.release_if_due()
            raise


class _CountingCondition(threading.Condition):
    """A future's lock. Only `wait` and `as_completed` call `release` on it; all else uses `with`."""

    def __init__(self, future: TaskFuture) -> None:
        super().__init__()
        self._future = future
        # Condition has set the lock's own method on the instance.
        self._unlock = vars(self).pop("release")

    def release(self) -> None:
        has_ended_at_once = not self._future._waiters
        self._unlock()
        # Another future was finished already, so this wait has both begun and ended.
        if has_ended_at_once:
            self._future.count_wait()
            self._future.count_wait()
            self._future.release_if_due()


class _Waiters(list[Any]):
    """A future's list of waiters, which counts each that the waiting thread adds or removes."""

    def __init__(self, future: TaskFuture) -> None:
        self._future = future

    def append(self, waiter: Any) -> None:
        if not isinstance(waiter.event, _WaitEvent):
            waiter.event = _WaitEvent()
        waiter.event.futures.append(self._future)
        if self._future.is_withheld:
            waiter.event.withheld.append(self._future)
        super().append(waiter)
        self._future.count_wait()

    def remove(self, waiter: Any) -> None:
        super().remove(waiter)
        self._future.count_wait(timed_out=waiter.event.has_timed_out)
        self._future.release_if_due()


class _WaitEvent(threading.Event):
    """Stands in for the event of one wait, and releases the results that this wait got before."""

    def __init__(self) -> None:
        super().__init__()
        self.futures: list[TaskFuture] = []
        self.has_timed_out = False
        self.withheld: list[TaskFuture] = []

    def wait(self, timeout: float | None = None) -> bool:
        for future in sorted(self.withheld, key=lambda it: it.rank):
            # A task that runs again had not finished, so it must not join those that ended this wait.
            if future.is_replayed or not self.is_set():
                future.release_if_due()
        self.withheld = sorted((it for it in self.withheld if it.is_withheld), key=lambda it: it.rank)
        while timeout is None and self.withheld and not super().wait(_POLL_INTERVAL):
            if all(it.done() or it.is_withheld for it in self.futures):
                # The caller waits differently than before, and nothing else can end this wait.
                self.withheld.pop(0).release()
        self.has_timed_out = not super().wait(timeout)
        return not self.has_timed_out
