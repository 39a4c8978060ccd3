"""Records the order in which concurrent steps end, so that `_steps.replay_order` can reproduce it.

A program may depend on that order: it takes the first of `as_completed`, or gives up on a future after a
timeout. Replays take no time, so without this it could take another branch when it resumes.

A step's note has `follows`, the step that ended last while it ran, and `outrunBy`, the last step or wait that
the main thread or task began meanwhile. Its replay is delayed until the program has reached both.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from agentrun_client._http.transport import Transport

from .flow_tracker import Flow, current_pool_job

# An event in the life of a step, with the step's key. A step is `undelayed` once it has returned, or is
# really running and so must not be waited for. Its caller has `moved on` once it has dealt with the result:
# its job is done, or it calls another step. Only a wait comes `first in line`.
Event = tuple[Literal["called", "undelayed", "returned", "moved on", "first in line"], str]

# How many seconds longer than recorded a replayed step waits for a timeout.
TIMEOUT_MARGIN = 5.0
# The longest timeout that is assumed around earlier steps too. When those replay, all of it is spent on the
# last step.
_MAX_TIMEOUT = 600.0
# The first few steps to end get a head start each, in which the program can see that they have.
_LEADERS, _HEAD_START = 8, 0.01
# The runtime's limit on the keys in `outruns`.
_MAX_OUTRUN_STEPS = 64


@dataclass(eq=False)
class StepCall:
    """One call of a step."""

    key: str
    # The step and the graph's task around the call. Only steps with the same call site can be in a race.
    call_site: tuple[str | None, str | None]
    flow: Flow
    began: float
    # How many overlapping steps have ended in a row before this one. None until it has ended.
    rank: int | None = None
    ended: float = 0.0
    # Whether other steps were running when this one ended.
    overlapped: bool = False

    @property
    def is_main(self) -> bool:
        return self.flow.parent is None


class CompletionOrder:
    """The steps that are running and the events that have happened in this attempt."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._lock = threading.RLock()
        self._happened: dict[Event, float] = {}
        # Thread-local: `key` is that of the last step that the thread has called.
        self._thread = threading.local()
        self._waiting: dict[Event, list[Callable[[], object]]] = {}
        self._running: set[StepCall] = set()
        self._last_ended: dict[tuple[str | None, str | None], StepCall] = {}
        self._last_main: StepCall | None = None
        # How many steps have been replayed, and how many of those waited in vain for the step before them.
        self.replays = self.misses = 0
        # False once the main flow may skip what it did before, as when it goes on from a checkpoint.
        self.main_repeats_itself = True

    def longest_timeout(self, since: float) -> float:
        """How long a replay may take to reach a timeout that has just ended a step which began at `since`."""
        now = time.monotonic()
        return round(min(now - self._began, now - since + _MAX_TIMEOUT), 3)

    def enter(self, key: str, call_site: tuple[str | None, str | None], flow: Flow) -> StepCall:
        call = StepCall(key, call_site, flow, time.monotonic())
        if not call.is_main:
            if last := vars(self._thread).pop("key", None):
                self.announce(("moved on", last))
            self._running.add(call)
        elif call_site == (None, None):
            self._last_main = call
        self.announce(("called", key))
        return call

    def runs(self, call: StepCall) -> None:
        self.announce(("undelayed", call.key))

    def leave(self, call: StepCall, *, blocks: bool) -> None:
        # The main flow's steps have no rank, and nothing waits for it to move on.
        if not call.is_main:
            self.end(call)
            if blocks:
                self._thread.key = call.key
                if when_done := getattr(current_pool_job(), "add_done_callback", None):
                    when_done(lambda _: self.announce(("moved on", call.key)))
            else:
                # An asyncio task handles its result before any other task can run.
                self.announce(("moved on", call.key))
        self.announce(("returned", call.key), ("undelayed", call.key))

    def outrun_steps(self, call: StepCall) -> dict[str, Any] | None:
        """The `outruns` of an effect: the steps that the main flow has not waited for."""
        if call is not self._last_main:
            return None
        running = sorted(
            (it for it in self._running.copy() if it.call_site == call.call_site), key=lambda it: it.began
        )
        keys = [it.key for it in running[:_MAX_OUTRUN_STEPS]]
        return {"keys": keys, "within": self.longest_timeout(running[0].began)} if keys else None

    def end(self, call: StepCall) -> dict[str, Any] | None:
        """Ranks a step that has ended, and returns its note."""
        with self._lock:
            if call.rank is not None:
                return None
            before, main = self._last_ended.get(call.call_site), self._last_main
            call.rank, call.ended = 0, time.monotonic()
            if call.is_main:
                return None
            self._running.discard(call)
            self._last_ended[call.call_site], call.overlapped = call, bool(self._running)
        note: dict[str, Any] = {}
        if before and before.flow is not call.flow and before.key != call.key:
            if before.ended > call.began:
                call.rank = (before.rank or 0) + 1
            # A step that began later may be called sooner in a replay, where earlier steps take no time.
            if call.rank or before.rank or before.overlapped:
                is_leader = 0 < call.rank <= _LEADERS
                lead = min(call.ended - before.ended, _HEAD_START) if is_leader else 0
                note["follows"] = {"key": before.key, "by": round(lead, 4)}
        if main and main.began > call.began and main.call_site == call.call_site and main.key != call.key:
            note["outrunBy"] = {"key": main.key, "within": self.longest_timeout(call.began)}
        return note or None

    def time_of(self, event: Event) -> float:
        """When the event last happened on the monotonic clock, or 0."""
        return self._happened.get(event, 0)

    def announce(self, *events: Event) -> None:
        waiting: list[Callable[[], object]] = []
        with self._lock:
            for event in events:
                self._happened[event] = time.monotonic()
                if self._waiting:
                    waiting += self._waiting.pop(event, ())
        for wake in waiting:
            wake()

    def _has_happened(self, event: Event, otherwise_wake: Callable[[], object]) -> bool:
        with self._lock:
            if event not in self._happened:
                self._waiting.setdefault(event, []).append(otherwise_wake)
            return event in self._happened

    async def wait_for(self, transport: Transport, event: Event, seconds: float) -> bool:
        """Waits up to `seconds` for the event, and returns whether it has happened."""
        if transport.blocks:
            woken = threading.Event()
            return self._has_happened(event, woken.set) or woken.wait(seconds)
        import asyncio

        loop = asyncio.get_running_loop()
        future = loop.create_future()

        def wake() -> None:
            # The event loop may have been closed since the wait began.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(future.set_result, None)

        return self._has_happened(event, wake) or bool((await asyncio.wait([future], timeout=seconds))[0])
