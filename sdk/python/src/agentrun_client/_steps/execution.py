"""Runs a step's function or its probe, and encodes the result."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import sys
import typing
from collections.abc import Awaitable, Callable
from typing import Any

from agentrun_client._attempt.state import Operation, RuntimeLink
from agentrun_client._base import exits
from agentrun_client._base.errors import (
    Permanent,
    UnstorableValue,
)
from agentrun_client._codec import classes
from agentrun_client._codec.decoder import round_trip
from agentrun_client._http.transport import Carried
from agentrun_client._inputs import attribute_changes

from .step import Step, is_async


async def execute(link: RuntimeLink, step: Step, operation: Operation, probing: bool) -> tuple[bytes, Any]:
    """Runs the step's function or its probe. Returns the result as JSON, and its decoded copy."""
    function = step.probe if probing and step.probe else step.function
    if "langgraph.pregel" in sys.modules:
        _watch_graphs()
    operation.arguments.start()
    operation.attributes = (
        None if step.receiver is None else attribute_changes.AttributeSnapshot(step.receiver)
    )
    try:
        value = await _call(link, step, function, operation, probing)
    except BaseException as error:
        _reject_control_flow(link, step, error)
        raise
    if probing and (value is None or value is False) and not _is_annotated_to_return(step.hint, value):
        raise ValueError(f"the probe returned {value}; it must return the result or raise NotApplied")
    local_to = f"{classes.module_of(function)}:{getattr(function, '__qualname__', '')}"
    encoded, result = round_trip(value, step.hint, step.owner, "result", local_to)
    return operation.with_changes(encoded, local_to), result


@functools.cache
def _watch_graphs() -> None:
    """Imports the LangGraph adapter, which notices when a step's graph has lost its in-memory thread."""
    # The adapter does not support every version of LangGraph and Python.
    with contextlib.suppress(Exception):
        importlib.import_module("agentrun_client.langgraph")


async def _call(
    link: RuntimeLink, step: Step, function: Callable[..., Any], operation: Operation, probing: bool
) -> Any:
    if probing and not link.transport.blocks and not is_async(function):
        import asyncio

        value = await asyncio.to_thread(function, *step.args, **step.kwargs)
    else:
        try:
            value = function(*step.args, **step.kwargs)
        except StopIteration as error:
            raise Carried(error) from None
    if type(value) not in (str, dict, list) and inspect.isawaitable(value):
        if not link.transport.blocks:
            value = await operation.arguments.watch(
                operation.attributes.watch(value) if operation.attributes else value
            )
        elif probing:
            value = _await_on_new_thread(value)
        else:
            if inspect.iscoroutine(value):
                value.close()
            raise UnstorableValue(f"{step.owner} is awaitable; use async def, or agentrun_client.aio.call")
    return value


def _reject_control_flow(link: RuntimeLink, step: Step, error: BaseException) -> None:
    """Raises a failure in place of a `sys.exit(0)` or a LangGraph interrupt, which must not leave a step."""
    if isinstance(error, SystemExit) and exits.is_successful_exit(error) and not link.attempt.completed:
        code = None if error.code is None else 0
        raise exits.EarlyExit(f"the step {step.key!r}", code).with_traceback(error.__traceback__) from None
    # LangGraph hands out answers by position. Once a replayed step left out its `interrupt()`, the
    # node's next one would get that answer instead of its own.
    if (type(error).__module__, type(error).__name__) == ("langgraph.errors", "GraphInterrupt"):
        raise Permanent(
            f"interrupt() was called inside the step {step.key!r}. Call it from the node itself"
        ) from None


def _is_annotated_to_return(hint: Any, value: object) -> bool:
    """Whether the effect is annotated to return this None or False. If not, the probe meant "not found"."""
    return hint is type(value) or (value is False and bool in typing.get_args(hint))


def _await_on_new_thread(awaitable: Awaitable[Any]) -> Any:
    """Awaits an async probe on a new thread, since the caller's may be running an event loop already."""
    import asyncio
    import contextvars
    from concurrent.futures import ThreadPoolExecutor

    async def wait() -> Any:
        return await awaitable

    context = contextvars.copy_context()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: context.run(asyncio.run, wait())).result()
