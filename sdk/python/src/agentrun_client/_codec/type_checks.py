"""Checks an instance's fields against their annotations.

Instances are rebuilt without validators, so this check is what notices a field whose type has changed.
"""

from __future__ import annotations

import collections
import functools
import types
import typing
from typing import Any

from . import classes

# The types that a type checker accepts for a `float` or a `complex` annotation.
_NUMBERS: dict[Any, tuple[type, ...]] = {float: (int, float), complex: (int, float, complex)}
_ITEMS = (list, tuple, set, frozenset, collections.deque)


def mismatched_fields(instance: object) -> list[str]:
    """The names of the fields whose values do not match their annotations."""
    kind: Any = type(instance)
    fields = _fields(kind)
    return [name for name, hint in fields.items() if not matches_type(getattr(instance, name, None), hint)]


@functools.lru_cache(1024)
def _fields(kind: Any) -> dict[str, Any]:
    names = kind.model_fields if classes.class_tag(kind) == "model" else classes.defaults(kind)
    return {name: hint for name, hint in classes.field_hints(kind).items() if name in names}


def matches_type(value: Any, hint: Any) -> bool:
    """Whether the value matches the hint, or that cannot be told.

    None matches all; fields are not checked.
    """
    if value is None or hint is Any or hint is type(value):
        return True
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is typing.Annotated:
        return matches_type(value, arguments[0])
    if origin is typing.Union or origin is types.UnionType:
        return any(matches_type(value, choice) for choice in arguments)
    if origin is typing.Literal:
        return any(isinstance(value, type(choice)) and value == choice for choice in arguments)
    if not isinstance(origin, type):
        return matches_type(value, getattr(hint, "__supertype__", Any))
    if hasattr(origin, "__total__"):
        # Only a TypedDict has `__total__`.
        return isinstance(value, dict)
    try:
        is_one = isinstance(value, _NUMBERS.get(origin, origin))
    except TypeError:
        return True
    if not is_one:
        return False
    if isinstance(value, dict) and len(arguments) == 2:
        return all(
            matches_type(key, arguments[0]) and matches_type(held, arguments[1])
            for key, held in value.items()
        )
    if origin is tuple and arguments and arguments[-1] is not ...:
        return len(value) == len(arguments) and all(map(matches_type, value, arguments))
    return (
        type(value) not in _ITEMS or not arguments or all(matches_type(held, arguments[0]) for held in value)
    )
