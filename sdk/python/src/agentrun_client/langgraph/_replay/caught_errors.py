"""Replays the error of a graph, a subgraph or a `@task` that its caller caught and went past.

If it ran again the call might succeed, and the caller would take a second branch after the first. An error is
saved only once the caller goes on. If it were saved at once, each failing attempt would count as progress.

A call that a timeout or another task cancelled is replayed too: it waits to be cancelled again. So is a sync
task whose caller stopped waiting for it.
"""

import asyncio
import base64
import json
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphBubbleUp

from agentrun_client._attempt.completion_order import TIMEOUT_MARGIN
from agentrun_client._attempt.state import current
from agentrun_client._base.errors import Permanent, UnstorableValue, describe, leaves
from agentrun_client.langgraph._base.private import TASK_ID
from agentrun_client.langgraph._codec.blobs import dump, load, reading
from agentrun_client.langgraph._storage.run_saver import RunSaver

from .call_slots import Slot
from .subgraph_order import SubgraphOrder

# How often a call's saved error may be cleared. Clearing is a write and counts as progress, so without a
# limit no budget would end the run.
_MAX_FORGOTTEN = 5
# The task id of a call that the program itself makes, outside any graph.
PROGRAM = "program"


@dataclass
class ActiveCall:
    """A call of a graph, a subgraph or a `@task` in this attempt."""

    task: str
    slot: Slot
    # Returns the slot's key and bytes, for storing it.
    entry: Callable[[], dict[str, bytes]]
    # The asyncio task or the thread that made the call.
    flow: object
    error: BaseException | None = None
    began: float = field(default_factory=time.monotonic)
    # If the call was cancelled, how many seconds a later attempt should wait for that to happen again.
    cancelled_within: float | None = None
    # This attempt's count for `Slot.waits`, and whether one of those waits ran out of time.
    waits: int = 0
    has_timed_out: bool = False
    # The order of the node's subgraphs, if this is one of several that may run at once.
    order: SubgraphOrder | None = None
    # The digests of a task's arguments when it was called.
    argument_digests: dict[str, str] = field(default_factory=dict)

    def pauses(self) -> Iterator[float]:
        """The seconds that a subgraph must sleep, so that those which finished before it do so again."""
        return self.order.pauses(self.slot.number) if self.order else iter(())


def flow() -> object:
    try:
        return asyncio.current_task() or threading.current_thread()
    except RuntimeError:
        return threading.current_thread()


class CaughtErrors:
    """The failed and cancelled calls within one call of a graph. It observes the attempt to save them."""

    def __init__(self, saver: RunSaver) -> None:
        self._saver = saver
        self._lock = threading.Lock()
        # The failed calls whose error is not saved and those whose error is, by the calling task's id.
        self._unsaved: dict[str, list[ActiveCall]] = {}
        self._saved: dict[str, list[ActiveCall]] = {}
        # The calls whose count of waits is not saved and those that timed out, by task id and slot number.
        self._waited: dict[str, dict[int, ActiveCall]] = {}
        self._timed_out: dict[str, dict[int, ActiveCall]] = {}

    def replay(self, active: ActiveCall) -> BaseException | None:
        """Returns the error to raise in place of making the call, if there is one."""
        error = self._stored(active.slot) if active.slot.error else None
        if error:
            active.error = error
            with self._lock:
                self._saved.setdefault(active.task, []).append(active)
            current().observers.add(self)
        return error

    def was_cancelled(self, active: ActiveCall) -> bool:
        return active.slot.cancelled_within is not None

    async def await_cancellation(self, active: ActiveCall) -> None:
        """Waits to be cancelled, if an earlier attempt cancelled the call and went on. Otherwise returns."""
        if (timeout := active.slot.cancelled_within) is None:
            return
        with self._lock:
            self._saved.setdefault(active.task, []).append(active)
        current().observers.add(self)
        await current().asyncio.wait_with_heartbeats(active.began + timeout + TIMEOUT_MARGIN)
        active.slot.cancelled_within = None
        await asyncio.to_thread(self._saver.save_now, active.entry)
        raise self._saver.fail(
            Permanent(
                "the agent cancelled a call of a graph or a task and went on, but does not cancel it in this "
                "attempt, and so may take another branch. A retry lets the call run"
            )
        )

    def failed(self, active: ActiveCall, error: BaseException | None) -> None:
        attempt = current()
        if isinstance(error, asyncio.CancelledError):
            if attempt.stopped or attempt.closing or self.was_cancelled(active):
                return
            active.cancelled_within = attempt.order.longest_timeout(active.began)
        elif not isinstance(error, Exception) or isinstance(error, GraphBubbleUp):
            return
        active.error = error
        with self._lock:
            self._unsaved.setdefault(active.task, []).append(active)
        attempt.observers.add(self)

    def waited(self, active: ActiveCall, *, timed_out: bool) -> None:
        """Counts a sync caller's beginning or ending a wait for a task that has not finished."""
        with self._lock:
            active.waits += 1
            if timed_out:
                active.has_timed_out = True
                self._timed_out.setdefault(active.task, {})[active.slot.number] = active
            if active.waits <= active.slot.waits:
                return
            self._waited.setdefault(active.task, {})[active.slot.number] = active
            # A timeout counts only once the caller goes on, since it may as well end the caller.
            if not active.has_timed_out:
                active.slot.waits = active.waits
        current().observers.add(self)
        if active.waits == 1:
            self._saver.attach(active.entry())

    def keep_cancellations(self, config: RunnableConfig) -> None:
        """Saves the calls that a task has cancelled or left.

        It is about to ask a question, so it is past them.
        """
        task_id = config["configurable"][TASK_ID]
        has_cancelled = any(it.cancelled_within is not None for it in self._unsaved.get(task_id, ()))
        if has_cancelled or self._waited.get(task_id):
            self.save_passed(task_id, only=flow())

    def on_progress(self) -> None:
        task_id = (var_child_runnable_config.get() or {}).get("configurable", {}).get(TASK_ID)
        self.save_passed(task_id or PROGRAM, only=flow() if task_id else None)

    def on_failure(self, error: BaseException) -> None:
        if puts := self._clear_ending_error(PROGRAM, error):
            self._saver.save_now(lambda: puts)

    def _stored(self, slot: Slot) -> BaseException:
        stored = json.loads(slot.error or "")
        if isinstance(stored, str):
            raise self._saver.fail(
                Permanent(
                    "the agent went past an error that could not be stored, and cannot take the same branch "
                    f"again: {stored}. Let the task or the graph return its failure as a value, and rewind"
                )
            )
        what = "an error that the agent caught"
        with self._saver.failing(), reading(what):
            blob = (stored[0], b"", stored[0], base64.b64decode(stored[1]))
            error: BaseException = load(self._saver.serde, blob, what)
        return error

    def has_unsaved(self, task_id: str) -> bool:
        return bool(self._unsaved.get(task_id) or self._waited.get(task_id))

    def save_passed(self, task_id: str | None = None, only: object = None) -> None:
        """Saves the errors of a task's calls, or of every task's. `only` limits it to one flow's."""
        puts: dict[str, bytes] = {}
        with self._lock:
            for caller in list(self._unsaved) if task_id is None else [task_id]:
                for active in self._failed(caller, only):
                    if active.cancelled_within is None:
                        active.slot.error = self._encoded(active.error)
                    elif task_id is None and caller != PROGRAM:
                        # LangGraph may have cancelled this call along with its task, which is not the
                        # caller's choice.
                        continue
                    else:
                        active.slot.cancelled_within = active.cancelled_within
                    self._saved.setdefault(caller, []).append(active)
                    puts |= active.entry()
            for caller in list(self._waited) if task_id is None else [task_id]:
                for active in self._waited.pop(caller, {}).values():
                    active.slot.waits = active.waits
                    puts |= active.entry()
        if puts:
            self._saver.save_now(lambda: puts)

    def _failed(self, task_id: str, only: object) -> list[ActiveCall]:
        calls = self._unsaved.get(task_id, [])
        failed = [it for it in calls if only in (None, it.flow) or _has_ended(it.flow)]
        if failed:
            calls[:] = [it for it in calls if not any(it is other for other in failed)]
        return failed

    def _encoded(self, error: BaseException | None) -> str:
        assert error
        try:
            *_, encoding, data = dump(self._saver.serde, error, "the error")
        except UnstorableValue:
            return json.dumps(describe(error))
        return json.dumps([encoding, base64.b64encode(data).decode()])

    def forget(self, task_id: str) -> None:
        """Drops what is kept in memory for a task that has finished."""
        for calls in (self._unsaved, self._saved, self._waited, self._timed_out):
            calls.pop(task_id, None)

    def ended(self, task_id: str, error: BaseException) -> None:
        if puts := self._clear_ending_error(task_id, error):
            self._saver.send_soon(puts)

    def _clear_ending_error(self, task_id: str, error: BaseException) -> dict[str, bytes]:
        """Clears the saved error that has ended its caller, so that the call runs again.

        Returns the writes.
        """
        puts: dict[str, bytes] = {}
        with self._lock:
            self._unsaved.pop(task_id, None)
            self._waited.pop(task_id, None)
            is_timeout = any(isinstance(it, TimeoutError) for it in _causes(error))
            for active in self._timed_out.pop(task_id, {}).values():
                if is_timeout and active.slot.waits > 1 and active.slot.forgotten < _MAX_FORGOTTEN:
                    active.slot.waits = 0
                    active.slot.forgotten += 1
                    puts |= active.entry()
            for active in self._saved.pop(task_id, []):
                if self.was_cancelled(active):
                    is_cause = any(isinstance(it, asyncio.CancelledError) for it in _causes(error))
                else:
                    is_cause = any(it is active.error for it in _causes(error))
                if active.slot.forgotten < _MAX_FORGOTTEN and is_cause:
                    active.slot.error = active.slot.cancelled_within = None
                    active.slot.forgotten += 1
                    puts |= active.entry()
        return puts


def _has_ended(started: object) -> bool:
    return isinstance(started, asyncio.Task) and started.done()


def _causes(error: BaseException, room: int = 16) -> Iterator[BaseException]:
    yield error
    for leaf in leaves(error):
        yield leaf
        if leaf.__cause__ and room:
            yield from _causes(leaf.__cause__, room - 1)
