"""Decodes stored JSON to Python values. It imports nothing that the data names, and calls no constructor."""

from __future__ import annotations

import collections
import enum
from typing import Any

from agentrun_client._base.compact_json import loads
from agentrun_client._base.errors import UnreadableValue, UnstorableValue

from . import classes, libraries, pydantic_models, registry, shared_references, time_zones, type_checks
from .classes import InvalidValue, subscript
from .conversion import convert
from .encoder import (
    COLLECTIONS,
    DETAILED,
    EXACT,
    FACTORIES,
    MAPPINGS,
    TAG,
    EncodeOptions,
    as_builtin,
    encode,
    state_parts,
)
from .scalars import BY_TAG

_COLLECTIONS = {tag: kind for kind, tag in COLLECTIONS.items()}
_MAPPINGS = {tag: kind for kind, tag in MAPPINGS.items()}


def decode(tree: Any, hint: object, owner: str, root: str, *, tagged: bool = True) -> Any:
    """Decodes a parsed value. Plain JSON is converted to `hint`, and tags are read only if `tagged`."""
    try:
        if not tagged or type(tree) not in (dict, list):
            return convert(tree, hint)
        if _has_shared(tree):
            return convert(_with_shared(tree, hint), hint)
        if type(tree) is dict and tree.get(TAG) == EXACT:
            return Decoder(hint).walk(tree.get("value"))
        return convert(Decoder(hint).walk(tree), hint)
    except InvalidValue as invalid:
        raise UnreadableValue(f"{owner} cannot be read: {invalid.explain(root)}") from None
    except RecursionError:
        raise UnreadableValue(f"{owner} cannot be read: {root} is nested too deeply") from None


def round_trip(
    value: object,
    hint: object,
    owner: str,
    root: str,
    local_to: str | None,
    options: EncodeOptions = DETAILED,
) -> tuple[bytes, Any]:
    """Returns the JSON to store and its decoded copy, so that the first run gets what a replay will."""
    if hint in (str, int, float) and isinstance(value, hint) and not isinstance(value, enum.Enum | bool):
        # Only the annotated base type is stored: a parser's subclass of str may hold a whole document.
        value = as_builtin(value)
    text = encode(value, options, owner, root, local_to)
    try:
        copy = value if type(value) is str else Decoder(hint).walk(loads(text))
    except InvalidValue as invalid:
        raise UnstorableValue(f"{owner} cannot be stored: {invalid.explain(root)}") from None
    try:
        if convert(copy, hint) is copy:
            return text, copy
    except InvalidValue:
        pass
    return b'{"%s":"%s","value":%s}' % (TAG.encode(), EXACT.encode(), text), copy


def encode_checked_state(state: object, owner: str) -> list[bytes]:
    """Encodes a checkpoint's state in parts, and checks that it can be decoded without parsing the text."""
    try:
        parts, tree = state_parts(state)
        if _has_shared(tree):
            _with_shared(tree, Any)
        else:
            Decoder(Any).walk(tree)
    except InvalidValue as invalid:
        raise UnstorableValue(f"{owner} cannot be stored: {invalid.explain('state')}") from None
    return parts


def _has_shared(tree: Any) -> bool:
    return type(tree) is dict and tree.get(TAG) == EXACT and shared_references.FIELD in tree


def _with_shared(tree: dict[str, Any], hint: object) -> Any:
    try:
        shared_references.link_shared(tree["value"], tree[shared_references.FIELD])
    except (LookupError, TypeError, ValueError):
        raise InvalidValue("names a shared part that it does not have") from None
    return _SharingDecoder(hint).walk(tree["value"])


class Decoder:
    """Decodes a tagged tree. `hint` annotates the whole value, and helps to find a class that has moved."""

    def __init__(self, hint: object) -> None:
        self.hint = hint

    def walk(self, tree: Any) -> Any:
        """Decodes a tree in place, so the tree cannot be used again."""
        if type(tree) is list:
            return self.each(tree, enumerate(tree))
        if type(tree) is not dict:
            return tree
        if TAG not in tree:
            return self.each(tree, tree.items())
        try:
            return self.untag(tree)
        except (InvalidValue, RecursionError):
            raise
        except Exception as error:
            raise InvalidValue(f"is not a valid {tree[TAG]!r:.40}: {type(error).__name__}: {error}") from None

    def each(self, tree: Any, parts: Any, *, dotted: bool = False) -> Any:
        for key, part in parts:
            if type(part) is dict or type(part) is list:
                try:
                    tree[key] = self.walk(part)
                except InvalidValue as invalid:
                    raise invalid.at(f".{key}" if dotted else subscript(key)) from None
        return tree

    def untag(self, tree: dict[str, Any]) -> Any:
        tag, value = tree[TAG], tree["value"]
        if tag in BY_TAG:
            scalar = BY_TAG[tag].read(value)
            return time_zones.restore(scalar, *tree["zone"]) if "zone" in tree else scalar
        if tag == "deque":
            return collections.deque(self.walk(value), tree.get("maxlen"))
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](self.walk(value))
        if tag in _MAPPINGS:
            pairs = dict(self.walk(value))
            if tag == "defaultdict":
                return collections.defaultdict(
                    FACTORIES[tree["factory"]] if "factory" in tree else None, pairs
                )
            return _MAPPINGS[tag](pairs)
        if tag in ("enum", "namedtuple", "dataclass", "model", "subclass"):
            return self.instance(self.find(tree["class"], tag), tree)
        if tag == registry.CODEC:
            return registry.named(tree["name"]).read(self.walk(value))
        if tag.partition(".")[0] in libraries.NAMES:
            fields = dict(tree)
            return libraries.join(tag, self.each(fields, fields.items(), dotted=True))
        raise classes.unknown_tag(tag)

    def find(self, name: str, tag: str) -> type:
        return classes.find(name, tag, self.hint)

    def instance(self, kind: Any, tree: dict[str, Any]) -> Any:
        tag, value = tree[TAG], tree["value"]
        if tag == "enum":
            if issubclass(kind, enum.Flag) and type(value) is int:
                return kind(value)
            if value not in kind.__members__:
                raise InvalidValue(f"is {value!r:.60}, which is no member of {classes.name_of(kind)}")
            return kind.__members__[value]

        if "misfits" in tree and "[" in tree["class"] and "[" not in kind.__qualname__:
            raise InvalidValue(
                f"is a {tree['class']}, which cannot be made here. Write that class at module level"
            )

        def part(name: str) -> dict[str, Any]:
            fields = tree.get(name, {})
            return dict(self.each(fields, fields.items(), dotted=True))

        if tag == "subclass":
            instance = _builtin_subclass_instance(kind, self.walk(value))
        elif tag == "namedtuple":
            instance = tuple.__new__(
                kind, classes.fill_defaults(kind, part("value"), classes.defaults(kind)).values()
            )
        elif tag == "model":
            parts = {name: part(name) for name in ("json", "extra", "private")}
            instance = pydantic_models.build(kind, part("value"), {**parts, "unset": tree.get("unset", ())})
        else:
            instance = object.__new__(kind)
            for name, held in classes.fill_defaults(kind, part("value"), classes.defaults(kind)).items():
                object.__setattr__(instance, name, held)
        classes.restore(instance, part("attributes"))
        for name in type_checks.mismatched_fields(instance) if "misfits" in tree else ():
            if name in value and name not in tree["misfits"]:
                raise InvalidValue(
                    f"is a {type(getattr(instance, name)).__name__} that the field's type in "
                    f"{classes.name_of(kind)} no longer allows. Let the annotation take the old value too"
                ).at(f".{name}")
        return instance


class _SharingDecoder(Decoder):
    """A decoder that gives one object for a part that is in the tree several times."""

    def __init__(self, hint: object) -> None:
        super().__init__(hint)
        # Each part's value by the part's id. The part is kept alive too, so that its id is not reused.
        self._done: dict[int, tuple[Any, object]] = {}

    def walk(self, tree: Any) -> Any:
        if id(tree) not in self._done:
            self._done[id(tree)] = super().walk(tree), tree
        return self._done[id(tree)][0]


def _builtin_subclass_instance(kind: type, content: Any) -> Any:
    """Builds an instance of a built-in type's subclass without calling its constructor."""
    base = classes.builtin_base(kind)
    if type(content).__name__ != base.__name__:
        raise InvalidValue(f"is a {type(content).__name__}, which {classes.name_of(kind)} no longer extends")
    instance = base.__new__(kind, content)
    # An immutable base takes its content in `__new__`, and a mutable one in `__init__`.
    if base.__hash__ is None:
        base.__init__(instance, content)
    return instance
