"""A slow way to the store, like benches/protocol/link.rs: it holds each request back, and counts them."""

import fcntl
import os
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

_BUFFER_BYTES = 256 << 10
_CONNECT_SECONDS = 60


@dataclass
class Exchange:
    method: str
    # The path and the query.
    target: str
    # With the headers.
    reply_bytes: int = 0


@dataclass
class Link:
    seconds: float
    endpoint: str = ""
    exchanges: list[Exchange] = field(default_factory=list)
    # Called before each request goes on.
    prepare: Callable[[Exchange], object] = lambda _: None

    @property
    def methods(self) -> list[str]:
        return [exchange.method for exchange in self.exchanges]

    @property
    def requests(self) -> int:
        return len(self.exchanges)

    def since(self, requests: int) -> Counter[str]:
        return Counter(exchange.method for exchange in self.exchanges[requests:])


def _shut(*sockets: socket.socket) -> None:
    """Closing one would not wake the thread that waits on it."""
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


class _Relay:
    """One connection. Without pipelining, the first bytes after a reply begin a request."""

    def __init__(self, made: Link, client: socket.socket, store: socket.socket) -> None:
        self._link, self._client, self._store = made, client, store
        self._exchange, self._answered = Exchange("", ""), True
        for each in (client, store):
            each.settimeout(None)
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def run(self) -> None:
        replies = threading.Thread(target=self._until_closed, args=[self._pass_replies], daemon=True)
        replies.start()
        self._until_closed(self._pass_requests)
        replies.join()

    def _until_closed(self, work: Callable[[], None]) -> None:
        try:
            with suppress(OSError):
                work()
        finally:
            _shut(self._client, self._store)

    def _pass_requests(self) -> None:
        while data := self._client.recv(_BUFFER_BYTES):
            if self._answered:
                method, _, rest = data.partition(b"\r\n")[0].decode(errors="replace").partition(" ")
                self._exchange, self._answered = Exchange(method, rest.partition(" ")[0]), False
                self._link.exchanges.append(self._exchange)
                self._link.prepare(self._exchange)
                time.sleep(self._link.seconds)
            self._store.sendall(data)

    def _pass_replies(self) -> None:
        """The bytes stay in the kernel, so that the link does not limit a large download."""
        out, into = os.pipe()
        try:
            with suppress(PermissionError):
                fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, _BUFFER_BYTES)
            while count := os.splice(self._store.fileno(), into, _BUFFER_BYTES):
                self._answered = True
                self._exchange.reply_bytes += count
                while count:
                    count -= os.splice(out, self._client.fileno(), count)
        finally:
            os.close(out)
            os.close(into)


@contextmanager
def link(endpoint: str, seconds: float) -> Iterator[Link]:
    made, address = Link(seconds), urlsplit(endpoint)
    clients: set[socket.socket] = set()

    def relay(client: socket.socket) -> None:
        with (
            suppress(OSError),
            client,
            socket.create_connection((address.hostname, address.port or 80), _CONNECT_SECONDS) as store,
        ):
            _Relay(made, client, store).run()
        clients.discard(client)

    def accept() -> None:
        with suppress(OSError):
            while True:
                client, _ = server.accept()
                clients.add(client)
                threading.Thread(target=relay, args=[client], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0), backlog=1024) as server:
        made.endpoint = f"http://127.0.0.1:{server.getsockname()[1]}"
        accepting = threading.Thread(target=accept, daemon=True)
        accepting.start()
        try:
            yield made
        finally:
            _shut(server)
            accepting.join()
            _shut(*clients.copy())
