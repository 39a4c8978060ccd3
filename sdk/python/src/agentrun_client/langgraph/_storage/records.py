"""Checkpoints' headers and tasks' writes: their stored form, and how they are found."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import ormsgpack
from langgraph.checkpoint.base import WRITES_IDX_MAP
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import ERROR

from agentrun_client import values
from agentrun_client._base.errors import UnstorableValue
from agentrun_client.langgraph._base import store
from agentrun_client.langgraph._base.private import HANDLED
from agentrun_client.langgraph._codec.blobs import Blob, dump, dump_lossy, load, reading

from . import layout
from .channels import Reference
from .layout import Scope


@dataclass
class Header:
    """A checkpoint without its channels' values."""

    thread: str
    namespace: str
    id: str
    parent: str | None
    checkpoint: Blob
    metadata: Blob
    channels: dict[str, Reference]
    # Whether the checkpoint is deleted, and kept only because a later one rebuilds a delta channel from it.
    hidden: bool = False

    @property
    def scope(self) -> Scope:
        return Scope(self.thread, self.namespace)

    @property
    def key(self) -> str:
        return self.scope.header(self.id)

    def encode(self) -> bytes:
        return ormsgpack.packb(vars(self))

    @classmethod
    def decode(cls, data: bytes) -> "Header":
        with reading("a checkpoint's header"):
            found = cls(**ormsgpack.unpackb(data))
            names = (found.thread, found.namespace, found.id, found.parent or "")
            if not all(isinstance(name, str) for name in names) or not isinstance(found.channels, dict):
                raise TypeError("a field has another type")
        return found


def header(scope: Scope, checkpoint_id: str) -> Header | None:
    data = values.get(scope.header(checkpoint_id))
    return None if data is None else Header.decode(data)


def headers(prefix: str, before: str | None = None) -> Iterator[Header]:
    """Yields headers, newest first in each scope.

    Most callers want only a few, so the first page is short.
    """
    return (Header.decode(data) for _, data in store.scan(prefix, after=before, reverse=True, first_page=1))


def ancestors(child: Header) -> Iterator[Header]:
    """Yields a checkpoint's ancestors, nearest first, with one request for each page of them."""
    scope = child.scope
    earlier = headers(scope.prefix(layout.HEADERS), child.key)
    while wanted := child.parent:
        if wanted >= child.id:
            # The parent was written on a machine whose clock was ahead.
            earlier = headers(scope.prefix(layout.HEADERS), scope.header(wanted) + "!")
        parent = next((found for found in earlier if found.id <= wanted), None)
        if parent is None or parent.id != wanted:
            return
        yield parent
        child = parent


class Write(NamedTuple):
    path: str
    task: str
    position: int
    channel: str
    value: Blob

    def load(self, serde: SerializerProtocol) -> tuple[str, str, Any]:
        """Decodes the write to the tuple that LangGraph takes."""
        what = f"a write to the channel {self.channel!r}"
        with reading(what):
            return self.task, self.channel, load(serde, self.value, what)


def encode_writes(
    serde: SerializerProtocol,
    prefix: str,
    stamp: str,
    task: str,
    path: str,
    writes: Sequence[tuple[str, Any]],
) -> dict[str, bytes]:
    """Encodes a task's writes, by the key to store each group under.

    LangGraph wants a task's first output kept, and its last error, interrupt or answer. So output goes under
    a new key and duplicates are dropped on reading, while each of the others overwrites the one before.
    Neither needs a read before the write.
    """
    groups: dict[str, list[tuple[int, str, Blob]]] = {}
    # Other savers give an error back as text, and programs rely on that. Only a handler needs the exception.
    is_handled = any(channel == HANDLED for channel, _ in writes)
    for index, (channel, value) in enumerate(writes):
        position = WRITES_IDX_MAP.get(channel, index)
        name = stamp if position >= 0 else f"s{-position}{layout.token(task)}"
        what = f"a write to the channel {channel!r}"
        try:
            blob = (dump if channel != ERROR or is_handled else dump_lossy)(serde, value, what)
        except UnstorableValue:
            if channel != ERROR:
                raise
            # An error that holds a connection or the like is stored lossily, so that no other error hides it.
            blob = dump_lossy(serde, value, what)
        if position < 0:
            groups.pop(prefix + name, None)
        groups.setdefault(prefix + name, []).append((position, channel, blob))
    return {key: ormsgpack.packb((path, task, group)) for key, group in groups.items()}


def decode_writes(data: bytes) -> list[Write]:
    with reading("a task's writes"):
        path, task, group = ormsgpack.unpackb(data)
        found = [Write(path, task, position, channel, blob) for position, channel, blob in group]
        if any([type(field) for field in write[:4]] != [str, str, int, str] for write in found):
            raise TypeError("a field has another type")
    return found


def writes(scope: Scope, checkpoint_ids: Collection[str]) -> dict[str, list[Write]]:
    """The writes on each checkpoint, in the order in which LangGraph applies them."""
    found: dict[str, dict[tuple[str, int], Write]] = {name: {} for name in checkpoint_ids}
    if not found:
        return {}
    prefix, first, last = scope.prefix(layout.WRITES), scope.writes(min(found)), scope.writes(max(found))
    for key, data in store.scan(first if first == last else prefix, after=first):
        if key > last + layout.LAST:
            break
        if (own := found.get(key.removeprefix(prefix).partition("!")[0])) is not None:
            for write in decode_writes(data):
                own.setdefault((write.task, write.position), write)
    return {
        name: sorted(own.values(), key=lambda write: (write.path, write.task, write.position))
        for name, own in found.items()
    }
