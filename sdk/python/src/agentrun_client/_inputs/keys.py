"""Derives a decorated function's key and input from its arguments. Both are stored: the rules are frozen."""

from __future__ import annotations

import enum
import hashlib
import re
import string
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from agentrun_client._base.errors import UnstorableValue
from agentrun_client._base.validation import check_key
from agentrun_client._codec import classes, libraries
from agentrun_client._codec.encoder import INPUT, encode
from agentrun_client._codec.scalars import scalar_of

from .captures import Captures, captured_names


class _Formatter(string.Formatter):
    def convert_field(self, value: Any, conversion: str | None) -> Any:
        """Refuses a value whose text may differ in the next process, such as a set or an object's address."""
        if isinstance(value, enum.Enum):
            value = value.value
        kind: type = type(value)
        library = libraries.of(kind)
        is_scalar = scalar_of(kind) or (
            library and library.has_form(kind) and issubclass(kind, library.IN_KEYS)
        )
        if not (value is None or isinstance(value, str | int | float) or is_scalar):
            raise TypeError(f"a {type(value).__name__} cannot be part of a key; name one of its fields")
        return super().convert_field(value, conversion)


_formatter = _Formatter()


def string_tuple(what: str, given: Iterable[str]) -> tuple[str, ...]:
    listed = (given,) if isinstance(given, str) else tuple(given)
    if not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{what} takes strings")
    return listed


def _escape(text: str) -> str:
    """A glob that matches only this text."""
    return re.sub(r"[*?\[{},\\]", r"[\g<0>]", text)


class Template:
    """A key with placeholders for a function's parameters, such as "summary/{page.id}"."""

    def __init__(self, text: str, parameters: Collection[str], owner: str) -> None:
        self._text = text
        self._fields = [field for _, field, _, _ in _formatter.parse(check_key(text)) if field is not None]
        for field in self._fields:
            if re.split(r"[.\[]", field)[0] not in parameters:
                raise TypeError(f"the key {text!r} names {field!r}, which is no parameter of {owner}")

    def glob(self) -> str:
        parts = _formatter.parse(self._text)
        glob = "".join(_escape(text) + "*" * (field is not None) for text, field, _, _ in parts)
        return re.sub(r"\*+(?!])", "*", glob)

    def fill(self, arguments: Mapping[str, Any]) -> str:
        try:
            for field in self._fields:
                if type(arguments.get(field)) not in (str, int):
                    return check_key(_formatter.vformat(self._text, (), arguments))
            return check_key(self._text.format_map(arguments))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise ValueError(f"the key {self._text!r} cannot be made: {error}") from None


class Naming:
    """Makes the key and the input of each call of one function. Stored digests include this class's name."""

    def __init__(self, function: Callable[..., Any], template: str | None, ignore: Iterable[str]) -> None:
        self._signature = classes.signature(function)
        parameters = self._signature.parameters
        qualname = getattr(function, "__qualname__", None)
        if template is None and (qualname is None or "<lambda>" in qualname):
            raise TypeError("a function without a name needs a key")
        module = classes.module_of(function)
        self.name = str(qualname or function) if module == "__main__" else f"{module}.{qualname}"
        self._template = None if template is None else self.template(template)
        ordinary = all(
            it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD) for it in parameters.values()
        )
        self._positions = tuple(parameters) if ordinary else None
        self._ignore = string_tuple("ignore", ignore)
        self._receiver = next((name for name in list(parameters)[:1] if name in ("self", "cls")), None)
        self._rest = next((name for name, it in parameters.items() if it.kind is it.VAR_KEYWORD), None)
        for name in self._ignore:
            if name not in parameters and not self._rest and name not in captured_names(function):
                raise TypeError(f"ignore names {name!r}, which is no parameter of {self.name}")
        self.captures = Captures(function, self._ignore, in_key=template is None)

    def template(self, text: str) -> Template:
        return Template(text, self._signature.parameters, self.name)

    def globs(self) -> list[str]:
        """Globs that match every key of the function."""
        return (
            [self._template.glob()] if self._template else [_escape(self.name) + "/*" * n for n in range(3)]
        )

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if self._positions is not None and len(args) == len(self._positions) and not kwargs:
            return dict(zip(self._positions, args, strict=True))
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}") from None
        bound.apply_defaults()
        return bound.arguments

    def instance(self, arguments: dict[str, Any]) -> object:
        """A method's instance, if it is neither input nor ignored."""
        if self._receiver is None:
            return None
        receiver = arguments.get(self._receiver)
        is_left_out = not (isinstance(receiver, type) or classes.class_tag(type(receiver)))
        return receiver if is_left_out and self._receiver not in self._ignore else None

    def inputs(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments that are input."""
        if not self._ignore and self._receiver is None:
            return dict(arguments)
        inputs = {name: value for name, value in arguments.items() if name not in self._ignore}
        if self._rest in inputs and self._ignore:
            rest = inputs[self._rest].items()
            inputs[self._rest] = {name: value for name, value in rest if name not in self._ignore}
        if self._receiver in inputs:
            receiver = inputs[self._receiver]
            kind = receiver if isinstance(receiver, type) else type(receiver)
            # A dataclass or model instance is input like any argument. Of any other instance only the class
            # name is, so that a subclass gets another default key.
            if kind is receiver or not classes.class_tag(kind):
                del inputs[self._receiver]
                if self._template is None:
                    inputs[self._receiver] = kind.__name__
        return inputs

    def identify(self, arguments: dict[str, Any]) -> tuple[str, bytes, dict[str, Any]]:
        """Returns the step's key, and its input as JSON and as arguments."""
        key = self.name if self._template is None else self._template.fill(arguments)
        inputs = self.inputs(arguments)
        try:
            encoded = encode(inputs, INPUT, f"the input of the step {key!r}", "arguments")
        except UnstorableValue as error:
            raise UnstorableValue(f"{error}. Name an argument that is no input in ignore=[...]") from None
        if self._template is None:
            key = check_key(f"{key}/{hashlib.sha256(encoded).hexdigest()[:32]}" if inputs else key)
        return key, encoded, inputs
