"""Finds the data in an agent's context (Pydantic AI's `deps`), and records and repeats changes to it.

Data is whatever built-in collections, dataclasses, models and the program's own objects hold. Each of those
containers is known by its path from the context. The inside of any other object, such as a client, is not.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import re
import sys
from collections.abc import Collection, Hashable
from types import CellType, SimpleNamespace
from typing import Any

from agentrun_client._base.errors import UnstorableValue
from agentrun_client._codec import classes
from agentrun_client._codec.decoder import round_trip
from agentrun_client._codec.encoder import INPUT, encode
from agentrun_client._inputs.captures import capture_of

from .digests import digest

Path = tuple[Any, ...]

_SCALARS = (str, int, float, bytes, type(None))
_SEQUENCES = (list, collections.deque, bytearray, tuple)
# Their agents, models and messages are dataclasses too.
FRAMEWORKS = ("agents", "pydantic_ai", "pydantic_graph")
_ABSENT: Any = object()
# The endings of credentials' names, in snake case. docs/agent-frameworks.md lists them.
_CREDENTIAL = re.compile(
    r"(^_*token|secrets?|password|passwd|authorization|credentials?|(api|access|secret|private)_?key"
    r"|(access|api|auth|bearer|bot|id|refresh|session)_?token)$"
)
# How well-known credentials begin, which gives away one with a name such as `github_token`.
_CREDENTIAL_TEXT = re.compile(r"Bearer |eyJ|sk[-_]|gh[opsu]_|github_pat_|glpat-|xox[a-z]-|hf_")
_CLIENT = re.compile(r"(Client|Session|Connection|Pool|Engine|[Ll]ock)$")
_ID = re.compile(r"(^|[_.])(id|number)$")
_MAX_MARKS = 200


def package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def is_own(module: str) -> bool:
    """Whether the module is the program's, and not a library's."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module.partition(".")[0] not in sys.stdlib_module_names and "-packages" not in file


@functools.lru_cache(maxsize=1024)
def _is_record(kind: type, own_package: str) -> bool:
    """Whether the attributes of the class's instances are data."""
    tag, package = classes.class_tag(kind), package_of(kind)
    if package in FRAMEWORKS or tag == "enum" or issubclass(kind, (*_SCALARS, type)):
        return False
    return bool(tag) or kind is SimpleNamespace or package == own_package or is_own(kind.__module__)


def is_data(value: object, own_package: str) -> bool:
    """Whether the value has data that may change in place."""
    kind: type = type(value)
    return kind.__hash__ is None or isinstance(value, tuple) or _is_record(kind, own_package)


def _attributes(record: Any) -> dict[str, Any]:
    found = dict(getattr(record, "__dict__", {}))
    if classes.class_tag(type(record)) == "model":
        return found | (record.__pydantic_extra__ or {}) | (record.__pydantic_private__ or {})
    slots = [getattr(base, "__slots__", ()) for base in type(record).__mro__]
    names = [name for it in slots for name in ([it] if isinstance(it, str) else it) if name[:2] != "__"]
    return found | {name: getattr(record, name) for name in names if hasattr(record, name)}


def _input_of(value: object) -> bytes | None:
    """The value as a step's input, or None if it cannot be one."""
    try:
        return None if package_of(type(value)) in FRAMEWORKS else encode(value, INPUT, "", "")
    except UnstorableValue:
        return None


def is_storable(value: object) -> bool:
    try:
        round_trip(value, Any, "", "", None)
    except UnstorableValue:
        return False
    return True


def _is_credential(key: object, value: object) -> bool:
    if not isinstance(key, str) or value is _ABSENT or isinstance(value, int | float | None):
        return False
    name = re.sub(r"\W", "_", key.rpartition(".")[2].lower())
    if name.endswith(("token", "key")) and isinstance(value, str) and _CREDENTIAL_TEXT.match(value):
        return True
    # "paid_token" is no "id_token".
    return bool(_CREDENTIAL.search(name)) and not re.search(r"[a-z]id_?token$", name)


def _is_client(value: object) -> bool:
    return any(_CLIENT.search(base.__name__) for base in type(value).__mro__)


@dataclasses.dataclass
class Reach:
    """The names that some tools' code mentions, and those of them that it tests, as in `if not x.name`."""

    named: set[str] = dataclasses.field(default_factory=set)
    tested: set[str] = dataclasses.field(default_factory=set)


@dataclasses.dataclass
class _Container:
    value: Any
    path: Path
    # What it held: by key or attribute name, or for a sequence or set, by position.
    parts: dict[Any, Any]

    @property
    def is_keyed(self) -> bool:
        return not isinstance(self.value, (*_SEQUENCES, set))


class ContextData:
    """The data of a context at one moment, or of the object `name` that a tool holds."""

    def __init__(self, context: object, name: str = "") -> None:
        self._context, self._name = context, name
        package = package_of(type(context))
        # The program may be an installed package. If its context is a dataclass, that tells which.
        # So does an ordinary object that a tool holds.
        is_held = name and isinstance(context, Hashable) and package not in sys.stdlib_module_names
        self._own_package = package if is_held or classes.class_tag(type(context)) else "__main__"
        self._containers: dict[int, _Container] = {}
        # The content of values that change in place but are no containers of ours, such as data frames.
        self._contents: dict[int, bytes | None] = {}
        queue: list[tuple[Any, Path]] = [(context, ())]
        for value, path in queue:
            if isinstance(value, _SCALARS) or id(value) in self._containers:
                continue
            if (parts := self._parts(value)) is not None:
                self._containers[id(value)] = _Container(value, path, parts)
                if not isinstance(value, set):
                    held = (it for it in parts.items() if not isinstance(it[1], _SCALARS))
                    queue += [(part, (*path, key)) for key, part in held if not _is_credential(key, part)]
            elif type(value).__hash__ is None:
                self._contents[id(value)] = _input_of(value)

    @property
    def containers(self) -> dict[int, object]:
        return {number: it.value for number, it in self._containers.items()}

    def _name_of(self, path: Path) -> str:
        keys = (f".{key}" if isinstance(key, str) else f"[{key!r}]" for key in path if key != "")
        return "".join([self._name or "context", *keys])

    def _parts(self, value: Any) -> dict[Any, Any] | None:
        if isinstance(value, CellType):
            return {} if value == CellType() else {"": value.cell_contents}
        if isinstance(value, dict):
            return dict(value)
        if isinstance(value, (*_SEQUENCES, set)):
            return dict(enumerate(list(value)))
        kind: type = type(value)
        if _is_record(kind, self._own_package):
            return _attributes(value)
        if value is self._context and hasattr(value, "__dict__") and _input_of(value) is None:
            # It may be a client, whose private attributes describe this process's connections.
            return {name: it for name, it in vars(value).items() if not name.startswith("_")}
        return None

    def digest(self) -> str:
        """Leaves out clients and credentials, and None, which may stand for one that is yet to be made."""
        if id(self._context) not in self._containers:
            return digest(_input_of(self._context) or b"")
        found = []
        for container in self._containers.values():
            for key, part in container.parts.items():
                if part is None or id(part) in self._containers or _is_credential(key, part):
                    continue
                path = container.path if isinstance(container.value, set) else (*container.path, key)
                if (content := _input_of(part)) is not None:
                    found.append((_input_of(path) or b"") + content)
        return digest(*sorted(found))

    def marks(self, without: Collection[int] = ()) -> dict[str, dict[str, str]]:
        """Digests of the first parts by their places. `names` has those that seem to say whose data it is.

        The `others` may also differ between attempts by chance, as a time, a path or a counter does.
        """
        found: dict[str, dict[str, str]] = {"names": {}, "others": {}}
        containers = (it for number, it in self._containers.items() if number not in without)
        for container in itertools.islice(containers, _MAX_MARKS):
            is_set = isinstance(container.value, set)
            for key, part in {"": container.value}.items() if is_set else container.parts.items():
                if sum(map(len, found.values())) >= _MAX_MARKS:
                    return found
                if (id(part) in self._containers and not is_set) or _is_credential(key, part):
                    continue
                if part is not None and (content := _input_of(part)) is not None:
                    is_name = isinstance(key, str) and (
                        _ID.search(key) if type(part) is int else type(part) is str and capture_of(part).label
                    )
                    place = digest(_input_of((*container.path, key)) or b"")[:8]
                    found["names" if is_name else "others"][place] = digest(content)[:8]
        return found

    def _is_same(self, before: Any, now: Any) -> bool:
        if before is now:
            return id(now) not in self._contents or self._contents[id(now)] == _input_of(now)
        return isinstance(now, _SCALARS) and type(before) is type(now) and before == now

    def _stored(self, part: Any) -> Any:
        """A container that has only moved is stored as its path, as other code may hold the same object."""
        known = self._containers.get(id(part))
        return {"at": list(known.path)} if known else [part]

    def changes(self, reach: Reach, without: Collection[int]) -> dict[str, list[Any]]:
        """What tools have changed since, outside the containers `without`. `lost` names the unstorable."""
        found: dict[str, list[Any]] = {"changes": [], "lost": []}
        if not self._is_same(self._context, self._context):
            found["lost"].append(self._name_of(()))
        for container in (self._containers[it] for it in self.within(reach) if it not in without):
            before, now = container.parts, self._parts(container.value) or {}
            if container.is_keyed:
                self._add_keyed_changes(container, now, reach, found)
                continue
            kept = next(
                (at for at, part in before.items() if not self._is_same(part, now.get(at, _ABSENT))),
                len(before),
            )
            if kept == len(before) == len(now):
                continue
            kept = 0 if isinstance(container.value, set) else kept
            added = [self._stored(part) for part in list(now.values())[kept:]]
            change = {"in": list(container.path), "size": len(before), "kept": kept, "added": added}
            if is_storable(change) and not isinstance(container.value, tuple):
                found["changes"].append(change)
            else:
                found["lost"].append(self._name_of(container.path))
        return {name: entries for name, entries in found.items() if entries}

    def within(self, reach: Reach) -> list[int]:
        """The ids of the containers that the tools may change."""
        return [at for at, it in self._containers.items() if not it.path or self._is_in(reach, it.path[0])]

    def _is_in(self, reach: Reach, attribute: object) -> bool:
        """Whether tools may change this attribute of a held object. Other tasks may be changing the rest."""
        is_object = self._name and not isinstance(self._context, (dict, set, CellType, *_SEQUENCES))
        return not is_object or not reach.named.isdisjoint(
            [attribute, "setattr", "getattr", "vars", "__dict__"]
        )

    def _add_keyed_changes(
        self, container: _Container, now: dict[Any, Any], reach: Reach, found: dict[str, list[Any]]
    ) -> None:
        for key in container.parts | now:
            before, part = container.parts.get(key, _ABSENT), now.get(key, _ABSENT)
            if self._is_same(before, part) or not (container.path or self._is_in(reach, key)):
                continue
            change = {"in": list(container.path), "key": key}
            change |= {} if part is _ABSENT else {"to": self._stored(part)}
            name = self._name.rpartition(".")[2] if key == "" else key
            is_lazy = name in reach.tested or isinstance(
                getattr(type(container.value), str(key), None), functools.cached_property
            )
            if not _is_credential(name, part) and is_storable(change):
                found["changes"].append(change)
            # A client that is made whenever it is missing will be made again.
            elif not (is_lazy and _is_client(part) and (before is None or before is _ABSENT)):
                found["lost"].append(self._name_of((*container.path, key)))

    def apply(self, changes: list[Any], without: Collection[int]) -> list[str]:
        """Repeats the `changes` of `changes()`, and returns the names of the places where they do not fit."""
        by_path = {container.path: container for container in self._containers.values()}

        def loaded(stored: Any) -> Any:
            return by_path[tuple(stored["at"])].value if isinstance(stored, dict) else stored[0]

        misfits = []
        for change in changes:
            try:
                container = by_path[tuple(change["in"])]
                if id(container.value) in without:
                    continue
                if "key" in change and container.is_keyed:
                    _assign(
                        container.value, change["key"], loaded(change["to"]) if "to" in change else _ABSENT
                    )
                elif not container.is_keyed and change["size"] == len(container.parts):
                    _splice(container.value, change["kept"], [loaded(it) for it in change["added"]])
                else:
                    misfits.append(self._name_of(change["in"]))
            except (KeyError, AttributeError):
                misfits.append(self._name_of(change["in"]))
        return misfits


def _assign(container: Any, key: Any, value: Any) -> None:
    if isinstance(container, CellType):
        container.cell_contents = None if value is _ABSENT else value
    elif isinstance(container, dict):
        container.pop(key, None) if value is _ABSENT else container.__setitem__(key, value)
    elif value is _ABSENT:
        delattr(container, key)
    elif classes.class_tag(type(container)) != "model":
        object.__setattr__(container, key, value)
    elif key in vars(container):
        vars(container)[key] = value
        container.model_fields_set.add(key)
    else:
        setattr(container, key, value)


def _splice(container: Any, kept: int, added: list[Any]) -> None:
    while len(container) > kept:
        container.pop()
    container.update(added) if isinstance(container, set) else container.extend(added)
