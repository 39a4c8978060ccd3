"""Carries calls to the runtime, blocking or under asyncio.

The client's logic is written once, as coroutines that take a `Transport`. Those of `BlockingTransport` never
suspend, so `run_blocking` runs them without an event loop.
"""

from __future__ import annotations

import contextlib
import socket
import struct
import time
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import Any, ClassVar, TypeVar

from agentrun_client._base.errors import RuntimeUnreachable, Stop

from .messages import Reply

T = TypeVar("T")

# The seconds after which an unanswered call is sent again. The runtime holds it while the store is down.
RESEND_AFTER = 600.0
# How long the runtime may be unreachable. It exceeds the kubelet's longest wait before a restart.
GIVE_UP_AFTER = 360.0
_CONNECT_TIMEOUT = 10.0
_MAX_PAUSE = 0.2
_MAX_IDLE = 32
_READ_BYTES = 1 << 16


class Transport(ABC):
    """A pool of connections to the runtime. Each serves one call at a time, for any thread or event loop."""

    blocks: ClassVar[bool]

    def __init__(self, host: str, port: int) -> None:
        self._address = (host, port)
        self._idle: list[tuple[socket.socket, float]] = []
        # Why the runtime is gone for good, once that is known.
        self.abandoned: str | None = None

    async def send(self, request: bytes) -> Reply:
        """Sends the request until the runtime gives an answer other than 503."""
        unreachable_since, pause = None, 0.001
        while True:
            if self.abandoned:
                raise Stop(self.abandoned)
            began = time.monotonic()
            try:
                reply = await self.send_once(request, RESEND_AFTER)
                if reply.status != 503:
                    return reply
                last_error: Exception = reply.refusal()
            except OSError as error:
                last_error = error
            now = time.monotonic()
            # A runtime that held the call for a while was reachable, so the outage counts from now.
            if unreachable_since is None or now - began > GIVE_UP_AFTER / 10:
                unreachable_since = now
            if now - unreachable_since > GIVE_UP_AFTER:
                host, port = self._address
                raise RuntimeUnreachable(f"the runtime at {host}:{port} does not answer: {last_error}")
            await self.sleep(pause)
            pause = min(pause * 2, _MAX_PAUSE)

    async def send_once(self, request: bytes, timeout: float) -> Reply:
        try:
            connection, prepared_for = self._idle.pop()
        except IndexError:
            # On loopback the kernel answers at once, so this does not hold up an event loop.
            connection = socket.create_connection(self._address, _CONNECT_TIMEOUT)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            prepared_for = 0
        try:
            if prepared_for != timeout:
                self._prepare(connection, timeout)
            reply = await self._exchange(connection, request, timeout)
        except BaseException as error:
            connection.close()
            if isinstance(error, OSError):
                # The idle connections lead to the same process, so they are dead too.
                self.close()
            raise
        if reply.status == 200 and len(self._idle) < _MAX_IDLE:
            self._idle.append((connection, timeout))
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
    def _prepare(self, connection: socket.socket, timeout: float) -> None: ...

    @abstractmethod
    async def _exchange(self, connection: socket.socket, request: bytes, timeout: float) -> Reply: ...


class BlockingTransport(Transport):
    blocks = True

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    def _prepare(self, connection: socket.socket, timeout: float) -> None:
        # The kernel enforces the timeout. Python's own would poll before each send and receive.
        connection.setblocking(True)
        timeval = struct.pack("ll", int(timeout), int(timeout % 1 * 1e6))
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            connection.setsockopt(socket.SOL_SOCKET, option, timeval)

    async def _exchange(self, connection: socket.socket, request: bytes, timeout: float) -> Reply:
        connection.sendall(request)
        reply = Reply()
        while not reply.feed(connection.recv(_READ_BYTES)):
            pass
        return reply


class AsyncioTransport(Transport):
    """The transport for asyncio. It imports that on use, which takes longer than importing the client."""

    blocks = False

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)

    def _prepare(self, connection: socket.socket, timeout: float) -> None:
        connection.setblocking(False)

    async def _exchange(self, connection: socket.socket, request: bytes, timeout: float) -> Reply:
        import asyncio

        loop = asyncio.get_running_loop()
        timer = loop.call_later(timeout, _hang_up, connection)
        try:
            await loop.sock_sendall(connection, request)
            reply = Reply()
            while not reply.feed(await loop.sock_recv(connection, _READ_BYTES)):
                pass
            return reply
        finally:
            timer.cancel()


async def uncancelled(coroutine: Coroutine[Any, Any, T]) -> T:
    """Awaits `work` despite cancellations, which anyio repeats at every await.

    The caller raises its own later.
    """
    import asyncio

    task = asyncio.ensure_future(coroutine)
    while not task.done():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    return task.result()


def _hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Carried(Exception):
    """Carries a step's StopIteration out to `run_blocking`.

    Python would replace it as it left a coroutine.
    """

    def __init__(self, error: StopIteration) -> None:
        super().__init__(repr(error))
        self.error = error


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    except Carried as carried:
        raise carried.error from carried.error.__cause__
    coroutine.close()
    raise RuntimeError("a blocking call tried to suspend")
