"""The hooks that run a task, and hand the result of a `@task` to its caller."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from agentrun_client.langgraph._base.internals import has_result
from agentrun_client.langgraph._base.private import RETURN, chain_future
from agentrun_client.langgraph._replay import task_arguments
from agentrun_client.langgraph._replay.sync_futures import TaskFuture

from . import stream_hooks
from .loop_hooks import state_of, supervisor_of


class _Numbered:
    """Schedules a `@task` under a given number, instead of the next one."""

    def __init__(self, schedule: Any, number: int) -> None:
        self.schedule, self.number = schedule, number

    def __call__(self, task: Any, _: int, call: Any) -> Any:
        return self.schedule(task, self.number, call)


def call(original: Callable[..., Any], task: Any, function: Any, given: Any, **options: Any) -> Any:
    schedule = options["schedule_task"]
    # A task passes its own numbered scheduler on to the tasks that it calls, so that is unwrapped.
    schedule = schedule.schedule if isinstance(schedule, _Numbered) else schedule
    if (state := state_of(loop := getattr(schedule, "__self__", None))) is None:
        return original(task, function, given, **options)
    calls, config = state.supervisor.calls, var_child_runnable_config.get() or task().config
    active, function, task_id, finished = calls.task(
        loop, state.loaded.tasks, task(), config, function, given
    )
    # The caller gets a separate future. With the task's own, it might go on before an error was noted.
    outer: Any
    returned: Any
    error = calls.caught.replay(active)
    if "loop" in options and isinstance(active.flow, asyncio.Task):
        outer = returned = asyncio.Future[Any]()
    else:
        returned = TaskFuture(active, calls.caught, is_replayed=bool(error or finished))
        outer = returned.source
    if error:
        outer.set_exception(error)
        return returned
    if calls.caught.was_cancelled(active) and isinstance(outer, asyncio.Future):
        return chain_future(asyncio.ensure_future(calls.caught.await_cancellation(active)), outer)
    if state.supervisor.chunks:
        state.supervisor.chunks.task_called(loop, task_id, is_replayed=finished is not None)
    if finished is None:
        state.running[task_id] = active
    inner = original(
        task, function, given, **options | {"schedule_task": _Numbered(schedule, active.slot.number)}
    )

    def note_failure(_: object) -> None:
        if not inner.cancelled() and inner.exception():
            active.slot.finished = time.time_ns()
            calls.caught.failed(active, inner.exception())

    def note_cancellation(_: object) -> None:
        if outer.cancelled() and isinstance(outer, asyncio.Future):
            calls.caught.failed(active, asyncio.CancelledError())

    inner.add_done_callback(note_failure)
    outer.add_done_callback(note_cancellation)
    if finished and isinstance(outer, asyncio.Future) and outer.get_loop() is options["loop"]:
        state.result_order.add(finished, inner, outer)
    else:
        results = state.supervisor.saver.results
        inner.add_done_callback(lambda _: _hand_over(inner, outer, results.get(task_id)))
    outer.add_done_callback(lambda _: outer.cancelled() and inner.cancel())
    return returned


def _hand_over(inner: Any, outer: Any, saved: Future[None] | None) -> None:
    """Gives a task's result to its caller only once it is saved.

    Otherwise a crash could keep an effect that followed from the result, and lose the result itself.
    """
    if saved is None:
        chain_future(inner, outer)
    else:
        saved.add_done_callback(lambda done: _chain(done if done.exception() else inner, outer))


def _chain(source: Any, outer: Any) -> None:
    """Chains `source` to `outer` from any thread."""
    if not isinstance(source, asyncio.Future):
        chain_future(source, outer)
    elif not source.get_loop().is_closed():
        source.get_loop().call_soon_threadsafe(chain_future, source, outer)


def run(original: Callable[..., Any], task: Any, *arguments: Any, **options: Any) -> Any:
    if supervisor := supervisor_of(task.config):
        supervisor.context.task_started(task)
    return original(task, *arguments, **options)


def put_writes(original: Callable[..., Any], loop: Any, task_id: str, writes: Any, **options: Any) -> Any:
    if state := state_of(loop):
        state.supervisor.task_ended(loop, task_id, writes)
    is_saved = loop.checkpointer is not None and loop.durability != "exit"
    if state and is_saved and has_result(writes):
        if active := state.running.pop(task_id, None):
            active.slot.finished = time.time_ns()
            given, result = loop.tasks[task_id].input, dict(writes)[RETURN]
            active.slot.changed = task_arguments.changes(active.argument_digests, given, result)
            state.supervisor.saver.attach(active.entry())
        saved: Future[None] = Future()
        # A running future cannot be cancelled, not even by a caller that is.
        saved.set_running_or_notify_cancel()
        state.supervisor.saver.results.setdefault(task_id, saved)
    with stream_hooks.writing(state.supervisor.chunks if state else None, loop, task_id, writes):
        return original(loop, task_id, writes, **options)
