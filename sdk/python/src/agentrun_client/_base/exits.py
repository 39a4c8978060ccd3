"""Exit codes and exceptions, and hooks that make an uncaught Stop end the process quietly with an error.

Stop is no SystemExit, because asyncio answers one of those by abandoning its loop.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Callable
from types import TracebackType

STOPPED = 75
TERMINATED = 143


class Terminated(SystemExit):
    """SIGTERM, raised in the main thread."""


class EarlyExit(SystemExit):
    """A `sys.exit(0)` inside a step, as by a library's `main`, before the run's work is done.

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
        # With no Python frame above, the interpreter is the reader. Given text, it prints that and exits 1.
        return (
            (self.args[0] if self.args else None) if sys._getframe().f_back else f"agentrun: {self.message}"
        )


def is_successful_exit(error: BaseException) -> bool:
    return isinstance(error, SystemExit) and not isinstance(error, EarlyExit) and error.code in (None, 0)


_installed = threading.Lock()
_stopped_a_thread = threading.Event()


def install_stop_hooks(is_stop: Callable[[BaseException | None], bool]) -> None:
    """Installs hooks that hide the traceback of a Stop, once. Other errors still reach the earlier hooks."""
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
            _stopped_a_thread.set()
        else:
            thread_hook(uncaught)

    sys.excepthook, threading.excepthook = in_main, in_thread
    # asyncio logs the exception of a task that nobody awaits.
    logging.getLogger("asyncio").addFilter(
        lambda record: not (record.exc_info and is_stop(record.exc_info[1]))
    )


def keep_exit_code() -> None:
    """Disables `exit_if_thread_stopped`, as the caller is about to exit with a code of its own."""
    _stopped_a_thread.clear()


def exit_if_thread_stopped() -> None:
    """Exits with `STOPPED` if a Stop has ended another thread. The main thread would exit with 0."""
    if _stopped_a_thread.is_set():
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        os._exit(STOPPED)
