"""Whether an instance's fields hold what their annotations say.

Instances are rebuilt without validators, so this is what notices a field whose type has changed.
"""

from __future__ import annotations

import collections
import functools
import types
import typing
from typing import Any

from . import _classes

# A type checker takes each of these for the types that it is listed under.
_NUMBERS: dict[Any, tuple[type, ...]] = {float: (int, float), complex: (int, float, complex)}
_ITEMS = (list, tuple, set, frozenset, collections.deque)


def misfits(instance: object) -> list[str]:
    """The names of the fields that hold something else."""
    kind: Any = type(instance)
    fields = _fields(kind)
    return [name for name, hint in fields.items() if not fits(getattr(instance, name, None), hint)]


@functools.lru_cache(1024)
def _fields(kind: Any) -> dict[str, Any]:
    names = kind.model_fields if _classes.family(kind) == "model" else _classes.defaults(kind)
    return {name: hint for name, hint in _classes.field_hints(kind).items() if name in names}


def fits(value: Any, hint: Any) -> bool:
    """True where it cannot tell. None fits everything, and instances are not looked into."""
    if value is None or hint is Any or hint is type(value):
        return True
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is typing.Annotated:
        return fits(value, arguments[0])
    if origin is typing.Union or origin is types.UnionType:
        return any(fits(value, choice) for choice in arguments)
    if origin is typing.Literal:
        return any(isinstance(value, type(choice)) and value == choice for choice in arguments)
    if not isinstance(origin, type):
        return fits(value, getattr(hint, "__supertype__", Any))
    if hasattr(origin, "__total__"):
        # A TypedDict.
        return isinstance(value, dict)
    try:
        is_one = isinstance(value, _NUMBERS.get(origin, origin))
    except TypeError:
        return True
    if not is_one:
        return False
    if isinstance(value, dict) and len(arguments) == 2:
        return all(fits(key, arguments[0]) and fits(held, arguments[1]) for key, held in value.items())
    if origin is tuple and arguments and arguments[-1] is not ...:
        return len(value) == len(arguments) and all(map(fits, value, arguments))
    return type(value) not in _ITEMS or not arguments or all(fits(held, arguments[0]) for held in value)
