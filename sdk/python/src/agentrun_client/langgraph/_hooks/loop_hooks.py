"""The hooks in the loop of a graph or a subgraph. `installation` lists what each one wraps."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt

from agentrun_client.langgraph._base.internals import CHECKPOINTER, TASK_ID, with_subgraph_number
from agentrun_client.langgraph._memory import unsaved_threads
from agentrun_client.langgraph._replay import loop_resume

from .supervisor import LoopState, Supervisor

# The attribute under which a loop holds what the runner knows about it.
_STATE = "_agentrun"


def supervisor_of(config: Any) -> Supervisor | None:
    """The supervisor of the task that was given this config, if the runner runs it."""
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
    if active := supervisor.calls.graph(config, options["nodes"], None if saver is None else given):
        if error := supervisor.calls.caught.replay(active):
            raise error
        options["config"] = with_subgraph_number(config, active.slot.number)
    original(loop, given, **options)
    state, migrate = supervisor.entered(loop, active), loop._migrate_checkpoint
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
            unsaved_threads.check(supervisor.saver, around["configurable"][TASK_ID], thread)


def state_of(loop: Any) -> LoopState | None:
    return getattr(loop, _STATE, None)


def enter(original: Callable[..., Any], loop: Any) -> Any:
    if (state := state_of(loop)) and state.active:
        for seconds in state.active.pauses():
            time.sleep(seconds)
    return original(loop)


async def aenter(original: Callable[..., Any], loop: Any) -> Any:
    state = state_of(loop)
    if state is None or state.active is None:
        return await original(loop)
    calls = state.supervisor.calls
    await calls.caught.await_cancellation(state.active)
    try:
        for seconds in state.active.pauses():
            await asyncio.sleep(seconds)
        return await original(loop)
    except asyncio.CancelledError as cancellation:
        calls.graph_ended(state.active, cancellation)
        raise


def put_checkpoint(original: Callable[..., Any], loop: Any, *arguments: Any, **options: Any) -> Any:
    if (state := state_of(loop)) and loop.checkpointer is not None:
        namespace = loop.config["configurable"].get("checkpoint_ns", "")
        state.supervisor.saver.extra_metadata[namespace] = loop_resume.metadata(loop)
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
    """Notes a stop at a breakpoint. No node runs during a tick, so nothing else can interrupt it."""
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
    if (state := state_of(loop)) and state.active:
        state.supervisor.calls.graph_ended(state.active, error)
    return original(loop, kind, error, trace)
