"""Collects progress events, and sends them in batches from a thread.

The thread is no daemon and ends when nothing is left, so the end of the process waits for the last batch.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
import threading
from collections import deque

from agentrun_client._base.errors import Refused, RuntimeUnreachable, Stop
from agentrun_client._http.messages import post
from agentrun_client._http.transport import Transport, run_blocking

_BATCH_SECONDS = 0.2
# The runtime's limits on one call.
_BATCH_EVENTS, _BATCH_BYTES = 1000, 1 << 20
# How much may be unsent before a publisher has to wait.
_MAX_EVENTS, _MAX_BYTES = 10 * _BATCH_EVENTS, 4 * _BATCH_BYTES
_POLL_INTERVAL = 0.002


class EventQueue:
    def __init__(self, transport: Transport) -> None:
        """`transport` is the blocking one. The methods take their caller's, to wait with."""
        self._transport = transport
        # The lock is reentrant, as a signal handler may publish.
        self._changed = threading.Condition(threading.RLock())
        # The events as JSON. Each stays until the runtime has answered for it.
        self._unsent: deque[bytes] = deque()
        self._size = 0
        # How many events have left, and how many someone waits for.
        self._settled = self._awaited = 0
        self._sender: threading.Thread | None = None
        self._is_sensitive = self._is_unsupported = False
        self._warnings: set[str] = set()
        # A pool kills its workers, which are daemons, without notice. So they hold nothing back.
        processes = sys.modules.get("multiprocessing")
        self.sends_at_once = bool(processes and processes.current_process().daemon)

    async def add(self, caller: Transport, event: bytes, sensitive: bool) -> None:
        while len(self._unsent) >= _MAX_EVENTS or self._size >= _MAX_BYTES:
            await caller.sleep(_POLL_INTERVAL)
        if self._is_unsupported:
            return
        with self._changed:
            self._is_sensitive |= sensitive
            self._unsent.append(event)
            self._size += len(event)
            if self._is_due():
                self._changed.notify()
        self._start_sender()
        if self.sends_at_once:
            await self.flush(caller)

    async def flush(self, caller: Transport) -> None:
        """Waits until the events so far have been sent."""
        with self._changed:
            awaited = self._awaited = self._settled + len(self._unsent)
            self._changed.notify()
        while self._settled < awaited:
            self._start_sender()
            await caller.sleep(_POLL_INTERVAL)

    def _is_due(self) -> bool:
        is_full = len(self._unsent) >= _BATCH_EVENTS or self._size >= _BATCH_BYTES
        return is_full or self._settled < self._awaited

    def _start_sender(self) -> None:
        with self._changed:
            if self._sender and self._sender.is_alive():
                return
            self._sender = threading.Thread(target=self._send_all, name="agentrun-events", daemon=False)
            try:
                self._sender.start()
            except RuntimeError:
                # Python starts no thread while it shuts down.
                self._sender, self._awaited = threading.current_thread(), self._settled + len(self._unsent)
                self._send_all()

    def _send_all(self) -> None:
        while batch := self._next_batch():
            count = len(batch) if self._send(batch) else len(self._unsent)
            with self._changed:
                self._size -= sum(len(self._unsent.popleft()) for _ in range(count))
                self._settled += count

    def _next_batch(self) -> list[bytes]:
        with self._changed:
            # A signal has interrupted this thread's start, and another has taken its place.
            if self._sender is not threading.current_thread():
                return []
            if not self._unsent:
                self._sender = None
                return []
            self._changed.wait_for(self._is_due, _BATCH_SECONDS)
            first = list(itertools.islice(self._unsent, _BATCH_EVENTS))
        return first[: sum(size <= _BATCH_BYTES for size in itertools.accumulate(map(len, first)))]

    def _send(self, batch: list[bytes]) -> bool:
        """Returns whether later batches are worth a try.

        A loss is only warned about. An error would reach whichever call came next, and a replay would not.
        """
        events = [b"[", b",".join(batch), b"]"]
        message = post("/v1/events", {"sensitive": self._is_sensitive or None}, events=events)
        try:
            reply = run_blocking(self._transport.send(message))
        except Stop:
            return False
        except (Refused, RuntimeUnreachable) as error:
            self._warn(f"progress events were lost: {error}")
            return False
        if reply.status == 404:
            self._is_unsupported = True
            self._warn("this runtime takes no progress events, so they are dropped. Upgrade agentrun")
        elif reply.status != 200:
            self._warn(f"progress events were lost: {reply.refusal()}")
        return reply.status not in (404, 409)

    def _warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            # A closed stream must not end the sender.
            with contextlib.suppress(OSError, ValueError):
                print(f"agentrun: {message}", file=sys.stderr)
