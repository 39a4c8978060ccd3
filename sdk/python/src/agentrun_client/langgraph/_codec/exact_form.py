"""The exact form of a graph's value: the client's own JSON, with tags for what only graphs hold.

LangGraph's serializer flattens whatever it cannot rebuild, such as a tuple, a Counter, a time zone or
a model inside a model, and says nothing. This is a stored format.
"""

import base64
import contextlib
import dataclasses
import enum
import importlib
import json
from datetime import datetime, time
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.types import Send
from pydantic import BaseModel

from agentrun_client._codec import classes
from agentrun_client._codec.classes import InvalidValue
from agentrun_client._codec.decoder import Decoder
from agentrun_client._codec.encoder import DETAILED, TAG, Encoder
from agentrun_client.langgraph._base.versions import new_send, timeout_of

from . import serializer


def write(serde: SerializerProtocol, value: Any) -> str:
    """Raises `InvalidValue`."""
    # The JSON is ASCII, so that a lone surrogate is kept.
    return json.dumps(_Writer(serde).walk(value, 0), separators=(",", ":"))


def read(serde: SerializerProtocol, text: str) -> Any:
    """Raises `InvalidValue`."""
    return _Reader(serde).walk(json.loads(text))


class _Writer(Encoder):
    def __init__(self, serde: SerializerProtocol) -> None:
        super().__init__(DETAILED._replace(max_depth=256), None)
        self.serde = serializer.without_cipher(serde)

    def text(self, text: str) -> str:
        try:
            text.encode()
        except UnicodeEncodeError:
            # JSON would join the halves of a pair.
            if json.loads(json.dumps(text)) != text:
                raise InvalidValue("has a surrogate pair that is not joined into one character") from None
        return text

    def special(self, value: Any, kind: type, depth: int) -> Any:
        if kind is Send:
            return self.tagged("send", self.items([value.node, value.arg, timeout_of(value)], depth))
        if isinstance(value, BaseException):
            try:
                _native_base(kind).__new__(kind, *value.args)
            except TypeError:
                raise InvalidValue(f"is a {kind.__name__}, which only its own library can make") from None
            # The client's own attributes on an exception are valid only within one attempt.
            own = {
                name: it
                for name, it in classes.attributes(value, ()).items()
                if not name.startswith("_agentrun")
            }
            held = self.fields(own, depth, dotted=True)
            more = {"class": classes.remember(kind), "attributes": held}
            if isinstance(value, OSError) and value.errno is not None:
                more["os"] = self.items([value.errno, value.strerror, value.filename], depth)
            return self.tagged("exception", self.items(value.args, depth), **more)
        try:
            return super().special(value, kind, depth)
        except InvalidValue as invalid:
            return self.serialized(value, invalid)

    def serialized(self, value: Any, otherwise: InvalidValue) -> Any:
        """Encodes a value that only the graph's serializer knows, such as an array, if that round-trips."""
        with contextlib.suppress(Exception):
            encoding, data = self.serde.dumps_typed(value)
            copy = serializer.read(self.serde, encoding, data)
            if _same(value, copy) and _same(
                getattr(value, "__dict__", None), getattr(copy, "__dict__", None)
            ):
                return self.tagged("serde", [encoding, base64.b64encode(data).decode()])
        raise otherwise


def _native_base(kind: type) -> Any:
    return next(base for base in kind.__mro__ if base.__module__ == "builtins")


def _same(one: Any, other: Any) -> bool:
    """Whether two values are equal and have the same types throughout.

    An object with no equality, such as a client, need only have the same type.
    """
    kind = type(one)
    if kind is not type(other) or getattr(one, "default_factory", 0) is not getattr(
        other, "default_factory", 0
    ):
        return False
    if isinstance(one, dict):
        return _same(list(one.items()), list(other.items()))
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(_same, one, other))
    if isinstance(one, BaseModel):
        parts = ("__dict__", "__pydantic_extra__", "__pydantic_private__")
        return all(_same(getattr(one, part), getattr(other, part)) for part in parts)
    if dataclasses.is_dataclass(one):
        names = {field.name for field in dataclasses.fields(one)} | getattr(one, "__dict__", {}).keys()
        return all(_same(getattr(one, name), getattr(other, name)) for name in names)
    if kind.__module__ == "numpy":
        return bool((one.dtype, one.shape, one.tobytes()) == (other.dtype, other.shape, other.tobytes()))
    if isinstance(one, datetime | time) and not _same(one.tzinfo, other.tzinfo):
        return False
    has_equality = isinstance(one, enum.Enum) or any("__eq__" in vars(base) for base in kind.__mro__[:-1])
    return not has_equality or bool(one == other)


class _Reader(Decoder):
    def __init__(self, serde: SerializerProtocol) -> None:
        super().__init__(Any)
        self.serde = serializer.without_cipher(serde)

    def untag(self, tree: dict[str, Any]) -> Any:
        tag, value = tree[TAG], tree["value"]
        if tag == "send":
            return new_send(*self.walk(value))
        if tag == "serde":
            return serializer.read(self.serde, value[0], base64.b64decode(value[1]))
        if tag == "exception":
            return self.exception(tree)
        return super().untag(tree)

    def exception(self, tree: dict[str, Any]) -> BaseException:
        self.load_module(tree["class"])
        kind: Any = classes.find(tree["class"], "exception", Any)
        native = _native_base(kind)
        arguments = self.walk(tree["value"])
        error: BaseException = native.__new__(kind, *arguments)
        with contextlib.suppress(TypeError):
            native.__init__(error, *arguments)
        error.args = tuple(arguments)
        for name, held in zip(("errno", "strerror", "filename"), self.walk(tree.get("os", [])), strict=False):
            if held is not None:
                setattr(error, name, held)
        classes.restore(error, self.walk(tree["attributes"]))
        return error

    def find(self, name: str, tag: str) -> type:
        module, _, qualname = name.partition(":")
        # LangGraph's and LangChain's classes need no allowlist: no schema has them, and no code of theirs
        # runs.
        if module.partition(".")[0] not in ("langgraph", "langchain_core"):
            serializer.check_allowed(
                self.serde, module, qualname.partition("[")[0].rpartition(".")[2], qualname
            )
        self.load_module(name)
        return super().find(name, tag)

    def load_module(self, name: str) -> None:
        """Imports an allowed class's module, as the serializer would.

        A node may import it only when it runs.
        """
        module, _, qualname = name.partition(":")
        if serializer.is_allowed(self.serde, module, qualname):
            with contextlib.suppress(ImportError):
                importlib.import_module(module)
