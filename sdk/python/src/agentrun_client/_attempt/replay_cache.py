"""A cache of recorded steps, fetched a page at a time so that a long replay needs no call for each step."""

from __future__ import annotations

import hashlib
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any

# How long a fetched page is used. After that, a step that another process of the attempt has run again is
# noticed, and a slow replay makes a call, which shows the runtime that the agent is alive.
TTL_SECONDS = 1.0
_FIRST_THRESHOLD = 2
# Fetching a full page costs about as much as this many `begin` calls.
_BREAK_EVEN = 32


class ReplayCache:
    """Results of plain steps that the runtime would replay. Each is returned once: callers may mutate it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._items: dict[str, Any] = {}
        self._expires_at = 0.0
        self._generation = self._used = 0
        # The number of cache misses that triggers the next fetch, and the misses since the last fetch.
        self._threshold, self._misses = _FIRST_THRESHOLD, 0

    def take(self, key: str, given: bytes) -> Any:
        """Removes and returns the cached step with this key, if it was recorded for the input `given`."""
        item = self._items.pop(key, None)
        if item is None or time.monotonic() > self._expires_at:
            return None
        if item["sent"] != hashlib.sha256(given).hexdigest()[:32]:
            return None
        self._used += 1
        if self._used >= _BREAK_EVEN or not self._items:
            self._threshold = _FIRST_THRESHOLD
        return item

    def invalidate(self) -> None:
        """Empties the cache, because this process may have changed what is recorded."""
        with self._lock:
            self._generation += 1
            self._items = {}

    async def refill(self, fetch: Callable[[], Awaitable[Any]]) -> None:
        """Counts a cache miss, and fetches a page if one is due. Pages that go unused make fetches rarer."""
        self._misses += 1
        if self._misses < self._threshold:
            return
        self._threshold, self._misses, self._used = self._threshold * 4, 0, 0
        generation = self._generation
        items = {item["key"]: item for item in (await fetch())["items"]}
        with self._lock:
            if generation == self._generation:
                self._items, self._expires_at = items, time.monotonic() + TTL_SECONDS
