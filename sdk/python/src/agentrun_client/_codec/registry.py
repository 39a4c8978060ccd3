"""The codecs that an agent has registered for its own types."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from . import libraries
from .classes import InvalidValue, name_of
from .scalars import scalar_of

T = TypeVar("T")

CODEC = "codec"
# The names of the client's own codecs begin with this.
OWN_PREFIX = "agentrun.dev/"
_NAME = re.compile(r"[\w./:-]{1,100}", re.ASCII)


class Codec(NamedTuple):
    kind: type
    name: str
    encode: Callable[[Any], object]
    decode: Callable[[Any], object]
    plain: Callable[[Any], object]

    def write(self, value: object, *, plain: bool) -> object:
        written = self._call(self.plain if plain else self.encode, value, "cannot be encoded")
        if type(written) is self.kind:
            raise InvalidValue(f"has the codec {self.name!r}, which must return a value of another type")
        return written

    def read(self, stored: object) -> Any:
        value = self._call(self.decode, stored, "cannot be decoded")
        if type(value) is not self.kind:
            raise InvalidValue(
                f"is a {name_of(self.kind)}, but the codec {self.name!r} gave a {name_of(type(value))}"
            )
        return value

    def _call(self, function: Callable[[Any], object], given: object, failure: str) -> object:
        try:
            return function(given)
        except Exception as error:
            raise InvalidValue(
                f"{failure}: the codec {self.name!r} raised {type(error).__name__}: {error!s:.300}"
            ) from None


by_type: dict[type, Codec] = {}
_by_name: dict[str, Codec] = {}


def register_codec(
    kind: type[T],
    name: str,
    *,
    encode: Callable[[T], object],
    decode: Callable[[Any], T],
    plain: Callable[[T], object] | None = None,
) -> None:
    """Lets instances of `kind`, but not of its subclasses, be results, arguments and states.

    `encode` returns any value that can be stored, and `decode` makes the instance from that. `name` is stored
    in place of the class, so it must never change. `plain` gives what people see in outputs, subjects and
    details, if that is not what `encode` returns.
    """
    if not isinstance(kind, type):
        raise TypeError(f"a codec is for a class, not for {kind!r:.60}")
    if kind.__module__ in ("builtins", "collections") or scalar_of(kind) or libraries.has_form(kind):
        raise TypeError(f"{name_of(kind)} is a built-in type or has a stored form, and cannot have a codec")
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise ValueError(f"a codec's name is 1 to 100 letters, digits and any of _./:-, not {name!r:.120}")
    if not (callable(encode) and callable(decode) and (plain is None or callable(plain))):
        raise TypeError(f"encode, decode and plain of the codec {name!r} must be functions")
    # Classes are compared by name, as a module that is loaded twice defines its classes twice.
    if name in _by_name and name_of(_by_name[name].kind) != name_of(kind):
        raise ValueError(f"the codec {name!r} is already registered for {name_of(_by_name[name].kind)}")
    if kind in by_type and by_type[kind].name != name:
        raise ValueError(f"{name_of(kind)} already has the codec {by_type[kind].name!r}")
    by_type[kind] = _by_name[name] = Codec(kind, name, encode, decode, plain or encode)


def agent_has_codecs() -> bool:
    return any(not name.startswith(OWN_PREFIX) for name in _by_name)


def nearest(kind: type) -> Codec | None:
    """The codec of the class, or else of its nearest base that has one."""
    return next((by_type[base] for base in kind.__mro__ if base in by_type), None) if by_type else None


def named(name: str) -> Codec:
    if name not in _by_name:
        raise InvalidValue(
            f"was stored by the codec {name!r:.120}, which is not registered. Call register_codec before "
            "the value is read, and outside any step"
        )
    return _by_name[name]
