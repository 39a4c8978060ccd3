"""Knows the objects that have outlived an attempt, as a test's own do when its attempts share a process.

Such an object, like a list in which the test counts payments, still has the changes that a replay repeats.
"""

from __future__ import annotations

import sys

from .context_data import ContextData

# The containers that each step has seen, by their ids. Holding them keeps the ids from being used again.
_seen: dict[str, dict[int, object]] = {}


def note(key: str, data: ContextData) -> None:
    if "agentrun_client.testing" in sys.modules:
        _seen[key] = data.containers


def of(key: str) -> dict[int, object]:
    return _seen.get(key, {})
