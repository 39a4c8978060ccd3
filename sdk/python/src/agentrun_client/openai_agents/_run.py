"""The state of one call of `Runner`, which the SDK's tasks inherit."""

from __future__ import annotations

import asyncio
from contextvars import ContextVar
from typing import Any

from agents import Agent, InputGuardrailResult, RunContextWrapper, RunState, Session
from agents.exceptions import InputGuardrailTripwireTriggered
from pydantic_core import to_json

from agentrun_client._agents.agent_call import AgentCall
from agentrun_client._agents.tool_call import ToolCall
from agentrun_client._base.errors import Permanent


def as_json(value: object) -> bytes:
    return to_json(value, fallback=lambda unknown: type(unknown).__name__)


class Run:
    def __init__(self, agent: Agent[Any], given: object, options: dict[str, Any]) -> None:
        if isinstance(given, RunState):
            raise Permanent(
                "a durable run cannot start from a RunState. It resumes by itself, and a person answers its "
                "approvals. To go on with a conversation, pass result.to_input_list()"
            )
        context = options.get("context")
        self.agent = agent
        self.context = context.context if isinstance(context, RunContextWrapper) else context
        session: Session | None = options.get("session")
        conversation = [options.get("previous_response_id"), options.get("conversation_id")]
        self.call = AgentCall(
            agent.name,
            self.context,
            agent,
            prompt=as_json(given),
            session=as_json([session.session_id if session is not None else None, *conversation]),
        )
        # The calls that a person has just approved, by their ids.
        self.approved: dict[str, ToolCall] = {}
        self.guardrails: list[asyncio.Future[InputGuardrailResult | None]] = []
        # Whether the program has called `cancel` on this run's stream.
        self.is_abandoned = False

    async def pass_guardrails(self) -> None:
        """Input guardrails count on the model's delay to stop a run in time, and a replay has no delay."""
        while self.guardrails:
            first = self.guardrails[0]
            await asyncio.wait([first])
            if (result := first.result()) is None:
                # The guardrail has raised an error, for which the SDK ends the run.
                await asyncio.Event().wait()
            elif result.output.tripwire_triggered:
                raise InputGuardrailTripwireTriggered(result)
            self.guardrails = [it for it in self.guardrails if it is not first]


active: ContextVar[Run | None] = ContextVar("agentrun_agents_run", default=None)
