"""Gives an async caller the saved results of its `@task`s in the order in which those had finished.

Saved results are all ready at once, so `as_completed` or `wait` would otherwise pick another winner.
"""

import asyncio
import heapq
import itertools
from typing import Any

from agentrun_client.langgraph._base.private import chain_future

# The iterations of the event loop between results, in which a caller can take one or make other calls.
_LOOP_ITERATIONS = 16


class ResultOrder:
    def __init__(self) -> None:
        self._due: list[tuple[int, int, asyncio.Future[Any], asyncio.Future[Any]]] = []
        self._count = itertools.count()
        self._giving: asyncio.Task[None] | None = None

    def add(self, finished: int, result: asyncio.Future[Any], given: asyncio.Future[Any]) -> None:
        heapq.heappush(self._due, (finished, next(self._count), result, given))
        if self._giving is None or self._giving.done():
            self._giving = asyncio.create_task(self._give())

    async def _give(self) -> None:
        while self._due:
            for _ in range(_LOOP_ITERATIONS):
                await asyncio.sleep(0)
            result, given = heapq.heappop(self._due)[2:]
            await asyncio.wait([result])
            chain_future(result, given)
