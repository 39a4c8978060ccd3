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
from langgraph.types import Send
from pydantic import BaseModel
from xxhash import xxh3_128_digest

from agentrun_client._base.errors import UnreadableValue, UnstorableValue
from agentrun_client._codec.classes import InvalidValue
from agentrun_client.langgraph._base.private import DeltaSnapshot
from agentrun_client.langgraph._base.store import check_size
from agentrun_client.langgraph._base.versions import timeout_of

from . import exact_form, serializer
from .serializer import MESSAGES

# A serialized value: the name of the encoding, and the bytes. Unless the value is plain data, the same two
# follow for its exact form, which is the one that is read.
Blob = tuple[str, bytes] | tuple[str, bytes, str, bytes]
# The fingerprints of a block's items, by the fingerprint of the whole block.
Blocks = dict[bytes, list[bytes]]

# The encoding of a value that has only an exact form.
_ONLY_EXACT = "exact"
# Makes ormsgpack refuse all but plain data, instead of flattening it to something that hides a change.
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
    """Serializes a value so that `load` gives the same value back."""
    if _is_plain(value):
        return dump_lossy(serde, value, what)
    encoding, data = serde.dumps_typed(_exact_form(serde, value, what))
    check_size(len(data), what)
    try:
        lossy = dump_lossy(serde, value, what)
    except UnstorableValue:
        lossy = _ONLY_EXACT, b""
    return (*lossy, encoding, data)


def dump_lossy(serde: SerializerProtocol, value: Any, what: str) -> tuple[str, bytes]:
    """Serializes a value in the serializer's own form, which may lose types. For LangGraph's bookkeeping."""
    try:
        blob = serde.dumps_typed(value)
    except TypeError as error:
        raise UnstorableValue(f"{what} cannot be stored: {error}") from error
    if blob[0].startswith("pickle"):
        raise UnstorableValue(f"{what} cannot be stored: it would have to be pickled")
    check_size(len(blob[1]), what)
    return blob


def _exact_form(serde: SerializerProtocol, value: Any, what: str) -> str:
    try:
        return exact_form.write(serde, value)
    except InvalidValue as invalid:
        raise UnstorableValue(f"{what} cannot be stored: {invalid.explain('value')}") from None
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
        return not value or all(_is_plain(item, room - 1) for item in value)
    if kind is dict:
        for key, it in value.items():
            if not (type(key) is str and (key.isascii() or _packed(key)) and _is_plain(it, room - 1)):
                return False
        return True
    if kind in MESSAGES:
        fields = {**vars(value), **(value.__pydantic_extra__ or {})}
        return _is_plain(fields, room - 1) and value.model_dump() == fields
    if kind is Send:
        return timeout_of(value) is None and _is_plain([value.node, value.arg], room - 1)
    return kind is DeltaSnapshot and _is_plain(value.value, room - 1)


def _packed(value: Any) -> bytes | None:
    try:
        return ormsgpack.packb(value, option=_ONLY_PLAIN)
    except TypeError:
        return None


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Turns errors in parsing into `UnreadableValue`, since any code in the run can replace a value."""
    try:
        yield
    except UnreadableValue:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise UnreadableValue(f"{what} is not in the saver's format: {error}") from error


def load(serde: SerializerProtocol, blob: Blob, what: str = "a checkpoint") -> Any:
    try:
        if len(blob) == 4:
            return exact_form.read(serde, serializer.read(serde, blob[2], blob[3]))
        return serializer.read(serde, blob[0], blob[1])
    except InvalidValue as invalid:
        raise UnreadableValue(f"{what} cannot be read: {invalid.explain('value')}") from None


def fingerprints(
    serde: SerializerProtocol, items: list[Any], what: str, earlier: Blocks
) -> tuple[list[bytes], Blocks]:
    """A fingerprint of each item, which differs whenever its `dump` would, for a fraction of that cost.

    Every item is read each time. An object's identity proves nothing, as a node may change any
    message in place. Messages are read a block at once, and singly only if the block has changed.
    """
    hashes: list[bytes] = []
    blocks: Blocks = {}
    for start in range(0, len(items), _BLOCK):
        block = items[start : start + _BLOCK]
        whole = _of_messages(block)
        own = (whole and earlier.get(whole)) or [fingerprint(serde, it, what) for it in block]
        if whole:
            blocks[whole] = own
        hashes += own
    return hashes, blocks


def _of_messages(items: list[Any]) -> bytes | None:
    """One fingerprint for the items, or None unless all are LangChain's own messages with plain data."""
    try:
        fields = [[MESSAGES[type(item)], item.__dict__, item.__pydantic_extra__] for item in items]
    except KeyError:
        return None
    return (packed := _packed(fields)) and xxh3_128_digest(packed, _SEED)


def _contents(value: Any) -> list[Any]:
    """The contents of an instance of a common type, for fingerprinting, after a marker of that type."""
    kind = type(value)
    marker = _SEED ^ id(kind)
    if isinstance(value, BaseModel):
        given = sorted(value.__pydantic_fields_set__)
        return [marker, value.__dict__, value.__pydantic_extra__, value.__pydantic_private__, given]
    if dataclasses.is_dataclass(kind):
        fields = [getattr(value, name, None) for name in kind.__dataclass_fields__]
        return [marker, fields, getattr(value, "__dict__", None)]
    if kind is tuple:
        return [marker, list(value)]
    if isinstance(value, enum.Enum):
        return [marker, id(value)]
    if isinstance(value, date | timedelta | Decimal | UUID):
        return [marker, repr(value)]
    raise TypeError(kind)


def fingerprint(serde: SerializerProtocol, value: Any, what: str) -> bytes:
    if marker := _of_messages([value]):
        return marker
    with suppress(TypeError):
        return (
            xxh3_128_digest(ormsgpack.packb(value, default=_contents, option=_ONLY_PLAIN), _SEED) + b"quick"
        )
    if _is_plain(value):
        return xxh3_128_digest(serializer.without_cipher(serde).dumps_typed(value)[1], _SEED) + b"serde"
    return xxh3_128_digest(_exact_form(serde, value, what).encode(), _SEED) + b"exact"
