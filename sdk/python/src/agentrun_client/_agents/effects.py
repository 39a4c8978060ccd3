"""The declaration that a tool is an effect."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from agentrun_client._api.decorators import effect_options
from agentrun_client._base.errors import Permanent
from agentrun_client._base.validation import Duration
from agentrun_client._steps.step import is_async


@dataclass(frozen=True)
class ToolEffect:
    """Says that a tool changes the world, and what follows a call whose outcome is unknown.

    The fields are those of `agentrun_client.effect`. `probe` takes the tool's arguments by name, after the
    framework's context if its first parameter is `ctx`. It returns the tool's result or raises `NotApplied`.
    """

    kind: Literal["idempotent", "reconcile", "once"] = "once"
    _: KW_ONLY
    timeout: Duration | None = None
    idempotent_for: Duration | None = None
    probe: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        effect_options(self.kind, self.timeout, self.idempotent_for)
        if (self.kind == "reconcile") != callable(self.probe):
            raise ValueError('an effect of the kind "reconcile" needs a probe, and no other takes one')


def options_of(effect: ToolEffect) -> dict[str, Any]:
    options = effect_options(effect.kind, effect.timeout, effect.idempotent_for)
    return {name: value for name, value in options.items() if value is not None}


async def call_probe(probe: Callable[..., Any], ctx: object, arguments: Mapping[str, Any]) -> Any:
    import asyncio

    leading = [ctx] if list(inspect.signature(probe).parameters)[:1] == ["ctx"] else []
    if is_async(probe):
        found = probe(*leading, **arguments)
    else:
        found = await asyncio.to_thread(probe, *leading, **arguments)
    found = await found if inspect.isawaitable(found) else found
    if found is None or found is False:
        raise ValueError(f"the probe returned {found}; it must return the result or raise NotApplied")
    return found


def checked_effects(effects: Mapping[str, ToolEffect] | None) -> dict[str, ToolEffect]:
    given = {} if effects is None else effects
    if not isinstance(given, Mapping) or not all(isinstance(it, ToolEffect) for it in given.values()):
        raise TypeError('effects takes tools\' names and their declarations, as in {"refund": ToolEffect()}')
    return dict(given)


def require_tools(declared: Iterable[str], tools: Collection[str]) -> None:
    """Refuses a declaration for a tool that does not exist, which would leave the real one unprotected."""
    for name in declared:
        if name not in tools:
            close = difflib.get_close_matches(name, tools, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Its tools are {sorted(tools)}"
            raise Permanent(f"effects names {name!r}, which is no tool of the agent. {hint}")
