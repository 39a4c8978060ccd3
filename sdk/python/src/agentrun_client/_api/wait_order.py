"""Makes waits that are open together return in the same order in every attempt.

That is the order of their calls. Children's results return once all have come, in the order of the ends.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Awaitable, Callable

from agentrun_client._attempt.flow_tracker import task_or_thread
from agentrun_client._attempt.state import Operation, RuntimeLink
from agentrun_client._attempt.wait_lines import THREAD_WINDOW, Place, WaitLine
from agentrun_client._base.errors import Permanent

# Tells which of several children that have ended was the first.
Earliest = Callable[[list[str]], Awaitable[str]]

# The square root of the most children that a run can have.
_SORTED_AT_ONCE = 100
_POLL_INTERVAL, _STOP_INTERVAL = 0.01, 0.1
# The head start of the wait before, in which the program can see that it has returned alone.
_THREAD_HEAD_START, _LOOP_TURNS = 0.02, 10


class Turn:
    """A wait's place in its line, from the call until it returns."""

    def __init__(self, link: RuntimeLink, line: WaitLine, own: Operation, child: str | None) -> None:
        flows = link.attempt.failure_tracker.flows
        self._link, self._line, self._own, self._child = link, line, own, child
        in_thread = link.transport.blocks and not flows.in_main()
        self._place = Place(flows.current(), in_thread, child, lambda: own.stopping)
        line.enter(self._place)

    @classmethod
    def join(
        cls, link: RuntimeLink, own: Operation, site: tuple[str | None, str | None], child: str | None
    ) -> Turn | None:
        """None for a call that blocks an event loop, since the waits before it may need that."""
        line = link.attempt.wait_lines.setdefault(site, WaitLine(link.attempt.order))
        if link.transport.blocks and (
            not isinstance(task_or_thread(), threading.Thread)
            or any(it.thread == threading.get_ident() for it in line.places.copy())
        ):
            return None
        return cls(link, line, own, child)

    def stop(self) -> None:
        self._line.stop(self._place)

    def leave(self) -> None:
        self._line.leave(self._place)

    async def come(self, earliest: Earliest) -> None:
        """Holds a wait that is over until it may return. Raises `Stop` if one before it is not over."""
        link, line, place = self._link, self._line, self._place
        place.is_over = True
        if place.in_thread:
            await link.transport.sleep(max(0, place.entered + THREAD_WINDOW - time.monotonic()))
            await self._refuse_if_overtaken(earliest)
        elif not link.transport.blocks:
            # A quick reply suspends nothing, so tasks that were started with this one may have yet to call.
            await self._let_others_run(0)
        while True:
            is_first = line.is_first(place)
            await self._stop_if_stopped()
            if not is_first:
                await link.attempt.order.wait_for(link.transport, place.event, _STOP_INTERVAL)
                continue
            if before := place.follows:
                place.follows = None
                await self._let_others_run(_THREAD_HEAD_START if before.thread != place.thread else 0)
            if not place.child:
                break
            results = await self._gather()
            line.sort(results, await _by_end(sorted({it.child for it in results if it.child}), earliest))
        if self._child and place.in_thread:
            line.last_result = self._child, time.monotonic()
            line.served.add(place.thread)

    async def _stop_if_stopped(self) -> None:
        if self._link.attempt.stopped and not self._place.is_stopped:
            # A task holds its `Stop` back until the other tasks have theirs.
            self._line.stop_behind_stopping()
        if self._place.is_stopped:
            await self._link.stop(None)

    async def _let_others_run(self, seconds: float) -> None:
        for pause in [seconds] if seconds or self._link.transport.blocks else [0] * _LOOP_TURNS:
            await self._link.transport.sleep(pause)

    async def _gather(self) -> list[Place]:
        """The results that are open together, once all have come.

        A spawn or a step of another flow may be followed by one more, however long it takes in this attempt.
        """
        link, line = self._link, self._line

        def is_beside(other: Operation) -> bool:
            return other.parent is self._own.parent and not other.is_wait and not other.stopping

        if line.results() == [self._place] and self._place.flow.parent is None:
            return [self._place]
        while True:
            await link.wait_for(is_beside)
            results = line.results()
            await self._let_others_run(THREAD_WINDOW if any(it.in_thread for it in results) else 0)
            await self._stop_if_stopped()
            is_quiet = not any(
                is_beside(it) and link.can_wait_for(it) for it in link.attempt.in_flight.copy()
            )
            if is_quiet and results == line.results() and all(it.is_over for it in results):
                return results
            await link.transport.sleep(_POLL_INTERVAL)

    async def _refuse_if_overtaken(self, earliest: Earliest) -> None:
        """Fails if this thread came too late to be sorted, which in another attempt it might not."""
        child, place = self._child, self._place
        if not child or not self._line.last_result or place.thread in self._line.served:
            return
        other, given = self._line.last_result
        is_late = place.flow.began < given < place.entered and other != child
        if is_late and await earliest([other, child]) == child:
            raise Permanent(
                f"the child {child!r} ended before {other!r}, but its thread asked for its result too late "
                "to get it first, so the order could differ between attempts. Use first() to learn which "
                "child ended first, or join() to wait for all"
            )


async def _by_end(children: list[str], earliest: Earliest) -> list[str]:
    """Sorts children that have ended. The runtime tells only which of several was first."""

    async def first_of(some: list[str]) -> str:
        return await earliest(some) if len(some) > 1 else some[0]

    chunks = [children[at : at + _SORTED_AT_ONCE] for at in range(0, len(children), _SORTED_AT_ONCE)]
    groups = {await first_of(chunk): chunk for chunk in chunks}
    ordered = []
    while groups:
        ordered.append(key := await first_of(list(groups)))
        if rest := [it for it in groups.pop(key) if it != key]:
            groups[await first_of(rest)] = rest
    return ordered
