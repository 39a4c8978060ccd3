"""Python values as JSON. This is a stored format: docs/python.md describes it, and a sample freezes it."""

from __future__ import annotations

import collections
import dataclasses
import enum
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from . import _classes, _fitting, _models, _sharing, _zones
from ._classes import Misfit, item
from ._errors import UnstorableValue
from ._json import Repeating, in_order, sorted_by_key
from ._scalars import scalar_of

TAG = "$py"
COLLECTIONS: dict[type, str] = {
    tuple: "tuple",
    set: "set",
    frozenset: "frozenset",
    collections.deque: "deque",
}
MAPPINGS: dict[type, str] = {
    dict: "dict",
    collections.OrderedDict: "ordereddict",
    collections.Counter: "counter",
    collections.defaultdict: "defaultdict",
}
FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float, str)}
# Python can be set to refuse integers of over 640 digits in text.
_MOST_BITS = 2048
_NOT_SUBCLASSES = {dict, list, int, float}
# Nothing is lost when these become their base: LangChain's `message.text`, and NumPy's text and numbers.
_ONLY_WRAPPERS = ("langchain_core", "numpy")
# Wraps a whole value that its annotation would otherwise convert, or that has shared parts.
EXACT = "exact"
_write_state = Repeating()


class Form(NamedTuple):
    """What a value is encoded for."""

    largest: int
    deepest: int = 128
    # It is only compared, so equal values must give equal JSON in every process.
    compared: bool = False
    # People and other programs read it, and it never comes back: no tags.
    plain: bool = False
    # It does come back, with no tags, so a number must not turn into text.
    only_json_numbers: bool = False
    # Also keeps subclasses of built-in types, every time zone, and which fields belie their annotations.
    detailed: bool = False


# The largest body, less room for a call's other fields.
STORED = Form((300 << 20) - (1 << 16))
DETAILED = STORED._replace(detailed=True)
INPUT = Form(8 << 20, compared=True)
SUBJECT = Form(1 << 20, compared=True, plain=True)
OUTPUTS = Form(64 << 10, 32, plain=True)


def encode(value: object, form: Form, owner: str, root: str, local_to: str | None = None) -> bytes:
    """`owner` and `root` name the step and the value in an error. Classes defined inside the function
    `local_to` are refused, as they do not exist when it is replayed."""
    try:
        tree = _tree(value, form, local_to)
        text = (sorted_by_key if form.compared else in_order)(tree).encode()
        if len(text) > form.largest:
            raise _too_large(tree, len(text), form.largest)
        return text
    except Misfit as misfit:
        raise UnstorableValue(f"{owner} cannot be stored: {misfit.explain(root)}") from None


def state_parts(state: object) -> tuple[list[bytes], Any]:
    """A state's JSON in parts, and a tree equal to what parsing that would give. Raises `Misfit`."""
    encoder = Encoder(DETAILED, None, finds_shared=True)
    tree = encoder.walk(state, 0)
    if encoder.has_shared:
        tree = {TAG: EXACT, _sharing.FIELD: _sharing.places(tree), "value": tree}
    parts = _write_state(tree)
    if (size := sum(map(len, parts))) > STORED.largest:
        raise _too_large(tree, size, STORED.largest)
    return parts, tree


def _tree(value: object, form: Form, local_to: str | None) -> Any:
    return value if _is_flat(value) else Encoder(form, local_to).walk(value, 0)


def _is_flat(value: Any) -> bool:
    """Whether it is JSON at a glance, as most inputs and many results are."""
    if type(value) is not dict:
        return type(value) is str and value.isascii()
    for name, held in value.items():
        kind = type(held)
        simple = held.isascii() if kind is str else kind is int and held.bit_length() <= _MOST_BITS
        if not (simple and type(name) is str and name.isascii() and name != TAG):
            return False
    return True


def _too_large(tree: Any, size: int, limit: int) -> Misfit:
    """Points at the innermost part that holds most of the bytes."""
    path = []
    while tree and isinstance(tree, dict | list):
        parts = tree.items() if isinstance(tree, dict) else enumerate(tree)
        key = next((key for key, part in parts if len(in_order(part)) > size / 2), None)
        if key is None:
            break
        if not (isinstance(tree, dict) and TAG in tree):
            path.append(item(key))
        tree = tree[key]
    misfit = Misfit(f"is too large: the whole has {size:,} bytes, and the limit is {limit:,}")
    misfit.path = path[::-1]
    return misfit


class Encoder:
    """`depth` counts the JSON arrays and objects around a value, as the runtime does."""

    def __init__(self, form: Form, local_to: str | None, *, finds_shared: bool = False) -> None:
        self.form = form
        self.local_to = local_to
        self.open: set[int] = set()
        self.wrapper = 0 if form.plain else 1
        # By id, the first tree of each object that can change, and the object, which keeps its id taken.
        self.trees: dict[int, tuple[Any, object]] | None = {} if finds_shared else None
        self.has_shared = False

    def walk(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is str:
            return value if value.isascii() else self.text(value)
        if (
            value is None
            or kind is bool
            or (kind is int and value.bit_length() <= _MOST_BITS)
            or (kind is float and math.isfinite(value))
        ):
            return value
        if (
            kind not in _NOT_SUBCLASSES
            and isinstance(value, str | int | float)
            and not isinstance(value, enum.Enum)
            and (not self.form.detailed or kind.__module__.partition(".")[0] in _ONLY_WRAPPERS)
        ):
            return self.walk(base_value(value), depth)
        identity = id(value)
        if identity in self.open:
            raise Misfit("contains itself")
        self.open.add(identity)
        tree: Any
        try:
            if kind is list:
                tree = self.items(value, depth)
            elif kind is dict and TAG not in value and all(type(key) is str for key in value):
                tree = self.fields(value, depth)
            else:
                tree = self.special(value, kind, depth)
                if self.trees is None or not _can_change(kind):
                    return tree
        finally:
            self.open.discard(identity)
        if self.trees is None:
            return tree
        first = self.trees.setdefault(identity, (tree, value))[0]
        self.has_shared |= first is not tree
        return first

    def text(self, text: str) -> str:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise Misfit(
                f"has a lone surrogate at position {error.start}, which is not Unicode text"
            ) from None
        return text

    def inside(self, depth: int) -> int:
        if depth >= self.form.deepest:
            raise Misfit(f"is nested too deeply; the limit is {self.form.deepest} levels of JSON")
        return depth + 1

    def items(self, values: Iterable[Any], depth: int) -> list[Any]:
        depth, done = self.inside(depth), list[Any]()
        try:
            for value in values:
                done.append(value if type(value) is str and value.isascii() else self.walk(value, depth))
        except Misfit as misfit:
            raise misfit.at(item(len(done))) from None
        return done

    def fields(self, values: Mapping[str, Any], depth: int, *, dotted: bool = False) -> dict[str, Any]:
        depth, done = self.inside(depth), {}
        for name, value in values.items():
            try:
                done[name if name.isascii() else self.text(name)] = self.walk(value, depth)
            except Misfit as misfit:
                raise misfit.at(f".{name}" if dotted else item(name)) from None
        return done

    def tagged(self, tag: str, value: Any, **more: Any) -> Any:
        return value if self.form.plain else {TAG: tag, **more, "value": value}

    def special(self, value: Any, kind: type, depth: int) -> Any:
        if self.wrapper:
            depth = self.inside(depth)
        if kind in COLLECTIONS:
            items = self.items(value, depth)
            if isinstance(value, set | frozenset):
                items.sort(key=sorted_by_key)
            limit = getattr(value, "maxlen", None)
            return self.tagged(COLLECTIONS[kind], items, **({} if limit is None else {"maxlen": limit}))
        if kind in MAPPINGS:
            return self.mapping(value, kind, depth)
        if self.form.only_json_numbers and kind in (int, float):
            raise Misfit("is not finite, or is too large for a JSON number; send it as text")
        if scalar := scalar_of(kind):
            if self.form.plain and scalar.tag == "timedelta":
                return value.total_seconds()
            written = scalar.write(value)
            if self.form.plain and scalar.tag in ("datetime", "time"):
                written = value.isoformat()
            zone = self.form.detailed and scalar.tag in ("datetime", "time") and _zones.describe(value)
            return self.tagged(scalar.tag, self.walk(written, depth), **({"zone": zone} if zone else {}))
        if tag := _classes.family(kind):
            return self.instance(value, kind, tag, depth)
        if self.form.detailed and _classes.builtin_base(kind):
            return self.instance(value, kind, "subclass", depth)
        raise Misfit(f"is of the type {kind.__module__}.{kind.__qualname__}, which has no stored form")

    def mapping(self, value: Any, kind: type, depth: int) -> Any:
        inner = self.inside(depth) if self.form.plain else self.inside(self.inside(depth))
        pairs = []
        for key, held in value.items():
            try:
                pairs.append([self.walk(key, inner), self.walk(held, inner)])
            except Misfit as misfit:
                raise misfit.at(item(key)) from None
        if self.form.plain:
            named = {key if isinstance(key, str) else sorted_by_key(key): held for key, held in pairs}
            if len(named) < len(pairs):
                raise Misfit("has keys that are the same once they are text")
            return named
        if self.form.compared and kind is not collections.OrderedDict:
            pairs.sort(key=lambda pair: sorted_by_key(pair[0]))
        factory = None if self.form.compared else getattr(value, "default_factory", None)
        if factory is None:
            return self.tagged(MAPPINGS[kind], pairs)
        if factory not in FACTORIES.values():
            raise Misfit(f"is a defaultdict whose factory is none of {', '.join(FACTORIES)}")
        return self.tagged(MAPPINGS[kind], pairs, factory=factory.__name__)

    def instance(self, value: Any, kind: Any, tag: str, depth: int) -> Any:
        if self.local_to and _classes.name_of(kind).startswith(f"{self.local_to}.<locals>."):
            raise Misfit(f"is a {kind.__name__}, a class that is defined inside the step; move it outside")
        # An input stays the same when its class moves to another module.
        more: dict[str, Any] = {"class": kind.__name__ if self.form.compared else _classes.remember(kind)}
        if tag == "enum":
            by_value = self.form.plain or isinstance(value, enum.Flag)
            return self.tagged(tag, self.walk(value.value if by_value else value.name, depth), **more)
        if tag == "subclass":
            if held := _classes.attributes(value, ()):
                more["attributes"] = self.fields(held, depth, dotted=True)
            return self.tagged(tag, self.walk(base_value(value), depth), **more)
        if self.form.detailed:
            more["misfits"] = _fitting.misfits(value)
        if tag == "namedtuple":
            named = dict(zip(kind._fields, value, strict=True))
            return self.tagged(tag, self.fields(named, depth, dotted=True), **more)
        if tag == "model":
            names = list(kind.model_fields)
            fields = self.model(value, depth, more)
        else:
            names = [field.name for field in dataclasses.fields(kind)]
            for name in names:
                if not hasattr(value, name):
                    raise Misfit("is not set").at(f".{name}")
            fields = self.fields({name: getattr(value, name) for name in names}, depth, dotted=True)
        if not (self.form.compared or self.form.plain) and (held := _classes.attributes(value, names)):
            more["attributes"] = self.fields(held, depth, dotted=True)
        return self.tagged(tag, fields, **more)

    def model(self, model: Any, depth: int, more: dict[str, Any]) -> Any:
        kind, fields, as_json = type(model), {}, {}
        for name, field in kind.model_fields.items():
            if name in vars(model) and not (self.form.plain and field.exclude):
                try:
                    fields.update(self.fields({name: vars(model)[name]}, depth, dotted=True))
                except Misfit as misfit:
                    as_json.update(self.fields({name: _models.field_as_json(model, name, misfit)}, depth))
        extra = self.fields(model.__pydantic_extra__ or {}, depth, dotted=True)
        if self.form.plain:
            whole = {**fields, **as_json, **extra}
            return whole.get("root") if kind.__pydantic_root_model__ else whole
        parts: dict[str, Any] = {"json": as_json, "extra": extra}
        if not self.form.compared:
            parts["unset"] = sorted({*fields, *as_json, *extra} - model.model_fields_set)
            parts["private"] = self.fields(model.__pydantic_private__ or {}, depth, dotted=True)
        more.update((name, part) for name, part in parts.items() if part)
        return fields


def _can_change(kind: type) -> bool:
    declared = getattr(kind, "__dataclass_params__", None)
    return kind.__hash__ is None or bool(declared and not declared.frozen)


def base_value(value: Any) -> Any:
    """An instance of a built-in type's subclass as that type, whatever methods the subclass replaces."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int.__int__(value) if isinstance(value, int) else float.__float__(value)
    base = _classes.builtin_base(type(value))
    return dict(dict.items(value)) if base is dict else base(base.__iter__(value))
