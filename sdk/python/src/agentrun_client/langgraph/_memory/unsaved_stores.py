"""Notices when a later attempt looks for an item that an `InMemoryStore` has lost.

A store that no graph was compiled with is not saved, since nothing names it across attempts. The addresses
that finished tasks have written are saved instead, and reading one of those in a later attempt escalates.
"""

import hashlib
import json
import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.store.base import GetOp, ListNamespacesOp, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore

from agentrun_client._api.blocking import info
from agentrun_client._attempt.state import Attempt, current
from agentrun_client._base.errors import Permanent
from agentrun_client.langgraph._base import store
from agentrun_client.langgraph._base.private import CHECKPOINTER
from agentrun_client.langgraph._codec.blobs import reading
from agentrun_client.langgraph._storage import layout
from agentrun_client.langgraph._storage.run_saver import RunSaver

Address = tuple[tuple[str, ...], str]

# The stores that nodes have created. Each is assumed to end with its node, and is not tracked.
_made_in_nodes: WeakSet[InMemoryStore] = WeakSet()
# The items of earlier attempts that this one has not written again, each with the key of its record.
_lost: WeakKeyDictionary[Attempt, dict[Address, str]] = WeakKeyDictionary()
_lock = threading.Lock()


class UnsavedStores:
    """The addresses that one call of a graph has written in unsaved stores."""

    def __init__(self, saver: RunSaver, number: int) -> None:
        self.saver, self._prefix = saver, f"{layout.UNSAVED_ITEMS}{number:08x}/"
        self._attempt = info().attempt
        # The addresses, by the namespace of the task that wrote them.
        self._written: dict[str, set[Address]] = {}
        with reading("the record of an unsaved store"), _lock:
            for record, data in store.scan(self._prefix):
                space, key, attempt = json.loads(data)
                if attempt != self._attempt:
                    _lost.setdefault(current(), {})[tuple(space), key] = record

    def wrote(self, namespace: str, address: Address) -> None:
        self._written.setdefault(namespace, set()).add(address)

    def take(self, task_id: str | None) -> dict[str, bytes]:
        """The records of a finished task and of all that it called, or with None of every task."""
        with _lock:
            ended = [it for it in self._written if (task_id or "") in it]
            addresses = [address for it in ended for address in self._written.pop(it)]
        return {self._key(it): json.dumps([*it, self._attempt], default=repr).encode() for it in addresses}

    def _key(self, address: Address) -> str:
        return self._prefix + hashlib.sha256(json.dumps(address, default=repr).encode()).hexdigest()[:32]


def _caller() -> tuple[UnsavedStores | None, str]:
    """The call and the namespace of the task that is running, if one is."""
    given = (var_child_runnable_config.get() or {}).get("configurable", {})
    supervisor = getattr(given.get(CHECKPOINTER), "supervisor", None)
    return getattr(supervisor, "unsaved_stores", None), given.get("checkpoint_ns", "")


def init(original: Callable[..., None], memory: InMemoryStore, **options: Any) -> None:
    original(memory, **options)
    if _caller()[0]:
        _made_in_nodes.add(memory)


def check(memory: InMemoryStore, operations: list[Any]) -> None:
    """Notes a node's writes to an unsaved store, and raises if an operation reads a lost item."""
    if memory in _made_in_nodes:
        return
    call, namespace = _caller()
    with _lock:
        lost = next(iter(_lost.values()), {})
        missed = next((address for it in operations for address in _read_by(it, lost)), None)
        for address in ((it.namespace, it.key) for it in operations if isinstance(it, PutOp)):
            if call:
                call.wrote(namespace, address)
                lost.pop(address, None)
        if missed is None:
            return
        store.delete(list(lost.values()))
    error = Permanent(
        f"a node put the item {missed[1]!r} in the namespace {missed[0]!r} of an InMemoryStore, which was "
        "lost with an earlier attempt. Pass the store to the top graph's compile(store=...), so that it is "
        "saved. A retry goes on without the lost items"
    )
    raise call.saver.fail(error) if call else error


def _read_by(operation: Any, lost: dict[Address, str]) -> list[Address]:
    if isinstance(operation, GetOp):
        address = operation.namespace, operation.key
        return [address] if address in lost else []
    if isinstance(operation, SearchOp):
        prefix = tuple(operation.namespace_prefix)
        return [it for it in lost if it[0][: len(prefix)] == prefix]
    return list(lost) if isinstance(operation, ListNamespacesOp) else []
