"""Records and replays a step's in-place changes to its arguments, such as appending to a list.

The caller sees those changes when the step runs, so a replay must make them too. They are stored around the
result, as docs/values.md describes. A container is a collection, a dataclass or a model within the arguments.
It is identified by its index in a walk over them, which is the same whenever the input is. Arrays, frames and
values with a codec are opaque: they are numbered from -1 downwards, and are stored whole if they change.
"""

from __future__ import annotations

import collections
import dataclasses
import itertools
import operator
import types
from collections.abc import Awaitable, Generator, Iterable, Iterator
from typing import Any

from agentrun_client._base.errors import Permanent, UnstorableValue
from agentrun_client._codec import classes, contents
from agentrun_client._codec.decoder import decode, round_trip
from agentrun_client._codec.encoder import INPUT, STORED, TAG, encode

from .content_changes import ContentSnapshot, NotRepeatable, repeat

_CHANGED = "changed"
_SHARED = "another task or thread may have made the change"
_MAX_WATCHED = 32
_SCALARS = frozenset([str, int, float, bool, bytes, type(None)])
_SEQUENCES = (list, collections.deque, bytearray)


def _is_opaque(value: Any) -> bool:
    # A list of the items of a large bytearray would take eight times its memory.
    return len(value) > INPUT.max_bytes if type(value) is bytearray else contents.is_opaque(value)


def _parts(value: Any) -> list[Any] | None:
    """A container's items, or its names and values alternately. None for a value that is no container."""
    if isinstance(value, (*_SEQUENCES, tuple, set)):
        return list(value)
    if isinstance(value, dict):
        return list(itertools.chain.from_iterable(value.copy().items()))
    class_tag = classes.class_tag(type(value))
    if class_tag == "dataclass":
        names = [field.name for field in dataclasses.fields(value)]
    elif class_tag == "model":
        names = list(type(value).model_fields)
    else:
        return None
    return [part for name in names for part in (name, getattr(value, name, None))]


def _is_paired(container: object) -> bool:
    return not isinstance(container, (*_SEQUENCES, tuple, set))


def _fields(value: Any) -> list[Any]:
    """A container's non-scalar parts, such as the messages of a state.

    Empty if there are too many to watch.
    """
    parts = None if type(value) in _SCALARS or _is_opaque(value) else _parts(value)
    found = [part for part in parts or () if type(part) not in _SCALARS]
    return found if len(found) <= _MAX_WATCHED // 2 else []


def _containers(values: Iterable[Any], opaque: list[Any]) -> Iterator[tuple[Any, list[Any]]]:
    """Yields each container with its parts, and appends the opaque values on the way to `opaque`.

    The values have been encoded as an input, so they have no cycles.
    """
    for value in values:
        if type(value) in _SCALARS:
            continue
        if type(value) is not dict and type(value) is not list and _is_opaque(value):
            opaque.append(value)
        elif (parts := _parts(value)) is not None:
            yield value, parts
            if isinstance(value, set) or _SCALARS.issuperset(map(type, parts)):
                continue
            if _is_paired(value):
                # Sorted, because inputs that differ only in the order of a dict are equal.
                pairs = sorted(zip(parts[::2], parts[1::2], strict=True), key=lambda pair: repr(pair[0]))
                parts = [held for _, held in pairs]
            yield from _containers(parts, opaque)


def _is_same(one: list[Any], other: list[Any]) -> bool:
    return len(one) == len(other) and all(map(operator.is_, one, other))


def _difference(container: object, before: list[Any], now: list[Any]) -> tuple[int, list[Any]]:
    """How many parts to keep, and which to add, so that a growing list or dict is not stored whole."""
    if isinstance(container, list) and _is_same(before, now[: len(before)]):
        return len(before), now[len(before) :]
    if isinstance(container, dict) and _is_same(before[::2], now[: len(before) : 2]):
        changed = (
            at for at in range(0, len(now), 2) if at >= len(before) or now[at + 1] is not before[at + 1]
        )
        return len(before), [part for at in changed for part in now[at : at + 2]]
    return 0, now


class ArgumentSnapshot:
    """A snapshot of a step's arguments, taken when it was called."""

    def __init__(
        self, given: dict[str, Any], max_containers: int | None = None, *, with_opaque: bool = True
    ) -> None:
        opaque: list[Any] = []
        containers = _containers((given[name] for name in sorted(given)), opaque)
        self._before = list(itertools.islice(containers, max_containers))
        self._indexes = {id(container): index for index, (container, _) in enumerate(self._before)}
        self.opaque = ContentSnapshot(opaque[:max_containers]) if opaque and with_opaque else None
        self.is_shared = False
        # A streamed answer suspends its step thousands of times, so only outer containers are checked then.
        outer = list(given.values())
        for value in outer:
            outer += _fields(value) if len(outer) < _MAX_WATCHED else ()
        indexes = dict.fromkeys(self._indexes[id(it)] for it in outer if id(it) in self._indexes)
        self._watched = [self._before[index] for index in itertools.islice(indexes, _MAX_WATCHED)]
        if self.opaque:
            self._indexes.update((id(it), ~number) for number, it in enumerate(self.opaque.values))

    def _now(self) -> list[list[Any]]:
        return [_parts(container) or [] for container, _ in self._watched]

    def start(self) -> None:
        """Called before the step's function runs.

        A change since the snapshot came from another task or thread.
        """
        self._check([parts for _, parts in self._watched])

    def _check(self, expected: list[list[Any]]) -> None:
        self.is_shared = self.is_shared or not all(map(_is_same, expected, self._now()))
        if self.opaque:
            self.opaque.resume()

    def watch(self, awaitable: Awaitable[Any]) -> Awaitable[Any]:
        """Wraps the awaitable to detect other tasks' changes to the arguments while it is suspended."""
        return self._watching(awaitable) if self._indexes else awaitable

    @types.coroutine
    def _watching(self, awaitable: Awaitable[Any]) -> Generator[Any, Any, Any]:
        async def wait() -> Any:
            return await awaitable

        work = wait()
        resume: Any = work.send
        given: Any = None
        while True:
            try:
                request = resume(given)
            except StopIteration as done:
                return done.value
            left = self._now()
            if self.opaque:
                self.opaque.suspend()
            try:
                resume, given = work.send, (yield request)
            except BaseException as error:
                resume, given = work.throw, error
            self._check(left)

    def outline(self) -> str:
        """The types and sizes of the containers, and the scalars in the first."""
        first = self._before[0][1] if self._before else []
        sizes = [(type(container).__name__, len(parts)) for container, parts in self._before]
        return repr([[part if type(part) in _SCALARS else ... for part in first], sizes])

    def changes(self) -> list[Any]:
        changes = []
        for index, (container, before) in enumerate(self._before):
            now = _parts(container) or []
            if _is_same(before, now) or self._indexes[id(container)] != index:
                continue
            kept, new = _difference(container, before, now)
            # A container that has only moved is stored as its index, as the caller may hold the same object.
            parts = [self._indexes.get(id(part), [part]) for part in new]
            changes.append([index, kept, parts])
        if self.opaque:
            for number, written in self.opaque.changes():
                changes.append([~number, written, [[self.opaque.values[number]]]])
            self.is_shared |= self.opaque.is_shared
        return changes

    def _at(self, index: int) -> Any:
        if index >= 0:
            return self._before[index][0]
        if not self.opaque or ~index >= len(self.opaque.values):
            raise NotRepeatable("an array or a frame that the step was given is missing")
        return self.opaque.values[~index]

    def apply(self, changes: list[Any]) -> None:
        """Makes the changes, or raises `NotRepeatable`."""
        for index, kept, parts in changes:
            values = [self._at(it) if isinstance(it, int) else it[0] for it in parts]
            if index < 0:
                repeat(self._at(index), values[0], kept)
            else:
                _fill(self._at(index), kept, values)

    def record(self, result: bytes, concurrent: list[ArgumentSnapshot], local_to: str | None) -> bytes:
        """Wraps the encoded result with the changes, if any.

        `concurrent` has other threads' steps' arguments.
        """
        if not (changes := self.changes()):
            return result
        changed = [id(self._at(index)) for index, _, _ in changes]
        self.is_shared = self.is_shared or any(it in other._indexes for other in concurrent for it in changed)
        try:
            if self.is_shared:
                raise UnstorableValue(_SHARED)
            stored = round_trip(changes, Any, "the change", "changes", local_to)[0]
            if len(stored) + len(result) > STORED.max_bytes:
                raise UnstorableValue("the change is too large")
        except UnstorableValue as why:
            # The step has run and must be recorded, so the reason is stored and only a replay fails.
            stored = round_trip(str(why), Any, "", "", None)[0]
        return b'{"%s":"%s","changes":%s,"value":%s}' % (TAG.encode(), _CHANGED.encode(), stored, result)


def replay(recorded: Any, given: dict[str, Any] | None, sent: bytes, key: str) -> Any:
    """Applies a record's changes to the arguments `given`, unless that is None, and returns its result.

    `sent` is the encoded input that was made from those arguments.
    """
    if type(recorded) is not dict or recorded.get(TAG) != _CHANGED:
        return recorded
    if given is None:
        return recorded["value"]
    changes = decode(recorded["changes"], Any, f"what the step {key!r} did to its arguments", "changes")
    if encode(given, INPUT, f"the input of the step {key!r}", "arguments") != sent:
        changes = _SHARED
    try:
        if isinstance(changes, str):
            raise NotRepeatable(changes)
        ArgumentSnapshot(given).apply(changes)
    except NotRepeatable as why:
        raise Permanent(
            f"an argument of the step {key!r} changed while it ran, and a replay cannot repeat that: "
            f"{why}. Pass a copy and return what is new, under another key to run the step again"
        ) from None
    return recorded["value"]


def _differs(old: object, new: object) -> bool:
    try:
        return old is not new and bool(old != new)
    except (TypeError, ValueError):
        # Comparing arrays gives no single truth value.
        return True


def _fill(container: Any, kept: int, parts: list[Any]) -> None:
    pairs = zip(parts[::2], parts[1::2], strict=False)
    if isinstance(container, list | bytearray):
        container[kept:] = parts
    elif isinstance(container, set):
        container.clear()
        container.update(parts)
    elif isinstance(container, collections.deque):
        container.clear()
        container.extend(parts)
    elif isinstance(container, dict):
        if not kept:
            container.clear()
        for name, value in pairs:
            container[name] = value
    else:
        for name, value in pairs:
            if classes.class_tag(type(container)) == "model" and _differs(
                getattr(container, name, None), value
            ):
                container.model_fields_set.add(name)
            object.__setattr__(container, name, value)
