"""A step function's state besides its arguments: captured variables, and a method's instance.

Two functions from one factory have the same name, and would share their results. So captured data goes into
the key. Other captures, such as a client, are compared within the process, and a collision is refused.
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

from agentrun_client._base.compact_json import dumps_sorted
from agentrun_client._base.errors import Error
from agentrun_client._codec import classes, contents
from agentrun_client._codec.encoder import INPUT, encode, has_later_tags

_MAX_DEPTH = 4
_MAX_ITEMS = 100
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
# Names of credentials. They are left out of keys, so that rotating one does not make a step run again.
CREDENTIAL = re.compile(r"api_?key|token$|secret|password", re.IGNORECASE)
# Text that may differ between processes: a path, a random id, a port or a time.
_PROCESS_SPECIFIC = re.compile(r"^/|(?=[a-f]*\d)[\da-f]{8}|\d{4}", re.IGNORECASE)
_MAX_NAME = 1000
# Objects from these modules only coordinate work, and do not affect a step's result.
_COORDINATION_MODULES = (
    "_thread",
    "threading",
    "asyncio",
    "_asyncio",
    "concurrent",
    "logging",
    "ssl",
    "weakref",
)

# The code of the functions that `run` has been given.
entry_points: set[types.CodeType] = set()


@dataclass(frozen=True)
class Capture:
    """A digest of one captured variable, as it was when first seen."""

    digest: str
    # Returns the object while it is alive. None for plain data, which is compared by its digest alone.
    original: Callable[[], object] | None
    # A digest of the parts of the value that are the same in every attempt, or empty if there are none.
    label: str = ""

    def is_same_as(self, other: Capture) -> bool:
        if self.digest and self.digest == other.digest:
            return True
        mine = self.original and self.original()
        return mine is not None and other.original is not None and mine is other.original()


Snapshot = dict[str, Capture]


def first_difference(one: Snapshot, other: Snapshot) -> str | None:
    return next((name for name in one if name in other and not one[name].is_same_as(other[name])), None)


def captured_names(function: Any) -> set[str]:
    return {name.rpartition(".")[2] for name, _, _ in captured_variables(function, with_empty=True)}


class Captures:
    """The captured variables of one function object, read once at its first call."""

    def __init__(self, function: Callable[..., Any], ignore: Collection[str], *, in_key: bool) -> None:
        self._function, self._ignore, self._in_key = function, ignore, in_key
        self._main_variables = variables_of_main() if getattr(function, "__closure__", None) else {}
        self._instances: dict[int, tuple[Callable[[], object], Capture]] = {}

    @functools.cached_property
    def _read(self) -> tuple[str, Snapshot, str]:
        keyed, formerly_keyed, compared = {}, {}, {}
        for name, value, is_changed in captured_variables(self._function):
            short = name.rpartition(".")[2]
            if short in self._ignore:
                continue
            if short in self._main_variables and self._main_variables[short] is value:
                continue
            may_be_keyed = self._in_key and not (is_changed or CREDENTIAL.search(short))
            data, is_later = _data_digest(value) if may_be_keyed else (None, False)
            if data:
                keyed[name] = data
                if not is_later:
                    formerly_keyed[name] = data
            elif not (is_changed and isinstance(value, int | float)):
                compared[name] = capture_of(value)
        if self._in_key and "<locals>" in getattr(self._function, "__qualname__", ""):
            compared["code"] = Capture(_code_digest(self._function), None)
        former = f"/{_digest(formerly_keyed)}" if formerly_keyed and formerly_keyed != keyed else ""
        return (_digest(keyed) if keyed else ""), compared, former

    @property
    def suffix(self) -> str:
        """The digest that tells this key from others of its name, or empty if no data is captured."""
        return self._read[0]

    @property
    def former_ending(self) -> str:
        """What an earlier client added to the key, which left out arrays, frames and large data."""
        return self._read[2]

    def snapshot(self, instance: object) -> Snapshot:
        """The captures that must match for two calls to share a result. `instance` is a method's, or None."""
        if instance is None:
            return self._read[1]
        known = self._instances.get(id(instance))
        if not known or known[0]() is not instance:
            known = self._instances[id(instance)] = (_reference(instance), capture_of(instance))
        return {**self._read[1], "self": known[1]}


def captures_of_call(function: Callable[..., Any], latest: dict[str, Capture]) -> Snapshot:
    """The captures of a function that was given to `call`, as in `call("summary", lambda: summarise(page))`.

    Such a function is a new object each time. `latest` has the variables of earlier calls, so that a large
    object that all of them capture is read only once.
    """
    snapshot = {}
    for name, value, is_changed in captured_variables(function):
        # A variable that the function itself changes is taken for a counter or a log, and is no input.
        if is_changed or isinstance(value, types.FunctionType) or CREDENTIAL.search(name):
            continue
        known = latest.get(name)
        if not (known and known.original and known.original() is value):
            known = latest[name] = capture_of(value)
        # Data is told apart by its digest, and need not be kept alive for the whole attempt.
        is_data = isinstance(value, str | bytes | list | tuple | dict)
        snapshot[name] = Capture(known.digest, None, known.label) if is_data and known.digest else known
    return snapshot


def captured_variables(
    function: Any, prefix: str = "", seen: tuple[object, ...] = (), *, with_empty: bool = False
) -> Iterator[tuple[str, Any, bool]]:
    """Yields each capture's name, value and whether the function changes it. Recurses into functions."""
    if len(seen) > _MAX_DEPTH or any(function is it for it in seen):
        return
    seen = (*seen, function)
    own: list[tuple[str, Any, bool]] = []
    if isinstance(function, functools.partial):
        own = [("func", function.func, False), ("args", (function.args, function.keywords), False)]
    elif isinstance(function, types.MethodType):
        own = [("self", function.__self__, False)]
    elif isinstance(function, types.FunctionType):
        # The client's own wrapper of another step holds nothing but that step's function.
        if _is_in_core(function):
            yield from captured_variables(
                getattr(function, "__wrapped__", None), prefix, seen, with_empty=with_empty
            )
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
        # The step's key already names a decorator's wrapped function, and the class that `super()` needs.
        if name != "__class__" and (wrapped is None or value is not wrapped):
            yield prefix + name, value, is_changed
        if isinstance(value, types.FunctionType | types.MethodType | functools.partial):
            yield from captured_variables(value, f"{prefix}{name}.", seen, with_empty=with_empty)


def _is_in_core(function: types.FunctionType) -> bool:
    """Whether the function's code is the client's, outside the packages of its extras."""
    top, _, inner = str(function.__globals__.get("__package__")).partition(".")
    return top == "agentrun_client" and not inner.startswith(("langgraph", "_submit"))


@functools.lru_cache(maxsize=1024)
def _changed_by(code: types.CodeType) -> frozenset[str]:
    """The variables that the code assigns or fills. Counters and logs hold other values after a replay."""
    instructions = [it for it in dis.get_instructions(code) if it.opname != "EXTENDED_ARG"]
    changed = set()
    for index, instruction in enumerate(instructions):
        following = [it.opname for it in instructions[index + 1 : index + 3]] + ["", ""]
        is_filled = instruction.opname == "LOAD_DEREF" and (
            (following[0] in ("LOAD_METHOD", "LOAD_ATTR") and instructions[index + 1].argval in _MUTATORS)
            or following[0] in ("STORE_ATTR", "DUP_TOP")
            or following[1] in ("STORE_SUBSCR", "DELETE_SUBSCR", "DUP_TOP_TWO")
            # `x.count += 1` and `x[key] += 1` copy what they have loaded. `x or y` jumps on its copy.
            or (following[0] == "COPY" and following[1] == "LOAD_ATTR")
            or (following[1] == "COPY" and instructions[index + 2].arg == 2)
        )
        if is_filled or instruction.opname in ("STORE_DEREF", "DELETE_DEREF"):
            changed.add(instruction.argval)
    inner = (_changed_by(it) for it in code.co_consts if isinstance(it, types.CodeType))
    return frozenset(changed).union(*inner)


def variables_of_main() -> dict[str, Any]:
    """The variables of `main` outside its loops. It runs once, so they are as constant as globals."""
    frame: types.FrameType | None = sys._getframe()
    while frame and not (frame.f_code in entry_points or frame.f_code.co_name == "main"):
        frame = frame.f_back
    if frame is None or not frame.f_code.co_cellvars:
        return {}
    instructions = list(dis.get_instructions(frame.f_code))
    loops = [
        range(it.argval, it.offset)
        for it in instructions
        if it.opname != "JUMP_BACKWARD_NO_INTERRUPT" and "JUMP" in it.opname and it.argval < it.offset
    ]
    around = [loop for loop in loops if frame.f_lasti in loop]
    # A variable that a surrounding loop loads may have been changed in place.
    varying = {
        it.argval for it in instructions if "DEREF" in it.opname and any(it.offset in loop for loop in around)
    }
    names = frame.f_locals
    return {name: names[name] for name in frame.f_code.co_cellvars if name in names and name not in varying}


def _digest(tree: object) -> str:
    return hashlib.sha256(dumps_sorted(tree).encode()).hexdigest()[:32]


def _code_digest(function: Any) -> str:
    code = getattr(function, "__code__", None)
    if code is None:
        return ""
    constants = [repr(it) for it in code.co_consts if isinstance(it, str | int | float | tuple)]
    return _digest([code.co_code.hex(), code.co_names, constants])


def _data_digest(value: object) -> tuple[str | None, bool]:
    """A process-independent digest of data, a module, a class or a function. None for any other value.

    With it comes whether the value is of a kind for which earlier clients had no digest.
    """
    if isinstance(value, types.ModuleType):
        return value.__name__, False
    if isinstance(value, type | types.FunctionType | types.MethodType | types.BuiltinFunctionType):
        name = f"{classes.module_of(value)}:{value.__qualname__}"
        return (f"{name}:{_code_digest(value)}" if name.endswith("<lambda>") else name), False
    try:
        text = encode(value, INPUT, "", "")
    except Error:
        return None, False
    return hashlib.sha256(text).hexdigest()[:32], has_later_tags(text)


def _reference(value: object) -> Callable[[], object]:
    try:
        return weakref.ref(value)
    except TypeError:
        return lambda: value


def capture_of(value: object) -> Capture:
    outline = _outline(value, 0)
    # An object with no visible data gets no digest, and equals only itself.
    is_blank = outline == classes.name_of(type(value)) and not _only_coordinates(value)
    return Capture("" if is_blank else _digest(outline), _reference(value), _label(value))


def _label(value: object) -> str:
    """A digest that survives a restart: of a number or a string, or of an object's string attributes.

    An object's numbers are left out, as they may be counters.
    """
    names: dict[str, object] = {}
    if type(value) is int:
        return hex(value)[:20]
    if type(value) is str:
        names = {"": value}
    elif not _only_coordinates(value):
        with contextlib.suppress(Exception):
            names = {name: held for name, held in _attributes(value).items() if type(held) is str}
    stable = {
        name: str(held)[:_MAX_NAME].encode(errors="replace").decode()
        for name, held in names.items()
        if not (CREDENTIAL.search(name) or _PROCESS_SPECIFIC.search(str(held)[:_MAX_NAME]))
    }
    return _digest(stable)[:8] if stable else ""


def _only_coordinates(value: object) -> bool:
    return type(value).__module__.partition(".")[0] in _COORDINATION_MODULES


def _outline(value: Any, depth: int) -> Any:
    """The data in an object, as far as it can be seen from outside."""
    if data := _data_digest(value)[0]:
        return [data]
    if contents.is_opaque(value):
        return [contents.digest(value)]
    kind = classes.name_of(type(value))
    if depth >= _MAX_DEPTH or _only_coordinates(value):
        return kind
    # Another thread may be changing the value, and a proxy object may raise anything.
    with contextlib.suppress(Exception):
        if isinstance(value, list | tuple):
            return [_outline(held, depth + 1) for held in value[:_MAX_ITEMS]]
        parts = value if isinstance(value, dict) else _attributes(value)
        items = [(name, held) for name, held in list(parts.items())[:_MAX_ITEMS] if isinstance(name, str)]
        return [kind, {name: _outline(held, depth + 1) for name, held in items}]
    return kind


def _attributes(value: object) -> dict[str, Any]:
    slots = [name for base in type(value).__mro__ for name in vars(base).get("__slots__", ())]
    if slots and not hasattr(value, "__dict__"):
        return {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
    return vars(value)
