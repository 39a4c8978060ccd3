"""Works out which failed steps have ended an attempt, so that the next attempt runs those again.

The runtime replays every other failure that the agent went past, but it sees only the order of calls. The
client knows which exception left `main`, and which thread or task went on after which failure.
"""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from agentrun_client._base.errors import FAILURE_IDS, Failure, leaves

from .flow_tracker import Flow, FlowTracker, current_pool_job, task_or_thread

# The runtime's limits on the lists of failures in `/v1/fail` and in `begin`.
_MAX_NAMED = 1000
_MAX_ANSWERS = 64


@dataclass(eq=False)
class StepFailure:
    """One failure of a step in this process, new or replayed."""

    id: str
    key: str
    text: str
    # How many failures there had been when the step began, and when it failed.
    began: int
    serial: int
    replayed: bool
    # The previous failure in the same thread or task, and the thread pool's job that this one happened in.
    previous: StepFailure | None
    job: Any
    runner: weakref.ref[Any]
    flow: Flow
    kind: type[BaseException]
    # Whether the failure's own thread or task has gone on to another step.
    passed: bool = False
    # Whether an effect has followed that may respond to the failure, such as a fallback or a compensation.
    answered: bool = False
    # Whether the failure ended its thread or task and another, which may have caught it, has run a step.
    maybe_passed: bool = False

    def may_have_spread(self) -> bool:
        """Whether other threads and tasks can have seen the failure, which needs its own to have ended."""
        runner = self.job if hasattr(self.job, "done") else self.runner()
        if isinstance(runner, threading.Thread):
            return self.job is not None or not runner.is_alive()
        return runner is None or bool(runner.done())

    def may_be_known_to(self, flow: Flow) -> bool:
        """Whether `flow` can have seen the failure.

        Flows that ran beside the step, and their children, cannot.
        """
        if flow.parent is None:
            return True
        above, child = set(self.flow.lineage()), None
        for shared in flow.lineage():
            if shared in above:
                break
            child = shared
        return (child is None or child.failures_at_start > self.serial) and (
            shared is self.flow or self.may_have_spread()
        )


_latest: ContextVar[StepFailure | None] = ContextVar("agentrun_latest_failure", default=None)


def _chain(error: BaseException | None, *, implied: bool) -> Iterator[BaseException]:
    """The error, its members and its causes. `implied` adds those that were merely being handled."""
    queue, seen = [error], set()
    for link in queue:
        if link is not None and id(link) not in seen:
            seen.add(id(link))
            yield link
            queue += [*leaves(link), link.__cause__, link.__context__ if implied else None]


def failure_ids_in(error: BaseException | None, *, implied: bool = False) -> list[str]:
    return [it for link in _chain(error, implied=implied) for it in vars(link).get(FAILURE_IDS, ())]


class FailureTracker:
    """The failures of this process's steps, and what each thread or task did after them."""

    def __init__(self, is_inside: Callable[[], bool]) -> None:
        self.failures: list[StepFailure] = []
        self.flows = FlowTracker(self.failures.__len__, is_inside)
        # Whether a step has been run and recorded, and not only replayed.
        self.made_progress = False
        self._lock = threading.RLock()
        self._by_id: dict[str, StepFailure] = {}
        # The failures that no step has followed, as an ordered set.
        self._unpassed: dict[StepFailure, None] = {}
        # The index in `failures` before which all have been answered.
        self._all_answered = 0
        # The keys of effects outside any step, each with how many failures came before it, if any did.
        self._effects: dict[str, int] = {}

    def inner_ids(self, error: BaseException, began: int) -> list[str]:
        """The failures within a step that `error` stands for, and that no effect has answered."""
        known = (self._by_id.get(it) for it in failure_ids_in(error))
        return [it.id for it in known if it and it.serial >= began and not it.answered]

    def note_failure(
        self, error: BaseException, ids: list[str], key: str, began: int, *, replayed: bool
    ) -> None:
        """Registers a step's failure.

        `ids` has its own id, then those of the inner failures that it wraps.
        """
        with self._lock:
            # One exception object may be raised repeatedly, and then stands for the latest failure only.
            inner = [it for it in vars(error).get(FAILURE_IDS, ()) if self._serial(it, began) >= began]
            vars(error)[FAILURE_IDS] = list(dict.fromkeys([*ids, *inner]))
            self.flows.adopt_all()
            job, previous, serial = current_pool_job(), _latest.get(), len(self.failures)
            previous = previous if previous and previous.job == job else None
            failed = StepFailure(
                ids[0],
                key,
                _message(error),
                began,
                serial,
                replayed,
                previous,
                job,
                weakref.ref(task_or_thread()),
                self.flows.current(),
                type(error),
            )
            self._unpassed[failed] = None
            self.failures.append(failed)
            self._by_id[failed.id] = failed
            _latest.set(failed)

    def _serial(self, failure_id: str, default: int) -> int:
        return self._by_id[failure_id].serial if failure_id in self._by_id else default

    def before_step(self, key: str, *, is_effect: bool) -> tuple[dict[str, list[str]], Callable[[], None]]:
        """The `answers` and `follows` fields of `begin`, and a callback for when the step has acted."""
        if not self.failures:
            return {}, lambda: None
        own = []
        failed = _latest.get()
        failed = failed if failed and failed.job in (None, current_pool_job()) else None
        while failed and not (failed.answered if is_effect else failed.passed):
            own.append(failed)
            failed = failed.previous
        handled = list(filter(None, map(self._by_id.get, failure_ids_in(sys.exc_info()[1], implied=True))))
        # A step inside an `except` block responds only to the error that is being handled.
        spread = [] if handled else [it for it in self._unpassed.copy() if it.may_have_spread()]
        answered = []
        if is_effect:
            flow, open_ones = self.flows.current(), self.failures[self._all_answered :]
            # A task that is being cancelled may be reacting to any sibling's failure.
            knows_all = self.flows.is_unwinding()
            earlier = [it for it in open_ones if not it.answered and (knows_all or it.may_be_known_to(flow))]
            if not self.flows.is_inside():
                self._effects.setdefault(key, len(self.failures))
            candidates = dict.fromkeys([*own, *handled, *earlier])
            answered = [it for it in candidates if it.key != key and not it.answered]

        def done() -> None:
            for it in (*own, *handled):
                it.passed = True
            for it in spread:
                it.maybe_passed = True
            for it in (*own, *handled, *spread):
                self._unpassed.pop(it, None)
            for it in answered:
                it.answered = True
            while self._all_answered < len(self.failures) and self.failures[self._all_answered].answered:
                self._all_answered += 1

        lists = {"answers": answered, "follows": [it for it in answered if it in own or it in handled]}
        return {name: [it.id for it in found[:_MAX_ANSWERS]] for name, found in lists.items() if found}, done

    def fail_fields(self, error: BaseException) -> dict[str, list[str] | None]:
        """The fields of `/v1/fail` for an attempt that ends with this error."""
        ids = failure_ids_in(error) or self._likely_causes(error)
        causes = [self._by_id[it] for it in ids if it in self._by_id]
        compensated = [it.id for it in causes if it.answered]
        first = min((it.began for it in causes), default=len(self.failures))
        concurrent = [it.id for it in self.failures[first:] if _is_retried_with(it, causes)]
        retry = [it for it in dict.fromkeys([*ids, *concurrent]) if it not in compensated]
        compensated = compensated[:_MAX_NAMED]
        # An effect after the cause may still be a compensation, by a worker that a queue told of the failure.
        since = min((it.serial for it in causes), default=len(self.failures))
        revisits = [key for key, count in self._effects.copy().items() if count > since and not compensated]
        return {
            "retry": retry[: _MAX_NAMED - len(compensated)] or None,
            "compensated": compensated or None,
            "revisits": revisits[:_MAX_ANSWERS] or None,
        }

    def _likely_causes(self, error: BaseException) -> list[str]:
        """The failures that were being handled when `error` was raised, or that its message quotes.

        Such an error may also be a new fault on a branch that should be kept. So the failures count only if
        it is a `Failure`, which asks for a retry, or if it has recurred after nothing but replays.
        """
        handled, text = failure_ids_in(error, implied=True), _message(error)
        return [
            it.id
            for it in self.failures
            if (it.id in handled or (it.text and it.text in text))
            and (
                (isinstance(error, Failure) and it.id in handled) or (it.replayed and not self.made_progress)
            )
            and not it.answered
        ]


def _is_retried_with(failed: StepFailure, causes: list[StepFailure]) -> bool:
    """Whether a step that failed beside the causes is retried too, though its error was not raised.

    A failure that is wrongly kept ends a further attempt. One that is wrongly dropped could change a branch.
    """
    if failed.passed or failed.answered:
        return False
    if any(cause.kind is failed.kind and cause.replayed >= failed.replayed for cause in causes):
        return True
    # An earlier attempt went past a replayed failure, though its task may not have got that far this time.
    if failed.replayed:
        return False
    is_torn_down = failed.kind.__name__ == "CancelledError" and any(
        it.serial < failed.serial for it in causes
    )
    return is_torn_down or not failed.maybe_passed


def _message(error: BaseException) -> str:
    try:
        return str(error)[:1000]
    except Exception:
        return ""
