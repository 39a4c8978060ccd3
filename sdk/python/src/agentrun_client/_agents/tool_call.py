"""One call of a tool: its approval, and its execution as a step or an effect."""

from __future__ import annotations

import functools
import json
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from agentrun_client._api import calls
from agentrun_client._api.calls import Answer
from agentrun_client._attempt.state import current
from agentrun_client._base.errors import NotApplied
from agentrun_client._codec.encoder import INPUT, encode
from agentrun_client._steps.lifecycle import perform
from agentrun_client._steps.step import Step

from .agent_call import AgentCall
from .effects import ToolEffect, call_probe, options_of
from .escalation import halt
from .tool_state import ToolState

# The field that marks a record as ours. Any other result is the value of a `MarkApplied`.
_OUTCOME = "$tool"
# The attribute under which a tool's error carries its changes to the context into the journal.
_CHANGES = "_agentrun_context"


@dataclass(frozen=True)
class Found:
    """An effect's result as its probe or a person gave it, and not as the framework records one."""

    value: Any


def _parsed(arguments: str | Mapping[str, Any] | None) -> Any:
    """The arguments as the model sent them, which may be no JSON."""
    try:
        return json.loads(arguments or "{}") if isinstance(arguments, str | None) else dict(arguments)
    except ValueError:
        return arguments


class ToolCall:
    def __init__(
        self, call: AgentCall, tool: str, call_id: str, arguments: str | Mapping[str, Any] | None
    ) -> None:
        self.call, self.tool, self.arguments = call, tool, _parsed(arguments)
        self.key = call.claim_tool(tool, call_id)
        # A tool runs twice for one call if it first asks for an approval.
        self.executions = 0

    async def execute(
        self,
        run: Callable[[], Awaitable[Any]],
        effect: ToolEffect | None,
        *,
        tool: object,
        context: object,
        ctx: object,
        probe_arguments: Mapping[str, Any],
    ) -> Any:
        """Returns what `run` did, or a `Found`. An effect raises only `NotApplied` or ends the attempt.

        `tool` is the framework's. `context` is the user's object, and `ctx` the framework's around it.
        """
        call, has_run, held = self.call, False, ToolState([(self.tool, tool)])
        self.executions += 1
        key = self.key if self.executions == 1 else f"{self.key}.{self.executions}"
        call.note_tool(key)

        async def record(field: str, work: Callable[[], Awaitable[Any]]) -> dict[str, Any]:
            nonlocal has_run
            has_run = True
            outer_tool = next((it for it in call.origin.within if "/tool/" in it), None)
            changes = call.contexts.watch(key, context, held, outer_tool)
            try:
                outcome = await work()
            except BaseException as error:
                if changed := changes():
                    vars(error)[_CHANGES] = changed
                raise
            return {_OUTCOME: {field: outcome, **({"context": it} if (it := changes()) else {})}}

        sent = encode(self.arguments, INPUT, f"the input of the step {key!r}", "arguments")
        step = Step(key, sent, functools.partial(record, "ran", run), (), {}, Any)
        if effect:
            step.options = options_of(effect)
            if effect.probe:
                probe = functools.partial(call_probe, effect.probe, ctx, probe_arguments)
                step.probe = functools.partial(record, "found", probe)
            await call.actions.announce(key, call.origin, call.turn)
        call.actions.visit(key)
        try:
            recorded = await perform(current().asyncio, step)
        except Exception as error:
            if not has_run:
                await call.contexts.replay(key, context, held, vars(error).get(_CHANGES, {}))
            # Told of an error, the model would call the tool again under a new key.
            if effect and not isinstance(error, NotApplied):
                await halt(error)
            raise
        except BaseException:
            call.in_doubt = key if effect else call.in_doubt
            raise
        if not (isinstance(recorded, dict) and _OUTCOME in recorded):
            return Found(recorded)
        outcome = recorded[_OUTCOME]
        if not has_run:
            await call.contexts.replay(key, context, held, outcome.get("context", {}))
        if "covers" in outcome.get("context", {}):
            call.context_to_compare = context
        return Found(outcome["found"]) if "found" in outcome else outcome["ran"]


async def ask_approvals(tool_calls: Iterable[ToolCall], details: object = None) -> list[Answer]:
    """Asks a person about each call. Raises `Stop` until all are answered."""
    subjects = {}
    for it in tool_calls:
        key = f"{it.key}/approval"
        await it.call.actions.announce(key, it.call.origin, it.call.turn)
        subjects[key] = {"tool": it.tool, "arguments": it.arguments}
    return list((await calls.approvals(current().asyncio, subjects, details, None, False)).values())


def refusal(answer: Answer) -> str:
    """What the model is told of a call that was rejected, or approved with a value that cannot be applied."""
    parts = ["The call was not made. A person rejected it."]
    if answer.approved:
        parts = [f"The call was not made. A person asks for this instead: {json.dumps(answer.value)}"]
    return " ".join([*parts, *([f"Their comment: {answer.comment}"] if answer.comment else [])])


def not_applied(error: NotApplied) -> str:
    return f"The call had no effect: {error}" if str(error) else "The call had no effect."
