"""What a step does to its arguments in place, such as appending to a list of messages.

The caller sees that when the step runs, so a replay must do it too. The changes are stored around the
result, as docs/python.md describes. A holder is a container or an instance within the arguments. It goes
by its place in a walk over them, which is the same whenever the input is.
"""

from __future__ import annotations

import collections
import dataclasses
import itertools
import operator
import types
from collections.abc import Awaitable, Generator, Iterable, Iterator
from typing import Any

from . import _classes
from ._decode import decode, round_trip
from ._encode import INPUT, STORED, TAG, encode
from ._errors import Permanent, UnstorableValue

_CHANGED = "changed"
_SHARED = "another task or thread may have made the change"
_MOST_WATCHED = 32
_ATOMS = frozenset([str, int, float, bool, bytes, type(None)])
_SEQUENCES = (list, collections.deque, bytearray)


def _parts(value: Any) -> list[Any] | None:
    """What a holder has directly in it: its items, or names and values in turn. None for anything else."""
    if isinstance(value, (*_SEQUENCES, tuple, set)):
        return list(value)
    if isinstance(value, dict):
        return list(itertools.chain.from_iterable(value.copy().items()))
    family = _classes.family(type(value))
    if family == "dataclass":
        names = [field.name for field in dataclasses.fields(value)]
    elif family == "model":
        names = list(type(value).model_fields)
    else:
        return None
    return [part for name in names for part in (name, getattr(value, name, None))]


def _is_paired(holder: object) -> bool:
    return not isinstance(holder, (*_SEQUENCES, tuple, set))


def _fields(value: Any) -> list[Any]:
    """What a holder has in it, such as the messages of a state, unless it has many such things."""
    parts = None if type(value) in _ATOMS else _parts(value)
    found = [part for part in parts or () if type(part) not in _ATOMS]
    return found if len(found) <= _MOST_WATCHED // 2 else []


def _holders(values: Iterable[Any]) -> Iterator[tuple[Any, list[Any]]]:
    """Each holder with its parts. The values have been encoded as an input, so they have no cycles."""
    for value in values:
        if type(value) not in _ATOMS and (parts := _parts(value)) is not None:
            yield value, parts
            if _is_paired(value):
                # The order of a dict is no part of an input.
                pairs = sorted(zip(parts[::2], parts[1::2], strict=True), key=lambda pair: repr(pair[0]))
                yield from _holders(held for _, held in pairs)
            elif not isinstance(value, set):
                yield from _holders(parts)


def _is_same(one: list[Any], other: list[Any]) -> bool:
    return len(one) == len(other) and all(map(operator.is_, one, other))


def _difference(holder: object, before: list[Any], now: list[Any]) -> tuple[int, list[Any]]:
    """How many parts stay, and those to add. A growing list or dict is not stored whole each time."""
    if isinstance(holder, list) and _is_same(before, now[: len(before)]):
        return len(before), now[len(before) :]
    if isinstance(holder, dict) and _is_same(before[::2], now[: len(before) : 2]):
        changed = (
            at for at in range(0, len(now), 2) if at >= len(before) or now[at + 1] is not before[at + 1]
        )
        return len(before), [part for at in changed for part in now[at : at + 2]]
    return 0, now


class Arguments:
    """Those of one run of a step, as they were when it was called."""

    def __init__(self, given: dict[str, Any], most_holders: int | None = None) -> None:
        self._before = list(itertools.islice(_holders(given[name] for name in sorted(given)), most_holders))
        self._places = {id(holder): place for place, (holder, _) in enumerate(self._before)}
        self.is_shared = False
        # A streamed answer suspends its step thousands of times, so only the outer holders are watched then.
        outer = list(given.values())
        for value in outer:
            outer += _fields(value) if len(outer) < _MOST_WATCHED else ()
        places = dict.fromkeys(self._places[id(it)] for it in outer if id(it) in self._places)
        self._watched = [self._before[place] for place in itertools.islice(places, _MOST_WATCHED)]

    def _now(self) -> list[list[Any]]:
        return [_parts(holder) or [] for holder, _ in self._watched]

    def start(self) -> None:
        """The step's function is about to run. What has changed until now is not its doing."""
        self._check([parts for _, parts in self._watched])

    def _check(self, expected: list[list[Any]]) -> None:
        self.is_shared = self.is_shared or not all(map(_is_same, expected, self._now()))

    def watch(self, awaitable: Awaitable[Any]) -> Awaitable[Any]:
        """The same, but it notices what other tasks change while it is suspended."""
        return self._watching(awaitable) if self._before else awaitable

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
            try:
                resume, given = work.send, (yield request)
            except BaseException as error:
                resume, given = work.throw, error
            self._check(left)

    def outline(self) -> str:
        """Their shape, and the first holder's numbers and texts."""
        first = self._before[0][1] if self._before else []
        sizes = [(type(holder).__name__, len(parts)) for holder, parts in self._before]
        return repr([[part if type(part) in _ATOMS else ... for part in first], sizes])

    def changes(self) -> list[Any]:
        changes = []
        for place, (holder, before) in enumerate(self._before):
            now = _parts(holder) or []
            if _is_same(before, now) or self._places[id(holder)] != place:
                continue
            kept, new = _difference(holder, before, now)
            # A holder that has only moved stays the same object, as the caller may have it too.
            parts = [self._places.get(id(part), [part]) for part in new]
            changes.append([place, kept, parts])
        return changes

    def apply(self, changes: list[Any]) -> None:
        holders = [holder for holder, _ in self._before]
        for place, kept, parts in changes:
            _fill(holders[place], kept, [holders[it] if isinstance(it, int) else it[0] for it in parts])

    def record(self, result: bytes, beside: list[Arguments], local_to: str | None) -> bytes:
        """The result, with the changes if there are any. `beside` are those of steps on other threads."""
        if not (changes := self.changes()):
            return result
        changed = [id(self._before[place][0]) for place, _, _ in changes]
        self.is_shared = self.is_shared or any(it in other._places for other in beside for it in changed)
        try:
            if self.is_shared:
                raise UnstorableValue(_SHARED)
            stored = round_trip(changes, Any, "the change", "changes", local_to)[0]
            if len(stored) + len(result) > STORED.largest:
                raise UnstorableValue("the change is too large")
        except UnstorableValue as why:
            # The work is done and must be recorded. Only a replay has to stop.
            stored = round_trip(str(why), Any, "", "", None)[0]
        return b'{"%s":"%s","changes":%s,"value":%s}' % (TAG.encode(), _CHANGED.encode(), stored, result)


def repeat(recorded: Any, given: dict[str, Any] | None, sent: bytes, key: str) -> Any:
    """Makes a record's changes to the arguments, unless they are None, and returns its result.

    `sent` is the input that was made from them.
    """
    if type(recorded) is not dict or recorded.get(TAG) != _CHANGED:
        return recorded
    if given is None:
        return recorded["value"]
    changes = decode(recorded["changes"], Any, f"what the step {key!r} did to its arguments", "changes")
    if encode(given, INPUT, f"the input of the step {key!r}", "arguments") != sent:
        changes = _SHARED
    if isinstance(changes, str):
        raise Permanent(
            f"an argument of the step {key!r} changed while it ran, and a replay cannot repeat that: "
            f"{changes}. Pass a copy and return what is new, under another key to run the step again"
        )
    Arguments(given).apply(changes)
    return recorded["value"]


def _fill(holder: Any, kept: int, parts: list[Any]) -> None:
    pairs = zip(parts[::2], parts[1::2], strict=False)
    if isinstance(holder, list | bytearray):
        holder[kept:] = parts
    elif isinstance(holder, set):
        holder.clear()
        holder.update(parts)
    elif isinstance(holder, collections.deque):
        holder.clear()
        holder.extend(parts)
    elif isinstance(holder, dict):
        if not kept:
            holder.clear()
        for name, value in pairs:
            holder[name] = value
    else:
        for name, value in pairs:
            if _classes.family(type(holder)) == "model" and getattr(holder, name, None) != value:
                holder.model_fields_set.add(name)
            object.__setattr__(holder, name, value)
