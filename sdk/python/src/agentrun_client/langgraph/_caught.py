"""Replays the error of a graph, a subgraph or a `@task` that its caller caught and went past.

Run again, the call might succeed, and the caller would take a second branch after the first. An
error is saved only once the caller goes on: saved at once, each failing attempt would count as progress.
A call that a timeout or a rival cancelled is treated alike: it waits to be cancelled again.
So is a sync task whose caller stopped waiting for it.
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

from .. import aio
from .._attempt import current
from .._errors import Permanent, UnstorableValue, describe, leaves
from .._order import LEEWAY
from ._encoding import dump, load, reading
from ._inner_calls import Slot
from ._internals import TASK_ID
from ._run_saver import RunSaver
from ._subgraph_order import SubgraphOrder

# Forgetting an error is a write, and so progress. No budget would end a run that did it for ever.
_MOST_FORGOTTEN = 5
# Stands for the task's id if the program itself makes the call.
PROGRAM = "program"


@dataclass
class Made:
    """A call that was made in this attempt."""

    task: str
    slot: Slot
    # The slot as it is to be stored.
    entry: Callable[[], dict[str, bytes]]
    # The asyncio task or the thread that made it.
    flow: object
    error: BaseException | None = None
    began: float = field(default_factory=time.monotonic)
    # If it was cancelled, how many seconds a later attempt should wait for that to happen again.
    cancelled_within: float | None = None
    # This attempt's count for `Slot.waits`, and whether one of those waits ran out of time.
    waits: int = 0
    has_timed_out: bool = False
    # That of its node's subgraphs, if it is one of several that may run at once.
    order: SubgraphOrder | None = None

    def pauses(self) -> Iterator[float]:
        """The seconds that a subgraph must sleep, so that those which finished before it do so again."""
        return self.order.pauses(self.slot.number) if self.order else iter(())


def flow() -> object:
    try:
        return asyncio.current_task() or threading.current_thread()
    except RuntimeError:
        return threading.current_thread()


class Caught:
    def __init__(self, saver: RunSaver) -> None:
        self._saver = saver
        self._lock = threading.Lock()
        # By the id of the task that made them: the failed calls whose error is not saved, and those whose is.
        self._open: dict[str, list[Made]] = {}
        self._saved: dict[str, list[Made]] = {}
        # Likewise, by their numbers: the tasks whose count of waits is not saved, and those that timed out.
        self._waited: dict[str, dict[int, Made]] = {}
        self._timed_out: dict[str, dict[int, Made]] = {}

    def replay(self, made: Made) -> BaseException | None:
        """Returns the error to raise in place of making the call, if there is one."""
        error = self._stored(made.slot) if made.slot.error else None
        if error:
            made.error = error
            with self._lock:
                self._saved.setdefault(made.task, []).append(made)
            current().observers.add(self)
        return error

    def was_cancelled(self, made: Made) -> bool:
        return made.slot.cancelled_within is not None

    async def await_cancellation(self, made: Made) -> None:
        """Returns only if the call is to be made: its caller has never gone past a cancellation of it."""
        if (patience := made.slot.cancelled_within) is None:
            return
        with self._lock:
            self._saved.setdefault(made.task, []).append(made)
        current().observers.add(self)
        while time.monotonic() < made.began + patience + LEEWAY:
            await asyncio.sleep(1)
            await aio.heartbeat()
        made.slot.cancelled_within = None
        await asyncio.to_thread(self._saver.save_now, made.entry)
        raise self._saver.fail(
            Permanent(
                "the agent cancelled a call of a graph or a task and went on, but does not cancel it in this "
                "attempt, and so may take another branch. A retry lets the call run"
            )
        )

    def failed(self, made: Made, error: BaseException | None) -> None:
        attempt = current()
        if isinstance(error, asyncio.CancelledError):
            if attempt.stopped or attempt.closing or self.was_cancelled(made):
                return
            made.cancelled_within = attempt.order.longest_timeout(made.began)
        elif not isinstance(error, Exception) or isinstance(error, GraphBubbleUp):
            return
        made.error = error
        with self._lock:
            self._open.setdefault(made.task, []).append(made)
        attempt.observers.add(self)

    def waited(self, made: Made, *, timed_out: bool) -> None:
        """A sync caller has begun or ended a wait, and the task has not finished."""
        with self._lock:
            made.waits += 1
            if timed_out:
                made.has_timed_out = True
                self._timed_out.setdefault(made.task, {})[made.slot.number] = made
            if made.waits <= made.slot.waits:
                return
            self._waited.setdefault(made.task, {})[made.slot.number] = made
            # A timeout counts only once the caller goes on, since it may as well end the caller.
            if not made.has_timed_out:
                made.slot.waits = made.waits
        current().observers.add(self)
        if made.waits == 1:
            self._saver.attach(made.entry())

    def keep_cancellations(self, config: RunnableConfig) -> None:
        """The task is about to ask something, so it has gone past the calls that it cancelled or left."""
        task_id = config["configurable"][TASK_ID]
        has_cancelled = any(it.cancelled_within is not None for it in self._open.get(task_id, ()))
        if has_cancelled or self._waited.get(task_id):
            self.went_on(task_id, only=flow())

    def going_on(self) -> None:
        task_id = (var_child_runnable_config.get() or {}).get("configurable", {}).get(TASK_ID)
        self.went_on(task_id or PROGRAM, only=flow() if task_id else None)

    def failing(self, error: BaseException) -> None:
        if puts := self._forgetting(PROGRAM, error):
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
        return bool(self._open.get(task_id) or self._waited.get(task_id))

    def went_on(self, task_id: str | None = None, only: object = None) -> None:
        """Saves the errors of a task's calls, or of every task's. `only` limits it to one flow's."""
        puts: dict[str, bytes] = {}
        with self._lock:
            for caller in list(self._open) if task_id is None else [task_id]:
                for made in self._failed(caller, only):
                    if made.cancelled_within is None:
                        made.slot.error = self._encoded(made.error)
                    elif task_id is None and caller != PROGRAM:
                        # LangGraph may have cancelled it, along with its task.
                        continue
                    else:
                        made.slot.cancelled_within = made.cancelled_within
                    self._saved.setdefault(caller, []).append(made)
                    puts |= made.entry()
            for caller in list(self._waited) if task_id is None else [task_id]:
                for made in self._waited.pop(caller, {}).values():
                    made.slot.waits = made.waits
                    puts |= made.entry()
        if puts:
            self._saver.save_now(lambda: puts)

    def _failed(self, task_id: str, only: object) -> list[Made]:
        calls = self._open.get(task_id, [])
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
        """The task has finished."""
        for calls in (self._open, self._saved, self._waited, self._timed_out):
            calls.pop(task_id, None)

    def ended(self, task_id: str, error: BaseException) -> None:
        if puts := self._forgetting(task_id, error):
            self._saver.send_soon(puts)

    def _forgetting(self, task_id: str, error: BaseException) -> dict[str, bytes]:
        """The call whose error has ended its caller runs again in the next attempt."""
        puts: dict[str, bytes] = {}
        with self._lock:
            self._open.pop(task_id, None)
            self._waited.pop(task_id, None)
            is_timeout = any(isinstance(it, TimeoutError) for it in _causes(error))
            for made in self._timed_out.pop(task_id, {}).values():
                if is_timeout and made.slot.waits > 1 and made.slot.forgotten < _MOST_FORGOTTEN:
                    made.slot.waits = 0
                    made.slot.forgotten += 1
                    puts |= made.entry()
            for made in self._saved.pop(task_id, []):
                if self.was_cancelled(made):
                    is_cause = any(isinstance(it, asyncio.CancelledError) for it in _causes(error))
                else:
                    is_cause = any(it is made.error for it in _causes(error))
                if made.slot.forgotten < _MOST_FORGOTTEN and is_cause:
                    made.slot.error = made.slot.cancelled_within = None
                    made.slot.forgotten += 1
                    puts |= made.entry()
        return puts


def _has_ended(started: object) -> bool:
    return isinstance(started, asyncio.Task) and started.done()


def _causes(error: BaseException, room: int = 16) -> Iterator[BaseException]:
    yield error
    for leaf in leaves(error):
        yield leaf
        if leaf.__cause__ and room:
            yield from _causes(leaf.__cause__, room - 1)
