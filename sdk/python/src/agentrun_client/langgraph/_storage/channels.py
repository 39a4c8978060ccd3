"""Stores channels' values so that a step sends only what is new in it.

A list is cut into items, and any other value is one item. New items are appended to a log, one chunk for each
checkpoint. A checkpoint names the extents of items that make up each of its values, so a list that has only
grown is one extent, and an edit in its middle adds two.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import compress, count, pairwise
from operator import ne
from typing import Any, NamedTuple, TypedDict

import ormsgpack
from langgraph.checkpoint.serde.base import SerializerProtocol

from agentrun_client._base.errors import UnreadableValue
from agentrun_client.langgraph._base import store
from agentrun_client.langgraph._codec.blobs import Blob, Blocks, dump, fingerprints, load, reading

from . import layout

# A value up to this many bytes costs less in the header than under a key of its own.
_MAX_INLINE = 96


class ItemLocation(NamedTuple):
    log: str
    item: int
    chunk: int


# Consecutive items: the log, the first item, the one after the last, and their first and last chunk.
Extent = tuple[str, int, int, int, int]


class Reference(TypedDict, total=False):
    """A header's reference to a channel's value. It has exactly one of these keys."""

    inline: Blob
    one: list[Extent]
    many: list[Extent]


@dataclass
class ChannelIndex:
    """Where the items of one channel of one checkpoint are."""

    locations: list[ItemLocation] = field(default_factory=list)
    # The fingerprint of the item at each location. A transcript has none.
    hashes: list[bytes] = field(default_factory=list)
    blocks: Blocks = field(default_factory=dict)
    # Where the next item goes. Only the one writer that took this index over may append there.
    end: ItemLocation | None = None
    # The extents that make up `locations`, if they have been worked out.
    extents: list[Extent] = field(default_factory=list)


class Writer:
    """Encodes the channels of one checkpoint, and gathers their new chunks in `puts`."""

    def __init__(self, serde: SerializerProtocol, thread: str, new_log: Callable[[], str]) -> None:
        self._serde, self._thread, self._new_log = serde, thread, new_log
        self.puts: dict[str, bytes] = {}
        self.index: dict[str, ChannelIndex] = {}

    def value(self, channel: str, value: Any, before: ChannelIndex) -> Reference:
        # A list of numbers is one item, as a reference to each number would cost more than storing it.
        if type(value) is list and value and not isinstance(value[0], int | float):
            return {"many": self._whole(channel, value, before)}
        if (
            value is None
            or isinstance(value, int | float)
            or (type(value) is str and len(value) <= _MAX_INLINE)
        ):
            return {"inline": dump(self._serde, value, f"the channel {channel!r}")}
        return {"one": self._whole(channel, [value], before)}

    def extended(self, channel: str, kept: int, added: list[Any], before: ChannelIndex) -> Reference:
        """Stores a list that has the first `kept` items of `before`, and then `added`."""
        new, end = self._append(channel, added, before.end)
        locations = before.locations[:kept] + new
        extents = _extents_after(before, kept, locations)
        self.index[channel] = ChannelIndex(locations, end=end, extents=extents)
        return {"many": extents}

    def _whole(self, channel: str, items: list[Any], before: ChannelIndex) -> list[Extent]:
        hashes, blocks = fingerprints(self._serde, items, f"the channel {channel!r}", before.blocks)
        same = next(compress(count(), map(ne, hashes, before.hashes)), min(len(hashes), len(before.hashes)))
        # A stored item is reused only once: a second reference would split an extent to save a few bytes.
        moved = dict(zip(before.hashes[same:], before.locations[same:], strict=False))
        rest = [moved.pop(digest, None) for digest in hashes[same:]]
        added = [item for item, location in zip(items[same:], rest, strict=True) if location is None]
        new, end = self._append(channel, added, before.end)
        fresh = iter(new)
        locations = before.locations[:same] + [location or next(fresh) for location in rest]
        extents = _extents_after(before, same, locations)
        self.index[channel] = ChannelIndex(locations, hashes, blocks, end, extents)
        return extents

    def _append(
        self, channel: str, items: list[Any], end: ItemLocation | None
    ) -> tuple[list[ItemLocation], ItemLocation | None]:
        """Appends the items as one chunk. Returns their locations, and the log's new end."""
        if not items:
            return [], end
        log, first, chunk = end or ItemLocation(self._new_log(), 0, 0)
        blobs = [dump(self._serde, item, f"the channel {channel!r}") for item in items]
        self.puts[layout.chunk(layout.of_log(self._thread, channel, log), chunk)] = ormsgpack.packb(
            (first, blobs)
        )
        after = first + len(items)
        return [ItemLocation(log, item, chunk) for item in range(first, after)], ItemLocation(
            log, after, chunk + 1
        )


def _extents(locations: list[ItemLocation]) -> list[Extent]:
    extents: list[Extent] = []
    ends = [
        end
        for end, (this, then) in enumerate(pairwise(locations), 1)
        if then.item - this.item != 1 or then.log != this.log
    ]
    for start, end in pairwise([0, *ends, len(locations)] if locations else []):
        first, last = locations[start], locations[end - 1]
        extents.append((first.log, first.item, last.item + 1, first.chunk, last.chunk))
    return extents


def _extents_after(before: ChannelIndex, kept: int, locations: list[ItemLocation]) -> list[Extent]:
    """The extents of `locations`, whose first `kept` are those of `before`. A longer list is not reread."""
    if not before.extents or kept != len(before.locations):
        return _extents(locations)
    *earlier, (log, first, _, first_chunk, _) = before.extents
    (_, _, after, _, last_chunk), *later = _extents(locations[kept - 1 :])
    return [*earlier, (log, first, after, first_chunk, last_chunk), *later]


def _extents_of(reference: Reference) -> list[Extent]:
    return reference.get("one") or reference.get("many") or []


def chunk_keys(thread: str, channel: str, reference: Reference) -> Iterator[str]:
    for log, _, _, first, last in _extents_of(reference):
        prefix = layout.of_log(thread, channel, log)
        yield from (layout.chunk(prefix, number) for number in range(first, last + 1))


class Reader:
    """Loads values, and fetches no chunk twice, since the checkpoints of a history share most."""

    # Reading this many chunks that are not wanted costs less than another request.
    _WIDEST_GAP = 8

    def __init__(self, serde: SerializerProtocol) -> None:
        self._serde = serde
        self._items: dict[tuple[str, int], tuple[ItemLocation, Blob]] = {}

    def value(self, thread: str, channel: str, reference: Reference) -> tuple[Any, list[ItemLocation]]:
        what = f"the channel {channel!r} of the thread {thread!r}"
        with reading(what):
            if "inline" in reference:
                return load(self._serde, reference["inline"], what), []
            extents = _extents_of(reference)
            prefixes = {extent[0]: layout.of_log(thread, channel, extent[0]) for extent in extents}
            missing = [extent for extent in extents if not self._has(prefixes[extent[0]], extent)]
            for log, first, last in self._spans(missing):
                self._fetch(prefixes[log], log, first, last)
            if not all(self._has(prefixes[extent[0]], extent) for extent in missing):
                raise UnreadableValue(f"a part of {what} was deleted")
            found = [
                self._items[prefixes[extent[0]], item]
                for extent in extents
                for item in range(extent[1], extent[2])
            ]
            items = [load(self._serde, blob, what) for _, blob in found]
            return items[0] if "one" in reference else items, [location for location, _ in found]

    def _has(self, prefix: str, extent: Extent) -> bool:
        return all((prefix, item) in self._items for item in range(extent[1], extent[2]))

    def _spans(self, extents: list[Extent]) -> list[tuple[str, int, int]]:
        spans: list[tuple[str, int, int]] = []
        for log, _, _, first, last in sorted(extents):
            if spans and spans[-1][0] == log and first <= spans[-1][2] + self._WIDEST_GAP:
                spans[-1] = (log, spans[-1][1], max(last, spans[-1][2]))
            else:
                spans.append((log, first, last))
        return spans

    def _fetch(self, prefix: str, log: str, first: int, last: int) -> None:
        after = layout.chunk(prefix, first - 1) if first else None
        for key, data in store.scan(prefix, after=after, most=last - first + 1):
            start, blobs = ormsgpack.unpackb(data)
            number = int(key.removeprefix(prefix), 16)
            for item, blob in enumerate(blobs, start):
                self._items[prefix, item] = (ItemLocation(log, item, number), blob)


def end_of_log(thread: str, channel: str, log: str) -> ItemLocation | None:
    """Where the next item of a stored log goes."""
    prefix = layout.of_log(thread, channel, log)
    for key, data in store.scan(prefix, reverse=True, most=1):
        first, blobs = ormsgpack.unpackb(data)
        return ItemLocation(log, first + len(blobs), int(key.removeprefix(prefix), 16) + 1)
    return None


def index_of(
    serde: SerializerProtocol, reference: Reference, value: Any, locations: list[ItemLocation]
) -> ChannelIndex:
    """Indexes a value that was just loaded, so that the next checkpoint stores only its changes."""
    items = value if "many" in reference else [value]
    hashes, blocks = fingerprints(serde, items, "a loaded value", {})
    return ChannelIndex(locations, hashes, blocks)
