"""Keeps `os._exit`, `os.exec*` and C's `exit` inside a step from passing for a successful run."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from agentrun_client._base.errors import Permanent

# A function that names the step or node that the caller is in.
DescribeCallSite = Callable[[], "str | None"]

_exit_now = os._exit
# Keeps the ctypes callbacks alive, since only C refers to them.
_callbacks: list[object] = []


def install(describe_call_site: DescribeCallSite) -> None:
    def refuse_success(call: str, status: int) -> None:
        if status == 0 and (place := describe_call_site()):
            message = f"agentrun: {call} was called inside {place}, before the run's work was done"
            with contextlib.suppress(OSError):
                os.write(2, f"{message}\n".encode(errors="replace"))
            _exit_now(1)

    @functools.wraps(_exit_now)
    def guarded_exit(status: int) -> NoReturn:
        refuse_success("os._exit(0)", status)
        _exit_now(status)

    os._exit = guarded_exit
    # The other `os.exec*` functions call these two.
    for name in ("execv", "execve"):
        setattr(os, name, _guarded_exec(getattr(os, name), describe_call_site))
    _on_c_exit(lambda status: refuse_success("C's exit(0)", status))


def _guarded_exec(
    replace: Callable[..., NoReturn], describe_call_site: DescribeCallSite
) -> Callable[..., NoReturn]:
    @functools.wraps(replace)
    def guarded(*args: Any, **kwargs: Any) -> NoReturn:
        if place := describe_call_site():
            raise Permanent(
                f"os.exec was called inside {place}, and would replace the agent before the run's work "
                "was done. Run that program with subprocess"
            )
        replace(*args, **kwargs)

    return guarded


def _on_c_exit(handler: Callable[[int], None]) -> None:
    """Calls `handler` when a C or Fortran library calls `exit`. Only glibc passes the exit code to it."""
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
        """Unregisters the callback before Python ends. `__cxa_finalize` also calls it, hence the flag."""
        is_ending.set()
        libc["__cxa_finalize"](callback)

    # With the main thread gone, Python is shutting down and might not call `remove`.
    if threading.main_thread().is_alive():
        _callbacks.append(callback)
        atexit.register(remove)
        libc["__cxa_atexit"](callback, None, callback)
