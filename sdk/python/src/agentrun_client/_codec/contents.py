"""Digests of arrays, frames and values with a codec, whose content has no parts that could be watched."""

from __future__ import annotations

import hashlib
from typing import Any

from agentrun_client._base.compact_json import dumps_sorted

from . import libraries, registry
from .classes import InvalidValue, name_of
from .encoder import INPUT, Encoder


def is_opaque(value: object) -> bool:
    """Whether the value may change in place in a way that only its `digest` shows."""
    kind: type = type(value)
    library = libraries.of(kind)
    return kind in registry.by_type or (library is not None and issubclass(kind, library.MUTABLE))


def digest(value: object) -> str:
    """A digest of any value. For one that can be stored, it is the same in every process."""
    try:
        text = dumps_sorted(_LenientEncoder(INPUT, None).walk(value, 0))
    except Exception:
        # Another thread is changing the value, or a part of it has no `repr`.
        text = name_of(type(value))
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


class _LenientEncoder(Encoder):
    """Takes what can be seen of a part that has no stored form, such as a subclass or an object in a cell."""

    def walk(self, value: Any, depth: int) -> Any:
        try:
            return super().walk(value, depth)
        except InvalidValue:
            return repr(value)

    def text(self, text: str) -> str:
        return text

    def special(self, value: Any, kind: type, depth: int) -> Any:
        try:
            return super().special(value, kind, depth)
        except InvalidValue:
            if library := libraries.of(kind):
                return self.walk(library.visible_data(value), depth)
            raise
