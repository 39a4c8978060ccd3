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

from .._attempt import Attempt, current
from .._errors import Transient
from .._exit import TERMINATED, Terminated

# How long a node that blocks may keep a terminated agent from exiting.
_PATIENCE_SECONDS = 2.0
_LOOK_AGAIN = 0.2

# Makes an error the failure of the graph that the caller works for.
_fail: ContextVar[Callable[[Exception], Exception] | None] = ContextVar("agentrun_graph_fail", default=None)
_watched: WeakSet[Attempt] = WeakSet()


@contextlib.contextmanager
def exits_as_failures(fail: Callable[[Exception], Exception]) -> Iterator[None]:
    """Also in the asyncio tasks that start meanwhile, where an exit would abandon the event loop."""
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

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> Any:
        context = options.get("context")
        if (fail := _fail.get() if context is None else context.get(_fail)) and asyncio.iscoroutine(work):
            work = _Guarded(work, fail)
        return (
            self._earlier(loop, work, **options)
            if self._earlier
            else asyncio.Task(work, loop=loop, **options)
        )


class _Guarded(Coroutine[Any, Any, Any]):
    """Not an `async def`, which would leave `work` unawaited if its task were cancelled before it began."""

    def __init__(self, work: Any, fail: Callable[[Exception], Exception]) -> None:
        self._work, self._fail = work, fail

    def _resume(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except SystemExit as error:
            raise _failure(error, self._fail) from error.__context__

    def send(self, value: Any) -> Any:
        return self._resume(self._work.send, value)

    def throw(self, *error: Any) -> Any:
        return self._resume(self._work.throw, *error)

    def close(self) -> None:
        self._work.close()

    def __await__(self) -> Generator[Any, Any, Any]:
        steps: Generator[Any, Any, Any] = self._work.__await__()
        return steps

    def __getattr__(self, name: str) -> Any:
        return getattr(self._work, name)


def leave_when_terminated() -> None:
    """A thread cannot be cancelled, and asyncio, LangGraph and Python all wait for those of nodes."""
    if (attempt := current()) not in _watched:
        _watched.add(attempt)
        threading.Thread(target=_watch, args=(attempt,), name="agentrun-exit", daemon=True).start()


def _watch(attempt: Attempt) -> None:
    since = None
    while True:
        time.sleep(_LOOK_AGAIN)
        if not attempt.terminated or any(work.is_effect for work in attempt.under_way.copy()):
            since = None
        elif (
            time.monotonic() - (since := since or time.monotonic()) > _PATIENCE_SECONDS and _has_busy_worker()
        ):
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()
            os._exit(TERMINATED)


def _has_busy_worker() -> bool:
    """If there is none, the time goes to the agent's own cleaning up."""
    frames = (frame for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top))
    return any(frame.f_code.co_qualname == "_WorkItem.run" for frame in frames)
