"""What a method that is a step does to the data of its instance, such as `self.history.append(...)`.

An instance of a plain class is no input, so it may differ from one attempt to the next. A replay therefore
repeats the change of an attribute only if that looks as it did before the step, and warns if it cannot.
"""

from __future__ import annotations

import contextlib
import hashlib
import re
import sys
import threading
from collections.abc import Awaitable
from typing import Any

from ._captured import CREDENTIAL
from ._changes import Arguments
from ._decode import decode, round_trip
from ._encode import EXACT, TAG
from ._errors import UnreadableValue, UnstorableValue
from ._json import in_order, loads

_FIELD = "self"
# In each attribute, so that a large one does not slow every step.
_MOST_HOLDERS = 1000
_LARGEST = 1 << 20
# A whole JSON string, such as a field's name.
_NAMES_A_CREDENTIAL = re.compile(
    rb'"[\w-]{0,40}(api[_-]?key|token|secret|password|authorization)"[\]:]', re.I
)


class _Attribute:
    """Its value is kept in a list of its own, so that an assignment is a change like any other."""

    def __init__(self, held: dict[str, Any], name: str) -> None:
        self.box = [held[name]] if name in held else []
        self.content = Arguments({name: self.box}, _MOST_HOLDERS)


class Attributes:
    """Those of one instance, as they were when its step began to run."""

    def __init__(self, instance: object) -> None:
        self._held: dict[str, Any] = getattr(instance, "__dict__", {})
        self._before: dict[str, _Attribute] = {}
        self._whole = Arguments({})
        # On another thread, there is no telling the step's changes from those of the main one.
        self._is_alone = threading.current_thread() is threading.main_thread()
        # Data that contains itself cannot be stored anyway.
        with contextlib.suppress(RecursionError):
            self._whole = Arguments({_FIELD: self._held} if self._held else {}, _MOST_HOLDERS)
        for name in list(self._held):
            with contextlib.suppress(RecursionError):
                self._before[name] = _Attribute(self._held, name)
        self._names = set(self._held)

    def watch(self, awaitable: Awaitable[Any]) -> Awaitable[Any]:
        return self._whole.watch(awaitable)

    def record(self, result: bytes, local_to: str | None) -> bytes:
        """The result, with the changes if there are any."""
        entries, has_set_up = {}, False
        for name in sorted({*self._before, *self._held.keys() - self._names}):
            before = self._before.get(name) or _Attribute({}, name)
            before.box[:] = [self._held[name]] if name in self._held else []
            if CREDENTIAL.search(name) or not (changes := before.content.changes()):
                continue
            stored = _stored(changes, local_to)
            # What is not data, such as a client that is made at its first use, is made again when needed.
            if stored is None and all(place == 0 for place, _, _ in changes):
                has_set_up = True
                continue
            is_own = self._is_alone and not self._whole.is_shared
            with contextlib.suppress(RecursionError):
                entries[name] = [
                    _look(before),
                    _look(_Attribute(self._held, name)),
                    stored if is_own else None,
                ]
        if has_set_up:
            # A flag such as `is_connected` would keep the next attempt from making that client.
            entries = {name: it for name, it in entries.items() if type(self._held.get(name)) is not bool}
        if not entries:
            return result
        return b'{"%s":"%s","%s":%s,"value":%s}' % (
            *(TAG.encode(), EXACT.encode(), _FIELD.encode()),
            in_order(entries).encode(),
            result,
        )


def _stored(changes: list[Any], local_to: str | None) -> Any:
    """None if they cannot be stored, or would take a credential along."""
    try:
        text = round_trip(changes, Any, "", "", local_to)[0]
    except UnstorableValue:
        return None
    return None if len(text) > _LARGEST or _NAMES_A_CREDENTIAL.search(text) else loads(text)


def _look(attribute: _Attribute) -> str:
    return hashlib.sha256(attribute.content.outline().encode(errors="replace")).hexdigest()[:8]


def unwrap(recorded: Any) -> tuple[Any, dict[str, Any]]:
    """A record's result, and its changes."""
    if type(recorded) is dict and recorded.get(TAG) == EXACT and _FIELD in recorded:
        return recorded["value"], recorded[_FIELD]
    return recorded, {}


def repeat(entries: dict[str, Any], instance: object, key: str, warned_of: set[str]) -> None:
    held = getattr(instance, "__dict__", {})
    for name, (before, after, changes) in entries.items():
        attribute = _Attribute(held, name)
        if changes is not None and _look(attribute) == before:
            # A class in it may be one that only the step imports.
            with contextlib.suppress(UnreadableValue):
                attribute.content.apply(decode(changes, Any, "", ""))
                held.update({name: attribute.box[0]}) if attribute.box else held.pop(name, None)
                continue
        # A replaced scalar leaves the outline as it was, which then cannot show that the change is there.
        if (before == after or _look(attribute) != after) and name not in warned_of:
            warned_of.add(name)
            print(
                f"agentrun: warning: self.{name} changed while the step {key!r} ran, and its replay cannot "
                "repeat that. Return what is new from the step, and store it outside",
                file=sys.stderr,
            )
