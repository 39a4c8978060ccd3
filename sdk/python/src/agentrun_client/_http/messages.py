"""Builds HTTP/1.1 requests and parses replies, as far as the runtime uses the protocol. It does no I/O.

No library parses the replies, because of what its import adds to each start of an agent, which takes 230 ms.
Importing the client takes 223 million instructions. `http.client` would add 59 million (9 to 15 ms), and
`h11` 39 million. They also take 26 and 62 microseconds for a reply, where this takes 2.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping
from typing import Any

from agentrun_client._base.compact_json import dumps, loads
from agentrun_client._base.errors import Refused

MAX_BODY_BYTES = 300 << 20
_MAX_HEAD = 1 << 16
_MAX_DIGITS = 19
_MAX_PATH = 1 << 15
_REQUEST = b"%s %s HTTP/1.1\r\nHost: localhost\r\nIdempotency-Key: %s%x\r\nContent-Length: %d\r\n\r\n"

_calls = itertools.count()
_key_prefix = bytearray()


def _draw_key_prefix() -> None:
    """Draws this process's random prefix. An Idempotency-Key is that prefix and the call's number."""
    _key_prefix[:] = os.urandom(16).hex().encode()


_draw_key_prefix()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_draw_key_prefix)


def check_size(size: int) -> None:
    """Refuses an oversized body. The runtime would hang up on it, which would look like an outage."""
    if size > MAX_BODY_BYTES:
        limit = f"{MAX_BODY_BYTES >> 20} MiB"
        raise Refused(f"the call is too large: it has {size:,} bytes, and the limit is {limit}", "tooLarge")


def request(method: str, path: str, *body: bytes) -> bytes:
    """Builds a request. Resending its bytes repeats the same call, as they hold its Idempotency-Key."""
    size = sum(map(len, body))
    check_size(size)
    if len(path) > _MAX_PATH:
        raise Refused("the key or the prefix is too large: the limit is 512 bytes", "tooLarge")
    head = _REQUEST % (method.encode(), path.encode(), _key_prefix, next(_calls), size)
    return b"".join((head, *body))


def post(path: str, fields: Mapping[str, object], **encoded: bytes | list[bytes]) -> bytes:
    """Builds a JSON POST from the `fields` that are not None, and from fields that are `encoded` already."""
    parts = [dumps({name: value for name, value in fields.items() if value is not None}).encode()[:-1]]
    for name, value in encoded.items():
        parts.append(b'%s"%s":' % (b"" if parts == [b"{"] else b",", name.encode()))
        parts += value if isinstance(value, list) else [value]
    return request("POST", path, *parts, b"}")


def _parse_head(head: bytes) -> tuple[int, int] | None:
    """A reply's status and Content-Length, or None if it is not HTTP or has no length."""
    status_line, *lines = head.split(b"\r\n")
    version, status = status_line[:9], status_line[9:12]
    if version not in (b"HTTP/1.0 ", b"HTTP/1.1 ") or not (len(status) == 3 and status.isdigit()):
        return None
    for line in lines:
        name, _, value = line.partition(b":")
        if name.lower() == b"content-length":
            length = value.strip()
            return (int(status), int(length)) if length.isdigit() and len(length) <= _MAX_DIGITS else None
    return None


class Reply:
    """An incremental parser of one reply."""

    def __init__(self) -> None:
        self.status = 0
        self.body = bytearray()
        self._length = 0

    def feed(self, data: bytes) -> bool:
        """Takes the bytes of one read, and returns whether the reply is complete."""
        if not data:
            raise ConnectionError("the connection was closed")
        self.body += data
        if not self.status:
            end = self.body.find(b"\r\n\r\n")
            if end < 0 and len(self.body) < _MAX_HEAD:
                return False
            if end < 0 or not (head := _parse_head(bytes(self.body[:end]))):
                raise Refused(f"AGENTRUN_URL is not a runtime's: it answered {bytes(self.body[:60])!r}")
            self.status, self._length = head
            del self.body[: end + 4]
        return len(self.body) >= self._length

    def json(self) -> Any:
        return loads(self.body)

    def refusal(self) -> Refused:
        try:
            error = self.json()["error"]
            return Refused(error["message"], error["code"])
        except (ValueError, LookupError, TypeError, RecursionError):
            return Refused(f"the runtime answered HTTP {self.status}")
