"""Encodes exceptions as JSON and rebuilds them, so that a resumed agent catches what it caught before.

This is a stored format: docs/failures.md describes it, and a sample freezes it. As with results,
nothing is imported and no constructor of the agent's is called.
"""

from __future__ import annotations

import builtins
import contextlib
import re
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from agentrun_client._base.compact_json import dumps, loads
from agentrun_client._base.errors import FAILURE_IDS, Error
from agentrun_client._codec import classes
from agentrun_client._codec.decoder import decode, round_trip
from agentrun_client._codec.encoder import DETAILED, has_later_tags

from .stand_ins import Headers, probing, stand_in

# The runtime's limit on a stored error.
MAX_BYTES = 1 << 20
_MAX_DEPTH = 8
_MAX_PARTS = 2000
_MAX_REPR = 200
# A larger array or frame becomes a stand-in, such as the `obj` of an AttributeError. It would leave no room.
_PARTS = DETAILED._replace(max_array_bytes=16 << 10)
# The attributes that are kept of an object that cannot be stored. It is an allowlist, because a request's
# headers hold credentials.
_KEPT_OF_ANY_OBJECT = ("method", "url", "real_url", "request")
_KEPT_OF_A_RESPONSE = (
    *_KEPT_OF_ANY_OBJECT,
    *("status", "status_code", "reason", "reason_phrase", "ok", "headers"),
    *("is_success", "is_error", "is_redirect", "is_client_error", "is_server_error"),
)
_KEPT_OF_A_READ_RESPONSE = (*_KEPT_OF_A_RESPONSE, "_content", "content", "text")
_SECRET = re.compile(r"auth|key|token|secret|cookie|password", re.IGNORECASE)
_VALIDATION_ERROR = "pydantic_core._pydantic_core:ValidationError"


class NotRebuilt(Exception):
    """A stored error does not fit the agent's classes as they are now."""


def store(error: BaseException) -> bytes | None:
    """The error as JSON, or None if it cannot be stored."""
    try:
        with probing():
            text = dumps(_Writer(str(error)).error(error, 0)).encode()
    except Exception:
        return None
    return text if len(text) <= MAX_BYTES else None


def rebuild(stored: Any, diverge: Callable[[str], NoReturn], *, exact: bool = True) -> BaseException:
    """Rebuilds a stored error. `diverge` is called if the agent later reads a part that was not stored.

    Unless `exact` is set, a class that is not defined gets a substitute.
    """
    try:
        with probing():
            error = _Reader(diverge).error(stored, exact=exact)
            if _text(str(error)) != stored["text"]:
                raise NotRebuilt("its message would differ")
            return error
    except Exception as fault:
        raise NotRebuilt(str(fault)) from None


def class_was_removed(stored: Any) -> bool:
    """Whether the error's class is gone from an imported module, as opposed to not being defined yet."""
    name = stored["error"][0]
    return name.partition(":")[0] in sys.modules and "<locals>" not in name and not class_is_defined(stored)


def class_is_defined(stored: Any) -> bool:
    return _error_class(stored["error"][0]) is not None


def _text(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _slots(kind: type) -> Iterator[tuple[str, Any]]:
    """Attributes outside `__dict__`: those in `__slots__`, and those of built-ins, such as `errno`."""
    for base in kind.__mro__:
        for name, slot in vars(base).items():
            if isinstance(slot, types.MemberDescriptorType) and not name.startswith("__"):
                yield name, slot


def _is_group(kind: type) -> bool:
    return issubclass(kind, getattr(builtins, "BaseExceptionGroup", ()))


class _Writer:
    def __init__(self, message: str) -> None:
        self._message = message
        self._parts = 0

    def error(self, error: BaseException, depth: int) -> dict[str, Any]:
        kind = type(error)
        stored: dict[str, Any] = {
            "error": [classes.name_of(base) for base in kind.__mro__ if issubclass(base, BaseException)],
            "text": _text(str(error)),
            "args": self.each(error.args, depth),
            "attributes": {
                name: self.part(held, depth, name)
                for name, held in vars(error).items()
                if name != FAILURE_IDS
            },
            "slots": {},
        }
        for name, slot in _slots(kind):
            with contextlib.suppress(AttributeError):
                held = slot.__get__(error)
                # OSError prints a `filename` that was set to None, but not one that was never set.
                if held is not None or slot.__objclass__.__module__ != "builtins":
                    stored["slots"][name] = self.part(held, depth, name)
        if stored["error"][0] == _VALIDATION_ERROR:
            invalid: Any = error
            stored["validation"] = self.each((invalid.title, invalid.errors(include_url=False)), depth)
        context = None if error.__suppress_context__ else error.__context__
        for name, link in (("cause", error.__cause__), ("context", context)):
            if link is not None and depth < _MAX_DEPTH:
                stored[name] = self.error(link, depth + 1)
        return stored

    def each(self, values: Any, depth: int) -> list[Any]:
        return [self.part(value, depth) for value in values]

    def part(self, value: Any, depth: int, name: str = "") -> dict[str, Any]:
        self._parts += 1
        if self._parts > _MAX_PARTS:
            raise ValueError("the error has too many parts")
        if depth < _MAX_DEPTH and isinstance(value, BaseException):
            return self.error(value, depth + 1)
        with contextlib.suppress(Error):
            text = round_trip(value, Any, "", "", None, _PARTS)[0]
            if len(text) <= _PARTS.max_array_bytes or not has_later_tags(text):
                return {"value": loads(text)}
        if depth < _MAX_DEPTH and type(value) in (list, tuple):
            return {type(value).__name__: self.each(value, depth + 1)}
        if depth < _MAX_DEPTH and type(value) is dict:
            return {"dict": [self.each(pair, depth + 1) for pair in value.items()]}
        if name in ("headers", "hdrs") and hasattr(value, "items"):
            pairs = [(str(key), str(held)) for key, held in value.items()]
            return {"headers": [pair for pair in pairs if not re.search("(?i)cookie|authorization", pair[0])]}
        return self.stand_in(value, depth)

    def stand_in(self, value: Any, depth: int) -> dict[str, Any]:
        names = [name for name in dir(value) if not name.startswith("__")]
        stored: dict[str, Any] = {"object": classes.name_of(type(value)), "names": names, "attributes": {}}
        with contextlib.suppress(Exception):
            stored["bool"] = bool(value)
        for name, show in (("str", str), ("repr", repr)):
            with contextlib.suppress(Exception):
                text = show(value)
                if text in self._message or (len(text) <= _MAX_REPR and not _SECRET.search(text)):
                    stored[name] = _text(text)
        wanted: tuple[str, ...] = _KEPT_OF_ANY_OBJECT
        if "status_code" in names or "status" in names:
            # Reading a body could block, and would take it from the agent.
            is_read = isinstance(getattr(value, "_content", None), bytes)
            wanted = _KEPT_OF_A_READ_RESPONSE if is_read else _KEPT_OF_A_RESPONSE
        for name in wanted if depth < _MAX_DEPTH else ():
            if name in names:
                with contextlib.suppress(Exception):
                    stored["attributes"][name] = self.part(getattr(value, name), depth + 1, name)
        return stored


class _Reader:
    def __init__(self, diverge: Callable[[str], NoReturn]) -> None:
        self._diverge = diverge

    def error(self, stored: Any, *, exact: bool) -> BaseException:
        """Rebuilds one error. A nested one need not be `exact`: its module may not have been imported yet."""
        kind = _error_class(stored["error"][0])
        if kind is None and exact:
            raise NotRebuilt(f"the class {stored['error'][0]} is not defined")
        error: BaseException = self.instance(kind or _substitute_class(stored), stored)
        if "cause" in stored:
            error.__cause__ = self.error(stored["cause"], exact=False)
        if "context" in stored:
            error.__context__ = self.error(stored["context"], exact=False)
        return error

    def instance(self, kind: Any, stored: Any) -> Any:
        if "validation" in stored and hasattr(kind, "from_exception_data"):
            return kind.from_exception_data(*map(self.part, stored["validation"]))
        builtin: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
        if _is_group(kind):
            # `except*` matches the classes of a group's members, so those must be exact.
            members = [self.error(member, exact=True) for member in stored["slots"]["exceptions"]["tuple"]]
            error = builtin.__new__(kind, self.part(stored["slots"]["message"]), members)
        else:
            error = (OSError if issubclass(kind, OSError) else builtin).__new__(kind)
            for name, slot in _slots(kind):
                if name in stored["slots"]:
                    slot.__set__(error, self.part(stored["slots"][name]))
        vars(BaseException)["args"].__set__(error, tuple(map(self.part, stored["args"])))
        vars(error).update(self.attributes(stored))
        return error

    def attributes(self, stored: Any) -> dict[str, Any]:
        return {name: self.part(held) for name, held in stored["attributes"].items()}

    def part(self, stored: Any) -> Any:
        if "value" in stored:
            return decode(stored["value"], Any, "a part of the error", "value")
        if "error" in stored:
            return self.error(stored, exact=False)
        if "list" in stored:
            return list(map(self.part, stored["list"]))
        if "tuple" in stored:
            return tuple(map(self.part, stored["tuple"]))
        if "dict" in stored:
            return {self.part(key): self.part(held) for key, held in stored["dict"]}
        if "headers" in stored:
            return Headers(stored["headers"])
        return stand_in(classes.defined(stored["object"]), stored, self.attributes(stored), self._diverge)


def _error_class(name: str) -> type[BaseException] | None:
    kind = classes.defined(name)
    return kind if kind and issubclass(kind, BaseException) else None


def _substitute_class(stored: Any) -> type[BaseException]:
    """A class with the stored one's name and message, under the nearest of its bases that is defined.

    Once a handler has imported the real class, `isinstance` finds that through `__class__`.
    """
    module, _, name = stored["error"][0].partition(":")
    base = next(filter(None, map(_error_class, stored["error"])), Exception)
    members = {
        "__module__": module,
        "__str__": lambda _: stored["text"],
        "__class__": property(lambda error: _error_class(stored["error"][0]) or type(error)),
    }
    return type(name.rpartition(".")[2], (base,), members)
