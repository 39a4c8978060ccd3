"""Turns a graph's values into bytes and back, and tells cheaply whether one has changed."""

import dataclasses
import enum
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import ormsgpack
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.types import Send
from pydantic import BaseModel
from xxhash import xxh3_128_digest

from .._classes import Misfit
from .._errors import UnreadableValue, UnstorableValue
from . import _exact as exact
from . import _serializer as serializer
from ._serializer import MESSAGES
from ._store import check_size

# What a serializer makes of a value: the name of the encoding, and the bytes. Unless the value is plain
# data, the same two follow for its exact form, which is the one that is read.
Blob = tuple[str, bytes] | tuple[str, bytes, str, bytes]
# By the fingerprint of some neighbouring items together, that of each.
Blocks = dict[bytes, list[bytes]]

# The encoding of a value that has only an exact form.
_ONLY_EXACT = "exact"
# Refuses whatever is not plain data, instead of flattening it to something that hides a change.
_ONLY_PLAIN = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_TUPLE
    | ormsgpack.OPT_PASSTHROUGH_UUID
)
# Fingerprints are never stored. A seed of this process keeps crafted text from colliding.
_SEED = secrets.randbits(64)
_BLOCK = 16


def dump(serde: SerializerProtocol, value: Any, what: str) -> Blob:
    """What `load` turns into the same value."""
    if _is_plain(value):
        return dump_roughly(serde, value, what)
    encoding, data = serde.dumps_typed(_exactly(serde, value, what))
    check_size(len(data), what)
    try:
        rough = dump_roughly(serde, value, what)
    except UnstorableValue:
        rough = _ONLY_EXACT, b""
    return (*rough, encoding, data)


def dump_roughly(serde: SerializerProtocol, value: Any, what: str) -> tuple[str, bytes]:
    """The serializer's own form, for LangGraph's bookkeeping."""
    try:
        blob = serde.dumps_typed(value)
    except TypeError as error:
        raise UnstorableValue(f"{what} cannot be stored: {error}") from error
    if blob[0].startswith("pickle"):
        raise UnstorableValue(f"{what} cannot be stored: it would have to be pickled")
    check_size(len(blob[1]), what)
    return blob


def _exactly(serde: SerializerProtocol, value: Any, what: str) -> str:
    try:
        return exact.write(serde, value)
    except Misfit as misfit:
        raise UnstorableValue(f"{what} cannot be stored: {misfit.explain('value')}") from None
    except RecursionError:
        raise UnstorableValue(f"{what} cannot be stored: it is nested too deeply") from None


def _is_plain(value: Any, room: int = 64) -> bool:
    """Whether the serializer's own form is certain to give the value back. `room` bounds the depth."""
    kind = type(value)
    if kind is str:
        return bool(value.isascii() or _packed(value))
    if value is None or kind in (bool, float, bytes):
        return True
    if kind is int:
        return bool(-(2**63) <= value < 2**64)
    if room == 0:
        return False
    if kind is list:
        return all(_is_plain(item, room - 1) for item in value)
    if kind is dict:
        return all(
            type(key) is str and _is_plain(key) and _is_plain(it, room - 1) for key, it in value.items()
        )
    if kind in MESSAGES:
        fields = {**vars(value), **(value.__pydantic_extra__ or {})}
        return _is_plain(fields, room - 1) and value.model_dump() == fields
    if kind is Send:
        return value.timeout is None and _is_plain([value.node, value.arg], room - 1)
    return kind is _DeltaSnapshot and _is_plain(value.value, room - 1)


def _packed(value: Any) -> bytes | None:
    try:
        return ormsgpack.packb(value, option=_ONLY_PLAIN)
    except TypeError:
        return None


@contextmanager
def reading(what: str) -> Iterator[None]:
    """For taking apart what was stored, which anything that writes the run's values can have replaced."""
    try:
        yield
    except UnreadableValue:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise UnreadableValue(f"{what} is not in the saver's format: {error}") from error


def load(serde: SerializerProtocol, blob: Blob, what: str = "a checkpoint") -> Any:
    try:
        if len(blob) == 4:
            return exact.read(serde, serializer.read(serde, blob[2], blob[3]))
        return serializer.read(serde, blob[0], blob[1])
    except Misfit as misfit:
        raise UnreadableValue(f"{what} cannot be read: {misfit.explain('value')}") from None


def fingerprints(
    serde: SerializerProtocol, items: list[Any], what: str, earlier: Blocks
) -> tuple[list[bytes], Blocks]:
    """For each item, bytes that differ whenever its `dump` would, for a fraction of that cost.

    Every item is read each time. An object's identity proves nothing, as a node may change any
    message in place. Messages are read a block at once, and singly only if the block has changed.
    """
    marks: list[bytes] = []
    blocks: Blocks = {}
    for start in range(0, len(items), _BLOCK):
        block = items[start : start + _BLOCK]
        whole = _of_messages(block)
        own = (whole and earlier.get(whole)) or [fingerprint(serde, it, what) for it in block]
        if whole:
            blocks[whole] = own
        marks += own
    return marks, blocks


def _of_messages(items: list[Any]) -> bytes | None:
    """None unless all are LangChain's own messages, holding plain data."""
    try:
        fields = [[MESSAGES[type(item)], item.__dict__, item.__pydantic_extra__] for item in items]
    except KeyError:
        return None
    return (packed := _packed(fields)) and xxh3_128_digest(packed, _SEED)


def _contents(value: Any) -> list[Any]:
    """All that an instance of a common kind holds, after a mark that no plain data has."""
    kind = type(value)
    mark = _SEED ^ id(kind)
    if isinstance(value, BaseModel):
        given = sorted(value.__pydantic_fields_set__)
        return [mark, value.__dict__, value.__pydantic_extra__, value.__pydantic_private__, given]
    if dataclasses.is_dataclass(kind):
        fields = [getattr(value, name, None) for name in kind.__dataclass_fields__]
        return [mark, fields, getattr(value, "__dict__", None)]
    if kind is tuple:
        return [mark, list(value)]
    if isinstance(value, enum.Enum):
        return [mark, id(value)]
    if isinstance(value, date | timedelta | Decimal | UUID):
        return [mark, repr(value)]
    raise TypeError(kind)


def fingerprint(serde: SerializerProtocol, value: Any, what: str) -> bytes:
    if mark := _of_messages([value]):
        return mark
    with suppress(TypeError):
        return (
            xxh3_128_digest(ormsgpack.packb(value, default=_contents, option=_ONLY_PLAIN), _SEED) + b"quick"
        )
    if _is_plain(value):
        return xxh3_128_digest(serializer.without_cipher(serde).dumps_typed(value)[1], _SEED) + b"serde"
    return xxh3_128_digest(_exactly(serde, value, what).encode(), _SEED) + b"exact"
