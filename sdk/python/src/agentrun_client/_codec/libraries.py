"""Finds the module that stores a value of NumPy or pandas. Each is imported when a value first needs it."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, cast

from .classes import InvalidValue, name_of

NAMES = ("numpy", "pandas")


class Parts(NamedTuple):
    """A value taken apart into values that can be stored. `fields` has at least `value`."""

    tag: str
    fields: dict[str, Any]
    # The names by which an error calls the items of `value`, such as a frame's columns.
    labels: Sequence[object] = ()


class Library(Protocol):
    """What `numpy_values` and `pandas_values` have in common."""

    # The classes whose instances can change in place, and those whose text can be part of a key.
    MUTABLE: tuple[type, ...]
    IN_KEYS: tuple[type, ...]

    def has_form(self, kind: type) -> bool:
        """Whether instances of exactly this class can be stored."""

    def split(self, value: Any, compared: bool) -> Parts:
        """With `compared`, the parts are equal for equal values, and need not be enough for `join`."""

    def join(self, tag: str, fields: dict[str, Any]) -> Any: ...

    def plain(self, value: Any) -> Any:
        """The value as Python's own types, for people."""

    def visible_data(self, value: Any) -> Any:
        """What can be compared of a value that has no stored form."""

    def buffers(self, value: Any) -> list[Any]:
        """The arrays inside a value through which a change to it reaches other values."""

    def overwrite(self, target: Any, source: Any) -> None:
        """Makes `target` equal to `source` in place, as far as that can be done."""


def _load(name: str) -> Library:
    return cast(Library, importlib.import_module(f"{__package__}.{name}_values"))


@functools.lru_cache(1024)
def of(kind: type) -> Library | None:
    """The library that defines the class or one of its bases."""
    packages = (str(base.__module__).partition(".")[0] for base in kind.__mro__)
    return next((_load(name) for name in packages if name in NAMES), None)


def has_form(kind: type) -> bool:
    library = of(kind)
    return library is not None and library.has_form(kind)


def raw_size(value: Any) -> int:
    """The size of an array that is stored as its bytes, or else 0. Other values are taken apart into such."""
    is_raw = type(value).__name__ == "ndarray" and not (value.dtype.hasobject or value.dtype.names)
    return int(value.nbytes) if is_raw else 0


def split(library: Library, value: object, *, compared: bool, plain: bool) -> Any:
    """The value's `Parts`, or its plain form."""
    if not library.has_form(type(value)):
        raise InvalidValue(
            f"is of the type {name_of(type(value)).replace(':', '.')}, which has no stored form. "
            "Convert it, or register a codec"
        )
    try:
        return library.plain(value) if plain else library.split(value, compared)
    except (InvalidValue, RecursionError):
        raise
    except Exception as error:
        raise InvalidValue(f"cannot be taken apart: {type(error).__name__}: {error!s:.300}") from None


def join(tag: str, fields: dict[str, Any]) -> Any:
    try:
        return _load(tag.partition(".")[0]).join(tag, fields)
    except ImportError as error:
        raise InvalidValue(f"is a {tag}, and needs a package that cannot be imported: {error}") from None
