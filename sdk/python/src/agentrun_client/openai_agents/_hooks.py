"""Hooks into the SDK, which has no interface for durable execution.

Copies of the agents with wrapped models and tools would miss those that are made while a run is under way:
by MCP servers, guardrails and handoffs. They would also come too late to see a tool's timeout or approval.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import inspect
import os
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from typing import Any, TypeVar, cast

import agents.tool
from agents import Agent, InputGuardrail, RunResultStreaming, StreamEvent
from agents.mcp import MCPUtil
from agents.run import AgentRunner
from agents.run_internal import run_loop, tool_execution

from agentrun_client._agents.effects import ToolEffect, checked_effects
from agentrun_client._base.errors import Permanent

from . import _tools
from ._declarations import declare
from ._model import RecordedModel
from ._run import Run, active
from ._session import ReplayedSession

A = TypeVar("A", bound=Agent[Any])


def durable(agent: A, *, effects: Mapping[str, ToolEffect] | None = None) -> A:
    """Has `Runner` record every model call and tool call in this process, and returns the agent.

    `effects` declares the tools that change the world, among those of the agent and of the agents that it
    hands off to or calls. Outside an AgentRun, `Runner` works as it would without this.
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"durable takes an Agent, not a {type(agent).__name__}")
    declare(agent, checked_effects(effects))
    _install()
    return agent


def _begin(agent: Agent[Any], given: object, options: dict[str, Any]) -> Run:
    """Makes a run's state, and puts the stand-in for its session among its options."""
    config = options.get("run_config")
    if config.get("sandbox") if isinstance(config, dict) else getattr(config, "sandbox", None):
        raise Permanent("a run in a sandbox cannot be replayed, as the sandbox ends with its attempt")
    run = Run(agent, given, options)
    if options.get("session") is not None:
        options["session"] = ReplayedSession(options["session"], run)
    return run


async def _run(
    original: Callable[..., Any],
    runner: AgentRunner,
    starting_agent: Agent[Any],
    input: object,
    **options: Any,
) -> Any:
    token = active.set(run := _begin(starting_agent, input, options))
    try:
        result = await original(runner, starting_agent, input, **options)
        await run.call.contexts.require_whole()
        return result
    finally:
        active.reset(token)
        run.call.end()


def _run_streamed(
    original: Callable[..., Any],
    runner: AgentRunner,
    starting_agent: Agent[Any],
    input: object,
    **options: Any,
) -> RunResultStreaming:
    token = active.set(run := _begin(starting_agent, input, options))
    try:
        result: RunResultStreaming = original(runner, starting_agent, input, **options)
    finally:
        active.reset(token)
    cancel, stream_events = result.cancel, result.stream_events

    async def events_and_check() -> AsyncIterator[StreamEvent]:
        async with contextlib.aclosing(cast("AsyncGenerator[StreamEvent]", stream_events())) as events:
            async for event in events:
                yield event
        # A run that ends on a tool has no later model call to make this check.
        if not run.is_abandoned:
            await run.call.contexts.require_whole()

    def note_and_cancel(mode: Any = "immediate") -> None:
        # The SDK also calls this when the task that reads the stream is cancelled.
        run.is_abandoned |= mode == "immediate" and not isinstance(sys.exc_info()[1], asyncio.CancelledError)
        cancel(mode)

    result.cancel = note_and_cancel  # type: ignore[method-assign]
    result.stream_events = events_and_check  # type: ignore[method-assign]
    if result.run_loop_task:
        result.run_loop_task.add_done_callback(lambda _: run.call.end())
    return result


def _get_model(run: Run, original: Callable[..., Any], *args: Any) -> RecordedModel:
    return RecordedModel(original(*args), run)


async def _run_guardrail(run: Run, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    run.guardrails.append(ended := asyncio.get_running_loop().create_future())
    result = None
    try:
        result = await original(*args, **kwargs)
        return result
    finally:
        ended.set_result(result)


def _hook(owner: object, name: str, hook: Callable[..., Any], *, starts_run: bool = False) -> None:
    """Replaces a function of the SDK. The hook gets it, after the active run unless it starts one."""
    original = getattr(owner, name)

    def choose() -> Callable[..., Any]:
        if starts_run:
            return functools.partial(hook, original) if os.environ.get("AGENTRUN_URL") else original
        return functools.partial(hook, run, original) if (run := active.get()) else original

    def plain(*args: Any, **kwargs: Any) -> Any:
        return choose()(*args, **kwargs)

    async def in_task(*args: Any, **kwargs: Any) -> Any:
        return await choose()(*args, **kwargs)

    setattr(
        owner, name, functools.wraps(original)(in_task if inspect.iscoroutinefunction(original) else plain)
    )


@functools.cache
def _install() -> None:
    _hook(AgentRunner, "run", _run, starts_run=True)
    _hook(AgentRunner, "run_streamed", _run_streamed, starts_run=True)
    _hook(run_loop, "get_model", _get_model)
    _hook(InputGuardrail, "run", _run_guardrail)
    _hook(tool_execution._FunctionToolBatchExecutor, "_maybe_execute_tool_approval", _tools.decide_approval)
    _hook(tool_execution, "_invoke_function_tool_with_metadata", _tools.invoke_tool)
    _hook(agents.tool, "maybe_invoke_function_tool_failure_error_function", _tools.describe_failure)
    _hook(MCPUtil, "_extract_custom_data", _tools.check_mcp_result)
