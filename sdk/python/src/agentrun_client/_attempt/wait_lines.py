"""The lines in which open waits stand, one for each call site. `_api.wait_order` lets them return in turn."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from .completion_order import CompletionOrder, Event
from .flow_tracker import Flow

# Threads that call within this many seconds count as calling together.
THREAD_WINDOW = 0.05

_numbers = itertools.count()


def _new_event() -> Event:
    return "first in line", str(next(_numbers))


@dataclass(eq=False)
class Place:
    """One open wait."""

    flow: Flow
    # Whether it blocks a thread other than the main one.
    in_thread: bool
    # The child whose result it waits for, until it has been sorted among the other results.
    child: str | None
    is_stopping: Callable[[], bool]
    thread: int = field(default_factory=threading.get_ident)
    entered: float = field(default_factory=time.monotonic)
    event: Event = field(default_factory=_new_event)
    is_over: bool = False
    # Whether it, or a wait that must return before it, has stopped the attempt.
    is_stopped: bool = False
    # The wait that left the line just before it.
    follows: Place | None = None


class WaitLine:
    """Waits in the order of their calls, but for children's results, which stand together."""

    def __init__(self, order: CompletionOrder) -> None:
        self._order = order
        self._lock = threading.RLock()
        self.places: list[Place] = []
        # The last child whose result a thread was given and when, and all threads that were given one.
        self.last_result: tuple[str, float] | None = None
        self.served: set[int] = set()

    def enter(self, place: Place) -> None:
        with self._lock:
            places, at = self.places, len(self.places)
            if place.child:
                at = next((n for n in range(at, 0, -1) if places[n - 1].child), at)
            if at == len(places):
                while at and _goes_before(place, places[at - 1]):
                    at -= 1
            place.is_stopped = bool(at and places[at - 1].is_stopped)
            places.insert(at, place)

    def is_first(self, place: Place) -> bool:
        """If it is not, `place.event` happens when it is."""
        with self._lock:
            if self._order.time_of(place.event):
                place.event = _new_event()
            return self.places[0] is place

    def results(self) -> list[Place]:
        return [it for it in self.places.copy() if it.child]

    def sort(self, results: list[Place], children: list[str]) -> None:
        """Puts the results at the front, in the order of `children`."""
        ranks: dict[str | None, int] = {key: rank for rank, key in enumerate(children)}
        with self._lock:
            front = sorted(set(results) & set(self.places), key=lambda it: (ranks[it.child], it.flow.began))
            for place in front:
                place.child = None
            self.places = list(dict.fromkeys(front + self.places))
            self._order.announce(self.places[0].event)

    def stop(self, place: Place) -> None:
        """Stops the waits that may not return before this one."""
        with self._lock:
            if not place.is_stopped:
                for it in self.places[self.places.index(place) :] + (self.results() if place.child else []):
                    it.is_stopped = True
                    self._order.announce(it.event)

    def stop_behind_stopping(self) -> None:
        with self._lock:
            for place in self.places:
                if place.is_stopping():
                    self.stop(place)

    def leave(self, place: Place) -> None:
        with self._lock:
            was_first, place.follows = self.places[0] is place, None
            self.places.remove(place)
            if was_first and self.places:
                self.places[0].follows = place
                self._order.announce(self.places[0].event)


def _goes_before(new: Place, old: Place) -> bool:
    """Threads that call together do so in any order, so they stand in the order of their starts."""
    together = new.in_thread and old.in_thread and new.entered - old.entered < THREAD_WINDOW
    return together and new.flow.began < old.flow.began
