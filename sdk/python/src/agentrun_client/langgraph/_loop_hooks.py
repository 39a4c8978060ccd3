"""The hooks in the loop of a graph or a subgraph, which `_hooks` installs."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt

from . import _own_savers as own_savers
from . import _resuming as resuming
from ._internals import CHECKPOINTER, TASK_ID, with_subgraph_number
from ._supervisor import LoopState, Supervisor

# The attribute under which a loop holds what the runner knows about it.
_STATE = "_agentrun"


def supervisor_of(config: Any) -> Supervisor | None:
    """That of the task which was given this config."""
    found: Supervisor | None = getattr(
        (config or {}).get("configurable", {}).get(CHECKPOINTER), "supervisor", None
    )
    return found


def init(original: Callable[..., None], loop: Any, given: Any, **options: Any) -> None:
    config, saver = options["config"], options["checkpointer"]
    supervisor = supervisor_of(config) or getattr(saver, "supervisor", None)
    if supervisor is None:
        _check_own_saver(config, saver)
        return original(loop, given, **options)
    if made := supervisor.calls.graph(config, options["nodes"], None if saver is None else given):
        if error := supervisor.calls.caught.replay(made):
            raise error
        options["config"] = with_subgraph_number(config, made.slot.number)
    original(loop, given, **options)
    state, migrate = supervisor.entered(loop, made), loop._migrate_checkpoint
    state.gives_state = options["stream"] is None or "values" in options["stream"].modes
    setattr(loop, _STATE, state)

    def loaded(checkpoint: Any) -> None:
        migrate(checkpoint)
        supervisor.loaded(loop, state, checkpoint)

    loop._migrate_checkpoint = loaded
    return None


def _check_own_saver(config: Any, saver: object) -> None:
    around: Any = var_child_runnable_config.get()
    if isinstance(saver, InMemorySaver) and (supervisor := supervisor_of(around)):
        thread = str(config["configurable"].get("thread_id"))
        is_empty = not any(saver.storage.get(thread, {}).values())
        if is_empty:
            own_savers.check(supervisor.saver, around["configurable"][TASK_ID], thread)


def state_of(loop: Any) -> LoopState | None:
    return getattr(loop, _STATE, None)


def enter(original: Callable[..., Any], loop: Any) -> Any:
    if (state := state_of(loop)) and state.made:
        for seconds in state.made.pauses():
            time.sleep(seconds)
    return original(loop)


async def aenter(original: Callable[..., Any], loop: Any) -> Any:
    state = state_of(loop)
    if state is None or state.made is None:
        return await original(loop)
    calls = state.supervisor.calls
    await calls.caught.await_cancellation(state.made)
    try:
        for seconds in state.made.pauses():
            await asyncio.sleep(seconds)
        return await original(loop)
    except asyncio.CancelledError as cancellation:
        calls.graph_ended(state.made, cancellation)
        raise


def put_checkpoint(original: Callable[..., Any], loop: Any, *arguments: Any, **options: Any) -> Any:
    if (state := state_of(loop)) and loop.checkpointer is not None:
        namespace = loop.config["configurable"].get("checkpoint_ns", "")
        state.supervisor.saver.noted[namespace] = resuming.metadata(loop)
    return original(loop, *arguments, **options)


def first(original: Callable[..., Any], loop: Any, **options: Any) -> Any:
    if state := state_of(loop):
        state.supervisor.starting(loop, state)
    return original(loop, **options)


def prepare(original: Callable[..., None], loop: Any) -> None:
    original(loop)
    if state := state_of(loop):
        state.supervisor.prepared(loop, state)


def tick(original: Callable[..., Any], loop: Any) -> Any:
    """No node runs in here, so only a breakpoint interrupts."""
    try:
        return original(loop)
    except GraphInterrupt:
        if state := state_of(loop):
            state.supervisor.stopped_at_breakpoint(loop, state)
        raise


def after_tick(original: Callable[..., Any], loop: Any) -> Any:
    if state := state_of(loop):
        state.ran = [task.name for task in loop.tasks.values()]
    return tick(original, loop)


def leave(original: Callable[..., Any], loop: Any, kind: Any, error: Any, trace: Any) -> Any:
    if (state := state_of(loop)) and state.made:
        state.supervisor.calls.graph_ended(state.made, error)
    return original(loop, kind, error, trace)
