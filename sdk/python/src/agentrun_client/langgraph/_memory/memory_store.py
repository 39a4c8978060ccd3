"""Saves a graph's `InMemoryStore`.

A task's changes are saved in one batch with its writes, so a node that runs again finds the store as
it did the first time. They are put back when the call that made them is made again.
"""

import asyncio
import contextlib
import hashlib
import json
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import ormsgpack
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.store.base import Item, PutOp
from langgraph.store.memory import InMemoryStore

from agentrun_client._attempt.state import Attempt, current
from agentrun_client._base.errors import Permanent, UnstorableValue
from agentrun_client.langgraph._base import store
from agentrun_client.langgraph._base.private import CHECKPOINTER
from agentrun_client.langgraph._codec.blobs import dump, fingerprint, load, reading
from agentrun_client.langgraph._replay.invocations import Invocation
from agentrun_client.langgraph._storage import layout
from agentrun_client.langgraph._storage.run_saver import RunSaver

from . import unsaved_stores
from .unsaved_stores import Address

# The name of the log that all calls inside steps share. A replayed step makes no call that could restore a
# log of its own.
_OF_STEPS = "steps"
_SEEDS, _CHANGES = "seeds/", "changes/"
_stamps = layout.Stamps()


class Version(NamedTuple):
    stamp: str
    # The stamp at which the key was added, as a search lists items in that order.
    added: str
    # None if the item was deleted.
    item: Item | None
    vectors: dict[str, list[float]]


@dataclass
class _Tracked:
    """The tracked state of one store, which several calls may share."""

    attempt: Attempt
    lock: threading.RLock = field(default_factory=threading.RLock)
    # The store's items that a log has saved or will save.
    versions: dict[Address, Version] = field(default_factory=dict)
    active: list["StoreLog"] = field(default_factory=list)


_tracked: WeakKeyDictionary[InMemoryStore, _Tracked] = WeakKeyDictionary()
_binding = threading.Lock()
# For each attempt, how many stores it has seen.
_counts: WeakKeyDictionary[Attempt, int] = WeakKeyDictionary()


class StoreLog:
    """The changes that one call of a graph has made to its store."""

    def __init__(self, memory: InMemoryStore, saver: RunSaver, record: Invocation) -> None:
        self._memory, self._saver = memory, saver
        self._name = _OF_STEPS if record.within is not None else f"{record.number:08x}"
        # By the namespace of the task: its changes, and the fingerprints of the items that it has read.
        self._changed: dict[str, dict[Address, Version]] = {}
        self._read: dict[str, dict[Address, tuple[Version, bytes]]] = {}
        self._saved: dict[Address, str] = {}
        with _binding:
            attempt = current()
            is_new = memory not in _tracked or _tracked[memory].attempt is not attempt
            if is_new:
                _tracked[memory], _counts[attempt] = _Tracked(attempt), _counts.get(attempt, 0) + 1
            self._tracked = _tracked[memory]
            if _counts[attempt] > 1 and (self._name == _OF_STEPS or store.keys(_prefix(_OF_STEPS))):
                raise Permanent(
                    "a graph with an InMemoryStore is called inside a step, and the run has another store. "
                    "Let the graphs share one, or call them outside steps"
                )
            with self._tracked.lock:
                if is_new:
                    self._restore(_OF_STEPS)
                if self._name != _OF_STEPS:
                    self._restore(self._name)
                seeds = self._seeds()
                self._tracked.active.append(self)
        saver.attach(seeds)

    def close(self) -> None:
        with self._tracked.lock:
            self._tracked.active.remove(self)

    def _unknown(self) -> dict[Address, Item]:
        """The items that the program itself has put in the store, outside any graph."""
        # The dicts are copied, since other calls' nodes may be using the store.
        spaces = dict.copy(self._memory._data).items()
        held = {(space, key): it for space, items in spaces for key, it in items.copy().items()}
        known = self._tracked.versions
        return {at: item for at, item in held.items() if at not in known or known[at].item is not item}

    def _restore(self, name: str) -> None:
        seeds, changes = (self._load(_prefix(name) + part) for part in (_SEEDS, _CHANGES))
        # The program has seeded the store again, perhaps under new random keys.
        fresh = self._unknown()
        orphans = [self._fingerprint(at, it.item) for at, it in seeds.items() if at not in fresh]
        for address, item in fresh.items() if orphans else ():
            if address not in seeds and (digest := self._fingerprint(address, item)) and digest in orphans:
                orphans.remove(digest)
                self._apply(address, Version("", "", None, {}))
        for address, version in sorted((seeds | changes).items(), key=lambda it: it[1].added):
            known = None if address in fresh else self._tracked.versions.get(address)
            if known is None or known.stamp < version.stamp:
                self._apply(address, version)

    def _apply(self, address: Address, version: Version) -> None:
        (space, key), memory = address, self._memory
        self._tracked.versions[address] = version
        memory._vectors[space].pop(key, None)
        if version.item is None:
            memory._data[space].pop(key, None)
        else:
            memory._data[space][key] = version.item
            memory._vectors[space][key].update(version.vectors)

    def _seeds(self) -> dict[str, bytes]:
        puts: dict[str, bytes] = {}
        for address in self._unknown():
            version = self._tracked.versions[address] = self._current(address)
            # A seed that cannot be stored is skipped, as the program puts it in again in each attempt.
            with contextlib.suppress(UnstorableValue):
                puts |= self._entry(_SEEDS, address, version)
        return puts

    def _current(self, address: Address) -> Version:
        (space, key), stamp, known = address, _stamps.next(), self._tracked.versions.get(address)
        added = known.added if known and known.item else stamp
        vectors = dict(self._memory._vectors.get(space, {}).get(key, {}))
        return Version(stamp, added, self._memory._data.get(space, {}).get(key), vectors)

    def _fingerprint(self, address: Address, item: Item | None) -> bytes | None:
        try:
            if item is None:
                return None
            return repr(address[0]).encode() + fingerprint(self._saver.serde, item.value, "an item")
        except UnstorableValue:
            return None

    def note(self, namespace: str, operations: list[Any], results: list[Any]) -> dict[Address, Version]:
        """Notes a task's reads and writes. Returns the changes inside a step, which must be saved at once.

        A step that replays does not make its changes again.
        """
        changes: dict[Address, Version] = {}
        with self._tracked.lock:
            versions = self._tracked.versions
            for found in (it for result in results for it in (result if type(result) is list else [result])):
                address = (found.namespace, found.key) if isinstance(found, Item) else None
                if address and address in versions and (digest := self._fingerprint(address, found)):
                    self._read.setdefault(namespace, {}).setdefault(address, (versions[address], digest))
            for address in ((it.namespace, it.key) for it in operations if isinstance(it, PutOp)):
                versions[address] = changes[address] = self._current(address)
                # The entry is encoded here only so that a value that cannot be stored is refused at its put.
                with self._saver.failing():
                    self._entry(_CHANGES, address, changes[address])
            self._changed.setdefault(namespace, {}).update(changes)
        return changes if self._saver.enclosing_step() else {}

    def save_now(self, changes: dict[Address, Version]) -> None:
        self._saver.save_now(lambda: self._newer(changes))

    def take(self, task_id: str | None) -> dict[str, bytes]:
        """The unsaved changes of a task and of all that it called, or with None of every task."""
        with self._tracked.lock:
            changes: dict[Address, Version] = {}
            for namespace in [it for it in {*self._changed, *self._read} if not it or (task_id or "") in it]:
                own = self._changed.pop(namespace, {})
                for address, (version, digest) in self._read.pop(namespace, {}).items():
                    # The store hands out its own values, so a change in place lasts without a put.
                    if (
                        self._tracked.versions[address] is version
                        and self._fingerprint(address, version.item) != digest
                    ):
                        own[address] = self._tracked.versions[address] = self._current(address)
                for address, version in own.items():
                    changes[address] = max(version, changes.get(address, version), key=lambda it: it.stamp)
            return self._newer(changes)

    def _newer(self, changes: dict[Address, Version]) -> dict[str, bytes]:
        """Encodes the changes that are newer than those saved, so that a slow task undoes no later change."""
        puts: dict[str, bytes] = {}
        for address, version in changes.items():
            if version.stamp >= self._saved.get(address, ""):
                self._saved[address] = version.stamp
                puts |= self._entry(_CHANGES, address, version)
        return puts

    def _entry(self, part: str, address: Address, version: Version) -> dict[str, bytes]:
        (space, key), item = address, version.item
        held = item and [item.value, item.created_at.isoformat(), item.updated_at.isoformat()]
        what = f"the item {key!r} in the store's namespace {space!r}"
        blobs = [dump(self._saver.serde, it, what) for it in ([list(space), key, held], version.vectors)]
        name = hashlib.sha256(json.dumps(address, default=repr).encode()).hexdigest()[:32]
        return {_prefix(self._name) + part + name: ormsgpack.packb([version.stamp, version.added, *blobs])}

    def _load(self, prefix: str) -> dict[Address, Version]:
        found, what = {}, "an item of the graph's store"
        for _, data in store.scan(prefix):
            with reading(what):
                stamp, added, *blobs = ormsgpack.unpackb(data)
                (space, key, held), vectors = (load(self._saver.serde, blob, what) for blob in blobs)
                item = None
                if held:
                    created, updated = map(datetime.fromisoformat, held[1:])
                    item = Item(
                        value=held[0], key=key, namespace=tuple(space), created_at=created, updated_at=updated
                    )
                found[tuple(space), key] = Version(stamp, added, item, vectors)
        return found


def _prefix(name: str) -> str:
    return f"{layout.STORE}{name}/"


def _note(memory: InMemoryStore, operations: list[Any], results: list[Any]) -> Callable[[], None] | None:
    """Notes operations on any store. Returns a function that the caller must run to save them, or None."""
    if memory not in _tracked:
        unsaved_stores.check(memory, operations)
        return None
    if not (active := list(_tracked[memory].active)):
        return None
    given = (var_child_runnable_config.get() or {}).get("configurable", {})
    own = getattr(getattr(given.get(CHECKPOINTER), "supervisor", None), "store", None)
    # A thread that a node started has no config. Its changes go with the next task that finishes.
    log, namespace = (own, given["checkpoint_ns"]) if own in active else (active[-1], "")
    urgent = log.note(namespace, operations, results)
    return (lambda: log.save_now(urgent)) if urgent else None


def batch(original: Callable[..., Any], memory: InMemoryStore, ops: Iterable[Any]) -> Any:
    operations = list(ops)
    results = original(memory, operations)
    if save := _note(memory, operations, results):
        save()
    return results


async def abatch(original: Callable[..., Any], memory: InMemoryStore, ops: Iterable[Any]) -> Any:
    operations = list(ops)
    results = await original(memory, operations)
    if save := _note(memory, operations, results):
        await asyncio.to_thread(save)
    return results
