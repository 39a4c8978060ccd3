"""Runs an agent's attempts inside the test's own process, so that the test's mocks apply to them.

The runtime starts `agentrun attach` in the agent's place. That connects to a socket here, sends its
environment, and exits with the code that it is sent. If it is killed, the connection closes.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import json
import os
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from agentrun_client._api import entry_point
from agentrun_client._attempt import state
from agentrun_client._base import exits
from agentrun_client._base.errors import Stop, leaves
from agentrun_client._inputs import captures

_POLL_INTERVAL = 0.01
_CONNECT_TIMEOUT = 10.0
# As long as the runtime gives a process to exit.
_THREAD_GRACE_SECONDS = 10.0
# Attempts find their runtime through the environment, which all threads share.
_one_at_a_time = threading.Lock()


def socket_in(folder: Path) -> Path:
    return folder / "socket"


class InProcessAgent:
    """An agent's function, which each attempt calls. Those of children do too, one at a time.

    Attributes:
        returned: What it has returned in the last attempt.
        error: What has ended that attempt, if it was an error.
    """

    def __init__(self, main: Callable[..., object], folder: Path) -> None:
        self._main = main
        self._socket = socket_in(folder)
        self._run_id: str | None = None
        self.returned: Any = None
        self.error: BaseException | None = None

    @contextlib.contextmanager
    def listening(self) -> Iterator[Callable[[subprocess.Popen[bytes]], None]]:
        """Yields a function that runs attempts until the runtime has exited."""
        if not _one_at_a_time.acquire(blocking=False):
            raise RuntimeError("another agent is being tested in this process; give a command to run both")
        try:
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(str(self._socket))
                listener.listen()
                yield functools.partial(self._serve, listener)
        finally:
            _one_at_a_time.release()

    def _serve(self, listener: socket.socket, runtime: subprocess.Popen[bytes]) -> None:
        while runtime.poll() is None:
            if select.select([listener], [], [], _POLL_INTERVAL)[0]:
                with listener.accept()[0] as connection, connection.makefile("rb") as lines:
                    connection.settimeout(_CONNECT_TIMEOUT)
                    line = lines.readline()
                    connection.settimeout(None)
                    if line.endswith(b"\n"):
                        self._run_attempt(connection, json.loads(line))

    def _run_attempt(self, connection: socket.socket, environment: Mapping[str, str]) -> None:
        self._run_id = self._run_id or environment["AGENTRUN_RUN_ID"]
        before = self.returned, self.error
        with _environment(environment), state.attempt_in_test() as attempt:

            def watch_for_kill() -> None:
                with contextlib.suppress(OSError):
                    connection.recv(1)
                attempt.abandon("the test has crashed this attempt")

            threading.Thread(target=watch_for_kill, daemon=True).start()
            threads_before = set(threading.enumerate())
            code = contextvars.copy_context().run(self._call)
            _join(set(threading.enumerate()) - threads_before)
            exits.keep_exit_code()
        if environment["AGENTRUN_RUN_ID"] != self._run_id:
            self.returned, self.error = before
        with contextlib.suppress(OSError):
            connection.sendall(f"{code}\n".encode())

    def _call(self) -> int:
        """Calls the function as `run` would in a process of its own, and returns that process's exit code."""

        async def awaited(outputs: Awaitable[object]) -> object:
            self.returned = await outputs
            return self.returned

        @functools.wraps(self._main)
        def main(*given: object) -> object:
            outputs = self.returned = self._main(*given)
            return awaited(outputs) if inspect.isawaitable(outputs) else outputs

        self.returned = self.error = None
        if code := getattr(self._main, "__code__", None):
            captures.entry_points.add(code)
        try:
            entry_point.run(main)
        except SystemExit as exit_:
            if exit_.code in (None, 0):
                return 0
            self.error = None if exit_.code == exits.STOPPED else exit_.__context__
            if self.error and any(map(_belongs_to_the_test, leaves(self.error))):
                raise self.error from self.error.__cause__
            if isinstance(exit_.code, int):
                return exit_.code & 0xFF
            print(exit_.code, file=sys.stderr)
            return 1
        return 0


def _belongs_to_the_test(error: BaseException) -> bool:
    """Whether it is a failed assertion, or a test runner's own exception. A retry must not hide those."""
    is_the_runners = type(error).__module__ in ("builtins", "_pytest.outcomes") and not isinstance(
        error, Exception | SystemExit | GeneratorExit | Stop
    )
    return is_the_runners or isinstance(error, AssertionError)


@contextlib.contextmanager
def _environment(wanted: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)

    def become(variables: Mapping[str, str]) -> None:
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables)

    become(wanted)
    try:
        yield
    finally:
        become(before)


def _join(threads: set[threading.Thread]) -> None:
    """Waits for an attempt's threads, as Python would at exit, so that none calls the next attempt."""
    deadline = time.monotonic() + _THREAD_GRACE_SECONDS
    for thread in threads:
        # The idle workers of a pool that is still open never end.
        is_pooled = getattr(getattr(thread, "_target", None), "__module__", "") == "concurrent.futures.thread"
        if not (thread.daemon or is_pooled):
            thread.join(max(0, deadline - time.monotonic()))
