"""Detects two functions that share a key, when a checkpoint lies between their calls.

Within one process, `captures` tells such functions apart. An agent that resumes from a checkpoint skips the
first call, so that call stores a fingerprint of its captures in its note. An instance may have changed since,
so a different fingerprint counts as a collision only on good evidence.
"""

from __future__ import annotations

import gc
from typing import Any

from .captures import Snapshot, capture_of

FIELD = "holds"


class CollisionDetector:
    def __init__(self) -> None:
        # The numbers of the checkpoint that the agent resumed from, and of its latest. 0 is the beginning.
        # Both are None for an agent that has not called `state`.
        self.resumed_from: int | None = None
        self.latest: int | None = None
        # Pairs of a recorded digest and a caller's digest for which no other live instance was found.
        self._checked_pairs: set[tuple[str, str]] = set()

    def fingerprint(self, captured: Snapshot) -> dict[str, Any] | None:
        """The fingerprint of a step's captures, to store in its note."""
        if self.latest is None:
            return None
        labels = {name: held.label for name, held in captured.items() if held.label}
        fingerprint = {"self": captured["self"].digest[:8] if "self" in captured else None, "labels": labels}
        return {"after": self.latest, **fingerprint} if any(fingerprint.values()) else None

    def difference(self, note: object, captured: Snapshot) -> str | None:
        """The variable in which the recorded function differs from the caller's, if there is one."""
        fingerprint = note.get(FIELD) if isinstance(note, dict) else None
        if not (fingerprint and self.resumed_from and fingerprint["after"] < self.resumed_from):
            return None
        for name, label in fingerprint["labels"].items():
            if name in captured and captured[name].label not in ("", label):
                return str(name)
        return (
            "self"
            if fingerprint["self"] and self._is_of_other_instance(fingerprint["self"], captured)
            else None
        )

    def _is_of_other_instance(self, digest: str, captured: Snapshot) -> bool:
        """Whether the recorded digest belongs to another live instance of the caller's class."""
        held = captured.get("self")
        if not (held and held.original) or held.digest.startswith(digest):
            return False
        instance, pair = held.original(), (digest, held.digest)
        if pair not in self._checked_pairs:
            others = (it for it in gc.get_objects() if type(it) is type(instance) and it is not instance)
            if any(capture_of(other).digest.startswith(digest) for other in others):
                return True
            self._checked_pairs.add(pair)
        return False
