"""Saves what nodes change in the graph's context and `configurable`, and puts it back on a resume.

Nothing tells which task made a change, and an unfinished task makes its changes again. So changes are saved
only when no task is running. Until then only the fields' names are saved, and a resume escalates.
"""

import contextlib
import json
import sys
import threading
from typing import Any, NamedTuple
from weakref import WeakSet

import ormsgpack
from langgraph.types import PregelExecutableTask

from agentrun_client import values
from agentrun_client._base.errors import Permanent, UnstorableValue
from agentrun_client._inputs.content_changes import NotRepeatable, repeat
from agentrun_client.langgraph._base import internals
from agentrun_client.langgraph._codec.blobs import Blob, dump, load, reading
from agentrun_client.langgraph._storage import layout
from agentrun_client.langgraph._storage.run_saver import RunSaver

from .context_fields import ABSENT, ContextFields, Fingerprints, Path, changed, is_data, name_of

_IN_PLACE = "in place"
_active: WeakSet["ContextLog"] = WeakSet()
_joining = threading.Lock()


class _Running(NamedTuple):
    namespace: str
    # The fields that the task can change, each with their fingerprints at its start.
    watched: list[tuple[ContextFields, Fingerprints]]


class ContextLog:
    """The saved changes to the context of one call of a graph."""

    def __init__(self, saver: RunSaver, number: int, context: Any, configurable: dict[str, Any]) -> None:
        self._saver, self._context = saver, context
        self._changes_key, self._unsaved_key = (
            f"{layout.CONTEXT}{number:08x}/{it}" for it in ("changes", "unsaved")
        )
        self._fields = ContextFields(saver.serde, {"context": context, "configurable": configurable})
        self._lock = threading.Lock()
        self._running: dict[str, _Running] = {}
        self._saved: Fingerprints = {}
        self._changes: dict[Path, Blob] = {}
        # The names of the changed fields that are never saved: clients and credentials, and the data
        # that a concurrent call can change too.
        self._skipped: set[str] = set()
        self._contested: set[str] = set()
        # The names of the fields that finished tasks may have changed since the last save.
        self._unsaved: set[str] = set()
        # The ids of the mutable objects in this context, and of those that a concurrent call has too.
        self._own_ids: set[int] = set()
        self._shared: set[int] = set()

    def restore(self) -> None:
        what = "the changes to the graph's context"
        with reading(what):
            lost = json.loads(values.get(self._unsaved_key) or "[]")
            stored = values.get(self._changes_key)
            blobs, skipped = ormsgpack.unpackb(stored) if stored else ([], [])
            changes = [(load(self._saver.serde, blob, what), blob) for blob in blobs]
        if lost:
            self._saver.save_now(lambda: {self._unsaved_key: b"[]"})
            raise Permanent(
                f"finished work may have changed {', '.join(lost)}, which was lost with an earlier attempt: "
                "a context is saved only while no other node, task or call is under way. Keep such data in "
                "the graph's state or store. A retry goes on without the change"
            )
        self._skipped = set(skipped)
        for (parts, *value), blob in changes:
            path = tuple(parts)
            self._changes[path] = blob
            if value[1:] and self._fields.is_given_frame(path):
                # What cannot be changed in place is replaced.
                with contextlib.suppress(NotRepeatable):
                    repeat(self._fields.get(path), value[0], [])
                    continue
            if not self._fields.restore(path, value[0] if value else ABSENT):
                self._skipped.add(name_of(path))
        if self._skipped:
            print(
                f"agentrun: what nodes put in {', '.join(sorted(self._skipped))} was lost with an earlier "
                "attempt, and the graph goes on without it. Clients and credentials are not saved",
                file=sys.stderr,
            )
        self._saved = self._fields.fingerprints()
        self._join_concurrent_calls()

    def _join_concurrent_calls(self) -> None:
        self._own_ids = self._fields.mutable_ids()
        with _joining:
            for other in _active:
                both = self._own_ids & other._own_ids
                self._shared |= both
                other._shared |= both
            _active.add(self)

    def close(self) -> None:
        with _joining:
            _active.discard(self)

    def task_started(self, task: PregelExecutableTask) -> None:
        if internals.is_saved_subgraph(task):
            # A saved subgraph is not tracked as one task: its own nodes are what may run again.
            return
        watched = [self._fields]
        if (context := internals.context_of(task.config)) is not self._context:
            # A node has given a subgraph a context of its own, and will create it again on a resume.
            watched.append(ContextFields(self._saver.serde, {"context": context}))
        with self._lock:
            namespace = task.config["configurable"]["checkpoint_ns"]
            self._running.setdefault(
                task.id, _Running(namespace, [(it, it.fingerprints()) for it in watched])
            )

    def take(self, task_id: str | None) -> dict[str, bytes]:
        """The entries to save with a finished task's writes or, for None, with the top graph's checkpoint."""
        with self._lock:
            finished = self._running.pop(task_id or "", None)
            # The tasks that the finished one has called end with it.
            self._running = {
                key: it for key, it in self._running.items() if task_id and task_id not in it.namespace
            }
            before, puts = set(self._unsaved), {}
            if not self._running:
                puts = self._save()
                self._unsaved = set(self._contested)
            elif finished:
                for fields, at_start in finished.watched:
                    now = fields.fingerprints()
                    self._unsaved |= {name_of(it) for it in changed(at_start, now) if is_data(it, now)}
            if self._unsaved != before:
                puts[self._unsaved_key] = json.dumps(sorted(self._unsaved)).encode()
            return puts

    def _save(self) -> dict[str, bytes]:
        now = self._fields.fingerprints()
        paths, self._saved = changed(self._saved, now), now
        for path in paths:
            name, value = name_of(path), self._fields.get(path)
            self._changes.pop(path, None)
            self._skipped.discard(name)
            if not is_data(path, now):
                self._skipped.add(name)
            elif self._fields.is_reached_by(path, self._shared):
                self._contested.add(name)
            else:
                try:
                    change = [list(path)] if value is ABSENT else [list(path), value]
                    change += [_IN_PLACE] if self._fields.is_given_frame(path) else []
                    self._changes[path] = dump(self._saver.serde, change, name)
                except UnstorableValue:
                    self._skipped.add(name)
        if not paths:
            return {}
        return {self._changes_key: ormsgpack.packb([list(self._changes.values()), sorted(self._skipped)])}
