"""The agent's own classes: naming them, finding them again, and building their instances.

A stored name is data from a bucket. It is only ever looked up among the classes that the process
has already defined, and instances are filled in without their constructors.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import inspect
import sys
import typing
import weakref
from collections.abc import Callable, Collection, Iterator
from typing import Any

# The class last stored under each name, which tells apart local classes of one name.
_by_name: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
_EXTENSIBLE = (str, int, float, bytes, list, tuple, dict, set, frozenset)


class InvalidValue(Exception):
    """Why a value cannot be encoded or decoded. `path` grows, innermost first, as the error propagates."""

    def __init__(self, why: str) -> None:
        super().__init__(why)
        self.path: list[str] = []

    def at(self, place: str) -> InvalidValue:
        self.path.append(place)
        return self

    def explain(self, root: str) -> str:
        path = self.path[::-1]
        shown = "".join(path if len(path) <= 12 else [*path[:8], "...", *path[-3:]])
        return f"{root}{shown} {self}".lstrip(". ").encode(errors="backslashreplace").decode()


def unknown_tag(tag: object) -> InvalidValue:
    return InvalidValue(f"has the tag {tag!r:.40}, which this version of agentrun-client does not know")


def subscript(key: object) -> str:
    return f"[{key!r:.60}]"


def class_tag(kind: type) -> str | None:
    """The tag under which a class's instances are stored: enum, namedtuple, dataclass, model or None."""
    if issubclass(kind, enum.Enum):
        return "enum"
    if issubclass(kind, tuple):
        return "namedtuple" if hasattr(kind, "_fields") else None
    # A class with a finalizer is refused, as that would run on data from the bucket.
    if hasattr(kind, "__del__"):
        return None
    if dataclasses.is_dataclass(kind):
        return "dataclass"
    base = getattr(sys.modules.get("pydantic.main"), "BaseModel", None)
    return "model" if base and base in kind.__mro__ and hasattr(kind, "model_fields") else None


def builtin_base(kind: type) -> Any:
    """The built-in type that a class extends, if that and `__dict__` are all that its instances hold."""
    base = next((it for it in kind.__mro__ if it in _EXTENSIBLE), None)
    if base is None or base is kind or hasattr(kind, "__del__") or class_tag(kind):
        return None
    added = [it for it in kind.__mro__ if it not in base.__mro__]
    # Slots and classes that are written in C hold state elsewhere.
    hidden = any(
        vars(it).get("__slots__") or inspect.isbuiltin(vars(it).get("__new__")) or it.__module__ == "builtins"
        for it in added
    )
    is_native = issubclass(kind, (collections.OrderedDict, collections.defaultdict))
    return None if hidden or is_native else base


def module_of(thing: Any) -> str:
    """The module of a class or function. `__mp_main__`, from multiprocessing, counts as `__main__`."""
    module = str(getattr(thing, "__module__", ""))
    return "__main__" if module == "__mp_main__" else module


def name_of(kind: type) -> str:
    return f"{module_of(kind)}:{kind.__qualname__}"


def remember(kind: type) -> str:
    name = name_of(kind)
    _by_name[name] = kind
    return name


def find(name: str, tag: str, hint: object) -> type:
    """The class with a stored name. A class that `hint` mentions is found even if it has changed modules."""
    found = _by_name.get(name) or _in_module(name) or _in_hint(name, hint) or _search_all_classes(name)
    if found is None and "[" in name:
        generic = find(name.partition("[")[0], tag, hint)
        return specialised(generic, name) or generic
    if found is None:
        raise InvalidValue(
            f"is a {name}, and no such class is defined. If it was renamed, keep the old name as an alias; "
            "if its module is imported late, import it before the step is called"
        )
    if tag not in (_tag_of(found), class_tag(found)):
        raise InvalidValue(f"is a {name}, which was stored as a {tag} and is not one now")
    return found


def _tag_of(kind: type) -> str | None:
    """The tag of a class for which `class_tag` has none: exception, subclass or None."""
    if issubclass(kind, BaseException):
        return None if hasattr(kind, "__del__") else "exception"
    return "subclass" if builtin_base(kind) else None


def _in_module(name: str) -> type | None:
    module, _, qualname = name.partition(":")
    found: object = sys.modules.get(module)
    for part in qualname.split("."):
        # This avoids getattr: a module's __getattr__ may import, and a lazy module loads on any access.
        try:
            found = object.__getattribute__(found, "__dict__").get(part)
        except AttributeError:
            return None
    return found if issubclass(type(found), type) else None  # type: ignore[return-value]


def defined(name: str) -> type | None:
    """The class with a stored name, whatever its tag, if the process has defined it."""
    return _search_all_classes(name) if "<locals>" in name else _in_module(name)


def _in_hint(name: str, hint: object) -> type | None:
    qualname = name.partition(":")[2]
    matches = {kind for kind in _mentioned(hint, set()) if kind.__qualname__ == qualname}
    return matches.pop() if len(matches) == 1 else None


def _mentioned(hint: object, visited: set[type]) -> Iterator[type]:
    for argument in typing.get_args(hint):
        yield from _mentioned(argument, visited)
    kind = typing.get_origin(hint) or hint
    if isinstance(kind, type) and kind not in visited and class_tag(kind):
        visited.add(kind)
        yield kind
        for field in field_hints(kind).values():
            yield from _mentioned(field, visited)


def _every_class() -> Iterator[type]:
    visited, queue = set(), [object]
    for parent in queue:
        for kind in type.__subclasses__(parent):
            if id(kind) not in visited:
                visited.add(id(kind))
                queue.append(kind)
                yield kind


def _search_all_classes(name: str) -> type | None:
    """Finds a class that was defined inside a function, or made by one."""
    qualname, found = name.partition(":")[2], None
    for kind in _every_class():
        if kind.__qualname__ == qualname and name_of(kind) == name:
            found = _by_name[name] = kind
    return found


def specialised(generic: type, name: str) -> type | None:
    """The generic model with the arguments that `name` has in brackets, if they can be found."""
    from . import generics

    def named(text: str) -> type | None:
        for module in ("builtins", module_of(generic), "__main__"):
            if found := _in_module(f"{module}:{text}"):
                return found
        spellings = (
            (it, it.__name__, it.__qualname__, f"{module_of(it)}.{it.__qualname__}") for it in _every_class()
        )
        matches = [kind for kind, *names in spellings if text in names]
        return matches[0] if len(matches) == 1 else None

    if made := generics.specialised(generic, name, named):
        _by_name[name] = made
    return made


# Python 3.14 evaluates annotations when they are read. This format lets unknown names pass.
_LAZY = sys.version_info >= (3, 14)
_FORWARDREF: Any = 3


def signature(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function, **({"annotation_format": _FORWARDREF} if _LAZY else {}))


def hints(owner: Any) -> dict[str, Any]:
    """The resolved annotations of a function or class, without those that cannot be resolved."""
    try:
        return typing.get_type_hints(owner)
    except Exception:
        pass
    resolved = {}
    for source in reversed(owner.__mro__) if isinstance(owner, type) else [inspect.unwrap(owner)]:
        scope = getattr(source, "__globals__", None) or getattr(
            sys.modules.get(module_of(source)), "__dict__", {}
        )
        try:
            annotations = inspect.get_annotations(source, **({"format": _FORWARDREF} if _LAZY else {}))
        except Exception:
            continue
        for name, annotation in annotations.items():
            try:
                resolved[name] = typing.get_type_hints(
                    type("_", (), {"__annotations__": {"_": annotation}}), scope, scope
                )["_"]
            except Exception:
                continue
    return resolved


def field_hints(kind: Any) -> dict[str, Any]:
    if class_tag(kind) == "model":
        return {name: field.annotation for name, field in kind.model_fields.items()}
    return hints(kind)


def attributes(value: object, fields: Collection[str]) -> dict[str, Any]:
    """An instance's attributes besides its fields, as set by `__post_init__`, without cached properties."""
    return {
        name: held
        for name, held in getattr(value, "__dict__", {}).items()
        if name not in fields
        and not name.startswith("__")
        and not isinstance(getattr(type(value), name, None), functools.cached_property)
    }


def defaults(kind: Any) -> dict[str, Callable[[], Any] | None]:
    """The default factory of each field of a dataclass or named tuple, or None for a required field."""
    if issubclass(kind, tuple):
        given = getattr(kind, "_field_defaults", {})
        return {name: _constant(given[name]) if name in given else None for name in kind._fields}
    return {field.name: _default(field) for field in dataclasses.fields(kind)}


def _default(field: dataclasses.Field[Any]) -> Callable[[], Any] | None:
    if field.default is dataclasses.MISSING:
        return None if field.default_factory is dataclasses.MISSING else field.default_factory
    if name_of(type(field.default)) == "pydantic.fields:FieldInfo":
        info = field.default
        return None if info.is_required() else functools.partial(info.get_default, call_default_factory=True)
    return _constant(field.default)


def _constant(value: object) -> Callable[[], Any]:
    return lambda: value


def fill_defaults(
    kind: type, stored: dict[str, Any], fields: dict[str, Callable[[], Any] | None]
) -> dict[str, Any]:
    """The stored fields in the class's order, with defaults for those that it has gained."""
    for name in stored:
        if name not in fields:
            raise InvalidValue(f"has the field {name!r}, which {name_of(kind)} does not have")
    filled = {}
    for name, default in fields.items():
        if name in stored:
            filled[name] = stored[name]
        elif default:
            filled[name] = default()
        else:
            raise InvalidValue(f"lacks the field {name!r}, for which {name_of(kind)} has no default")
    return filled


def restore(instance: object, held: dict[str, Any]) -> None:
    """Sets attributes that are no fields, without running a property's setter."""
    for name, value in held.items():
        if name.startswith("__") or callable(getattr(type(instance), name, None)):
            raise InvalidValue(f"has the attribute {name!r}, which {name_of(type(instance))} cannot take")
        vars(instance)[name] = value
