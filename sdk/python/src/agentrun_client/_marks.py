"""Refuses a function the result of its namesake, where a checkpoint lies between their calls.

Within one process, two functions that hold different things and share a key are told apart by
`_captured`. An agent that goes on from a checkpoint skips the first call, so that call leaves a mark in
its note. An instance may have changed meanwhile, so a mark counts as another's only on good evidence.
"""

from __future__ import annotations

import gc
from typing import Any

from ._captured import Snapshot, hold

FIELD = "holds"


class Marks:
    def __init__(self) -> None:
        # The numbers of the checkpoint that the agent has read, and of its latest. 0 is the beginning.
        # Both are None for an agent that has not asked.
        self.resumed_from: int | None = None
        self.latest: int | None = None
        # Pairs of a recorded digest and a caller's, where the first is that of no other live instance.
        self._no_twins: set[tuple[str, str]] = set()

    def make(self, holds: Snapshot) -> dict[str, Any] | None:
        if self.latest is None:
            return None
        labels = {name: held.label for name, held in holds.items() if held.label}
        mark = {"self": holds["self"].digest[:8] if "self" in holds else None, "labels": labels}
        return {"after": self.latest, **mark} if any(mark.values()) else None

    def difference(self, note: object, holds: Snapshot) -> str | None:
        """The variable in which the recorded function differs from the caller's, if they are two."""
        mark = note.get(FIELD) if isinstance(note, dict) else None
        if not (mark and self.resumed_from and mark["after"] < self.resumed_from):
            return None
        for name, label in mark["labels"].items():
            if name in holds and holds[name].label not in ("", label):
                return str(name)
        return "self" if mark["self"] and self._is_twins(mark["self"], holds) else None

    def _is_twins(self, digest: str, holds: Snapshot) -> bool:
        held = holds.get("self")
        if not (held and held.original) or held.digest.startswith(digest):
            return False
        instance, pair = held.original(), (digest, held.digest)
        if pair not in self._no_twins:
            others = (it for it in gc.get_objects() if type(it) is type(instance) and it is not instance)
            if any(hold(other).digest.startswith(digest) for other in others):
                return True
            self._no_twins.add(pair)
        return False
