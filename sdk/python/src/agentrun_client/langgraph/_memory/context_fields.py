"""Reads and sets the fields of a graph's context and `configurable`, each by its path."""

import dataclasses
from collections import deque
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol
from pydantic import BaseModel

from agentrun_client._codec import contents
from agentrun_client._inputs.captures import CREDENTIAL
from agentrun_client.langgraph._codec.blobs import fingerprint
from agentrun_client.langgraph._replay.task_arguments import fill

Path = tuple[Any, ...]
# For each field, the fingerprint of its data, or the `id` of a value that cannot be stored.
Fingerprints = dict[Path, bytes | int]

# Stands for the value of a field that does not exist.
ABSENT: Any = object()
_CONTAINERS = (list, dict, set, deque)
_MAX_DEPTH = 8
# A dict with more keys than this counts as one value, which is much faster to fingerprint.
_MAX_KEYS = 100


class ContextFields:
    """The fields of a context. Its records, such as dicts and dataclasses, are found once, at the start.

    Any other value in a record is one field.
    """

    def __init__(self, serde: SerializerProtocol, roots: dict[str, Any]) -> None:
        self._serde = serde
        # A context that is itself a list or a set counts as one field.
        self._records: dict[Path, Any] = {
            (): {name: root for name, root in roots.items() if isinstance(root, list | set | deque)}
        }
        # The objects that cannot be stored, by their `id`, so that each is tried only once.
        self._opaque: dict[int, object] = {}
        for name, root in roots.items():
            is_plain_object = hasattr(root, "__dict__") and not hasattr(root, "invoke")
            if isinstance(root, dict) or _is_record(root) or is_plain_object:
                self._add((name,), root)
        # The frames and arrays that the program has given, and may hold itself.
        self._given = {path: held for path, held in self._values() if contents.is_opaque(held)}

    def _add(self, path: Path, record: Any) -> None:
        self._records[path] = record
        for key, held in _fields(record).items() if len(path) < _MAX_DEPTH else ():
            if _is_record(held) and not any(held is it for it in self._records.values()):
                self._add((*path, key), held)

    def _values(self) -> Iterator[tuple[Path, Any]]:
        for path, record in self._records.items():
            yield from (((*path, key), held) for key, held in _fields(record).items())

    def fingerprints(self) -> Fingerprints:
        return {
            path: b"record" if self._records.get(path, ABSENT) is held else self._fingerprint(held)
            for path, held in self._values()
        }

    def _fingerprint(self, value: Any) -> bytes | int:
        if id(value) in self._opaque or hasattr(value, "invoke"):
            return id(value)
        try:
            return fingerprint(self._serde, value, "a field")
        except RuntimeError:
            # Another thread is changing the value.
            return b"changing"
        except Exception:
            if not isinstance(value, _CONTAINERS):
                self._opaque[id(value)] = value
            return id(value)

    def mutable_ids(self) -> set[int]:
        """The ids of the objects through which another call could change a field."""
        containers = (held for _, held in self._values() if isinstance(held, _CONTAINERS))
        return set(map(id, (*self._records.values(), *containers)))

    def is_reached_by(self, path: Path, ids: set[int]) -> bool:
        return id(self._records.get(path[:-1])) in ids or id(self.get(path)) in ids

    def get(self, path: Path) -> Any:
        record = self._records.get(path[:-1])
        return ABSENT if record is None else _fields(record).get(path[-1], ABSENT)

    def is_given_frame(self, path: Path) -> bool:
        return path in self._given and self._given[path] is self.get(path)

    def restore(self, path: Path, value: Any) -> bool:
        """Sets a field, and returns False if its record is gone. A container is filled in place."""
        record, key, old = self._records.get(path[:-1]), path[-1], self.get(path)
        if record is None:
            return False
        if type(old) is type(value) and isinstance(old, _CONTAINERS) and path not in self._records:
            fill(old, value)
        elif isinstance(record, dict):
            record.pop(key, None) if value is ABSENT else record.update({key: value})
        elif value is ABSENT:
            if old is not ABSENT:
                object.__delattr__(record, key)
        elif isinstance(record, BaseModel) and key not in vars(record):
            # The key is a private attribute or an extra field of the model.
            setattr(record, key, value)
        else:
            object.__setattr__(record, key, value)
        return True


def changed(before: Fingerprints, now: Fingerprints) -> list[Path]:
    return [path for path in before | now if before.get(path) != now.get(path)]


def is_data(path: Path, now: Fingerprints) -> bool:
    """Whether a field may be saved. A client or the like cannot be, and a credential must not be."""
    return not isinstance(now.get(path), int) and not CREDENTIAL.search(str(path[-1]))


def name_of(path: Path) -> str:
    return ".".join(map(str, path))


def _is_record(value: Any) -> bool:
    if isinstance(value, dict):
        return len(value) <= _MAX_KEYS
    is_model = isinstance(value, BaseModel | SimpleNamespace) or dataclasses.is_dataclass(type(value))
    # A model or a tool of LangChain's is a Pydantic model too, but is no data.
    return is_model and not hasattr(value, "invoke")


def _fields(record: Any) -> dict[Any, Any]:
    if isinstance(record, dict):
        return dict.copy(record)
    held = dict(getattr(record, "__dict__", {}))
    if isinstance(record, BaseModel):
        return held | (record.__pydantic_extra__ or {}) | (record.__pydantic_private__ or {})
    if dataclasses.is_dataclass(record):
        return held | {it.name: getattr(record, it.name, None) for it in dataclasses.fields(record)}
    return {name: it for name, it in held.items() if not name.startswith("_")}
