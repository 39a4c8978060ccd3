"""What a step's function holds besides its arguments: captured variables, and a method's instance.

Two functions from one factory have one name, and would share their results. So captured data goes
into the key. What cannot, such as a client, is compared within the process, and a clash is refused.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import hashlib
import re
import sys
import types
import weakref
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

from . import _classes
from ._encode import INPUT, encode
from ._errors import Error
from ._json import sorted_by_key

_DEEPEST = 4
_MOST_ITEMS = 100
_MUTATORS = frozenset(
    [
        "add",
        "append",
        "appendleft",
        "clear",
        "discard",
        "extend",
        "insert",
        "pop",
        "popitem",
        "popleft",
        "put",
        "remove",
        "setdefault",
        "update",
    ]
)
# A rotated credential must not make a step run again.
CREDENTIAL = re.compile(r"api_?key|token$|secret|password", re.IGNORECASE)
# Text that looks like a path, a random id, a port or a time.
_OF_ONE_PROCESS = re.compile(r"^/|(?=[a-f]*\d)[\da-f]{8}|\d{4}", re.IGNORECASE)
_LONGEST_NAME = 1000
# Objects from these modules coordinate work, and have no say in its result.
_NEUTRAL = ("_thread", "threading", "asyncio", "_asyncio", "concurrent", "logging", "ssl", "weakref")

# The code of the functions that `run` has been given.
entry_points: set[types.CodeType] = set()


@dataclass(frozen=True)
class Held:
    """One variable, as it was when first seen."""

    digest: str
    # Gives the object itself while it lives, unless it is plain data, which goes by its content alone.
    original: Callable[[], object] | None
    # A digest of what names it in every attempt, or nothing.
    label: str = ""

    def is_same_as(self, other: Held) -> bool:
        if self.digest and self.digest == other.digest:
            return True
        mine = self.original and self.original()
        return mine is not None and other.original is not None and mine is other.original()


Snapshot = dict[str, Held]


def first_difference(one: Snapshot, other: Snapshot) -> str | None:
    return next((name for name in one if name in other and not one[name].is_same_as(other[name])), None)


def captured_names(function: Any) -> set[str]:
    return {name.rpartition(".")[2] for name, _, _ in _variables(function, with_empty=True)}


class Captures:
    """Those of one function object. They are read at its first call, and its later calls go by that."""

    def __init__(self, function: Callable[..., Any], ignore: Collection[str], *, in_key: bool) -> None:
        self._function, self._ignore, self._in_key = function, ignore, in_key
        self._of_main = _variables_of_main() if getattr(function, "__closure__", None) else {}
        self._instances: dict[int, tuple[Callable[[], object], Held]] = {}

    @functools.cached_property
    def _read(self) -> tuple[str, Snapshot]:
        keyed, compared = {}, {}
        for name, value, is_changed in _variables(self._function):
            short = name.rpartition(".")[2]
            if short in self._ignore:
                continue
            is_constant = short in self._of_main and self._of_main[short] is value
            data = _data(value)
            if self._in_key and data and not (is_changed or is_constant or CREDENTIAL.search(short)):
                keyed[name] = data
            elif not (is_constant or (is_changed and isinstance(value, int | float))):
                compared[name] = hold(value)
        if self._in_key and "<locals>" in getattr(self._function, "__qualname__", ""):
            compared["code"] = Held(_code(self._function), None)
        return (_digest(keyed) if keyed else ""), compared

    @property
    def suffix(self) -> str:
        """What tells its key from those of other functions of its name, or nothing."""
        return self._read[0]

    def snapshot(self, instance: object) -> Snapshot:
        """What must be the same for two calls to share a result. `instance` is a method's, or None."""
        if instance is None:
            return self._read[1]
        known = self._instances.get(id(instance))
        if not known or known[0]() is not instance:
            known = self._instances[id(instance)] = (_reference(instance), hold(instance))
        return {**self._read[1], "self": known[1]}


def of_call(function: Callable[..., Any], latest: dict[str, Held]) -> Snapshot:
    """What the function of a `call` holds, as in `call("summary", lambda: summarise(page))`.

    It is a new function each time. `latest` has the variables of the calls before, so that a large
    object that all of them capture is read only once.
    """
    snapshot = {}
    for name, value, is_changed in _variables(function):
        # What the function itself changes is a counter or a log.
        if is_changed or isinstance(value, types.FunctionType) or CREDENTIAL.search(name):
            continue
        known = latest.get(name)
        if not (known and known.original and known.original() is value):
            known = latest[name] = hold(value)
        # Data is told apart by its digest, and need not be kept alive for the whole attempt.
        is_data = isinstance(value, str | bytes | list | tuple | dict)
        snapshot[name] = Held(known.digest, None, known.label) if is_data and known.digest else known
    return snapshot


def _variables(
    function: Any, prefix: str = "", seen: tuple[object, ...] = (), *, with_empty: bool = False
) -> Iterator[tuple[str, Any, bool]]:
    """Names, values, and whether the function changes them. Captured functions bring their own."""
    if len(seen) > _DEEPEST or any(function is it for it in seen):
        return
    seen = (*seen, function)
    own: list[tuple[str, Any, bool]] = []
    if isinstance(function, functools.partial):
        own = [("func", function.func, False), ("args", (function.args, function.keywords), False)]
    elif isinstance(function, types.MethodType):
        own = [("self", function.__self__, False)]
    elif isinstance(function, types.FunctionType):
        # The client's own wrapper of another step holds nothing but that step's function.
        if function.__globals__.get("__package__") == __package__:
            yield from _variables(getattr(function, "__wrapped__", None), prefix, seen, with_empty=with_empty)
            return
        changed = _changed_by(function.__code__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                own.append((name, cell.cell_contents, name in changed))
            except ValueError:
                own += [(name, None, False)] if with_empty else []
        if prefix and "<" in function.__qualname__ and function.__defaults__:
            own.append(("defaults", function.__defaults__, False))
    elif not prefix and not isinstance(function, type | types.BuiltinFunctionType | None):
        own = [("self", function, False)]
    wrapped = getattr(function, "__wrapped__", None)
    for name, value, is_changed in own:
        # A decorator's function is named by the step's own key, as is the class that `super()` needs.
        if name != "__class__" and (wrapped is None or value is not wrapped):
            yield prefix + name, value, is_changed
        if isinstance(value, types.FunctionType | types.MethodType | functools.partial):
            yield from _variables(value, f"{prefix}{name}.", seen, with_empty=with_empty)


@functools.lru_cache(maxsize=1024)
def _changed_by(code: types.CodeType) -> frozenset[str]:
    """The variables that the code assigns or fills. Counters and logs hold other values after a replay."""
    steps = [it for it in dis.get_instructions(code) if it.opname != "EXTENDED_ARG"]
    changed = set()
    for index, step in enumerate(steps):
        following = [it.opname for it in steps[index + 1 : index + 3]] + ["", ""]
        is_filled = step.opname == "LOAD_DEREF" and (
            (following[0] in ("LOAD_METHOD", "LOAD_ATTR") and steps[index + 1].argval in _MUTATORS)
            or following[0] in ("STORE_ATTR", "DUP_TOP")
            or following[1] in ("STORE_SUBSCR", "DELETE_SUBSCR", "DUP_TOP_TWO")
            # `x.count += 1` and `x[key] += 1` copy what they have loaded. `x or y` jumps on its copy.
            or (following[0] == "COPY" and following[1] == "LOAD_ATTR")
            or (following[1] == "COPY" and steps[index + 2].arg == 2)
        )
        if is_filled or step.opname in ("STORE_DEREF", "DELETE_DEREF"):
            changed.add(step.argval)
    inner = (_changed_by(it) for it in code.co_consts if isinstance(it, types.CodeType))
    return frozenset(changed).union(*inner)


def _variables_of_main() -> dict[str, Any]:
    """`main` runs once in an attempt, so outside its loops its variables are as good as globals."""
    frame: types.FrameType | None = sys._getframe()
    while frame and not (frame.f_code in entry_points or frame.f_code.co_name == "main"):
        frame = frame.f_back
    if frame is None or not frame.f_code.co_cellvars:
        return {}
    steps = list(dis.get_instructions(frame.f_code))
    loops = [
        range(it.argval, it.offset)
        for it in steps
        if it.opname != "JUMP_BACKWARD_NO_INTERRUPT" and "JUMP" in it.opname and it.argval < it.offset
    ]
    around = [loop for loop in loops if frame.f_lasti in loop]
    # What a loop has loaded may have been changed in place.
    varying = {
        it.argval for it in steps if "DEREF" in it.opname and any(it.offset in loop for loop in around)
    }
    names = frame.f_locals
    return {name: names[name] for name in frame.f_code.co_cellvars if name in names and name not in varying}


def _digest(tree: object) -> str:
    return hashlib.sha256(sorted_by_key(tree).encode()).hexdigest()[:32]


def _code(function: Any) -> str:
    code = getattr(function, "__code__", None)
    if code is None:
        return ""
    constants = [repr(it) for it in code.co_consts if isinstance(it, str | int | float | tuple)]
    return _digest([code.co_code.hex(), code.co_names, constants])


def _data(value: object) -> str | None:
    """A digest that is the same in every process, for data and for what has a name."""
    if isinstance(value, types.ModuleType):
        return value.__name__
    if isinstance(value, type | types.FunctionType | types.MethodType | types.BuiltinFunctionType):
        name = f"{_classes.module_of(value)}:{value.__qualname__}"
        return f"{name}:{_code(value)}" if name.endswith("<lambda>") else name
    try:
        return hashlib.sha256(encode(value, INPUT, "", "")).hexdigest()[:32]
    except Error:
        return None


def _reference(value: object) -> Callable[[], object]:
    try:
        return weakref.ref(value)
    except TypeError:
        return lambda: value


def hold(value: object) -> Held:
    outline = _outline(value, 0)
    # With nothing to go by, only the very same object is the same.
    is_blank = outline == _classes.name_of(type(value)) and not _is_neutral(value)
    return Held("" if is_blank else _digest(outline), _reference(value), _label(value))


def _label(value: object) -> str:
    """A number or a text is its own name. An object goes by its texts, as its numbers may be counters."""
    names: dict[str, object] = {}
    if type(value) is int:
        return hex(value)[:20]
    if type(value) is str:
        names = {"": value}
    elif not _is_neutral(value):
        with contextlib.suppress(Exception):
            names = {name: held for name, held in _attributes(value).items() if type(held) is str}
    lasting = {
        name: str(held)[:_LONGEST_NAME].encode(errors="replace").decode()
        for name, held in names.items()
        if not (CREDENTIAL.search(name) or _OF_ONE_PROCESS.search(str(held)[:_LONGEST_NAME]))
    }
    return _digest(lasting)[:8] if lasting else ""


def _is_neutral(value: object) -> bool:
    return type(value).__module__.partition(".")[0] in _NEUTRAL


def _outline(value: Any, depth: int) -> Any:
    """The data in an object, as far as it can be seen from outside."""
    if data := _data(value):
        return [data]
    kind = _classes.name_of(type(value))
    if depth >= _DEEPEST or _is_neutral(value):
        return kind
    # Another thread may be changing it, and a proxy may do anything.
    with contextlib.suppress(Exception):
        if isinstance(value, list | tuple):
            return [_outline(held, depth + 1) for held in value[:_MOST_ITEMS]]
        parts = value if isinstance(value, dict) else _attributes(value)
        items = [(name, held) for name, held in list(parts.items())[:_MOST_ITEMS] if isinstance(name, str)]
        return [kind, {name: _outline(held, depth + 1) for name, held in items}]
    return kind


def _attributes(value: object) -> dict[str, Any]:
    slots = [name for base in type(value).__mro__ for name in vars(base).get("__slots__", ())]
    if slots and not hasattr(value, "__dict__"):
        return {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
    return vars(value)
