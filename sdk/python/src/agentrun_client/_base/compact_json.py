"""Compact JSON in UTF-8, for trees without cycles. Inputs are compared as written, so the text is frozen."""

from __future__ import annotations

import json
from typing import Any

dumps = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
dumps_sorted = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, separators=(",", ":"), sort_keys=True
).encode
_raw_decode = json.JSONDecoder().raw_decode

_MIN_CACHED_LENGTH = 256
# The most JSON that is cached. The strings that it was made from stay in memory too.
_MAX_CACHED_BYTES = 32 << 20
# Marks where a long string goes. It is a lone surrogate, which the encoder refuses in a value.
_PLACEHOLDER = "\ud800"


class CachingWriter:
    """Writes the same JSON as `dumps`, in parts, for a series of trees that share most of their text.

    Escaping and copying long strings is most of the cost of a checkpoint. So each one's JSON is cached until
    the next call, and returned as a part of its own.
    """

    def __init__(self) -> None:
        self._cache: dict[str, bytes] = {}

    def __call__(self, tree: Any) -> list[bytes]:
        texts: list[str] = []
        between = dumps(_extract_long_strings(tree, texts)).split(f'"{_PLACEHOLDER}"')
        cache = self._cache
        encoded = [cache.get(text) or dumps(text).encode() for text in texts]
        fits = sum(map(len, encoded)) <= _MAX_CACHED_BYTES
        self._cache = dict(zip(texts, encoded, strict=True)) if fits else {}
        parts = [b""] * (len(between) + len(encoded))
        parts[::2], parts[1::2] = map(str.encode, between), encoded
        return parts


def _extract_long_strings(tree: Any, texts: list[str]) -> Any:
    """A copy of the tree with placeholders for its long strings, which are appended to `texts` in order."""
    kind = type(tree)
    if kind is str and len(tree) >= _MIN_CACHED_LENGTH:
        texts.append(tree)
        return _PLACEHOLDER
    if kind is list:
        return [_extract_long_strings(part, texts) for part in tree]
    if kind is dict:
        return {name: _extract_long_strings(part, texts) for name, part in tree.items()}
    return tree


def loads(text: bytes | bytearray) -> Any:
    """Parses UTF-8 JSON that has no white space before it."""
    return _raw_decode(text.decode())[0]
