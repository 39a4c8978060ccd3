"""Runs function tools, which include MCP tools and agents as tools, as steps or effects."""

from __future__ import annotations

import copy
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from agents import FunctionTool, ModelBehaviorError, ToolApprovalItem, Usage
from agents.tool import _FunctionToolInvocationResult
from agents.tool_context import ToolContext
from agents.usage import deserialize_usage, serialize_usage

from agentrun_client._agents.context_data import is_storable
from agentrun_client._agents.escalation import let_effects_end
from agentrun_client._agents.tool_call import Found, ToolCall, ask_approvals, not_applied, refusal
from agentrun_client._attempt.state import current
from agentrun_client._base.errors import Failure, NotApplied

from ._declarations import effect_of
from ._run import Run, active

Original = Callable[..., Awaitable[Any]]


@dataclass
class _Executing:
    run: Run
    key: str
    is_effect: bool


_executing: ContextVar[_Executing | None] = ContextVar("agentrun_agents_tool", default=None)


def _running_effect() -> str | None:
    it = _executing.get()
    return it.key if it and it.is_effect and it.run is active.get() else None


def _tool_call(run: Run, ctx: ToolContext[Any]) -> ToolCall:
    approved = run.approved.pop(ctx.tool_call_id, None)
    return approved or ToolCall(run.call, ctx.tool_name, ctx.tool_call_id, ctx.tool_arguments)


async def decide_approval(run: Run, original: Original, executor: Any, **given: Any) -> Any:
    """Asks a person where the SDK would interrupt the run, and then has it look at the call again."""
    await run.pass_guardrails()
    result = await original(executor, **given)
    if not isinstance(item := getattr(result, "run_item", None), ToolApprovalItem):
        return result
    ctx = given["tool_context"]
    tool_call = _tool_call(run, ctx)
    [answer] = await ask_approvals([tool_call])
    # The SDK has no edits. The model hears of one, and can make the call that the person wants.
    if answer.approved and answer.value is None:
        run.approved[ctx.tool_call_id] = tool_call
        executor.context_wrapper.approve_tool(item)
    else:
        executor.context_wrapper.reject_tool(item, rejection_message=refusal(answer))
    return await original(executor, **given)


async def invoke_tool(
    run: Run, original: Original, *, function_tool: FunctionTool, context: ToolContext[Any], **more: Any
) -> _FunctionToolInvocationResult:
    tool, tool_call, effect = function_tool, _tool_call(run, context), effect_of(function_tool)
    if effect and tool.timeout_seconds is not None:
        tool = copy.copy(tool)
        tool.timeout_behavior = "raise_exception"

    async def execute() -> dict[str, Any]:
        token, usage = _executing.set(_Executing(run, tool_call.key, bool(effect))), context.usage
        # An agent as a tool adds to the run's usage. It gets its own, so that a replay can add that again.
        context.usage = own = Usage() if tool._is_agent_tool else usage
        try:
            result = await original(function_tool=tool, context=context, **more)
        finally:
            context.usage = usage
            _executing.reset(token)
        output = result.output
        is_for_model = getattr(context.agent, "tool_use_behavior", None) == "run_llm_again"
        if is_for_model and type(output) is not str and not is_storable(output):
            # The SDK would send the model this text too.
            output = str(output)
        extras = {
            "isError": result.is_sdk_generated_error,
            "usage": own is not usage and serialize_usage(own),
            "customData": context._custom_data,
        }
        return {"output": output, **{name: value for name, value in extras.items() if value}}

    arguments = tool_call.arguments if isinstance(tool_call.arguments, dict) else {}
    try:
        outcome = await tool_call.execute(
            execute, effect, tool=function_tool, context=run.context, ctx=context, probe_arguments=arguments
        )
    except Exception as error:
        if effect and isinstance(error, NotApplied):
            return _FunctionToolInvocationResult(not_applied(error), is_sdk_generated_error=True)
        await let_effects_end()
        raise
    if isinstance(outcome, Found):
        return _FunctionToolInvocationResult(outcome.value)
    if "usage" in outcome:
        context.usage.add(deserialize_usage(outcome["usage"]))
    context._custom_data = outcome.get("customData")
    return _FunctionToolInvocationResult(outcome["output"], outcome.get("isError", False))


async def describe_failure(run: Run, original: Original, **given: Any) -> Any:
    """The message that tells the model of a tool's error, or None to let the error pass."""
    error, name = given["error"], given["function_tool"].name
    was_not_called = isinstance(error, ModelBehaviorError) and f"Invalid JSON input for tool {name}" in str(
        error
    )
    fails_a_test = isinstance(error, AssertionError) and current().is_in_test
    if isinstance(error, Failure) or fails_a_test or (_running_effect() and not was_not_called):
        return None
    return await original(**given)


async def check_mcp_result(run: Run, original: Original, **given: Any) -> Any:
    """The SDK gives the model an MCP tool's error as if it were a result."""
    # It imports the package `mcp`, which is slow to load, so an agent without MCP tools is spared it.
    from agents.mcp._compat import result_is_error

    if (key := _running_effect()) and result_is_error(given["result"]):
        raise RuntimeError(f"the effect {key!r} failed, and may have happened: {given['tool_output']}")
    return await original(**given)
