"""Stores channels' values so that a step sends only what is new in it.

A list is cut into items, and any other value is one item. New items are appended to a log, a chunk
of them for each checkpoint. A checkpoint names the runs of items that make up each of its values, so
a list that has only grown is one run, and an edit in its middle adds two.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import compress, count, pairwise
from operator import ne
from typing import Any, NamedTuple, TypedDict

import ormsgpack
from langgraph.checkpoint.serde.base import SerializerProtocol

from .._errors import UnreadableValue
from . import _layout as layout
from . import _store as store
from ._encoding import Blob, Blocks, dump, fingerprints, load, reading

# A value up to this many bytes costs less in the header than under a key of its own.
_MOST_INLINE = 96


class Place(NamedTuple):
    log: str
    item: int
    chunk: int


# A log, its first item and the one after its last, and the first and last chunk that hold those.
Run = tuple[str, int, int, int, int]


class Reference(TypedDict, total=False):
    """How a header names a channel's value. It has exactly one of these."""

    inline: Blob
    one: list[Run]
    many: list[Run]


@dataclass
class Known:
    """Where the items of one channel of one checkpoint are."""

    places: list[Place] = field(default_factory=list)
    # The fingerprint of the item at each place. A transcript has none.
    marks: list[bytes] = field(default_factory=list)
    blocks: Blocks = field(default_factory=dict)
    # Where the next item goes. Only the one writer that took this `Known` over may append there.
    end: Place | None = None


class Writer:
    """Encodes the channels of one checkpoint, and gathers their new chunks in `puts`."""

    def __init__(self, serde: SerializerProtocol, thread: str, new_log: Callable[[], str]) -> None:
        self._serde, self._thread, self._new_log = serde, thread, new_log
        self.puts: dict[str, bytes] = {}
        self.known: dict[str, Known] = {}

    def value(self, channel: str, value: Any, before: Known) -> Reference:
        # Naming each number of a vector would cost more than storing it.
        if type(value) is list and value and not isinstance(value[0], int | float):
            return {"many": self._whole(channel, value, before)}
        if (
            value is None
            or isinstance(value, int | float)
            or (type(value) is str and len(value) <= _MOST_INLINE)
        ):
            return {"inline": dump(self._serde, value, f"the channel {channel!r}")}
        return {"one": self._whole(channel, [value], before)}

    def extended(self, channel: str, kept: int, added: list[Any], before: Known) -> Reference:
        """The first `kept` items of `before`, and then `added`."""
        new, end = self._append(channel, added, before.end)
        known = self.known[channel] = Known(before.places[:kept] + new, end=end)
        return {"many": _runs(known.places)}

    def _whole(self, channel: str, items: list[Any], before: Known) -> list[Run]:
        marks, blocks = fingerprints(self._serde, items, f"the channel {channel!r}", before.blocks)
        same = next(compress(count(), map(ne, marks, before.marks)), min(len(marks), len(before.marks)))
        # Each is used once, as pointing twice at one item would break a run to save a few bytes.
        moved = dict(zip(before.marks[same:], before.places[same:], strict=False))
        rest = [moved.pop(mark, None) for mark in marks[same:]]
        added = [item for item, place in zip(items[same:], rest, strict=True) if place is None]
        new, end = self._append(channel, added, before.end)
        fresh = iter(new)
        places = before.places[:same] + [place or next(fresh) for place in rest]
        self.known[channel] = Known(places, marks, blocks, end)
        return _runs(places)

    def _append(self, channel: str, items: list[Any], end: Place | None) -> tuple[list[Place], Place | None]:
        """The items' places, and the log's new end."""
        if not items:
            return [], end
        log, first, chunk = end or Place(self._new_log(), 0, 0)
        blobs = [dump(self._serde, item, f"the channel {channel!r}") for item in items]
        self.puts[layout.chunk(layout.of_log(self._thread, channel, log), chunk)] = ormsgpack.packb(
            (first, blobs)
        )
        after = first + len(items)
        return [Place(log, item, chunk) for item in range(first, after)], Place(log, after, chunk + 1)


def _runs(places: list[Place]) -> list[Run]:
    runs: list[Run] = []
    ends = [
        end
        for end, (this, then) in enumerate(pairwise(places), 1)
        if then.item - this.item != 1 or then.log != this.log
    ]
    for start, end in pairwise([0, *ends, len(places)] if places else []):
        first, last = places[start], places[end - 1]
        runs.append((first.log, first.item, last.item + 1, first.chunk, last.chunk))
    return runs


def _runs_of(reference: Reference) -> list[Run]:
    return reference.get("one") or reference.get("many") or []


def chunk_keys(thread: str, channel: str, reference: Reference) -> Iterator[str]:
    for log, _, _, first, last in _runs_of(reference):
        prefix = layout.of_log(thread, channel, log)
        yield from (layout.chunk(prefix, number) for number in range(first, last + 1))


class Reader:
    """Loads values, and fetches no chunk twice, since the checkpoints of a history share most."""

    # Reading this many chunks that are not wanted costs less than another request.
    _WIDEST_GAP = 8

    def __init__(self, serde: SerializerProtocol) -> None:
        self._serde = serde
        self._items: dict[tuple[str, int], tuple[Place, Blob]] = {}

    def value(self, thread: str, channel: str, reference: Reference) -> tuple[Any, list[Place]]:
        what = f"the channel {channel!r} of the thread {thread!r}"
        with reading(what):
            if "inline" in reference:
                return load(self._serde, reference["inline"], what), []
            runs = _runs_of(reference)
            prefixes = {run[0]: layout.of_log(thread, channel, run[0]) for run in runs}
            missing = [run for run in runs if not self._has(prefixes[run[0]], run)]
            for log, first, last in self._spans(missing):
                self._fetch(prefixes[log], log, first, last)
            if not all(self._has(prefixes[run[0]], run) for run in missing):
                raise UnreadableValue(f"a part of {what} was deleted")
            found = [self._items[prefixes[run[0]], item] for run in runs for item in range(run[1], run[2])]
            items = [load(self._serde, blob, what) for _, blob in found]
            return items[0] if "one" in reference else items, [place for place, _ in found]

    def _has(self, prefix: str, run: Run) -> bool:
        return all((prefix, item) in self._items for item in range(run[1], run[2]))

    def _spans(self, runs: list[Run]) -> list[tuple[str, int, int]]:
        spans: list[tuple[str, int, int]] = []
        for log, _, _, first, last in sorted(runs):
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
                self._items[prefix, item] = (Place(log, item, number), blob)


def recognise(serde: SerializerProtocol, reference: Reference, value: Any, places: list[Place]) -> Known:
    """What lets the next checkpoint build on a value that was just loaded."""
    items = value if "many" in reference else [value]
    marks, blocks = fingerprints(serde, items, "a loaded value", {})
    return Known(places, marks, blocks)
