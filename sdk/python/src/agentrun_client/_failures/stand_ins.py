"""Stand-ins for the parts of an error that cannot be stored, such as an HTTP client's response.

A stand-in gives what was kept of the original. Asked for more, it stops the attempt: any made-up
answer could send the agent down another branch than the one it took before.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, NoReturn

_probing: ContextVar[bool] = ContextVar("agentrun_probing_stand_ins", default=False)


@contextlib.contextmanager
def probing() -> Iterator[None]:
    """Makes stand-ins raise AttributeError instead of stopping the attempt. For the client's own use."""
    reset = _probing.set(True)
    try:
        yield
    finally:
        _probing.reset(reset)


class Headers(Mapping[str, str]):
    """HTTP headers, with case-insensitive names."""

    def __init__(self, pairs: Collection[Collection[str]]) -> None:
        self._by_name = {name.lower(): (name, value) for name, value in pairs}

    def __getitem__(self, name: str) -> str:
        return self._by_name[name.lower()][1]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._by_name.values())

    def __len__(self) -> int:
        return len(self._by_name)

    def __repr__(self) -> str:
        return repr(dict(self))


def stand_in(
    kind: type | None, stored: Mapping[str, Any], kept: dict[str, Any], diverge: Callable[[str], NoReturn]
) -> object:
    """Builds a stand-in for the object that `stored` describes. `kept` has some of its attributes."""
    owner = stored["object"].partition(":")[2]

    def missing(what: str) -> NoReturn:
        if _probing.get():
            raise AttributeError(what)
        diverge(f"{owner}.{what}")

    def attribute(_: object, name: str) -> Any:
        if name in kept:
            return kept[name]
        if name == "json" and "text" in kept and "json" in stored["names"]:
            return parse_body
        if name in stored["names"]:
            missing(name)
        raise AttributeError(f"{owner!r} object has no attribute {name!r}")

    def parse_body(**options: Any) -> Any:
        try:
            return json.loads(kept["text"], **options)
        except ValueError:
            # Each HTTP library raises its own class for invalid JSON, which a stand-in cannot imitate.
            missing("json()")

    def known(name: str) -> Callable[..., Any]:
        return lambda *_: stored[name] if name in stored else missing(f"__{name}__")

    members: dict[str, Any] = {name: known(name) for name in ("getitem", "iter", "len", "call", "enter")}
    members = {f"__{name}__": method for name, method in members.items()}
    members.update(
        # An enclosing step's failure may store the name of the stand-in's class.
        __module__=Headers.__module__,
        __getattr__=attribute,
        __bool__=known("bool"),
        __str__=known("str"),
        __repr__=lambda _: stored.get("repr", f"<{owner}>"),
        __eq__=lambda self, other: self is other or (other is not None and missing("__eq__")),
        __hash__=object.__hash__,
    )
    if kind:
        # `isinstance` consults `__class__`, so the stand-in passes for the original's class.
        members["__class__"] = property(lambda _: kind)
    return type(owner, (), members)()
