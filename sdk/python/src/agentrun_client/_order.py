"""Replays concurrent steps in the order in which they ended.

A program may depend on that order: it takes the first of `as_completed`, or gives up on a future after a
timeout. Replays take no time, so without this it could take another branch when it resumes.

A step's note has `follows`, the step that ended last while it ran, and `outrunBy`, the last step or wait
that the main thread or task began meanwhile. Its replay is held until the program has come by both.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ._flows import Flow, pool_job
from ._http import request

if TYPE_CHECKING:
    from ._attempt import Link

# `unheld` is for a step that has returned, or that is really running and so must not be waited for.
# A step's caller has `moved on` once it has dealt with the result: its job is done, or it calls another step.
Event = tuple[Literal["called", "unheld", "returned", "moved on"], str]

# How much longer than the first time a replayed step waits for a timeout.
LEEWAY = 5.0
# A timeout around several steps is spent on the last alone when the others replay.
_LONGEST_TIMEOUT = 600.0
HEARTBEAT_EVERY = 1.0
# How long a step that ran beside this one may take to be called. Some never are, as they are inside
# a step that replays. After a few of those the wait is short.
_CALLED_WITHIN, _CALLED_SOON, _MOST_MISSES = 1.0, 0.05, 3
_RETURNS_WITHIN = 30.0
# How long a thread may take to move on, when its step has run and when it has been replayed.
_MOVES_ON_WITHIN, _MOVES_ON_AGAIN_WITHIN = 0.02, 0.05
# The first few steps to end get a head start each, in which the program can see that they have.
_LEADERS, _THREADS_HEAD_START, _TASKS_HEAD_START = 8, 0.01, 0.001
# The runtime's limit.
_MOST_RIVALS = 64


@dataclass(eq=False)
class Turn:
    """One call of a step."""

    key: str
    # The step and the graph's task around it. Only steps from one place can be in a race.
    place: tuple[str | None, str | None]
    flow: Flow
    began: float
    # How many steps have ended before it, each while the next was running. None until it has ended.
    rank: int | None = None
    ended: float = 0.0
    # Whether others were running when it ended.
    had_company: bool = False

    @property
    def is_main(self) -> bool:
        return self.flow.parent is None


class Order:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._lock = threading.RLock()
        self._happened: dict[Event, float] = {}
        # Has the key of the last step that each thread has called.
        self._thread = threading.local()
        self._waiting: dict[Event, list[Callable[[], object]]] = {}
        self._running: set[Turn] = set()
        self._last_ended: dict[tuple[str | None, str | None], Turn] = {}
        self._last_main: Turn | None = None
        self._misses = self._replays = 0
        # False once the main flow may skip what it did before, as when it goes on from a checkpoint.
        self.main_repeats_itself = True

    def longest_timeout(self, since: float) -> float:
        """How long a replay may take to reach a timeout that has just ended a step which began at `since`."""
        now = time.monotonic()
        return round(min(now - self._began, now - since + _LONGEST_TIMEOUT), 3)

    def enter(self, key: str, place: tuple[str | None, str | None], flow: Flow) -> Turn:
        turn = Turn(key, place, flow, time.monotonic())
        if not turn.is_main:
            if last := vars(self._thread).pop("key", None):
                self._announce(("moved on", last))
            self._running.add(turn)
        elif place == (None, None):
            self._last_main = turn
        self._announce(("called", key))
        return turn

    def runs(self, turn: Turn) -> None:
        self._announce(("unheld", turn.key))

    def leave(self, turn: Turn, *, blocks: bool) -> None:
        self.end(turn)
        if blocks and not turn.is_main:
            self._thread.key = turn.key
            if when_done := getattr(pool_job(), "add_done_callback", None):
                when_done(lambda _: self._announce(("moved on", turn.key)))
        elif not turn.is_main:
            # A task goes on before any other can.
            self._announce(("moved on", turn.key))
        self._announce(("returned", turn.key))
        self._announce(("unheld", turn.key))

    def rivals(self, turn: Turn) -> dict[str, Any] | None:
        """The `outruns` of an effect: the steps that the main flow has not waited for."""
        if turn is not self._last_main:
            return None
        rivals = sorted(
            (it for it in self._running.copy() if it.place == turn.place), key=lambda it: it.began
        )
        keys = [it.key for it in rivals[:_MOST_RIVALS]]
        return {"keys": keys, "within": self.longest_timeout(rivals[0].began)} if keys else None

    def end(self, turn: Turn) -> dict[str, Any] | None:
        """Gives the step its place in the order, and returns its note."""
        with self._lock:
            if turn.rank is not None:
                return None
            before, main = self._last_ended.get(turn.place), self._last_main
            turn.rank, turn.ended = 0, time.monotonic()
            if turn.is_main:
                return None
            self._running.discard(turn)
            self._last_ended[turn.place], turn.had_company = turn, bool(self._running)
        note: dict[str, Any] = {}
        if before and before.flow is not turn.flow and before.key != turn.key:
            if before.ended > turn.began:
                turn.rank = (before.rank or 0) + 1
            # One that began later may be called sooner in a replay, where earlier steps take no time.
            if turn.rank or before.rank or before.had_company:
                is_leader = 0 < turn.rank <= _LEADERS
                lead = min(turn.ended - before.ended, _THREADS_HEAD_START) if is_leader else 0
                note["follows"] = {"key": before.key, "by": round(lead, 4)}
        if main and main.began > turn.began and main.place == turn.place and main.key != turn.key:
            note["outrunBy"] = {"key": main.key, "within": self.longest_timeout(turn.began)}
        return note or None

    async def keep_place(self, link: Link, note: dict[str, Any] | None) -> None:
        """For a step that has just been recorded, whose reply may have overtaken an earlier one's."""
        if note and "follows" in note:
            await self._until(link, ("returned", note["follows"]["key"]), LEEWAY)
            await self._let_move_on(link, note["follows"]["key"], _MOVES_ON_WITHIN)

    async def _let_move_on(self, link: Link, key: str, patience: float) -> None:
        if (left := self._happened.get(("returned", key), 0) + patience - time.monotonic()) > 0:
            await self._until(link, ("moved on", key), left)

    async def hold(self, link: Link, note: object) -> None:
        """For a replay. Another client's note means nothing here, and the main flow races nobody."""
        self._replays += 1
        if not isinstance(note, dict) or link.attempt.causes.flows.in_main():
            return
        if (main := note.get("outrunBy")) and self.main_repeats_itself:
            await self._let_main_pass(link, main["key"], main["within"] + LEEWAY)
        if before := note.get("follows"):
            patience = _CALLED_WITHIN if self._misses < _MOST_MISSES else _CALLED_SOON
            replays = self._replays
            while not await self._until(link, ("called", before["key"]), patience):
                # A slow step waits for all the quick ones that ran beside it.
                if replays == (replays := self._replays):
                    self._misses += 1
                    return
            await self._until(link, ("unheld", before["key"]), _RETURNS_WITHIN)
            await self._let_move_on(link, before["key"], _MOVES_ON_AGAIN_WITHIN)
            if lead := before["by"]:
                await link.transport.sleep(lead if link.transport.blocks else _TASKS_HEAD_START)

    async def _let_main_pass(self, link: Link, key: str, seconds: float) -> None:
        attempt, deadline = link.attempt, time.monotonic() + seconds
        while not await self._until(link, ("called", key), HEARTBEAT_EVERY):
            if attempt.stopped or attempt.closing or not self.main_repeats_itself:
                return
            if time.monotonic() > deadline:
                self.main_repeats_itself = False
                print(
                    f"agentrun: the program no longer comes by {key!r} where it did before", file=sys.stderr
                )
                return
            await link.call(request("POST", "/v1/heartbeat"))

    def _announce(self, event: Event) -> None:
        with self._lock:
            self._happened[event] = time.monotonic()
            waiting = self._waiting.pop(event, ())
        for wake in waiting:
            wake()

    def _has_happened(self, event: Event, otherwise_wake: Callable[[], object]) -> bool:
        with self._lock:
            if event not in self._happened:
                self._waiting.setdefault(event, []).append(otherwise_wake)
            return event in self._happened

    async def _until(self, link: Link, event: Event, seconds: float) -> bool:
        """Returns whether the event has happened within that time."""
        if link.transport.blocks:
            woken = threading.Event()
            return self._has_happened(event, woken.set) or woken.wait(seconds)
        import asyncio

        loop = asyncio.get_running_loop()
        future = loop.create_future()

        def wake() -> None:
            # The loop may have been closed.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(future.set_result, None)

        return self._has_happened(event, wake) or bool((await asyncio.wait([future], timeout=seconds))[0])
