"""Ends a stream that the program has left, before its next call on the same thread begins.

`break` does not close a generator that a variable holds, and closes an async one only later. The next call
would take the stream for a concurrent call, and start without its turn of the conversation.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Generator, Iterator
from typing import Any

from agentrun_client._base.errors import Permanent
from agentrun_client.langgraph._replay.caught_errors import flow

# By the thread's id, and the task or thread of the program.
_paused: dict[tuple[str | None, object], "OpenStream"] = {}


class OpenStream:
    def __init__(self, thread: str | None, chunks: Generator[Any] | AsyncGenerator[Any]) -> None:
        self._key, self._chunks = (thread, flow()), chunks
        self._is_closed = False
        self._closing: asyncio.Future[None] | None = None

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Surrounds a `yield`. If the stream is being closed, it stays listed until that is done."""
        if self._key[0] is not None:
            _paused[self._key] = self
        yield
        self._forget()
        if self._is_closed or self._closing:
            raise Permanent(
                f"the program read on in a stream after it had made another call on the thread "
                f"{self._key[0]!r}, which ended the stream. Finish it first, or use another thread_id"
            )

    def _forget(self) -> None:
        if _paused.get(self._key) is self:
            del _paused[self._key]

    def close(self) -> None:
        if not isinstance(self._chunks, Generator):
            raise Permanent("an astream on this thread is still open. Use ainvoke or astream, or close it")
        self._is_closed = True
        self._forget()
        self._chunks.close()

    async def aclose(self) -> None:
        if isinstance(self._chunks, Generator):
            return self.close()
        try:
            if self._closing is None:
                self._closing = asyncio.ensure_future(aclose(self._chunks))
            await self._closing
        finally:
            self._forget()


async def aclose(generator: Any) -> None:
    # An event loop that shuts down closes all its generators at once.
    if not generator.ag_running:
        await generator.aclose()


def end(thread: str | None) -> None:
    if stream := _paused.get((thread, flow())):
        stream.close()


async def aend(thread: str | None) -> None:
    if stream := _paused.get((thread, flow())):
        await stream.aclose()
