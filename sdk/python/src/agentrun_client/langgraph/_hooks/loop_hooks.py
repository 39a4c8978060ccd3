"""The hooks in the loop of a graph or a subgraph. `installation` lists what each one wraps."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from langgraph.errors import GraphInterrupt

from agentrun_client._base.errors import Permanent
from agentrun_client.langgraph._base.internals import with_subgraph_number
from agentrun_client.langgraph._base.private import CHECKPOINTER, TASK_ID, unsupported
from agentrun_client.langgraph._replay import loop_resume
from agentrun_client.langgraph._replay.chunk_log import LOOP_MODES

from . import stream_hooks
from .supervisor import LoopState, Supervisor

# The attribute under which a loop holds what the runner knows about it.
_STATE = "_agentrun"
# Its attribute `loop` is the runner's loop that is in a tick on this thread.
_ticking = threading.local()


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
        return original(loop, given, **options)
    if active := supervisor.calls.graph(config, options["nodes"], None if saver is None else given):
        if error := supervisor.calls.caught.replay(active):
            raise error
        options["config"] = with_subgraph_number(config, active.slot.number)
    if supervisor.chunks and TASK_ID not in config["configurable"]:
        stream_hooks.tap_top_graph(supervisor.chunks, options)
    original(loop, given, **options)
    state, migrate = supervisor.entered(loop, active), loop._migrate_checkpoint
    state.gives_state = options["stream"] is None or "values" in options["stream"].modes
    setattr(loop, _STATE, state)

    def loaded(checkpoint: Any) -> None:
        migrate(checkpoint)
        supervisor.loaded(loop, state, checkpoint)

    loop._migrate_checkpoint = loaded
    return None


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
    if (state := state_of(loop)) is None or loop.checkpointer is None:
        return original(loop, *arguments, **options)
    namespace, before = loop.config["configurable"].get("checkpoint_ns", ""), loop.checkpoint["id"]
    state.supervisor.saver.extra_metadata[namespace] = loop_resume.metadata(loop)
    if state.supervisor.chunks:
        state.supervisor.chunks.checkpointing(loop)
    result = original(loop, *arguments, **options)
    if loop.checkpoint["id"] != before:
        state.new_checkpoint = loop.checkpoint["id"]
    return result


def first(original: Callable[..., Any], loop: Any, **options: Any) -> Any:
    if (state := state_of(loop)) is None:
        return original(loop, **options)
    state.supervisor.starting(loop, state)
    # On a resume, LangGraph streams the state that it starts from.
    with stream_hooks.muting(state.supervisor.chunks, LOOP_MODES):
        return original(loop, **options)


def prepare(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    tasks = original(*arguments, **options)
    loop: Any = getattr(_ticking, "loop", None)
    if (state := state_of(loop)) is None:
        return tasks
    loop.tasks = tasks
    state.supervisor.prepared(loop, state)
    return loop.tasks


def tick(original: Callable[..., Any], loop: Any) -> Any:
    if (state := state_of(loop)) is None:
        return original(loop)
    supervisor = state.supervisor
    if supervisor.chunks and not loop.is_nested:
        stream_hooks.tap_subgraphs(supervisor.chunks, loop)
    _ticking.loop = loop
    try:
        # The updates of a tick are those of tasks that had finished before the resume.
        with _noting_breakpoints(loop, state), stream_hooks.muting(supervisor.chunks, ["updates"]):
            goes_on = original(loop)
    finally:
        _ticking.loop = None
    if goes_on and state.migration:
        raise supervisor.saver.fail(Permanent(unsupported("it prepares its tasks in another way")))
    return goes_on


def after_tick(original: Callable[..., Any], loop: Any) -> Any:
    if (state := state_of(loop)) is None:
        return original(loop)
    state.ran = [task.name for task in loop.tasks.values()]
    with _noting_breakpoints(loop, state):
        return original(loop)


@contextlib.contextmanager
def _noting_breakpoints(loop: Any, state: LoopState) -> Iterator[None]:
    """No node runs during or after a tick, so nothing but a breakpoint can interrupt it."""
    try:
        yield
    except GraphInterrupt:
        state.supervisor.stopped_at_breakpoint(loop, state)
        raise


def leave(original: Callable[..., Any], loop: Any, kind: Any, error: Any, trace: Any) -> Any:
    if (state := state_of(loop)) is None:
        return original(loop, kind, error, trace)
    if state.active:
        state.supervisor.calls.graph_ended(state.active, error)
    with stream_hooks.muting(chunks := state.supervisor.chunks, LOOP_MODES):
        is_suppressed = original(loop, kind, error, trace)
    if chunks and loop.is_nested and error is None:
        chunks.graph_returned(loop)
    return is_suppressed
