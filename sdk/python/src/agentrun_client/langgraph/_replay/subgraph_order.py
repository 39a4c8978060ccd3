"""Lets the subgraphs that a node calls concurrently return in the order in which they did before.

Finished subgraphs replay in no time, so a node that takes the first would otherwise get any of them.
"""

import math
import time
from collections.abc import Iterator

from .call_slots import Slot

# How long the subgraph that is ahead may take to be called, and then to return.
_CALL_TIMEOUT, _RETURN_TIMEOUT = 1.0, 30.0
# The first few subgraphs get a head start each, in which the node can see that they have returned.
_LEADERS, _HEAD_START = 8, 0.05
_POLL_INTERVAL = 0.005


class SubgraphOrder:
    """The order of the concurrent subgraphs in one execution of a node."""

    def __init__(self, slots: list[Slot]) -> None:
        """`slots` are the calls of earlier executions."""
        ranked = sorted(slots, key=lambda it: it.finished or math.inf)
        self._finishers = [it.number for it in ranked if it.finished]
        self._ranks = {it.number: min(rank, len(self._finishers)) for rank, it in enumerate(ranked)}
        self._called: set[int] = set()
        self._returned_at: dict[int, float] = {}
        self._has_changed = False

    def pauses(self, number: int) -> Iterator[float]:
        """The seconds to sleep before the call of that number may begin."""
        self._called.add(number)
        if not (rank := self._ranks.get(number)):
            return
        ahead, began = self._finishers[rank - 1], time.monotonic()
        while ahead not in self._returned_at:
            timeout = _RETURN_TIMEOUT if ahead in self._called else _CALL_TIMEOUT
            if self._has_changed or time.monotonic() > began + timeout:
                # The node no longer makes the calls that it did, so no other call waits.
                self._has_changed = True
                return
            yield _POLL_INTERVAL
        if rank <= _LEADERS:
            yield max(0, self._returned_at[ahead] + _HEAD_START - time.monotonic())

    def returned(self, number: int) -> bool:
        """Notes that a subgraph has returned, and returns whether it is the first."""
        self._returned_at[number] = time.monotonic()
        return len(self._returned_at) == 1
