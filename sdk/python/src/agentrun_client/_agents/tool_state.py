"""Finds what tools hold besides the context: the variables that they capture, and their methods' objects."""

from __future__ import annotations

import contextlib
import dis
import functools
from collections.abc import Iterable, Iterator
from types import BuiltinMethodType, CodeType, FunctionType, MethodType
from typing import Any

from agentrun_client._inputs.captures import Captures, captured_variables, variables_of_main

from .context_data import FRAMEWORKS, ContextData, Reach, is_data, is_own, package_of

# The attributes that lead from either framework's agents, toolsets and tools to the program's functions.
_LINKS = ("tools", "toolsets", "wrapped", "function", "__wrapped__", "on_invoke_tool", "_agent_instance")
_MAX_DEPTH = 12


def _is_of_framework(value: object) -> bool:
    return any(package_of(base) in FRAMEWORKS for base in type(value).__mro__)


def _linked(value: Any) -> Iterator[tuple[str, Any]]:
    for link in _LINKS:
        held = getattr(value, link, None)
        if isinstance(held, dict | list | tuple):
            named = held.items() if isinstance(held, dict) else ((getattr(it, "name", ""), it) for it in held)
            yield from ((str(name), it) for name, it in named)
        elif held is not None:
            yield "", held


@functools.lru_cache(maxsize=1024)
def _read(code: CodeType) -> tuple[set[str], set[str], set[str]]:
    """The names that the code mentions, those that it tests as in `if x.name is None`, and assigns."""
    instructions = [it for it in dis.get_instructions(code) if it.opname != "EXTENDED_ARG"]
    named, tested, assigned = (
        {*code.co_names, *(it for it in code.co_consts if type(it) is str)},
        set(),
        set(),
    )
    for it, second, third in zip(instructions, instructions[1:], instructions[2:], strict=False):
        is_test = "JUMP_" in second.opname or second.opname == "TO_BOOL" or third.opname == "IS_OP"
        if is_test and it.opname in ("LOAD_ATTR", "LOAD_DEREF"):
            tested.add(it.argval)
        if it.opname == "STORE_DEREF":
            assigned.add(it.argval)
    for inner in (_read(it) for it in code.co_consts if isinstance(it, CodeType)):
        named, tested, assigned = named | inner[0], tested | inner[1], assigned | inner[2]
    return named, tested, assigned


class ToolState:
    """What is held by a tool, or by all the tools of an agent or a toolset, and by the agents they call."""

    def __init__(self, tools: Iterable[tuple[str, object]]) -> None:
        # By a name such as "add.self". A variable that a tool assigns is given as its cell.
        self.objects: dict[str, Any] = {}
        self._values: dict[str, Any] = {}
        self._functions: list[Any] = []
        self._seen: dict[int, object] = {}
        for name, tool in tools:
            self._add(name, tool, "", 0)

    def _add(self, name: str, value: Any, package: str, depth: int) -> None:
        if isinstance(value, BuiltinMethodType):
            # Such as `notes.append`, given as a callback.
            value = value.__self__
        is_callable = isinstance(value, FunctionType | MethodType | functools.partial)
        if not (is_callable or _is_of_framework(value) or is_data(value, package)):
            self._values[name] = value
            return
        if id(value) in self._seen or depth > _MAX_DEPTH:
            return
        self._seen[id(value)] = value
        held: list[tuple[str, Any]] = []
        if isinstance(value, FunctionType):
            package = str(value.__globals__.get("__name__")).partition(".")[0]
            if package in (*FRAMEWORKS, "agentrun_client"):
                self._add(name, getattr(value, "__wrapped__", None), "", depth + 1)
                return
            held = self._held_by(name, value)
        elif isinstance(value, MethodType):
            package = package_of(type(value.__self__))
            if package in FRAMEWORKS:
                return
            held = [("self", value.__self__), ("", value.__func__)]
        elif isinstance(value, functools.partial):
            held = [("", value.func), *((str(at), it) for at, it in enumerate(value.args))]
            held += value.keywords.items()
        elif _is_of_framework(value):
            held = list(_linked(value))
            # The program's own subclass, as of a toolset whose methods are its tools.
            if package_of(type(value)) == package:
                self._hold(name, value)
        elif callable(value):
            self._hold(name, value)
            held = [("", type(value).__call__)]
        else:
            self._hold(name, value)
        if is_callable:
            self._functions.append(value)
        for part, it in held:
            self._add(f"{name}.{part}".strip("."), it, package, depth + 1)

    def _hold(self, name: str, value: object) -> None:
        # The agents that a tool calls may have tools of the same name.
        while name in self.objects:
            name += "'"
        self.objects[name] = value

    def _held_by(self, name: str, function: FunctionType) -> list[tuple[str, Any]]:
        code = function.__code__
        named, _, assigned = _read(code)
        defaults = zip(
            code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False
        )
        held = [*defaults, *(function.__kwdefaults__ or {}).items()]
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if variable in assigned:
                self._hold(f"{name}.{variable}", cell)
            else:
                with contextlib.suppress(ValueError):
                    held.append((variable, cell.cell_contents))
        # A global agent's tools may hold objects too.
        return held + [
            (it, found) for it in sorted(named) if _is_of_framework(found := function.__globals__.get(it))
        ]

    def key(self) -> bytes:
        """The captured data that would be in the keys of plain steps, without what any tool may change."""
        changed = {
            name.rpartition(".")[2]
            for function in self._functions
            for name, value, is_changed in captured_variables(function)
            if is_changed or (name.endswith("self") and type(value).__hash__ is None)
        }
        suffixes = {Captures(it, changed, in_key=True).suffix for it in self._functions}
        return "".join(sorted(suffixes)).encode()

    def snapshot(self) -> ContextData:
        """All that is held, except the variables of `main`. It runs once, so they tell no calls apart."""
        of_main = variables_of_main()
        held = self._values | self.objects
        return ContextData(
            {
                name: value
                for name, value in held.items()
                if of_main.get(name.rpartition(".")[2], held) is not value
            }
        )

    def reach(self, context: object) -> Reach:
        """What the tools' code mentions, with the program's functions and methods that it may call."""
        reach = Reach()
        seen: set[FunctionType] = set()
        kinds = {base for it in (context, *self.objects.values()) for base in type(it).__mro__}
        scopes = [vars(kind) for kind in kinds]
        queue = [it for it in self._functions if isinstance(it, FunctionType)]
        for function in queue:
            named, tested, _ = _read(function.__code__)
            reach.named |= named
            reach.tested |= tested
            found = [scope[it] for scope in (function.__globals__, *scopes) for it in named if it in scope]
            for callee in {inner for it in found for inner in _functions_in(it)} - seen:
                seen.add(callee)
                if callee.__module__ == function.__module__ or is_own(callee.__module__ or ""):
                    queue.append(callee)
        return reach


def _functions_in(member: object) -> Iterator[FunctionType]:
    """The function that is a global or a class's member, or those behind its decorators."""
    if isinstance(member, FunctionType):
        yield member
    if isinstance(member, FunctionType | property | functools.cached_property | staticmethod | classmethod):
        for link in ("fget", "fset", "func", "__wrapped__"):
            yield from _functions_in(getattr(member, link, None))
