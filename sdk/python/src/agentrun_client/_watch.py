"""Has the runtime fail a step whose process is killed, as by a parent that gave up waiting for it."""

from __future__ import annotations

import contextlib
import socket

_CONNECT_WITHIN = 5.0


class Watch:
    """A connection that stays open from a step's beginning until its end is reported."""

    def __init__(self) -> None:
        self._connection: socket.socket | None = None

    def start(self, port: int | None, token: str) -> None:
        """The step goes on unwatched if the runtime cannot be reached, as when it has just restarted."""
        self.release()
        if port:
            with contextlib.suppress(OSError):
                self._connection = socket.create_connection(("127.0.0.1", port), _CONNECT_WITHIN)
                self._connection.sendall(f"{token}\n".encode())

    def release(self) -> None:
        if connection := self._connection:
            with contextlib.suppress(OSError):
                connection.sendall(b"\n")
        self.close()

    def close(self) -> None:
        """For a forked child, whose copy would keep the connection open after its parent's death."""
        connection, self._connection = self._connection, None
        if connection:
            connection.close()
