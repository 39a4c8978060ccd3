"""Records and replays a method step's changes to its instance, such as `self.history.append(...)`.

Attributes other than fields are no input, so they may differ from one attempt to the next. A replay therefore
repeats the change of an attribute only if that looks as it did before the step, and warns if it cannot.
It stops if what it cannot repeat is a change inside an array, a frame or a value with a codec.
"""

from __future__ import annotations

import contextlib
import hashlib
import re
import sys
import threading
from collections.abc import Awaitable, Collection
from typing import Any

from agentrun_client._base.compact_json import dumps
from agentrun_client._base.errors import Permanent, UnreadableValue, UnstorableValue
from agentrun_client._codec import classes, contents
from agentrun_client._codec.decoder import decode, round_trip
from agentrun_client._codec.encoder import DETAILED, EXACT, STORED, TAG, has_later_tags

from .argument_changes import ArgumentSnapshot
from .captures import CREDENTIAL
from .content_changes import NotRepeatable

_FIELD = "self"
# The most containers that are tracked in one attribute, so that a large one does not slow every step.
_MAX_CONTAINERS = 1000
# The most bytes of one attribute's change, unless it holds an array, a frame or a value with a codec.
_MAX_BYTES = 1 << 20
# An instance may load far larger arrays on first use, and would do so again after a replay.
_CHANGES = DETAILED._replace(max_array_bytes=64 << 20)
# Matches a JSON string that names a credential, such as the field name "api_key".
_NAMES_A_CREDENTIAL = re.compile(
    rb'"[\w-]{0,40}(api[_-]?key|token|secret|password|authorization)"[\]:]', re.I
)


def _attributes_of(instance: Any) -> tuple[dict[str, Any], Collection[str]]:
    """The dict that holds an instance's attributes, and the names in it that are fields and so input."""
    class_tag = classes.class_tag(type(instance))
    if class_tag == "model":
        return instance.__pydantic_private__ or {}, ()
    fields = instance.__dataclass_fields__ if class_tag == "dataclass" else ()
    return getattr(instance, "__dict__", {}), fields


class _Attribute:
    """A snapshot of one attribute. The value is boxed in a list, so that an assignment is a mutation too."""

    def __init__(self, attributes: dict[str, Any], name: str) -> None:
        self.box = [attributes[name]] if name in attributes else []
        self.content = ArgumentSnapshot({name: self.box}, _MAX_CONTAINERS)


class AttributeSnapshot:
    """A snapshot of an instance's attributes, taken when its step began to run."""

    def __init__(self, instance: object) -> None:
        self._attributes, fields = _attributes_of(instance)
        names = [name for name in list(self._attributes) if name not in fields]
        self._before: dict[str, _Attribute] = {}
        self._whole = ArgumentSnapshot({})
        # Off the main thread, the step's changes cannot be told from those that the main thread makes.
        self._is_main_thread = threading.current_thread() is threading.main_thread()
        # Data that contains itself cannot be stored anyway.
        with contextlib.suppress(RecursionError):
            self._whole = ArgumentSnapshot(
                {_FIELD: self._attributes} if names else {}, _MAX_CONTAINERS, with_opaque=False
            )
        for name in names:
            with contextlib.suppress(RecursionError):
                self._before[name] = _Attribute(self._attributes, name)
        self._names = {*names, *fields}

    def watch(self, awaitable: Awaitable[Any]) -> Awaitable[Any]:
        for attribute in self._before.values():
            if attribute.content.opaque:
                awaitable = attribute.content.watch(awaitable)
        return self._whole.watch(awaitable)

    def record(self, result: bytes, local_to: str | None) -> bytes:
        """Wraps the encoded result with the changes to the attributes, if there are any."""
        entries, has_set_up, room = {}, False, STORED.max_bytes - len(result)
        for name in sorted({*self._before, *self._attributes.keys() - self._names}):
            before = self._before.get(name) or _Attribute({}, name)
            before.box[:] = [self._attributes[name]] if name in self._attributes else []
            if CREDENTIAL.search(name) or not (changes := before.content.changes()):
                continue
            stored = _encode_changes(changes, local_to)
            fits = stored is not None and _fits(stored, room)
            # A value that cannot be stored, such as a lazily created client, is created again when needed.
            if not fits and all(index == 0 for index, _, _ in changes):
                has_set_up = True
                # Data may not be, so it keeps its entry, and the replay warns.
                if stored is None and not any(map(contents.is_opaque, before.box)):
                    continue
            is_own = self._is_main_thread and not (self._whole.is_shared or before.content.is_shared)
            if not (stored and fits and is_own):
                stored = b"null"
            room -= len(stored)
            in_place = any(index < 0 for index, _, _ in changes)
            with contextlib.suppress(RecursionError):
                after = _Attribute(self._attributes, name)
                entries[name] = b'["%s","%s",%s%s]' % (
                    *(_fingerprint(it, in_place).encode() for it in (before, after)),
                    stored,
                    b",true" if in_place else b"",
                )
        if has_set_up:
            # Replaying a flag such as `is_connected` would keep the next attempt from creating its client.
            entries = {
                name: it for name, it in entries.items() if type(self._attributes.get(name)) is not bool
            }
        if not entries:
            return result
        return b'{"%s":"%s","%s":{%s},"value":%s}' % (
            *(TAG.encode(), EXACT.encode(), _FIELD.encode()),
            b",".join(b"%s:%s" % (dumps(name).encode(), entry) for name, entry in entries.items()),
            result,
        )


def _encode_changes(changes: list[Any], local_to: str | None) -> bytes | None:
    """The changes as JSON, or None if they cannot be stored or would put a credential in the journal."""
    try:
        text = round_trip(changes, Any, "", "", local_to, _CHANGES)[0]
    except UnstorableValue:
        return None
    return None if _NAMES_A_CREDENTIAL.search(text) else text


def _fits(stored: bytes, room: int) -> bool:
    return len(stored) <= room and (len(stored) <= _MAX_BYTES or has_later_tags(stored))


def _fingerprint(attribute: _Attribute, with_opaque: bool) -> str:
    opaque = attribute.content.opaque
    text = attribute.content.outline() + ("".join(opaque.digests) if with_opaque and opaque else "")
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def unwrap(recorded: Any) -> tuple[Any, dict[str, Any]]:
    """Splits a record into the step's result and its changes to attributes."""
    if type(recorded) is dict and recorded.get(TAG) == EXACT and _FIELD in recorded:
        return recorded["value"], recorded[_FIELD]
    return recorded, {}


def replay(entries: dict[str, Any], instance: object, key: str, warned_attributes: set[str]) -> None:
    """Applies recorded changes to the instance, and warns about each that no longer applies."""
    attributes, _ = _attributes_of(instance)
    for name, (before, after, changes, *in_place) in entries.items():
        attribute = _Attribute(attributes, name)
        now = _fingerprint(attribute, bool(in_place))
        if changes is not None and now == before:
            # The changes may hold a class that only the step's own code imports.
            with contextlib.suppress(UnreadableValue, NotRepeatable):
                attribute.content.apply(decode(changes, Any, "", ""))
                attributes.update({name: attribute.box[0]}) if attribute.box else attributes.pop(name, None)
                continue
        # A change that leaves the fingerprint as it was, such as a replaced value in a dict, may be missing.
        may_be_missing = before == after or now != after
        if may_be_missing and in_place:
            raise Permanent(
                f"self.{name} was changed in place while the step {key!r} ran, and a replay cannot repeat "
                "that. Change a copy and return it, under another key to run the step again"
            )
        if may_be_missing and name not in warned_attributes:
            warned_attributes.add(name)
            print(
                f"agentrun: warning: self.{name} changed while the step {key!r} ran, and its replay cannot "
                "repeat that. Return what is new from the step, and store it outside",
                file=sys.stderr,
            )
