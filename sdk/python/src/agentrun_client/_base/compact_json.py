"""Compact JSON with little set-up. `json.dumps` builds an encoder at each call, which a step would notice."""

from __future__ import annotations

import json
import json.encoder
from collections.abc import Callable
from typing import Any

quoted: Callable[[str], str] = json.encoder.encode_basestring
_read = json.JSONDecoder().raw_decode


def _writer(*, sort_keys: bool, quote: Callable[[str], str] = quoted) -> Callable[[Any], str]:
    """For trees without cycles. Inputs are compared as written, so both ways must give the same text."""
    general = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=sort_keys)
    try:
        # CPython's own encoder, which is not documented.
        make = vars(json.encoder)["c_make_encoder"]
        chunks = make(None, general.default, quote, None, ":", ",", sort_keys, False, True)
    except (KeyError, TypeError):
        return general.encode
    return lambda tree: "".join(chunks(tree, 0))


dumps = _writer(sort_keys=False)
dumps_sorted = _writer(sort_keys=True)


class CachingWriter:
    """Writes what `in_order` does, in UTF-8, for trees that share most of their text with the one before.

    Escaping text and copying it are most of the cost of JSON. A string cannot change, so a long one's
    bytes are kept, and given out as a part of their own.
    """

    _SHORTEST = 256
    # The last tree's long strings stay in memory, each twice.
    _MAX_BYTES = 32 << 20

    def __init__(self) -> None:
        self._known: dict[str, bytes] = {}

    def __call__(self, tree: Any) -> list[bytes]:
        earlier, known, long, shortest = self._known, dict[str, bytes](), list[bytes](), self._SHORTEST

        def quote(text: str) -> str:
            if len(text) < shortest:
                return quoted(text)
            found = known[text] = earlier.get(text) or quoted(text).encode()
            long.append(found)
            # It occurs nowhere else in JSON.
            return "\0"

        between = _writer(sort_keys=False, quote=quote)(tree).encode().split(b"\0")
        parts = between + long
        parts[::2], parts[1::2] = between, long
        self._known = known if sum(map(len, long)) <= self._MAX_BYTES else {}
        return parts


def loads(text: bytes | bytearray) -> Any:
    """For JSON with no white space before it."""
    return _read(text.decode())[0]
