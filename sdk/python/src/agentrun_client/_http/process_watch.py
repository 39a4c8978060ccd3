"""Has the runtime fail a step whose process is killed, as by a parent that gave up waiting for it."""

from __future__ import annotations

import contextlib
import socket

_CONNECT_TIMEOUT = 5.0


class ProcessWatch:
    """A connection that is open while a step runs. If it closes without a newline, the step has died."""

    def __init__(self) -> None:
        self._connection: socket.socket | None = None

    def start(self, port: int | None, token: str) -> None:
        """Opens the connection.

        The step runs unwatched if that fails, as when the runtime has just restarted.
        """
        self.release()
        if port:
            with contextlib.suppress(OSError):
                self._connection = socket.create_connection(("127.0.0.1", port), _CONNECT_TIMEOUT)
                self._connection.sendall(f"{token}\n".encode())

    def release(self) -> None:
        if connection := self._connection:
            with contextlib.suppress(OSError):
                connection.sendall(b"\n")
        self.close()

    def close(self) -> None:
        """Closes without a newline.

        A forked child does, or its copy would stay open after the parent's death.
        """
        connection, self._connection = self._connection, None
        if connection:
            connection.close()
