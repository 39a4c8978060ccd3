"""Notices when a `@task` changes its arguments in place, which a replay of its result would not do.

An argument that the task also returns is filled from the saved result. Any other change cannot be repeated.
"""

import contextlib
from collections import deque
from typing import Any

from agentrun_client._codec import contents
from agentrun_client._inputs.content_changes import NotRepeatable, repeat
from agentrun_client.langgraph._base import identity


def _arguments(given: Any) -> dict[str, Any]:
    """The arguments that can change, by their positions and names."""
    positional, named = given
    every = {str(at): it for at, it in enumerate(positional)} | named
    return {name: it for name, it in every.items() if not identity.is_constant(it)}


def _parts(result: Any) -> list[Any]:
    held = result.values() if isinstance(result, dict) else result if isinstance(result, tuple) else ()
    return [result, *held]


def _digest(value: Any) -> str:
    return identity.digest(value) + identity.of_contents(value)


def digests(given: Any) -> dict[str, str]:
    return {name: _digest(it) for name, it in _arguments(given).items()}


def changes(before: dict[str, str], given: Any, result: Any) -> dict[str, int | None]:
    """The arguments that have changed, each with its place among the parts of the result, if it has one."""
    found = {}
    for name, argument in _arguments(given).items():
        # Another thread may be changing the argument just now.
        with contextlib.suppress(RuntimeError):
            if _digest(argument) == before[name]:
                continue
        found[name] = next((at for at, it in enumerate(_parts(result)) if it is argument), None)
    return found


def replay(changed: dict[str, int | None], given: Any, result: Any) -> None:
    """Makes the changes again, or raises `NotRepeatable`."""
    arguments, parts = _arguments(given), _parts(result)
    for name, place in changed.items():
        if place is None or place >= len(parts) or type(arguments.get(name)) is not type(parts[place]):
            raise NotRepeatable("the result does not hold it")
        if arguments[name] is not parts[place]:
            fill(arguments[name], parts[place])


def fill(target: Any, source: Any) -> None:
    """Makes `target` equal to `source`, which has the same type, or raises `NotRepeatable`."""
    if contents.is_opaque(target):
        repeat(target, source, [])
    elif isinstance(target, list | deque | dict | set):
        target.clear()
        target.extend(source) if isinstance(target, list | deque) else target.update(source)
    else:
        getattr(target, "__dict__", {}).update(getattr(source, "__dict__", {}))
        if _digest(target) != _digest(source):
            raise NotRepeatable(f"a {type(target).__name__} cannot be changed in place")
