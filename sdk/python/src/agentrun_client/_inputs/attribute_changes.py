"""Records and replays a method step's changes to its instance, such as `self.history.append(...)`.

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

from agentrun_client._base.compact_json import dumps, loads
from agentrun_client._base.errors import UnreadableValue, UnstorableValue
from agentrun_client._codec.decoder import decode, round_trip
from agentrun_client._codec.encoder import EXACT, TAG

from .argument_changes import ArgumentSnapshot
from .captures import CREDENTIAL

_FIELD = "self"
# The most containers that are tracked in one attribute, so that a large one does not slow every step.
_MAX_CONTAINERS = 1000
_MAX_BYTES = 1 << 20
# Matches a JSON string that names a credential, such as the field name "api_key".
_NAMES_A_CREDENTIAL = re.compile(
    rb'"[\w-]{0,40}(api[_-]?key|token|secret|password|authorization)"[\]:]', re.I
)


class _Attribute:
    """A snapshot of one attribute. The value is boxed in a list, so that an assignment is a mutation too."""

    def __init__(self, attributes: dict[str, Any], name: str) -> None:
        self.box = [attributes[name]] if name in attributes else []
        self.content = ArgumentSnapshot({name: self.box}, _MAX_CONTAINERS)


class AttributeSnapshot:
    """A snapshot of an instance's attributes, taken when its step began to run."""

    def __init__(self, instance: object) -> None:
        self._attributes: dict[str, Any] = getattr(instance, "__dict__", {})
        self._before: dict[str, _Attribute] = {}
        self._whole = ArgumentSnapshot({})
        # Off the main thread, the step's changes cannot be told from those that the main thread makes.
        self._is_main_thread = threading.current_thread() is threading.main_thread()
        # Data that contains itself cannot be stored anyway.
        with contextlib.suppress(RecursionError):
            self._whole = ArgumentSnapshot(
                {_FIELD: self._attributes} if self._attributes else {}, _MAX_CONTAINERS
            )
        for name in list(self._attributes):
            with contextlib.suppress(RecursionError):
                self._before[name] = _Attribute(self._attributes, name)
        self._names = set(self._attributes)

    def watch(self, awaitable: Awaitable[Any]) -> Awaitable[Any]:
        return self._whole.watch(awaitable)

    def record(self, result: bytes, local_to: str | None) -> bytes:
        """Wraps the encoded result with the changes to the attributes, if there are any."""
        entries, has_set_up = {}, False
        for name in sorted({*self._before, *self._attributes.keys() - self._names}):
            before = self._before.get(name) or _Attribute({}, name)
            before.box[:] = [self._attributes[name]] if name in self._attributes else []
            if CREDENTIAL.search(name) or not (changes := before.content.changes()):
                continue
            stored = _encode_changes(changes, local_to)
            # A value that cannot be stored, such as a lazily created client, is created again when needed.
            if stored is None and all(index == 0 for index, _, _ in changes):
                has_set_up = True
                continue
            is_own = self._is_main_thread and not self._whole.is_shared
            with contextlib.suppress(RecursionError):
                entries[name] = [
                    _fingerprint(before),
                    _fingerprint(_Attribute(self._attributes, name)),
                    stored if is_own else None,
                ]
        if has_set_up:
            # Replaying a flag such as `is_connected` would keep the next attempt from creating its client.
            entries = {
                name: it for name, it in entries.items() if type(self._attributes.get(name)) is not bool
            }
        if not entries:
            return result
        return b'{"%s":"%s","%s":%s,"value":%s}' % (
            *(TAG.encode(), EXACT.encode(), _FIELD.encode()),
            dumps(entries).encode(),
            result,
        )


def _encode_changes(changes: list[Any], local_to: str | None) -> Any:
    """The changes as JSON, or None if they cannot be stored or would put a credential in the journal."""
    try:
        text = round_trip(changes, Any, "", "", local_to)[0]
    except UnstorableValue:
        return None
    return None if len(text) > _MAX_BYTES or _NAMES_A_CREDENTIAL.search(text) else loads(text)


def _fingerprint(attribute: _Attribute) -> str:
    return hashlib.sha256(attribute.content.outline().encode(errors="replace")).hexdigest()[:8]


def unwrap(recorded: Any) -> tuple[Any, dict[str, Any]]:
    """Splits a record into the step's result and its changes to attributes."""
    if type(recorded) is dict and recorded.get(TAG) == EXACT and _FIELD in recorded:
        return recorded["value"], recorded[_FIELD]
    return recorded, {}


def replay(entries: dict[str, Any], instance: object, key: str, warned_attributes: set[str]) -> None:
    """Applies recorded changes to the instance, and warns about each that no longer applies."""
    attributes = getattr(instance, "__dict__", {})
    for name, (before, after, changes) in entries.items():
        attribute = _Attribute(attributes, name)
        if changes is not None and _fingerprint(attribute) == before:
            # The changes may hold a class that only the step's own code imports.
            with contextlib.suppress(UnreadableValue):
                attribute.content.apply(decode(changes, Any, "", ""))
                attributes.update({name: attribute.box[0]}) if attribute.box else attributes.pop(name, None)
                continue
        # A change that leaves the fingerprint as it was, such as a replaced value in a dict, may be missing.
        may_be_missing = before == after or _fingerprint(attribute) != after
        if may_be_missing and name not in warned_attributes:
            warned_attributes.add(name)
            print(
                f"agentrun: warning: self.{name} changed while the step {key!r} ran, and its replay cannot "
                "repeat that. Return what is new from the step, and store it outside",
                file=sys.stderr,
            )
