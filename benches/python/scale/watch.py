"""Notes when the API server tells of each change to some objects."""

import json
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import httpx
from tests.python.support import cluster

from .report import require
from .scene import RUN_LABEL, Object, call

_LONGEST_SECONDS = 3600


@dataclass(frozen=True)
class Change:
    at: float
    object: Object

    @property
    def run(self) -> str:
        return str(self.object["metadata"].get("labels", {}).get(RUN_LABEL, ""))

    @property
    def holder(self) -> str | None:
        """Of a Lease."""
        holder: str | None = self.object["spec"].get("holderIdentity")
        return holder


class Watch:
    def __init__(self, reply: httpx.Response) -> None:
        self.changes: list[Change] = []
        self._reply = reply
        self.reader = threading.Thread(target=self._read, daemon=True)

    def _read(self) -> None:
        with suppress(httpx.TransportError):
            for line in self._reply.iter_lines():
                event = json.loads(line)
                if event["type"] == "ERROR":
                    return
                self.changes.append(Change(time.monotonic(), event["object"]))

    def first(self, what: str, holds: Callable[[Change], object], after: float = 0) -> Change:
        """Waits for it, looking often enough for a fault to follow at once."""
        deadline, looked_at = time.monotonic() + cluster.DEADLINE, 0
        while True:
            for change in self.changes[looked_at:]:
                looked_at += 1
                if change.at > after and holds(change):
                    return change
            require(self.reader.is_alive(), f"the watch ended before {what}")
            require(time.monotonic() < deadline, f"gave up waiting for {what}")
            time.sleep(0.005)


@contextmanager
def watching(path: str, **selectors: str) -> Iterator[Watch]:
    """From now on."""
    version = call("GET", path, None, limit=1, **selectors)["metadata"]["resourceVersion"]
    query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": _LONGEST_SECONDS, **selectors}
    with cluster.connection().stream("GET", path, params=query, timeout=_LONGEST_SECONDS) as reply:
        watch = Watch(reply.raise_for_status())
        watch.reader.start()
        try:
            yield watch
        finally:
            # Closing it would not wake the reader.
            with suppress(OSError):
                reply.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)
            watch.reader.join()
