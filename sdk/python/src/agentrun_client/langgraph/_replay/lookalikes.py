"""Matches sequential calls that have one input, and differ at most in what they have captured.

Captured data tells such calls apart when a loop changes its order. But it may also hold a clock, or a counter
that replayed work no longer raises. So the closest record wins, and among equals the first. A record
remembers the calls that took it without being equal, and two different calls that fit one are a mix-up.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

# The digests of what a call has captured. Each covers more than the one before it.
Mark = tuple[str, ...]
_MAX_ALIASES = 3


@dataclass(kw_only=True)
class Record:
    """The stored fields that the matching adds to the record of a call."""

    # The marks of the other calls that have taken the record, and whether one may have added to its work.
    aliases: list[list[str]] = field(default_factory=list)
    borrowed: bool = False
    # Whether the record was mixed up. From then on, it and its lookalikes are matched only exactly.
    mixed_up: bool = False

    @property
    def mark(self) -> Mark:
        raise NotImplementedError

    def closeness(self, mark: Mark) -> int:
        return max(_common(known, mark) for known in (self.mark, *self.aliases))

    def lend(self, mark: Mark, *, is_finished: bool) -> bool:
        """Notes that a call has taken the record. Returns whether the record has changed."""
        if mark == self.mark:
            return False
        before = len(self.aliases), self.borrowed
        if list(mark) not in self.aliases and len(self.aliases) < _MAX_ALIASES:
            self.aliases.append(list(mark))
        self.borrowed |= not is_finished
        return before != (len(self.aliases), self.borrowed)


def _common(one: Sequence[str], other: Mark) -> int:
    return next((at for at, digest in enumerate(other) if digest != one[at]), len(other))


R = TypeVar("R", bound=Record)


class Lookalikes(Generic[R]):
    """The calls that one pass through the code has made so far."""

    def __init__(self) -> None:
        self._seen: set[Mark] = set()
        # The mark of the call that took each record, by the record's `id`. A call is left out if its mark
        # repeats an earlier one, as it does when replayed work no longer changes the captured data.
        self._takers: dict[int, Mark] = {}

    def took(self, record: R, mark: Mark) -> None:
        if mark not in self._seen:
            self._takers[id(record)] = mark
        self._seen.add(mark)

    def mixed_up(self, taken: Iterable[R], found: R | None, mark: Mark) -> R | None:
        """The record that fits the call better than `found` does, but which a different call has taken."""
        to_beat = found.closeness(mark) if found else 0
        for record in taken if to_beat < len(mark) else ():
            taker = self._takers.get(id(record)) if record.aliases else None
            if taker and record.closeness(mark) > max(to_beat, _common(taker, mark)):
                return record
        return None


def closest(free: Sequence[R], mark: Mark) -> R | None:
    if free and free[0].mark == mark:
        return free[0]
    return max(free, key=lambda it: it.closeness(mark), default=None)


def exact(free: Iterable[R], mark: Mark) -> R | None:
    """The record that holds the work of this call alone."""
    return next((it for it in free if it.mark == mark and not it.borrowed), None)
