"""Stands between a run and its model, and makes each call a step."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any

from agents import (
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    HostedMCPTool,
    LocalShellTool,
    Model,
    ModelResponse,
    ShellTool,
    Tool,
)
from agents.items import TResponseStreamEvent

from agentrun_client._agents.agent_call import report_usage
from agentrun_client._agents.escalation import escalate_once, halt
from agentrun_client._attempt.completion_order import TIMEOUT_MARGIN
from agentrun_client._attempt.state import current
from agentrun_client._base.errors import Permanent
from agentrun_client._http.transport import uncancelled

from ._answers import dump_event, dump_response, events_before, load_event, load_response
from ._declarations import confirm_declarations
from ._run import Run

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.error", "error")


class FailedStream(Exception):
    """A stream ended with no answer. Its arguments are its last event, if it had one. The name is stored."""


def _is_unrecorded(tool: Tool) -> bool:
    """Whether the SDK would run the tool, or ask about it, on a path that records nothing."""
    if isinstance(tool, HostedMCPTool):
        return tool.tool_config.get("require_approval") != "never" and tool.on_approval_request is None
    if isinstance(tool, ShellTool):
        return tool.executor is not None
    return isinstance(tool, ApplyPatchTool | ComputerTool | CustomTool | LocalShellTool)


def _is_answer(last: Any) -> bool:
    control = getattr(last, "_agents_control", None)
    if control and control.rejected:
        return False
    return bool(last.type == "response.completed" or (control and control.checkpoint_reason))


def _news(given: str | list[Any]) -> object:
    """What the user and the tools have added since the model's last answer."""
    if isinstance(given, str):
        return given

    def is_new(item: Any) -> bool:
        return item.get("role") == "user" or str(item.get("type")).endswith("_output")

    return list(itertools.takewhile(is_new, reversed(given)))[::-1]


class RecordedModel:
    """Passes for the model that it wraps, since the SDK treats some classes of model specially."""

    def __init__(self, model: Model, run: Run) -> None:
        self._model, self._run = model, run

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._model)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def _reports_dispatch(self, *, stream: bool) -> bool:
        """A replay sends no request, so the SDK must not wait to be told of one."""
        return False

    async def _ask(self, ask: Callable[[], Awaitable[Any]], args: Any, kwargs: dict[str, Any]) -> Any:
        request = dict(zip(("system_instructions", "input", "model_settings", "tools"), args, strict=False))
        request |= kwargs
        for tool in filter(_is_unrecorded, request["tools"]):
            kind = type(tool).__name__
            await halt(Permanent(f"the {kind} {tool.name!r} cannot be replayed. Use a function tool instead"))
        if not self._run.call.turn:
            await confirm_declarations(self._run.agent, self._run.context)
        tools = {tool.name: tool for tool in request["tools"]}
        return await self._run.call.ask_model(
            ask, lambda: request["system_instructions"] or "", tools, lambda: _news(request["input"])
        )

    def _expect_tools(self, output: Iterable[dict[str, Any]]) -> None:
        calls = (item for item in output if item.get("type") == "function_call")
        self._run.call.expect_tools((item["name"], item["call_id"]) for item in calls)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        live: ModelResponse | None = None

        async def ask() -> dict[str, Any]:
            nonlocal live
            live = await self._model.get_response(*args, **kwargs)
            await report_usage(live.usage.input_tokens, live.usage.output_tokens)
            return dump_response(live)

        answer = await self._ask(ask, args, kwargs)
        self._expect_tools(answer["output"])
        return live or load_response(answer)

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[TResponseStreamEvent]:
        """Passes events on as they come. The last, on which the SDK acts, waits for the step's commit."""
        stream = _LiveStream(lambda: self._model.stream_response(*args, **kwargs), self._run)
        step = asyncio.ensure_future(self._ask(stream.record, args, kwargs))
        step.add_done_callback(lambda _: stream.queue.put_nowait(None))
        try:
            while event := await stream.queue.get():
                yield event
            answer = step.result()
        except FailedStream as failure:
            for stored in failure.args:
                yield stream.last or load_event(stored)
            return
        finally:
            if step.cancel():
                await uncancelled(asyncio.wait([step]))

        if "abandoned" in answer:
            for stored in answer["abandoned"]:
                yield load_event(stored)
                await asyncio.sleep(0)
            await self._await_abandonment(answer["seconds"])
            async for event in self.stream_response(*args, **kwargs):
                yield event
            return
        self._expect_tools(answer["last"]["response"]["output"])
        for event in () if stream.last else events_before(answer["last"], answer["pieces"]):
            yield event
            # The reader gets to see each event, and perhaps to cancel, before the run goes on.
            await asyncio.sleep(0)
        yield stream.last or load_event(answer["last"])

    async def _await_abandonment(self, seconds: float) -> None:
        await current().asyncio.wait_with_heartbeats(time.monotonic() + seconds + TIMEOUT_MARGIN)
        key = f"{self._run.call.key}/model/{self._run.call.turn}"
        await escalate_once(
            f"abandoned {key}",
            f"an earlier attempt cancelled the stream {key!r}, and this one has not. A retry asks the model "
            "again, after giving out the same beginning",
        )


class _LiveStream:
    """Reads a model's stream inside its step."""

    def __init__(self, start: Callable[[], Any], run: Run) -> None:
        self._start, self._run = start, run
        self.queue: asyncio.Queue[TResponseStreamEvent | None] = asyncio.Queue()
        self.last: Any = None

    async def record(self) -> dict[str, Any]:
        seen: list[Any] = []
        began = time.monotonic()
        try:
            async with contextlib.aclosing(self._start()) as events:
                async for event in events:
                    if event.type in _LAST_EVENTS:
                        self.last = event
                    else:
                        seen.append(event)
                        self.queue.put_nowait(event)
        except asyncio.CancelledError:
            if not self._run.is_abandoned:
                raise
            # The program may go on with what it has read, so a replay must give it the same.
            return {"abandoned": list(map(dump_event, seen)), "seconds": round(time.monotonic() - began, 3)}
        if usage := getattr(getattr(self.last, "response", None), "usage", None):
            await report_usage(usage.input_tokens or 0, usage.output_tokens or 0)
        if not (self.last and _is_answer(self.last)):
            raise FailedStream(*([dump_event(self.last)] if self.last else []))
        # Some servers give the items only one by one.
        done = [it.item for it in seen if it.type == "response.output_item.done"]
        self.last.response.output = self.last.response.output or done
        pieces = [len(it.delta) for it in seen if it.type == "response.output_text.delta"]
        return {"last": dump_event(self.last), "pieces": pieces}
