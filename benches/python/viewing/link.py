"""A slow way to the store, like benches/protocol/link.rs: it holds each request back, and counts them."""

import asyncio
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit


@dataclass
class Link:
    seconds: float
    endpoint: str = ""
    # The method of each request so far.
    methods: list[str] = field(default_factory=list)

    @property
    def requests(self) -> int:
        return len(self.methods)

    def since(self, requests: int) -> Counter[str]:
        return Counter(self.methods[requests:])


async def _pump(
    source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: Callable[[bytes], float]
) -> None:
    try:
        while data := await source.read(256 << 10):
            if seconds := delay(data):
                await asyncio.sleep(seconds)
            sink.write(data)
    finally:
        sink.close()


@contextmanager
def link(endpoint: str, seconds: float) -> Iterator[Link]:
    made, store, listens, ended = Link(seconds), urlsplit(endpoint), threading.Event(), threading.Event()

    async def relay(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        """Without pipelining, the first bytes after a reply begin a request."""
        answered = True

        def before_request(data: bytes) -> float:
            nonlocal answered
            begins, answered = answered, False
            if not begins:
                return 0
            made.methods.append(data.partition(b" ")[0].decode(errors="replace"))
            return made.seconds

        def before_reply(_: bytes) -> float:
            nonlocal answered
            answered = True
            return 0

        with suppress(OSError, asyncio.CancelledError):
            replies, server = await asyncio.open_connection(store.hostname, store.port)
            await asyncio.gather(
                _pump(requests, server, before_request), _pump(replies, client, before_reply)
            )

    async def serve() -> None:
        async with await asyncio.start_server(relay, "127.0.0.1", 0, backlog=1024) as server:
            made.endpoint = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            listens.set()
            await asyncio.to_thread(ended.wait)

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    thread.start()
    try:
        if not listens.wait(60):
            raise SystemExit("the slow link did not start")
        yield made
    finally:
        ended.set()
        thread.join()
