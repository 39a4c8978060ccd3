"""Runs each of Pydantic AI's durable operations as a step or an effect."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from pydantic_ai import ModelResponse, RunContext
from pydantic_ai.durable_exec import (
    JSON_CODEC,
    CapabilityOperationParams,
    DurableOperation,
    DurableOperationBackend,
    JournalOperationNamer,
    ModelCompactMessagesId,
    ModelRequestContextProjection,
    ModelRequestId,
    ModelRequestParams,
    ToolsetCallToolId,
    ToolsetCallToolParams,
    WorkspaceCallParams,
    durable_unit_scope,
    record_durable_unit,
)
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelRequest, SystemPromptPart
from pydantic_ai.usage import RunUsage
from pydantic_core import to_jsonable_python

from agentrun_client._agents.agent_call import key_part, report_usage
from agentrun_client._agents.digests import digest
from agentrun_client._agents.tool_call import Found, not_applied
from agentrun_client._base.errors import NotApplied

from ._runs import as_json, content_of, executing, run_of

# The outcomes of a tool that tell the model of an error. They do not say whether an effect happened.
_ERRORS = ("model_retry", "tool_failed", "validation_error", "run_cancelled")


def _response_in(result: Any) -> ModelResponse:
    """A streamed request's result may hold the response, with more about it."""
    response: ModelResponse = getattr(result, "response", result)
    return response


def _instructions(params: ModelRequestParams) -> str:
    requests = [it for it in params.messages if isinstance(it, ModelRequest)]
    system = [part.content for it in requests for part in it.parts if isinstance(part, SystemPromptPart)]
    return "\n".join([*system, *(it.instructions or "" for it in requests[-1:])])


def _news(params: ModelRequestParams) -> object:
    """What the user and the tools have added since the model's last answer."""
    parts = (part for part in params.messages[-1].parts if not isinstance(part, SystemPromptPart))
    names = ("part_kind", "tool_name", "content")
    news = [{name: getattr(part, name) for name in names if hasattr(part, name)} for part in parts]
    return to_jsonable_python(news, bytes_mode="base64", fallback=lambda it: type(it).__name__)


def _function_of(tool: object) -> object:
    """The function behind a tool, or else the method of its toolset that runs it."""
    while source := getattr(tool, "source_tool", None):
        tool = source
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    return getattr(schema, "function", None) or getattr(getattr(tool, "toolset", None), "call_tool", None)


def _offered(ctx: RunContext[Any]) -> dict[str, object]:
    tools = (ctx.tool_manager.tools if ctx.tool_manager else None) or {}
    return {name: _function_of(tool) for name, tool in tools.items()}


def _subject(params: Any) -> object:
    """What tells an operation from others of its name, which may run beside it."""
    if isinstance(params, CapabilityOperationParams):
        return {
            name: content_of(it.messages) if isinstance(it, ModelRequestContextProjection) else it
            for name, it in params.arguments.items()
            if not isinstance(it, ModelResponse)
        }
    if isinstance(params, WorkspaceCallParams):
        return params.call
    if isinstance(params, ToolsetCallToolParams):
        return params.name, params.ctx.tool_call_id
    event = getattr(params, "event", None)
    return type(event).__name__, getattr(event, "tool_call_id", None)


class _Bound:
    def __init__(self, agent: str, operation: DurableOperation[Any, Any, Any]) -> None:
        self._agent, self._operation = agent, operation

    @property
    def operation(self) -> DurableOperation[Any, Any, Any]:
        return self._operation

    async def __call__(self, params: Any, *, config: object | None = None) -> Any:
        kind, codec, has_run = self._operation.operation_id, self._operation.result_codec, False

        async def work(params: Any = params) -> Any:
            nonlocal has_run
            has_run = True
            with durable_unit_scope():
                result = await self._operation.handler(params)
            if isinstance(kind, ModelRequestId | ModelCompactMessagesId):
                usage = _response_in(result).usage
                await report_usage(usage.input_tokens, usage.output_tokens)
            return codec.dump(result)

        ctx: RunContext[Any] = getattr(params, "run_context", None) or params.ctx
        call = run_of(self._agent, ctx).call
        if isinstance(kind, ModelRequestId):
            answer = call.ask_model(work, lambda: _instructions(params), _offered(ctx), lambda: _news(params))
            result = codec.load(await answer)
            call.expect_tools((it.tool_name, it.tool_call_id) for it in _response_in(result).tool_calls)
        elif isinstance(kind, ToolsetCallToolId):
            result = codec.load(await _call_tool(work, params))
        else:
            name = JournalOperationNamer("").operation_name(kind).removeprefix("__")
            result = codec.load(
                await call.step(f"{key_part(name)}/{digest(as_json(_subject(params)))}", work)
            )
        record_durable_unit(executed=has_run)
        return result


async def _call_tool(work: Callable[[Any], Any], params: ToolsetCallToolParams) -> Any:
    (tool_call, effect), ctx = executing.get(), params.ctx

    async def run() -> dict[str, Any]:
        # A delegate adds to `ctx.usage`. The tool gets a copy, so that a replay can add its share again.
        before = copy.deepcopy(ctx.usage)
        own = dataclasses.replace(ctx, usage=copy.deepcopy(before))
        result = await work(dataclasses.replace(params, ctx=own))
        if effect and result["kind"] in _ERRORS:
            raise RuntimeError(
                f"the effect {tool_call.key!r} failed, and may have happened: "
                f"{result.get('message') or result.get('errors')}. Raise NotApplied if it cannot have"
            )
        usage = {} if own.usage == before else {"usage": JSON_CODEC.dump(RunUsage, own.usage - before)}
        return {"result": result, **usage}

    try:
        outcome = await tool_call.execute(
            run,
            effect,
            tool=_function_of(params.tool),
            context=ctx.deps,
            ctx=ctx,
            probe_arguments=params.tool_args,
        )
    except NotApplied as error:
        raise ToolFailed(not_applied(error)) from error
    if isinstance(outcome, Found):
        return {"kind": "tool_return", "result": to_jsonable_python(outcome.value)}
    if "usage" in outcome:
        ctx.usage.incr(JSON_CODEC.load(RunUsage, outcome["usage"]))
    return outcome["result"]


class Backend(DurableOperationBackend[dict[str, Any]]):
    def __init__(self, agent: str) -> None:
        self._agent = agent

    def bind(self, operation: DurableOperation[Any, Any, Any]) -> _Bound:
        return _Bound(self._agent, operation)

    def config_for_tool(
        self, operation: DurableOperation[Any, Any, Any], *, tool: object | None, tool_name: str
    ) -> dict[str, Any]:
        return {}

    def registrations(self) -> Sequence[Callable[..., object]]:
        return ()
