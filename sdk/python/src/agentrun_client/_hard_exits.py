"""Ways to end the process that raise nothing. Inside a step, none of them may pass for a success."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from ._errors import Permanent

# Names the step or node that the caller is in.
PlaceOfWork = Callable[[], "str | None"]

_exit_now = os._exit
# Keeps alive what only C refers to.
_callbacks: list[object] = []


def guard(place_of_work: PlaceOfWork) -> None:
    def refuse_success(call: str, status: int) -> None:
        if status == 0 and (place := place_of_work()):
            message = f"agentrun: {call} was called inside {place}, before the run's work was done"
            with contextlib.suppress(OSError):
                os.write(2, f"{message}\n".encode(errors="replace"))
            _exit_now(1)

    @functools.wraps(_exit_now)
    def guarded_exit(status: int) -> NoReturn:
        refuse_success("os._exit(0)", status)
        _exit_now(status)

    os._exit = guarded_exit
    # The other forms of exec call these two.
    for name in ("execv", "execve"):
        setattr(os, name, _guarded_exec(getattr(os, name), place_of_work))
    _on_c_exit(lambda status: refuse_success("C's exit(0)", status))


def _guarded_exec(replace: Callable[..., NoReturn], place_of_work: PlaceOfWork) -> Callable[..., NoReturn]:
    @functools.wraps(replace)
    def guarded(*args: Any, **kwargs: Any) -> NoReturn:
        if place := place_of_work():
            raise Permanent(
                f"os.exec was called inside {place}, and would replace the agent before the run's work "
                "was done. Run that program with subprocess"
            )
        replace(*args, **kwargs)

    return guarded


def _on_c_exit(handler: Callable[[int], None]) -> None:
    """For a library in C or Fortran. Only glibc tells such a handler the exit code."""
    try:
        import ctypes

        libc = ctypes.CDLL("libc.so.6")
        _ = libc.gnu_get_libc_version
    except (ImportError, OSError, AttributeError):
        return
    is_ending = threading.Event()

    def exiting(_: int | None, status: int) -> None:
        if not is_ending.is_set():
            handler(status)

    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int)(exiting)

    def remove() -> None:
        """C must not call into a Python that has ended. Taking the callback off C's list calls it."""
        is_ending.set()
        libc["__cxa_finalize"](callback)

    # Otherwise Python is ending already, and might not call `remove`.
    if threading.main_thread().is_alive():
        _callbacks.append(callback)
        atexit.register(remove)
        libc["__cxa_atexit"](callback, None, callback)
