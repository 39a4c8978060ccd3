"""Tracks which flow has started which. A flow is a thread, an asyncio task or a job of a thread pool.

A flow can learn of a failure from the flows that it has started, and from its parent when it starts.
Python keeps no such record, so the three places where a flow is made are wrapped.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

# The methods that start a flow: module, class, name, and whether the flow is the result or `self`.
_STARTERS = (
    ("threading", "Thread", "start", False),
    ("concurrent.futures._base", "Future", "__init__", False),
    ("asyncio.base_events", "BaseEventLoop", "create_task", True),
)
_wrapped: set[str] = set()
_watching: list[FlowTracker] = []


@dataclass(eq=False)
class Flow:
    parent: Flow | None
    # How many steps had failed when the flow was started.
    failures_at_start: int
    # Whether the flow was started inside a step or a graph's task, and whether during a cancellation.
    is_inside: bool = False
    is_unwinding: bool = False
    began: float = field(default_factory=time.monotonic)

    def lineage(self) -> Iterator[Flow]:
        """Yields this flow, and then its ancestors."""
        flow: Flow | None = self
        while flow:
            yield flow
            flow = flow.parent


class FlowTracker:
    """The flow of each thread, task and job in this process."""

    def __init__(self, count_failures: Callable[[], int], is_inside: Callable[[], bool]) -> None:
        self._count_failures, self._is_inside = count_failures, is_inside
        # The main thread and the task that runs `main` are one flow.
        self.main = Flow(None, 0)
        self._known: weakref.WeakKeyDictionary[object, Flow] = weakref.WeakKeyDictionary()
        self._known[threading.main_thread()] = self.main

    def note_main(self) -> None:
        self._known[task_or_thread()] = self.main

    def in_main(self) -> bool:
        return self._known.get(task_or_thread()) is self.main

    def current(self) -> Flow:
        runner = task_or_thread()
        flow = self._known.get(runner)
        is_other_thread = flow is not self.main and isinstance(runner, threading.Thread)
        if is_other_thread and (job := current_pool_job()) in self._known:
            return self._known[job]
        return flow or self._adopt(runner)

    def note_started(self, runner: object) -> None:
        # A subclass's hash may need attributes that are not set yet.
        with contextlib.suppress(TypeError, AttributeError):
            parent = self.current()
            flow = Flow(parent, self._count_failures(), parent.is_inside or self._is_inside())
            flow.is_unwinding = parent.is_unwinding or _is_cancelled()
            self._known.setdefault(runner, flow)

    def is_inside(self) -> bool:
        """Whether the caller works for a step or a graph's task, which a later attempt may skip."""
        return self._is_inside() or self.current().is_inside

    def is_unwinding(self) -> bool:
        """Whether the caller cleans up after a cancellation."""
        return _is_cancelled() or self.current().is_unwinding

    def adopt_all(self) -> None:
        """Makes flows whose start was not seen, as under another event loop, children of the main flow."""
        for runner in (*threading.enumerate(), *_tasks()):
            if runner not in self._known:
                self._adopt(runner)

    def _adopt(self, runner: object) -> Flow:
        return self._known.setdefault(runner, Flow(self.main, self._count_failures()))


def watch_starts(flows: FlowTracker) -> None:
    """Patches the modules imported so far to report the start of each flow to `flows`."""
    _watching[:] = [flows]
    for module, kind, method, returns_it in _STARTERS:
        if module not in _wrapped and (owner := getattr(sys.modules.get(module), kind, None)):
            _wrapped.add(module)
            setattr(owner, method, _reporting_starts(getattr(owner, method), returns_it=returns_it))


def _reporting_starts(make: Callable[..., Any], *, returns_it: bool) -> Callable[..., Any]:
    def note(runner: object) -> object:
        _watching[0].note_started(runner)
        return runner

    @functools.wraps(make)
    def noting(self: object, /, *args: Any, **kwargs: Any) -> Any:
        return note(make(self, *args, **kwargs)) if returns_it else make(note(self), *args, **kwargs)

    return noting


def current_pool_job() -> object:
    """Identifies the thread pool's job that the caller runs in, or returns None.

    A context variable would not do: a pool's thread keeps its context from one job to the next.
    """
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__") in ("concurrent.futures.thread", "multiprocessing.pool"):
            names = frame.f_locals
            if future := getattr(names.get("self"), "future", None):
                return future
            if "job" in names:
                return names["job"], names.get("i")
        frame = frame.f_back
    return None


def task_or_thread() -> Any:
    asyncio = sys.modules.get("asyncio")
    try:
        return (asyncio and asyncio.current_task()) or threading.current_thread()
    except RuntimeError:
        return threading.current_thread()


def _is_cancelled() -> bool:
    return type(sys.exc_info()[1]).__name__ == "CancelledError"


def _tasks() -> set[object]:
    """The tasks of the running event loop, if there is one."""
    asyncio = sys.modules.get("asyncio")
    try:
        return asyncio.all_tasks() if asyncio else set()
    except RuntimeError:
        return set()
