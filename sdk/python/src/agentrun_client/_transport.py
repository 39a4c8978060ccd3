"""Carries calls to the runtime, blocking or under asyncio.

The client's logic is written once, as coroutines that take a `Transport`. Those of `Blocking` never
suspend, so `finish` runs them without an event loop.
"""

from __future__ import annotations

import contextlib
import socket
import struct
import time
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import Any, ClassVar, TypeVar

from ._errors import RuntimeUnreachable
from ._http import Reply

T = TypeVar("T")

# A call waits for as long as the store is down. After this long it is sent again.
RESEND_AFTER = 600.0
# Longer than the kubelet's longest wait before it restarts the runtime.
GIVE_UP_AFTER = 360.0
_CONNECT_WITHIN = 10.0
_LONGEST_PAUSE = 0.2
_MOST_IDLE = 32
_READ = 1 << 16


class Transport(ABC):
    """A connection serves one call at a time and belongs to no thread or event loop in between."""

    blocks: ClassVar[bool]

    def __init__(self, host: str, port: int) -> None:
        self._address = (host, port)
        self._idle: list[tuple[socket.socket, float]] = []

    async def send(self, request: bytes) -> Reply:
        """Sends the request until the runtime gives an answer other than 503."""
        silent_since, pause = None, 0.001
        while True:
            began = time.monotonic()
            try:
                reply = await self.send_once(request, RESEND_AFTER)
                if reply.status != 503:
                    return reply
                trouble: Exception = reply.refusal()
            except OSError as error:
                trouble = error
            now = time.monotonic()
            # A runtime that held the call for a while was there.
            if silent_since is None or now - began > GIVE_UP_AFTER / 10:
                silent_since = now
            if now - silent_since > GIVE_UP_AFTER:
                host, port = self._address
                raise RuntimeUnreachable(f"the runtime at {host}:{port} does not answer: {trouble}")
            await self.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)

    async def send_once(self, request: bytes, deadline: float) -> Reply:
        try:
            connection, prepared_for = self._idle.pop()
        except IndexError:
            # On loopback the kernel answers at once, so this does not hold up an event loop.
            connection = socket.create_connection(self._address, _CONNECT_WITHIN)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            prepared_for = 0
        try:
            if prepared_for != deadline:
                self._prepare(connection, deadline)
            reply = await self._exchange(connection, request, deadline)
        except BaseException as error:
            connection.close()
            if isinstance(error, OSError):
                # The others led to the same process.
                self.close()
            raise
        if reply.status == 200 and len(self._idle) < _MOST_IDLE:
            self._idle.append((connection, deadline))
        else:
            connection.close()
        return reply

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop()[0].close()

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    def _prepare(self, connection: socket.socket, deadline: float) -> None: ...

    @abstractmethod
    async def _exchange(self, connection: socket.socket, request: bytes, deadline: float) -> Reply: ...


class Blocking(Transport):
    blocks = True

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    def _prepare(self, connection: socket.socket, deadline: float) -> None:
        # The kernel keeps the deadline. Python's own timeout would poll before each send and receive.
        connection.setblocking(True)
        timeval = struct.pack("ll", int(deadline), int(deadline % 1 * 1e6))
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            connection.setsockopt(socket.SOL_SOCKET, option, timeval)

    async def _exchange(self, connection: socket.socket, request: bytes, deadline: float) -> Reply:
        connection.sendall(request)
        reply = Reply()
        while not reply.feed(connection.recv(_READ)):
            pass
        return reply


class Asyncio(Transport):
    """Imports asyncio only when it is used, as that takes longer than importing the whole client."""

    blocks = False

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)

    def _prepare(self, connection: socket.socket, deadline: float) -> None:
        connection.setblocking(False)

    async def _exchange(self, connection: socket.socket, request: bytes, deadline: float) -> Reply:
        import asyncio

        loop = asyncio.get_running_loop()
        timer = loop.call_later(deadline, _hang_up, connection)
        try:
            await loop.sock_sendall(connection, request)
            reply = Reply()
            while not reply.feed(await loop.sock_recv(connection, _READ)):
                pass
            return reply
        finally:
            timer.cancel()


async def uncancelled(work: Coroutine[Any, Any, T]) -> T:
    """For a caller that raises its cancellation afterwards. Until then, anyio cancels all its awaits."""
    import asyncio

    task = asyncio.ensure_future(work)
    while not task.done():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    return task.result()


def _hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Carried(Exception):
    """Takes a step's own StopIteration out to `finish`. Python would replace it as it left a coroutine."""

    def __init__(self, error: StopIteration) -> None:
        super().__init__(repr(error))
        self.error = error


def finish(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends."""
    try:
        work.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    except Carried as carried:
        raise carried.error from carried.error.__cause__
    work.close()
    raise RuntimeError("a blocking call tried to suspend")
