"""Stores with each tool's result what it changed in the context and in what it holds, for replays.

Nothing tells which of several running tools made a change. So the last of them to end stores all the changes,
and the others only that there were some. A replay that finds these without that has lost a change.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from . import survivors
from .context_data import ContextData, Reach
from .escalation import escalate_once, remains
from .tool_state import ToolState


def _label(key: str, name: str) -> str:
    """Names a tool call's changes to one object. The context has no name."""
    return f"{key} ({name})" if name else key


@dataclass
class _Overlap:
    """Tool calls on one object, from when the first began until none is running."""

    before: ContextData
    reach: Reach = field(default_factory=Reach)
    began: int = 0
    running: int = 0
    ended: list[str] = field(default_factory=list)


class ContextLog:
    """One attempt's account of changes to contexts. Tool calls are known by their steps' keys."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._overlaps: dict[tuple[int, str | None], _Overlap] = {}
        self._ran: set[str] = set()
        # The replayed calls that left their changes to another call, and those that one has answered for.
        self._deferred: set[str] = set()
        self._covered: set[str] = set()
        self._replayed: set[str] = set()
        # The call that last changed each object. Results may be committed in another order than changes.
        self._latest: dict[tuple[int, str | None], str] = {}

    def watch(
        self, key: str, context: object, held: ToolState, within: str | None
    ) -> Callable[[], dict[str, Any]]:
        """Called as a tool begins. Returns the function to call as it ends, which gives the record to store.

        `within` is the tool call around this one's agent, whose record has the changes once more.
        """
        watched = {name: it for name, it in held.objects.items() if it is not context}
        watched = watched if context is None else {"": context, **watched}
        reach = held.reach(context) if watched else Reach()
        with self._lock:
            for name, value in watched.items():
                self._ran.add(_label(key, name))
                if (id(value), within) not in self._overlaps:
                    self._overlaps[id(value), within] = _Overlap(ContextData(value, name))
                overlap = self._overlaps[id(value), within]
                overlap.began += 1
                overlap.running += 1
                overlap.reach.named |= reach.named
                overlap.reach.tested |= reach.tested
                survivors.note(_label(key, name), overlap.before)

        def end() -> dict[str, Any]:
            # Two of the objects may share a container, whose changes must be stored once.
            done: set[int] = set()
            with self._lock:
                records = {
                    name: self._end(_label(key, name), (id(it), within), done) for name, it in watched.items()
                }
            record = records.pop("", {})
            changed = {name: it for name, it in records.items() if it}
            return {**record, "held": changed} if changed else record

        return end

    def _end(self, label: str, place: tuple[int, str | None], done: set[int]) -> dict[str, Any]:
        overlap = self._overlaps[place]
        overlap.running -= 1
        changes = overlap.before.changes(overlap.reach, done)
        done.update(overlap.before.within(overlap.reach))
        if overlap.running:
            overlap.ended += [label] if changes else []
            return {"deferred": True} if changes else {}
        del self._overlaps[place]
        if "changes" in changes:
            if place in self._latest:
                changes["after"] = [self._latest[place]]
            self._latest[place] = label
        is_shared = overlap.ended or (changes and overlap.began > 1)
        return {**changes, "covers": overlap.ended} if is_shared else changes

    async def replay(self, key: str, context: object, held: ToolState, record: dict[str, Any]) -> None:
        records, objects = {"": record, **record.get("held", {})}, {"": context, **held.objects}
        earlier = {label for it in records.values() for label in it.get("after", ())}
        await remains(lambda: list(earlier - self._replayed - self._ran))
        self._replayed.update(_label(key, name) for name in records)
        # All paths are those from before the first change.
        data = {name: ContextData(objects.get(name), name) for name, it in records.items() if "changes" in it}
        lost = []
        for name, it in records.items():
            if it.get("deferred"):
                self._deferred.add(_label(key, name))
            self._covered.update(it.get("covers", ()))
            lost += it.get("lost", [])
            if name in data:
                lost += data[name].apply(it["changes"], survivors.of(_label(key, name)))
        if lost:
            await escalate_once(
                f"lost {key}",
                f"the replay of {key!r} cannot repeat its change to {', '.join(lost)}, which is unstorable, "
                "is taken for a credential, or is not as it was. Make a client whenever it is None, not by a "
                "flag; get credentials outside tools; rename what is none. A retry goes on without this "
                "change, and with the tool's others",
            )

    async def require_whole(self) -> None:
        """Escalates if a replay has left a change out, or a tool that ran again has made one twice."""
        for key in await remains(
            lambda: sorted((self._deferred - self._covered) | (self._covered & self._ran))
        ):
            await escalate_once(
                f"overlap {key}",
                f"data changed while {key!r} ran beside another tool, and the attempt ended before "
                "both were recorded. Have tools that change it run one at a time. A retry goes on, "
                "with that change missing or made twice",
            )
            self._deferred.discard(key)
            self._covered.discard(key)
