"""How the process ends while a graph runs: never by a node's `sys.exit`, and promptly when told to."""

import asyncio
import contextlib
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Coroutine, Generator, Iterator
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from agentrun_client._attempt.state import Attempt, current
from agentrun_client._base.errors import Transient
from agentrun_client._base.exits import TERMINATED, Terminated

# How long a node that blocks may keep a terminated agent from exiting.
_GRACE_SECONDS = 2.0
_POLL_INTERVAL = 0.2

# The function that makes an error the failure of the graph around the caller.
_fail: ContextVar[Callable[[Exception], Exception] | None] = ContextVar("agentrun_graph_fail", default=None)
_watched: WeakSet[Attempt] = WeakSet()


@contextlib.contextmanager
def exits_as_failures(fail: Callable[[Exception], Exception]) -> Iterator[None]:
    """Turns `sys.exit` into the graph's failure, also in new tasks, where it would abandon the event loop."""
    with contextlib.suppress(RuntimeError):
        loop = asyncio.get_running_loop()
        if not isinstance(loop.get_task_factory(), _TaskFactory):
            loop.set_task_factory(_TaskFactory(loop.get_task_factory()))
    reset = _fail.set(fail)
    try:
        yield
    except SystemExit as error:
        raise _failure(error, fail) from error.__context__
    finally:
        _fail.reset(reset)


def _failure(error: SystemExit, fail: Callable[[Exception], Exception]) -> BaseException:
    if isinstance(error, Terminated) or current().completed:
        return error
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{os.path.basename(place.filename)}, line {place.lineno}"
    failure = Transient(f"sys.exit({error.code!r}) was called inside the graph, at {where}")
    return fail(failure.with_traceback(error.__traceback__))


class _TaskFactory:
    def __init__(self, earlier: Any) -> None:
        self._earlier = earlier

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> Any:
        context = options.get("context")
        if (fail := _fail.get() if context is None else context.get(_fail)) and asyncio.iscoroutine(
            coroutine
        ):
            coroutine = _Guarded(coroutine, fail)
        return (
            self._earlier(loop, coroutine, **options)
            if self._earlier
            else asyncio.Task(coroutine, loop=loop, **options)
        )


class _Guarded(Coroutine[Any, Any, Any]):
    """Wraps a task's coroutine to turn `sys.exit` into a failure.

    An `async def` would leave `work` unawaited if its task were cancelled before it began.
    """

    def __init__(self, coroutine: Any, fail: Callable[[Exception], Exception]) -> None:
        self._coroutine, self._fail = coroutine, fail

    def _resume(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except SystemExit as error:
            raise _failure(error, self._fail) from error.__context__

    def send(self, value: Any) -> Any:
        return self._resume(self._coroutine.send, value)

    def throw(self, *error: Any) -> Any:
        return self._resume(self._coroutine.throw, *error)

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, Any, Any]:
        steps: Generator[Any, Any, Any] = self._coroutine.__await__()
        return steps

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)


def start_termination_watchdog() -> None:
    """Starts a watchdog that exits after SIGTERM if a node still blocks.

    A thread cannot be cancelled, and asyncio, LangGraph and Python all wait for those of nodes.
    """
    if (attempt := current()) not in _watched:
        _watched.add(attempt)
        threading.Thread(target=_watch, args=(attempt,), name="agentrun-exit", daemon=True).start()


def _watch(attempt: Attempt) -> None:
    since = None
    while True:
        time.sleep(_POLL_INTERVAL)
        if not attempt.terminated or any(coroutine.is_effect for coroutine in attempt.in_flight.copy()):
            since = None
        elif time.monotonic() - (since := since or time.monotonic()) > _GRACE_SECONDS and _has_busy_worker():
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()
            os._exit(TERMINATED)


def _has_busy_worker() -> bool:
    """Whether a pool's thread is running a job. If none is, the agent is cleaning up and is left alone."""
    frames = (frame for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top))
    return any(frame.f_code.co_qualname == "_WorkItem.run" for frame in frames)
