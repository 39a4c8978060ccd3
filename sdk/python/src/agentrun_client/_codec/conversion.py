"""Converts plain JSON, from a person or another language, to the type that an annotation names.

The class comes from the agent's code and not from the data, so its constructor may run here.
"""

from __future__ import annotations

import collections
import collections.abc
import dataclasses
import datetime as dt
import types
import typing
from typing import Any

from . import classes, pydantic_models, registry
from .classes import InvalidValue, subscript
from .scalars import scalar_of

_JSON = (str, int, float, bool, list, dict)
_REBUILT = (tuple, set, frozenset, collections.deque)


def convert(value: Any, hint: Any) -> Any:
    """Converts `value` to the type `hint`, and returns `value` itself if nothing in it needs converting.

    Plain types are not checked. None matches every type, as a person may settle an effect without a value.
    """
    if hint is Any or hint is type(value) or type(value) not in _JSON:
        return value
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is type(value) and all(argument in (str, Any, object) for argument in arguments):
        return value
    if origin is typing.Annotated:
        return convert(value, arguments[0])
    if origin is typing.Union or origin is types.UnionType:
        return _convert_to_union(value, arguments)
    if not isinstance(origin, type):
        # The hint is a NewType or a type alias.
        meant = getattr(hint, "__supertype__", None) or getattr(hint, "__value__", None)
        return value if meant is None else convert(value, meant)
    try:
        return _convert_to_class(value, origin, arguments)
    except (InvalidValue, RecursionError):
        raise
    except Exception as error:
        raise InvalidValue(f"is no {origin.__qualname__}: {type(error).__name__}: {error}") from None


def _convert_to_union(value: Any, choices: tuple[Any, ...]) -> Any:
    """Converts to the first member of a union that the value is, or else that it can become."""
    converted, errors = [], []
    for choice in choices:
        try:
            result = convert(value, choice)
        except InvalidValue as invalid:
            errors.append(invalid)
            continue
        if result is not value:
            converted.append(result)
        elif _is_a(value, choice):
            return value
    if converted:
        return converted[0]
    if errors:
        raise errors[0]
    return value


def _is_a(value: Any, hint: Any) -> bool:
    origin = typing.get_origin(hint) or hint
    if origin is typing.Literal:
        return value in typing.get_args(hint)
    if not isinstance(origin, type) or origin is Any:
        return True
    if issubclass(origin, dict):
        return type(value) is dict
    try:
        return isinstance(value, origin) or (origin is float and type(value) is int)
    except TypeError:
        return True


def _convert_to_class(value: Any, kind: Any, arguments: tuple[Any, ...]) -> Any:
    # Outputs and other plain JSON spell non-finite floats as these strings.
    if kind is float and value in ("nan", "inf", "-inf"):
        return float(value)
    if kind in _JSON and not arguments:
        return value
    if codec := registry.by_type.get(kind):
        return codec.read(value)
    if class_tag := classes.class_tag(kind):
        return _instance(value, kind, class_tag, arguments)
    if kind is dt.timedelta and type(value) in (int, float):
        return dt.timedelta(seconds=value)
    if scalar := scalar_of(kind):
        return scalar.read(str(value) if type(value) in (int, float) else value)
    if type(value) is list and issubclass(kind, collections.abc.Iterable) and not issubclass(kind, dict):
        fixed = kind is tuple and arguments and arguments[-1] is not ...
        if fixed and len(arguments) != len(value):
            raise InvalidValue(f"has {len(value)} items, not {len(arguments)}")
        hints = arguments if fixed else (arguments[:1] or (Any,)) * len(value)
        items = [_part(held, hints[index], index) for index, held in enumerate(value)]
        if kind in _REBUILT:
            return kind(items)
        return value if _same(items, value) else items
    if type(value) is dict and issubclass(kind, collections.abc.Mapping):
        key_hint, value_hint = arguments if len(arguments) == 2 else (Any, Any)
        # A TypedDict has a hint for each key.
        named = classes.hints(kind) if hasattr(kind, "__total__") else {}
        result = {
            _key(key, key_hint): _part(held, named.get(key, value_hint), key) for key, held in value.items()
        }
        return value if _same(result, value) and _same(result.values(), value.values()) else result
    return value


def _same(new: collections.abc.Collection[Any], old: collections.abc.Collection[Any]) -> bool:
    return len(new) == len(old) and all(one is other for one, other in zip(new, old, strict=True))


def _key(key: Any, hint: Any) -> Any:
    return hint(key) if hint in (int, float) and type(key) is str else _part(key, hint, key)


def _part(value: Any, hint: Any, key: object, *, dotted: bool = False) -> Any:
    try:
        return convert(value, hint)
    except InvalidValue as invalid:
        raise invalid.at(f".{key}" if dotted else subscript(key)) from None


def _instance(value: Any, kind: Any, class_tag: str, arguments: tuple[Any, ...]) -> Any:
    if class_tag == "enum":
        return kind(value)
    if class_tag == "model":
        return pydantic_models.validate(kind, value)
    if class_tag == "namedtuple" and type(value) is list:
        value = dict(zip(kind._fields[: len(value)], value, strict=True))
    if type(value) is not dict:
        raise InvalidValue(f"is a {type(value).__name__}, and a {classes.name_of(kind)} needs an object")
    hints = classes.hints(kind)
    variables = dict(zip(getattr(kind, "__parameters__", ()), arguments, strict=False))
    fields = {
        name: _part(held, _bound(hints.get(name, Any), variables), name, dotted=True)
        for name, held in value.items()
    }
    if class_tag == "dataclass":
        # Computed fields are dropped: a run's outputs include them, and may be another run's input.
        for field in dataclasses.fields(kind):
            if not field.init:
                fields.pop(field.name, None)
    return kind(**fields)


def _bound(hint: Any, variables: dict[Any, Any]) -> Any:
    """The hint of a generic class's field, with the class's arguments put in."""
    if isinstance(hint, typing.TypeVar):
        return variables.get(hint, Any)
    free = getattr(hint, "__parameters__", ()) if typing.get_origin(hint) else ()
    return hint[tuple(variables.get(variable, Any) for variable in free)] if free else hint
