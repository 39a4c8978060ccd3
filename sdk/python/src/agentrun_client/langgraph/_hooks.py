"""Every place at which the runner reaches into LangGraph.

Each hook hands over to the `Supervisor` of the runner's saver, and leaves any other graph as it is.
"""

import asyncio
import functools
import threading
import time
import types
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import langgraph.types
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal._future import chain_future
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.pregel import _runner as scheduler
from langgraph.pregel._loop import AsyncPregelLoop, PregelLoop
from langgraph.store.memory import InMemoryStore

from .._errors import Permanent
from . import _memory_store as memory_store
from . import _own_savers as own_savers
from . import _resuming as resuming
from ._internals import CHECKPOINTER, TASK_ID, has_result, with_subgraph_number
from ._supervisor import LoopState, Supervisor

# The attribute under which a loop holds what the runner knows about it.
_STATE = "_agentrun"
_installing = threading.Lock()


def supervisor_of(config: Any) -> Supervisor | None:
    """That of the task which was given this config."""
    found: Supervisor | None = getattr(
        (config or {}).get("configurable", {}).get(CHECKPOINTER), "supervisor", None
    )
    return found


def _init(original: Callable[..., None], loop: Any, given: Any, **options: Any) -> None:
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


def _state(loop: Any) -> LoopState | None:
    return getattr(loop, _STATE, None)


async def _enter(original: Callable[..., Any], loop: Any) -> Any:
    state = _state(loop)
    if state is None or state.made is None:
        return await original(loop)
    caught = state.supervisor.calls.caught
    await caught.await_cancellation(state.made)
    try:
        return await original(loop)
    except asyncio.CancelledError as cancellation:
        caught.failed(state.made, cancellation)
        raise


def _put_checkpoint(original: Callable[..., Any], loop: Any, *arguments: Any, **options: Any) -> Any:
    if (state := _state(loop)) and loop.checkpointer is not None:
        namespace = loop.config["configurable"].get("checkpoint_ns", "")
        state.supervisor.saver.noted[namespace] = resuming.metadata(loop)
    return original(loop, *arguments, **options)


def _first(original: Callable[..., Any], loop: Any, **options: Any) -> Any:
    if state := _state(loop):
        state.supervisor.starting(loop, state)
    return original(loop, **options)


def _prepare(original: Callable[..., None], loop: Any) -> None:
    original(loop)
    if state := _state(loop):
        state.supervisor.prepared(loop, state)


def _tick(original: Callable[..., Any], loop: Any) -> Any:
    """No node runs in here, so only a breakpoint interrupts."""
    try:
        return original(loop)
    except GraphInterrupt:
        if state := _state(loop):
            state.supervisor.stopped_at_breakpoint(loop, state)
        raise


def _after_tick(original: Callable[..., Any], loop: Any) -> Any:
    if state := _state(loop):
        state.ran = [task.name for task in loop.tasks.values()]
    return _tick(original, loop)


def _leave(original: Callable[..., Any], loop: Any, kind: Any, error: Any, trace: Any) -> Any:
    if (state := _state(loop)) and state.made:
        state.supervisor.calls.caught.failed(state.made, error)
    return original(loop, kind, error, trace)


class _Numbered:
    """Schedules a `@task` under a given number, instead of the next one."""

    def __init__(self, schedule: Any, number: int) -> None:
        self.schedule, self.number = schedule, number

    def __call__(self, task: Any, _: int, call: Any) -> Any:
        return self.schedule(task, self.number, call)


def _call(original: Callable[..., Any], task: Any, function: Any, given: Any, **options: Any) -> Any:
    schedule = options["schedule_task"]
    # A task passes its own on to the tasks that it calls.
    schedule = schedule.schedule if isinstance(schedule, _Numbered) else schedule
    if (state := _state(loop := getattr(schedule, "__self__", None))) is None:
        return original(task, function, given, **options)
    calls, config = state.supervisor.calls, var_child_runnable_config.get() or task().config
    made, function, task_id, finished = calls.task(loop, state.loaded.tasks, task(), config, function, given)
    # Not the task's own future, whose caller might go on before its error has been noted.
    outer: Any = asyncio.Future() if "loop" in options and isinstance(made.flow, asyncio.Task) else Future()
    if error := calls.caught.replay(made):
        outer.set_exception(error)
        return outer
    if calls.caught.was_cancelled(made) and isinstance(outer, asyncio.Future):
        return chain_future(asyncio.ensure_future(calls.caught.await_cancellation(made)), outer)
    if finished is None:
        state.running[task_id] = made
    inner = original(
        task, function, given, **options | {"schedule_task": _Numbered(schedule, made.slot.number)}
    )

    def note_failure(_: object) -> None:
        if not inner.cancelled():
            calls.caught.failed(made, inner.exception())

    def note_cancellation(_: object) -> None:
        if outer.cancelled() and isinstance(outer, asyncio.Future):
            calls.caught.failed(made, asyncio.CancelledError())

    inner.add_done_callback(note_failure)
    outer.add_done_callback(note_cancellation)
    if finished and isinstance(outer, asyncio.Future) and outer.get_loop() is options["loop"]:
        state.turns.add(finished, inner, outer)
    else:
        results = state.supervisor.saver.results
        inner.add_done_callback(lambda _: _hand_over(inner, outer, results.get(task_id)))
    outer.add_done_callback(lambda _: outer.cancelled() and inner.cancel())
    return outer


def _hand_over(inner: Any, outer: Any, saved: Future[None] | None) -> None:
    """Gives a task's result to its caller only once it is saved.

    Otherwise a crash could keep an effect that followed from the result, and lose the result itself.
    """
    if saved is None:
        chain_future(inner, outer)
    else:
        saved.add_done_callback(lambda done: _chain(done if done.exception() else inner, outer))


def _chain(source: Any, outer: Any) -> None:
    """From any thread."""
    if not isinstance(source, asyncio.Future):
        chain_future(source, outer)
    elif not source.get_loop().is_closed():
        source.get_loop().call_soon_threadsafe(chain_future, source, outer)


def _put_writes(original: Callable[..., Any], loop: Any, task_id: str, writes: Any, **options: Any) -> Any:
    state = _state(loop)
    is_saved = loop.checkpointer is not None and loop.durability != "exit"
    if state and is_saved and has_result(writes):
        if made := state.running.pop(task_id, None):
            made.slot.finished = time.time_ns()
            state.supervisor.saver.attach(made.entry())
        saved: Future[None] = Future()
        # So that a caller that is cancelled cannot cancel it.
        saved.set_running_or_notify_cancel()
        state.supervisor.saver.results.setdefault(task_id, saved)
    return original(loop, task_id, writes, **options)


def _interrupt(original: Callable[..., Any], value: Any, response_schema: Any) -> Any:
    config = var_child_runnable_config.get()
    if config and (supervisor := supervisor_of(config)):
        supervisor.calls.caught.keep_cancellations(config)
        return supervisor.interrupt(config, value, response_schema)
    return original(value, response_schema=response_schema)


def _replace_interrupt() -> None:
    """Replaces the function's code, since agents and libraries have already imported the function."""

    def redirect(value: Any, *, response_schema: Any = None) -> Any:
        return globals()["_agentrun_interrupt"](value, response_schema)

    function: Any = langgraph.types.interrupt
    original = types.FunctionType(function.__code__, function.__globals__)
    function.__globals__["_agentrun_interrupt"] = functools.partial(_interrupt, original)
    function.__code__ = redirect.__code__


class _NothingToSave:
    """Passes for a finished future, of threads or of asyncio.

    A subgraph with `checkpointer=False` inherits `durability="sync"`, so LangGraph waits for its last
    save after each super-step. There never was one, and LangGraph 1.3.6 fails with an AttributeError.
    """

    def result(self) -> None:
        return None

    def __await__(self) -> Iterator[None]:
        return iter(())


_HOOKS: list[tuple[Any, str, Callable[..., Any]]] = [
    (PregelLoop, "__init__", _init),
    (AsyncPregelLoop, "__aenter__", _enter),
    (PregelLoop, "_put_checkpoint", _put_checkpoint),
    (PregelLoop, "put_writes", _put_writes),
    (PregelLoop, "_first", _first),
    (PregelLoop, "_prepare_tasks_and_emit_checkpoint", _prepare),
    (PregelLoop, "tick", _tick),
    (PregelLoop, "after_tick", _after_tick),
    (PregelLoop, "_suppress_interrupt", _leave),
    (scheduler, "_call", _call),
    (scheduler, "_acall", _call),
    (InMemoryStore, "batch", memory_store.batch),
    (InMemoryStore, "abatch", memory_store.abatch),
]


def _wrapped(original: Callable[..., Any], hook: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        return hook(original, *arguments, **options)

    return wrapper


def install() -> None:
    with _installing:
        if "_agentrun_interrupt" in vars(langgraph.types):
            return
        for owner, name, _ in _HOOKS:
            if not hasattr(owner, name):
                raise Permanent(f"this LangGraph has no {owner.__name__}.{name}; upgrade agentrun-client")
        for owner, name, hook in _HOOKS:
            setattr(owner, name, _wrapped(getattr(owner, name), hook))
        if not hasattr(PregelLoop, "_put_checkpoint_fut"):
            setattr(PregelLoop, "_put_checkpoint_fut", _NothingToSave())  # noqa: B010
        _replace_interrupt()
