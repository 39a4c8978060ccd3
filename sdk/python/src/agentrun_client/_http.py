"""As much of HTTP/1.1 as the runtime speaks, without any I/O.

A general client costs several times what a step may spend, and would honour HTTP_PROXY.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Mapping
from typing import Any

from ._errors import Refused
from ._json import in_order, loads

_HEAD = re.compile(rb"HTTP/1\.[01] (\d{3})(?:[^\r]*\r\n)+?(?i:content-length): *(\d{1,19})(?!\d)")
LARGEST_BODY = 300 << 20
_LONGEST_HEAD = 1 << 16
_LONGEST_PATH = 1 << 15
_REQUEST = b"%s %s HTTP/1.1\r\nHost: localhost\r\nIdempotency-Key: %s%x\r\nContent-Length: %d\r\n\r\n"

_calls = itertools.count()
_process = bytearray()


def _name_process() -> None:
    """An Idempotency-Key is this name and the call's number."""
    _process[:] = os.urandom(16).hex().encode()


_name_process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_name_process)


def check_size(size: int) -> None:
    """The runtime hangs up on a call that is far too large, which would look like an outage."""
    if size > LARGEST_BODY:
        limit = f"{LARGEST_BODY >> 20} MiB"
        raise Refused(f"the call is too large: it has {size:,} bytes, and the limit is {limit}", "tooLarge")


def request(method: str, path: str, *body: bytes) -> bytes:
    """A whole request. Sending the same bytes again is the same call, as they hold its Idempotency-Key."""
    size = sum(map(len, body))
    check_size(size)
    if len(path) > _LONGEST_PATH:
        raise Refused("the key or the prefix is too large: the limit is 512 bytes", "tooLarge")
    head = _REQUEST % (method.encode(), path.encode(), _process, next(_calls), size)
    return b"".join((head, *body))


def post(path: str, fields: Mapping[str, object], **encoded: bytes | list[bytes]) -> bytes:
    """A POST of the `fields` that are not None, and of those that are JSON already, whole or in parts."""
    parts = [in_order({name: value for name, value in fields.items() if value is not None}).encode()[:-1]]
    for name, value in encoded.items():
        parts.append(b'%s"%s":' % (b"" if parts == [b"{"] else b",", name.encode()))
        parts += value if isinstance(value, list) else [value]
    return request("POST", path, *parts, b"}")


class Reply:
    """A reply, as it arrives."""

    def __init__(self) -> None:
        self.status = 0
        self.body = bytearray()
        self._length = 0

    def feed(self, data: bytes) -> bool:
        """Takes what one read gave, and returns whether the reply is whole."""
        if not data:
            raise ConnectionError("the connection was closed")
        self.body += data
        if not self.status:
            end = self.body.find(b"\r\n\r\n")
            if end < 0 and len(self.body) < _LONGEST_HEAD:
                return False
            head = _HEAD.match(self.body, 0, end)
            if not head:
                raise Refused(f"AGENTRUN_URL is not a runtime's: it answered {bytes(self.body[:60])!r}")
            self.status, self._length = int(head[1]), int(head[2])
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
