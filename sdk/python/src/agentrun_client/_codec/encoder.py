"""Encodes Python values as JSON.

This is a stored format: docs/values.md describes it, a sample freezes it.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import hashlib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from agentrun_client._base.compact_json import CachingWriter, dumps, dumps_sorted
from agentrun_client._base.errors import UnstorableValue

from . import classes, libraries, pydantic_models, registry, shared_references, time_zones, type_checks
from .classes import InvalidValue, subscript
from .scalars import scalar_of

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
# Larger integers are stored in hex, as Python can be set to refuse decimal text of over 640 digits.
_MAX_BITS = 2048
_NOT_SUBCLASSES = {dict, list, int, float}
# The package whose subclasses of str, such as `message.text`, are stored as the base type with no loss.
_ONLY_WRAPPERS = "langchain_core"
# The most levels that the runtime takes in a step's input.
_MAX_SENT_DEPTH = 128
_DIGEST = "digest"
# A quote inside a JSON string is escaped, so only a real tag matches.
_LATER_TAGS = re.compile(rb'\{"\$py":"(numpy\.|pandas\.|codec"|digest")')
# The tag around a whole value that its annotation would otherwise convert, or that has shared parts.
EXACT = "exact"
_write_state = CachingWriter()


class EncodeOptions(NamedTuple):
    """The limits and rules for one use of encoded values, such as an input or a result."""

    max_bytes: int
    max_depth: int = 128
    # The JSON is only compared, so equal values must give equal JSON in every process.
    compared: bool = False
    # The JSON has no tags, as people and other programs read it and the client does not.
    plain: bool = False
    # Untagged JSON that is read back, so a number that JSON cannot hold is refused and not made text.
    only_json_numbers: bool = False
    # The JSON also keeps subclasses of built-in types, every time zone, and which fields have another type
    # than their annotation.
    detailed: bool = False
    # JSON that is too large or too deep for the runtime is replaced by its digest, and not refused.
    may_be_digest: bool = False
    # The most bytes of arrays to store. They are counted first, since their Base64 could exhaust the memory.
    max_array_bytes: int = 225 << 20


# The limit is the largest request body, less room for a call's other fields.
STORED = EncodeOptions((300 << 20) - (1 << 16))
DETAILED = STORED._replace(detailed=True)
INPUT = EncodeOptions(8 << 20, 2 * _MAX_SENT_DEPTH, compared=True, may_be_digest=True)
SUBJECT = EncodeOptions(1 << 20, compared=True, plain=True)
OUTPUTS = STORED._replace(max_depth=32, plain=True)
EVENT = EncodeOptions(64 << 10, plain=True, only_json_numbers=True)
# What a run is given, and turns into its own types. etcd takes no object over 1.5 MiB.
GIVEN = EncodeOptions(3 << 19, plain=True, only_json_numbers=True)
CHILD_INPUT = GIVEN._replace(max_bytes=256 << 10, max_depth=32)


def encode(
    value: object, options: EncodeOptions, owner: str, root: str, local_to: str | None = None
) -> bytes:
    """Encodes a value, or raises `UnstorableValue`. `owner` and `root` name the step and the value in that.

    Classes defined inside the function `local_to` are refused, as they do not exist when it is replayed.
    """
    try:
        tree, is_deep = _tree(value, options, local_to)
        text = (dumps_sorted if options.compared else dumps)(tree).encode()
        if options.may_be_digest and (is_deep or len(text) > options.max_bytes):
            return dumps({TAG: _DIGEST, "value": hashlib.sha256(text).hexdigest()}).encode()
        if len(text) > options.max_bytes:
            raise _too_large(tree, len(text), options.max_bytes)
        return text
    except InvalidValue as invalid:
        raise UnstorableValue(f"{owner} cannot be stored: {invalid.explain(root)}") from None


def has_later_tags(text: bytes) -> bool:
    """Whether the JSON has a form that the first clients refused: NumPy's, pandas', a codec's or a digest."""
    return _LATER_TAGS.search(text) is not None


def state_parts(state: object) -> tuple[list[bytes], Any]:
    """A state's JSON in parts, and the tree that parsing it would give. Raises `InvalidValue`."""
    encoder = Encoder(DETAILED, None, finds_shared=True)
    tree = encoder.walk(state, 0)
    if encoder.has_shared:
        tree = {TAG: EXACT, shared_references.FIELD: shared_references.shared_paths(tree), "value": tree}
    parts = _write_state(tree)
    if (size := sum(map(len, parts))) > STORED.max_bytes:
        raise _too_large(tree, size, STORED.max_bytes)
    return parts, tree


def _tree(value: object, options: EncodeOptions, local_to: str | None) -> tuple[Any, bool]:
    """The value's tree, and whether that is too deep for an input."""
    if _is_flat(value):
        return value, False
    encoder = Encoder(options, local_to)
    return encoder.walk(value, 0), encoder.is_deep


def _is_flat(value: Any) -> bool:
    """Whether the value is an ASCII string or a flat dict that needs no encoding, as most inputs are."""
    if type(value) is not dict:
        return type(value) is str and value.isascii()
    for name, held in value.items():
        kind = type(held)
        simple = held.isascii() if kind is str else kind is int and held.bit_length() <= _MAX_BITS
        if not (simple and type(name) is str and name.isascii() and name != TAG):
            return False
    return True


def _too_large(tree: Any, size: int, limit: int) -> InvalidValue:
    """An error whose path leads to the innermost part that holds most of the bytes."""
    path = []
    while tree and isinstance(tree, dict | list):
        parts = tree.items() if isinstance(tree, dict) else enumerate(tree)
        key = next((key for key, part in parts if len(dumps(part)) > size / 2), None)
        if key is None:
            break
        if not (isinstance(tree, dict) and TAG in tree):
            path.append(subscript(key))
        tree = tree[key]
    invalid = InvalidValue(f"is too large: the whole has {size:,} bytes, and the limit is {limit:,}")
    invalid.path = path[::-1]
    return invalid


class Encoder:
    """Turns a value into a tree of JSON types. `depth` counts arrays and objects, as the runtime does."""

    def __init__(self, options: EncodeOptions, local_to: str | None, *, finds_shared: bool = False) -> None:
        self.options = options
        self.local_to = local_to
        self.ancestors: set[int] = set()
        self.wrapper = 0 if options.plain else 1
        # The first tree of each mutable object by its id. The object is kept, so that its id is not reused.
        self.trees: dict[int, tuple[Any, object]] | None = {} if finds_shared else None
        self.has_shared = False
        self.is_deep = False
        self.library_values = self.array_bytes = 0

    def walk(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is str:
            return value if value.isascii() else self.text(value)
        if (
            value is None
            or kind is bool
            or (kind is int and value.bit_length() <= _MAX_BITS)
            or (kind is float and math.isfinite(value))
        ):
            return value
        if (
            kind not in _NOT_SUBCLASSES
            and isinstance(value, str | int | float)
            and not isinstance(value, enum.Enum)
            and (not self.options.detailed or kind.__module__.partition(".")[0] == _ONLY_WRAPPERS)
            and not registry.nearest(kind)
        ):
            return self.walk(as_builtin(value), depth)
        identity = id(value)
        if identity in self.ancestors:
            raise InvalidValue("contains itself")
        self.ancestors.add(identity)
        tree: Any
        try:
            if kind is list:
                tree = self.items(value, depth)
            elif kind is dict and TAG not in value and all(type(key) is str for key in value):
                tree = self.fields(value, depth)
            else:
                tree = self.special(value, kind, depth)
                if self.trees is None or not _is_mutable(kind):
                    return tree
        finally:
            self.ancestors.discard(identity)
        if self.trees is None:
            return tree
        first = self.trees.setdefault(identity, (tree, value))[0]
        self.has_shared |= first is not tree
        return first

    def text(self, text: str) -> str:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InvalidValue(
                f"has a lone surrogate at position {error.start}, which is not Unicode text"
            ) from None
        return text

    def descend(self, depth: int) -> int:
        if depth >= self.options.max_depth:
            raise InvalidValue(f"is nested too deeply; the limit is {self.options.max_depth} levels of JSON")
        if depth >= _MAX_SENT_DEPTH:
            self.is_deep = True
        return depth + 1

    def items(self, values: Iterable[Any], depth: int, labels: Sequence[object] = ()) -> list[Any]:
        depth, done = self.descend(depth), list[Any]()
        try:
            for value in values:
                done.append(value if type(value) is str and value.isascii() else self.walk(value, depth))
        except InvalidValue as invalid:
            raise invalid.at(subscript(labels[len(done)] if len(labels) else len(done))) from None
        return done

    def fields(self, values: Mapping[str, Any], depth: int, *, dotted: bool = False) -> dict[str, Any]:
        depth, done = self.descend(depth), {}
        for name, value in values.items():
            try:
                done[name if name.isascii() else self.text(name)] = self.walk(value, depth)
            except InvalidValue as invalid:
                raise invalid.at(f".{name}" if dotted else subscript(name)) from None
        return done

    def tagged(self, tag: str, value: Any, **more: Any) -> Any:
        return value if self.options.plain else {TAG: tag, **more, "value": value}

    def special(self, value: Any, kind: type, depth: int) -> Any:
        if self.wrapper:
            depth = self.descend(depth)
        if kind in COLLECTIONS:
            items = self.items(value, depth)
            if isinstance(value, set | frozenset):
                items.sort(key=dumps_sorted)
            limit = getattr(value, "maxlen", None)
            return self.tagged(COLLECTIONS[kind], items, **({} if limit is None else {"maxlen": limit}))
        if kind in MAPPINGS:
            return self.mapping(value, kind, depth)
        if self.options.only_json_numbers and kind in (int, float):
            raise InvalidValue("is not finite, or is too large for a JSON number; send it as text")
        if scalar := scalar_of(kind):
            if self.options.plain and scalar.tag == "timedelta":
                return value.total_seconds()
            written = scalar.write(value)
            if self.options.plain and scalar.tag in ("datetime", "time"):
                written = value.isoformat()
            zone = self.options.detailed and scalar.tag in ("datetime", "time") and time_zones.describe(value)
            return self.tagged(scalar.tag, self.walk(written, depth), **({"zone": zone} if zone else {}))
        if codec := registry.nearest(kind):
            return self.by_codec(value, codec, depth)
        if tag := classes.class_tag(kind):
            return self.instance(value, kind, tag, depth)
        if library := libraries.of(kind):
            return self.by_library(value, library, depth)
        if self.options.detailed and classes.builtin_base(kind):
            return self.instance(value, kind, "subclass", depth)
        raise InvalidValue(f"is of the type {kind.__module__}.{kind.__qualname__}, which has no stored form")

    def by_codec(self, value: Any, codec: registry.Codec, depth: int) -> Any:
        if type(value) is not codec.kind:
            raise InvalidValue(
                f"is a {classes.name_of(type(value))}, and the codec {codec.name!r} is only for its base "
                "class. Register one for the subclass"
            )
        written = codec.write(value, plain=self.options.plain)
        try:
            # In plain JSON a codec adds no level. It counts as one, so that a circle of codecs ends.
            tree = self.walk(written, self.descend(depth) if self.options.plain else depth)
        except InvalidValue as invalid:
            raise invalid.at(f"<{codec.name}>") from None
        return self.tagged(registry.CODEC, tree, name=codec.name)

    def by_library(self, value: Any, library: libraries.Library, depth: int) -> Any:
        self.library_values += 1
        if not (self.options.compared or self.options.plain):
            self.array_bytes += libraries.raw_size(value)
            if self.array_bytes > self.options.max_array_bytes:
                raise InvalidValue(
                    f"is too large: arrays may have {self.options.max_array_bytes:,} bytes in all"
                )
        parts = libraries.split(library, value, compared=self.options.compared, plain=self.options.plain)
        if self.options.plain:
            return self.walk(parts, depth)
        tree = {TAG: parts.tag}
        for name, part in parts.fields.items():
            try:
                if name == "value" and len(parts.labels):
                    tree[name] = self.items(part, depth, parts.labels)
                else:
                    tree[name] = self.walk(part, depth)
            except InvalidValue as invalid:
                raise invalid.at("" if name == "value" else f".{name}") from None
        return tree

    def mapping(self, value: Any, kind: type, depth: int) -> Any:
        inner = self.descend(depth) if self.options.plain else self.descend(self.descend(depth))
        pairs = []
        for key, held in value.items():
            try:
                pairs.append([self.walk(key, inner), self.walk(held, inner)])
            except InvalidValue as invalid:
                raise invalid.at(subscript(key)) from None
        if self.options.plain:
            named = {key if isinstance(key, str) else dumps_sorted(key): held for key, held in pairs}
            if len(named) < len(pairs):
                raise InvalidValue("has keys that are the same once they are text")
            return named
        if self.options.compared and kind is not collections.OrderedDict:
            pairs.sort(key=lambda pair: dumps_sorted(pair[0]))
        factory = None if self.options.compared else getattr(value, "default_factory", None)
        if factory is None:
            return self.tagged(MAPPINGS[kind], pairs)
        if factory not in FACTORIES.values():
            raise InvalidValue(f"is a defaultdict whose factory is none of {', '.join(FACTORIES)}")
        return self.tagged(MAPPINGS[kind], pairs, factory=factory.__name__)

    def instance(self, value: Any, kind: Any, tag: str, depth: int) -> Any:
        if self.local_to and classes.name_of(kind).startswith(f"{self.local_to}.<locals>."):
            raise InvalidValue(
                f"is a {kind.__name__}, a class that is defined inside the step; move it outside"
            )
        # An input names its class without the module, so it stays the same when the class moves.
        more: dict[str, Any] = {"class": kind.__name__ if self.options.compared else classes.remember(kind)}
        if tag == "enum":
            by_value = self.options.plain or isinstance(value, enum.Flag)
            return self.tagged(tag, self.walk(value.value if by_value else value.name, depth), **more)
        if tag == "subclass":
            if held := classes.attributes(value, ()):
                more["attributes"] = self.fields(held, depth, dotted=True)
            return self.tagged(tag, self.walk(as_builtin(value), depth), **more)
        if self.options.detailed:
            more["misfits"] = type_checks.mismatched_fields(value)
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
                    raise InvalidValue("is not set").at(f".{name}")
            fields = self.fields({name: getattr(value, name) for name in names}, depth, dotted=True)
        if not (self.options.compared or self.options.plain) and (held := classes.attributes(value, names)):
            more["attributes"] = self.fields(held, depth, dotted=True)
        return self.tagged(tag, fields, **more)

    def model(self, model: Any, depth: int, more: dict[str, Any]) -> Any:
        kind, fields, as_json = type(model), dict[str, Any](), dict[str, Any]()
        for name, field in kind.model_fields.items():
            if name in vars(model) and not (self.options.plain and field.exclude):
                is_json, written = self.model_field(model, name, depth)
                (as_json if is_json else fields).update(written)
        extra = self.fields(model.__pydantic_extra__ or {}, depth, dotted=True)
        if self.options.plain:
            whole = {**fields, **as_json, **extra}
            return whole.get("root") if kind.__pydantic_root_model__ else whole
        parts: dict[str, Any] = {"json": as_json, "extra": extra}
        if not self.options.compared:
            parts["unset"] = sorted({*fields, *as_json, *extra} - model.model_fields_set)
            parts["private"] = self.fields(model.__pydantic_private__ or {}, depth, dotted=True)
        more.update((name, part) for name, part in parts.items() if part)
        return fields

    def model_field(self, model: Any, name: str, depth: int) -> tuple[bool, dict[str, Any]]:
        """Whether the field is written as Pydantic's JSON, and its name with its tree."""
        before = self.library_values
        try:
            written = self.fields({name: vars(model)[name]}, depth, dotted=True)
        except InvalidValue:
            if not (as_json := pydantic_models.field_as_json(model, name)):
                raise
        else:
            # Keys and subjects have always had Pydantic's JSON for, say, a Timestamp in a datetime field.
            keeps_json = self.library_values > before and (self.options.compared or self.options.plain)
            if not (keeps_json and (as_json := pydantic_models.field_as_json(model, name))):
                return False, written
        self.library_values = before
        return True, self.fields(as_json, depth)


def _is_mutable(kind: type) -> bool:
    declared = getattr(kind, "__dataclass_params__", None)
    return kind.__hash__ is None or kind in registry.by_type or bool(declared and not declared.frozen)


def as_builtin(value: Any) -> Any:
    """An instance of a built-in type's subclass as that type, whatever methods the subclass replaces."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int.__int__(value) if isinstance(value, int) else float.__float__(value)
    base = classes.builtin_base(type(value))
    return dict(dict.items(value)) if base is dict else base(base.__iter__(value))
