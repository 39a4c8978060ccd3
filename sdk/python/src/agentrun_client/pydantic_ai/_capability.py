"""The capability that users add to an agent."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from pydantic_ai import (
    AbstractToolset,
    AgentRunResult,
    ApprovalRequired,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelResponse,
    RunContext,
    ToolApproved,
    ToolCallPart,
    ToolDefinition,
    ToolDenied,
)
from pydantic_ai.agent import AbstractAgent, EventStreamHandler
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.durable_exec import (
    JSON_CODEC,
    BaseDurabilityCapability,
    DurabilityEngineSpec,
    conversation_id_from_run_id,
    replay_scope,
)
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.tools import AgentDepsT

from agentrun_client._agents.effects import ToolEffect, checked_effects, require_tools
from agentrun_client._agents.escalation import halt, let_effects_end
from agentrun_client._agents.tool_call import ask_approvals, refusal
from agentrun_client._api.calls import Answer
from agentrun_client._base.errors import Permanent, Stop, UnstorableValue

from ._backend import Backend
from ._runs import executing, new_run, run_of, runs


class AgentRunDurability(BaseDurabilityCapability[AgentDepsT]):
    """Records an agent's model calls and tool calls, and has a person answer its approvals.

    `effects` declares the tools that change the world, by the names that the model sees. The other arguments
    are those of Pydantic AI's own engines. Outside an AgentRun the agent runs as it would without this.
    """

    engine_spec = DurabilityEngineSpec(
        engine_name="AgentRun",
        durable_unit_noun="step",
        durable_container_noun="run",
        codec=JSON_CODEC,
        serialization_failure=lambda error: UnstorableValue(f"a result cannot be stored: {error}"),
        control_flow_error_types=(Stop,),
    )

    def __init__(
        self,
        *,
        effects: Mapping[str, ToolEffect] | None = None,
        models: Mapping[str, Model] | None = None,
        event_stream_handler: EventStreamHandler[AgentDepsT] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(models=models, event_stream_handler=event_stream_handler, name=name)
        self._effects = checked_effects(effects)
        self._unseen_effects = set(self._effects)

    @property
    def in_durable_context(self) -> bool:
        return bool(os.environ.get("AGENTRUN_URL"))

    def get_durable_operation_backend(self) -> Backend:
        return Backend(self.name)

    def for_agent(self, agent: AbstractAgent[AgentDepsT, Any]) -> AbstractCapability[AgentDepsT]:
        # Other engines need a name to find an agent's code. Here it is only the first part of keys.
        given, self.name = self.name, self.name or agent.name or "agent"
        try:
            return super().for_agent(agent)
        finally:
            self.name = given

    def _bind_to_agent(self, agent: AbstractAgent[AgentDepsT, Any]) -> None:
        """Registers no toolsets, which would each need an id. `_ToolsetRecorder` finds them in every run."""
        self._unseen_effects = set(self._effects)

    def _companion_capabilities(self) -> list[AbstractCapability[AgentDepsT]]:
        return [_ToolsetRecorder(self._record), *super()._companion_capabilities()]

    def _record(self, toolset: AbstractToolset[AgentDepsT]) -> AbstractToolset[AgentDepsT] | None:
        # Despite its name, the wrapper needs only what every toolset has.
        wrap: Any = self._build_function_toolset
        return toolset.visit_and_replace(wrap) if self.in_durable_context else None

    async def _get_default_run_id_for_inputs(self, get_inputs: Callable[[], Any]) -> str | None:
        if not self.in_durable_context:
            return None
        inputs = get_inputs()
        run = new_run(self.name, inputs["prompt"], inputs["messages"], inputs["deps"], self.agent)
        runs()[run.id] = run
        return run.id

    def get_default_conversation_id(self, run_id: str) -> str | None:
        return conversation_id_from_run_id(run_id) if self.in_durable_context else None

    async def wrap_run(self, ctx: RunContext[AgentDepsT], *, handler: Any) -> AgentRunResult[Any]:
        if not self.in_durable_context:
            return await super().wrap_run(ctx, handler=handler)
        if run_of(self.name, ctx).has_ended:
            del runs()[ctx.run_id]
        run = run_of(self.name, ctx)
        if run.has_begun:
            raise Permanent(f"two concurrent runs have the run_id {ctx.run_id!r}")
        run.has_begun = True
        try:
            with replay_scope():
                result = await super().wrap_run(ctx, handler=handler)
            await run.call.contexts.require_whole()
            return result
        finally:
            run.has_ended = True
            run.call.end()

    def _confirm_effects(self, ctx: RunContext[AgentDepsT]) -> None:
        """Checks the declared names once, when the tools of servers and of other capabilities are known."""
        if self._unseen_effects and self.agent and ctx.tool_manager and ctx.tool_manager.tools is not None:
            # A tool's `prepare` may hide it for now.
            own = [name for it in self.agent.toolsets if isinstance(it, FunctionToolset) for name in it.tools]
            require_tools(self._unseen_effects, {*own, *ctx.tool_manager.tools})
            self._unseen_effects = set()

    async def wrap_model_request(
        self, ctx: RunContext[AgentDepsT], *, request_context: ModelRequestContext, handler: Any
    ) -> ModelResponse:
        self._confirm_effects(ctx)
        return await super().wrap_model_request(ctx, request_context=request_context, handler=handler)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[AgentDepsT],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Any,
    ) -> Any:
        # A run that starts from deferred results calls tools before any model.
        self._confirm_effects(ctx)
        if not self.in_durable_context:
            return await handler(args)
        run, effect = run_of(self.name, ctx), self._effects.get(call.tool_name)
        if effect and tool_def.durable is False:
            await halt(Permanent(f"the tool {call.tool_name!r} has durable=False, so it cannot be an effect"))
        tool_call = run.tool_call(call)
        executions, token = tool_call.executions, executing.set((tool_call, effect))
        try:
            result = await super().wrap_tool_execute(
                ctx, call=call, tool_def=tool_def, args=args, handler=handler
            )
        except ApprovalRequired:
            run.deferred[call.tool_call_id] = tool_call
            raise
        except Exception:
            await let_effects_end()
            raise
        finally:
            executing.reset(token)
        if effect and tool_call.executions == executions:
            await halt(
                Permanent(f"a wrapper ran the effect {call.tool_name!r} unrecorded. Put it in a toolset")
            )
        return result

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[AgentDepsT], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        if not (self.in_durable_context and requests.approvals):
            return None
        run = run_of(self.name, ctx)
        await run.call.contexts.require_whole()
        asked = {part.tool_call_id: run.tool_call(part) for part in requests.approvals}
        details = {asked[it].key: shown for it, shown in requests.metadata.items() if it in asked and shown}
        answers = dict(zip(asked, await ask_approvals(asked.values(), details or None), strict=True))
        decisions = {call_id: _decision(answer) for call_id, answer in answers.items()}
        for call_id, decision in decisions.items():
            if isinstance(decision, ToolApproved):
                run.deferred[call_id] = asked[call_id]
                if decision.override_args is not None:
                    asked[call_id].arguments = decision.override_args
        answered_by = {call_id: answer.by for call_id, answer in answers.items() if answer.by}
        return requests.build_results(approvals=decisions, answered_by=answered_by)


def _decision(answer: Answer) -> ToolApproved | ToolDenied:
    if answer.approved and isinstance(answer.value, dict | None):
        return ToolApproved(override_args=answer.value)
    return ToolDenied(refusal(answer))


class _ToolsetRecorder(AbstractCapability[AgentDepsT]):
    """Wraps the run's toolsets from outside all other capabilities, so that it also sees those they add."""

    def __init__(
        self, wrap: Callable[[AbstractToolset[AgentDepsT]], AbstractToolset[AgentDepsT] | None]
    ) -> None:
        self._wrap = wrap

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[AgentDepsT]) -> AbstractToolset[AgentDepsT] | None:
        return self._wrap(toolset)
