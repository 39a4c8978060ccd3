"""Stored JSON as Python values again. It imports nothing that the data names, and calls no constructor."""

from __future__ import annotations

import collections
import enum
from typing import Any

from . import _classes, _fitting, _models, _sharing, _zones
from ._classes import Misfit, item
from ._conform import conform
from ._encode import COLLECTIONS, DETAILED, EXACT, FACTORIES, MAPPINGS, TAG, base_value, encode, state_parts
from ._errors import UnreadableValue, UnstorableValue
from ._json import loads
from ._scalars import BY_TAG

_COLLECTIONS = {tag: kind for kind, tag in COLLECTIONS.items()}
_MAPPINGS = {tag: kind for kind, tag in MAPPINGS.items()}


def decode(tree: Any, hint: object, owner: str, root: str, *, tagged: bool = True) -> Any:
    """`hint` is the type that plain JSON should become. Tags count only if it is `tagged`."""
    try:
        if not tagged:
            return conform(tree, hint)
        if _has_shared(tree):
            return conform(_with_shared(tree, hint), hint)
        if type(tree) is dict and tree.get(TAG) == EXACT:
            return Decoder(hint).walk(tree.get("value"))
        return conform(Decoder(hint).walk(tree), hint)
    except Misfit as misfit:
        raise UnreadableValue(f"{owner} cannot be read: {misfit.explain(root)}") from None
    except RecursionError:
        raise UnreadableValue(f"{owner} cannot be read: {root} is nested too deeply") from None


def round_trip(value: object, hint: object, owner: str, root: str, local_to: str | None) -> tuple[bytes, Any]:
    """The JSON to store, and the copy that a replay will give, which the first run gets too."""
    if hint in (str, int, float) and isinstance(value, hint) and not isinstance(value, enum.Enum | bool):
        # The annotation asks for no more, and a parser's subclass of str may hold a whole document.
        value = base_value(value)
    text = encode(value, DETAILED, owner, root, local_to)
    try:
        copy = value if type(value) is str else Decoder(hint).walk(loads(text))
    except Misfit as misfit:
        raise UnstorableValue(f"{owner} cannot be stored: {misfit.explain(root)}") from None
    try:
        if conform(copy, hint) is copy:
            return text, copy
    except Misfit:
        pass
    return b'{"%s":"%s","value":%s}' % (TAG.encode(), EXACT.encode(), text), copy


def readable_state(state: object, owner: str) -> list[bytes]:
    """The JSON of a state that is known to come back. Nobody needs a copy, so the text is not parsed."""
    try:
        parts, tree = state_parts(state)
        if _has_shared(tree):
            _with_shared(tree, Any)
        else:
            Decoder(Any).walk(tree)
    except Misfit as misfit:
        raise UnstorableValue(f"{owner} cannot be stored: {misfit.explain('state')}") from None
    return parts


def _has_shared(tree: Any) -> bool:
    return type(tree) is dict and tree.get(TAG) == EXACT and _sharing.FIELD in tree


def _with_shared(tree: dict[str, Any], hint: object) -> Any:
    try:
        _sharing.join(tree["value"], tree[_sharing.FIELD])
    except (LookupError, TypeError, ValueError):
        raise Misfit("names a shared part that it does not have") from None
    return _SharingDecoder(hint).walk(tree["value"])


class Decoder:
    """`hint` is the annotation of the whole value, in which a class that has moved may be found."""

    def __init__(self, hint: object) -> None:
        self.hint = hint

    def walk(self, tree: Any) -> Any:
        """Takes the tree apart as it goes."""
        if type(tree) is list:
            return self.each(tree, enumerate(tree))
        if type(tree) is not dict:
            return tree
        if TAG not in tree:
            return self.each(tree, tree.items())
        try:
            return self.untag(tree)
        except (Misfit, RecursionError):
            raise
        except Exception as error:
            raise Misfit(f"is not a valid {tree[TAG]!r:.40}: {type(error).__name__}: {error}") from None

    def each(self, tree: Any, parts: Any, *, dotted: bool = False) -> Any:
        for key, part in parts:
            if type(part) is dict or type(part) is list:
                try:
                    tree[key] = self.walk(part)
                except Misfit as misfit:
                    raise misfit.at(f".{key}" if dotted else item(key)) from None
        return tree

    def untag(self, tree: dict[str, Any]) -> Any:
        tag, value = tree[TAG], tree["value"]
        if tag in BY_TAG:
            scalar = BY_TAG[tag].read(value)
            return _zones.restore(scalar, *tree["zone"]) if "zone" in tree else scalar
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
        raise Misfit(f"has the tag {tag!r:.40}, which this version of agentrun-client does not know")

    def find(self, name: str, tag: str) -> type:
        return _classes.find(name, tag, self.hint)

    def instance(self, kind: Any, tree: dict[str, Any]) -> Any:
        tag, value = tree[TAG], tree["value"]
        if tag == "enum":
            if issubclass(kind, enum.Flag) and type(value) is int:
                return kind(value)
            if value not in kind.__members__:
                raise Misfit(f"is {value!r:.60}, which is no member of {_classes.name_of(kind)}")
            return kind.__members__[value]

        if "misfits" in tree and "[" in tree["class"] and "[" not in kind.__qualname__:
            raise Misfit(f"is a {tree['class']}, which cannot be made here. Write that class at module level")

        def part(name: str) -> dict[str, Any]:
            fields = tree.get(name, {})
            return dict(self.each(fields, fields.items(), dotted=True))

        if tag == "subclass":
            instance = _extended(kind, self.walk(value))
        elif tag == "namedtuple":
            instance = tuple.__new__(
                kind, _classes.fill(kind, part("value"), _classes.defaults(kind)).values()
            )
        elif tag == "model":
            parts = {name: part(name) for name in ("json", "extra", "private")}
            instance = _models.build(kind, part("value"), {**parts, "unset": tree.get("unset", ())})
        else:
            instance = object.__new__(kind)
            for name, held in _classes.fill(kind, part("value"), _classes.defaults(kind)).items():
                object.__setattr__(instance, name, held)
        _classes.restore(instance, part("attributes"))
        for name in _fitting.misfits(instance) if "misfits" in tree else ():
            if name in value and name not in tree["misfits"]:
                raise Misfit(
                    f"is a {type(getattr(instance, name)).__name__} that the field's type in "
                    f"{_classes.name_of(kind)} no longer allows. Let the annotation take the old value too"
                ).at(f".{name}")
        return instance


class _SharingDecoder(Decoder):
    """Gives one object for a part that is in the tree several times."""

    def __init__(self, hint: object) -> None:
        super().__init__(hint)
        # By id, each part's value, and the part, which keeps its id taken.
        self._done: dict[int, tuple[Any, object]] = {}

    def walk(self, tree: Any) -> Any:
        if id(tree) not in self._done:
            self._done[id(tree)] = super().walk(tree), tree
        return self._done[id(tree)][0]


def _extended(kind: type, content: Any) -> Any:
    """An instance of a built-in type's subclass."""
    base = _classes.builtin_base(kind)
    if type(content).__name__ != base.__name__:
        raise Misfit(f"is a {type(content).__name__}, which {_classes.name_of(kind)} no longer extends")
    instance = base.__new__(kind, content)
    # The immutable ones have taken their content by now.
    if base.__hash__ is None:
        base.__init__(instance, content)
    return instance
