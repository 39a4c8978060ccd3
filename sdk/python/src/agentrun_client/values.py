"""Bytes under keys, for a framework that has a checkpoint model of its own.

Each call has a version for asyncio, whose name starts with an `a`.
"""

from __future__ import annotations

import binascii
import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple, SupportsFloat
from urllib.parse import quote, urlencode

from ._api.calls import encode_checkpoint
from ._attempt.state import Operation, RuntimeLink, current
from ._base.errors import Refused
from ._base.validation import amounts, check_key
from ._http.messages import MAX_BODY_BYTES, check_size, post, request
from ._http.transport import run_blocking
from ._inputs.keys import string_tuple

__all__ = ["Item", "Page", "aget", "apage", "awrite", "get", "page", "write"]


class Item(NamedTuple):
    key: str
    size: int
    # None unless the page was asked for with values.
    value: bytes | None


class Page(NamedTuple):
    items: list[Item]
    # Whether there are further keys. To get them, ask again with the last key as `after`.
    more: bool


def get(key: str) -> bytes | None:
    """The key's bytes, or None."""
    return run_blocking(_get(current().blocking, key))


async def aget(key: str) -> bytes | None:
    return await _get(current().asyncio, key)


def write(
    puts: Mapping[str, bytes] | None = None,
    deletes: Iterable[str] = (),
    *,
    usage: Mapping[str, SupportsFloat] | None = None,
    checkpoint: tuple[str, object] | None = None,
) -> bool:
    """Applies up to 1,000 changes, and a checkpoint's name and state, all or none.

    Returns whether the attempt has been stopped. The changes are stored even so, and the caller should
    begin no new work. More than 300 MiB is `Refused`; unless a put is the only change, it counts in base64.
    """
    return run_blocking(_write(current().blocking, puts, deletes, usage, checkpoint))


async def awrite(
    puts: Mapping[str, bytes] | None = None,
    deletes: Iterable[str] = (),
    *,
    usage: Mapping[str, SupportsFloat] | None = None,
    checkpoint: tuple[str, object] | None = None,
) -> bool:
    return await _write(current().asyncio, puts, deletes, usage, checkpoint)


def page(
    prefix: str = "",
    *,
    after: str | None = None,
    limit: int | None = None,
    reverse: bool = False,
    values: bool = False,
) -> Page:
    """Up to 1,000 of the keys that start with `prefix`, in byte order."""
    return run_blocking(_page(current().blocking, prefix, after, limit, reverse, values))


async def apage(
    prefix: str = "",
    *,
    after: str | None = None,
    limit: int | None = None,
    reverse: bool = False,
    values: bool = False,
) -> Page:
    return await _page(current().asyncio, prefix, after, limit, reverse, values)


def _path(key: str) -> str:
    return f"/v1/values/{quote(check_key(key), safe='')}"


async def _get(link: RuntimeLink, key: str) -> bytes | None:
    try:
        return bytes((await link.send(request("GET", _path(key)))).body)
    except Refused as refusal:
        if refusal.code == "notFound":
            return None
        raise


async def _write(
    link: RuntimeLink,
    puts: Mapping[str, bytes] | None,
    deletes: Iterable[str],
    usage: Mapping[str, SupportsFloat] | None,
    checkpoint: tuple[str, object] | None,
) -> bool:
    message = _changes(puts or {}, list(map(check_key, string_tuple("deletes", deletes))), usage, checkpoint)
    with Operation(link, "values"):
        reply = await link.call(message)
    return bool(reply.get("action") == "stop")


def _changes(
    puts: Mapping[str, bytes],
    deletes: list[str],
    usage: Mapping[str, SupportsFloat] | None,
    checkpoint: tuple[str, object] | None,
) -> bytes:
    size = sum(memoryview(value).nbytes for value in puts.values())
    if size > MAX_BODY_BYTES // 2 and len(puts) == 1 and not (deletes or usage or checkpoint):
        [(key, value)] = puts.items()
        return request("PUT", _path(key), bytes(value))
    check_size(size * 4 // 3)
    encoded = b",".join(
        b'{"key":%s,"base64":"%s"}'
        % (json.dumps(check_key(key)).encode(), binascii.b2a_base64(value, newline=False))
        for key, value in puts.items()
    )
    fields = {"deletes": deletes, "usage": amounts(usage or {}) or None}
    parts = {"puts": b"[%s]" % encoded}
    if checkpoint:
        step, state = checkpoint
        parts["checkpoint"] = b'{"step":%s,"state":%s}' % (
            json.dumps(step).encode(),
            b"".join(encode_checkpoint(step, state)),
        )
    return post("/v1/values", fields, **parts)


async def _page(
    link: RuntimeLink, prefix: str, after: str | None, limit: int | None, reverse: bool, values: bool
) -> Page:
    query = {
        "prefix": prefix,
        "after": after,
        "limit": limit,
        "reverse": "true" if reverse else None,
        "values": "true" if values else None,
    }
    given = {name: value for name, value in query.items() if value is not None}
    reply = await link.call(request("GET", f"/v1/values?{urlencode(given)}"))
    items = [
        Item(item["key"], item["size"], binascii.a2b_base64(item["base64"]) if values else None)
        for item in reply["items"]
    ]
    return Page(items, reply["more"])
