"""Keeps the state of each run of an agent, which Pydantic AI's hooks know only by its id."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from pydantic_ai import RunContext
from pydantic_ai.messages import ModelMessage, SystemPromptPart, ToolCallPart
from pydantic_core import to_json

from agentrun_client._agents.agent_call import AgentCall
from agentrun_client._agents.effects import ToolEffect
from agentrun_client._agents.tool_call import ToolCall
from agentrun_client._attempt.state import Attempt, current

_RUN_IDS = uuid.UUID("6f1d0c1e-5a0b-4c57-9d53-0b8f4f6a2e14")


@dataclass
class Run:
    call: AgentCall
    has_begun: bool = False
    has_ended: bool = False
    # The calls that wait for an approval or have just got one, by their ids.
    deferred: dict[str, ToolCall] = field(default_factory=dict)

    @property
    def id(self) -> str:
        """The same in every attempt."""
        return str(uuid.uuid5(_RUN_IDS, self.call.key))

    def tool_call(self, part: ToolCallPart) -> ToolCall:
        waiting = self.deferred.pop(part.tool_call_id, None)
        return waiting or ToolCall(self.call, part.tool_name, part.tool_call_id, part.args)


# The tool call that this task is executing, and its declaration.
executing: ContextVar[tuple[ToolCall, ToolEffect | None]] = ContextVar("agentrun_tool_call")
_runs: WeakKeyDictionary[Attempt, dict[str | None, Run]] = WeakKeyDictionary()


def runs() -> dict[str | None, Run]:
    """This attempt's runs by id. Ended ones stay, as a run's workspace can be used afterwards."""
    return _runs.setdefault(current(), {})


def as_json(value: object) -> bytes:
    return to_json(value, bytes_mode="base64", fallback=lambda unknown: type(unknown).__name__)


def content_of(messages: Sequence[ModelMessage]) -> bytes:
    """What was said, without timestamps and ids, and without system prompts, which may have the date."""
    parts = (part for message in messages for part in message.parts if not isinstance(part, SystemPromptPart))
    return as_json(
        [[getattr(part, name, None) for name in ("tool_name", "args", "content")] for part in parts]
    )


def new_run(agent: str, prompt: object, history: Sequence[ModelMessage], deps: object, tools: object) -> Run:
    return Run(AgentCall(agent, deps, tools, prompt=as_json(prompt), history=content_of(history)))


def run_of(agent: str, ctx: RunContext[Any]) -> Run:
    """A run whose id the program has chosen is first seen here."""
    if ctx.run_id not in runs():
        runs()[ctx.run_id] = new_run(agent, ctx.prompt, ctx.messages, ctx.deps, ctx.agent)
    return runs()[ctx.run_id]
