"""Makes a Stop that nothing catches end the process quietly, with a code other than 0.

Stop is no SystemExit, because asyncio answers one of those by abandoning its loop.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from types import TracebackType

from ._errors import Stop, leaves

STOPPED = 75
TERMINATED = 143


class Terminated(SystemExit):
    """SIGTERM, raised in the main thread."""


class EarlyExit(SystemExit):
    """An exit with 0 from inside a step, as by a library's `main`. The run's work is not done.

    Whoever catches it sees the code that was given. If nobody does, the process fails.
    """

    def __init__(self, place: str, code: int | None) -> None:
        super().__init__(*(() if code is None else (code,)))
        self.message = (
            f"sys.exit({'' if code is None else code}) was called inside {place}, before the run's work "
            "was done. Catch SystemExit there, or call agentrun_client.complete() first"
        )

    @property
    def code(self) -> str | int | None:  # type: ignore[override]
        # The interpreter reads this once no Python code is running. It prints text, and exits with 1.
        return (
            (self.args[0] if self.args else None) if sys._getframe().f_back else f"agentrun: {self.message}"
        )


def is_success(error: BaseException) -> bool:
    return isinstance(error, SystemExit) and not isinstance(error, EarlyExit) and error.code in (None, 0)


_installed = threading.Lock()
_ended_a_thread = threading.Event()


def is_stop(error: BaseException | None) -> bool:
    return error is not None and all(isinstance(leaf, Stop | Terminated) for leaf in leaves(error))


def quieten() -> None:
    """Installs the hooks, at the first Stop. Other errors still reach the hooks that were there."""
    if not _installed.acquire(blocking=False):
        return
    import logging

    main_hook, thread_hook = sys.excepthook, threading.excepthook

    def in_main(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if is_stop(error):
            raise SystemExit(STOPPED)
        main_hook(kind, error, trace)

    def in_thread(uncaught: threading.ExceptHookArgs) -> None:
        if is_stop(uncaught.exc_value):
            _ended_a_thread.set()
        else:
            thread_hook(uncaught)

    sys.excepthook, threading.excepthook = in_main, in_thread
    # asyncio logs the exception of a task that nobody awaits.
    logging.getLogger("asyncio").addFilter(
        lambda record: not (record.exc_info and is_stop(record.exc_info[1]))
    )


def code_is_set() -> None:
    """The caller is about to exit with a code of its own."""
    _ended_a_thread.clear()


def insist() -> None:
    """At exit: a main thread that never heard of another thread's Stop would exit with 0."""
    if _ended_a_thread.is_set():
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        os._exit(STOPPED)
