"""Deletes, prunes and copies the checkpoints of a thread.

These operations can exceed one batch, so each goes in an order that leaves every visible checkpoint whole if
it is cut short: a header is the last thing written and the first deleted.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from langgraph.checkpoint.serde.base import SerializerProtocol

from agentrun_client.langgraph._base import store
from agentrun_client.langgraph._codec.blobs import load

from . import layout
from .channels import chunk_keys
from .layout import Scope
from .records import Header, headers


def delete_thread(thread: str) -> None:
    kinds = (layout.HEADERS, layout.WRITES, layout.CHUNKS)
    store.delete([key for kind in kinds for key in reversed(store.keys(layout.of_thread(kind, thread)))])


def copy_thread(source: str, target: str, until: str = layout.LAST) -> None:
    """Copies a thread's checkpoints. `until` is the id of the last to copy, whose writes are left out."""
    if store.keys(layout.of_thread(layout.HEADERS, target)):
        raise ValueError(f"the thread {target!r} already has checkpoints; delete it first")
    # Headers are read first, so that every chunk that they name exists when the chunks are read.
    every = headers(layout.of_thread(layout.HEADERS, source))
    copies = [replace(found, thread=target) for found in every if found.id <= until]
    for kind in (layout.CHUNKS, layout.WRITES):
        old, new = layout.of_thread(kind, source), layout.of_thread(kind, target)
        store.put(
            {new + key.removeprefix(old): data for key, data in store.scan(old) if f"/{until}!" not in key}
        )
    store.put({copy.key: copy.encode() for copy in reversed(copies)})


def keep_latest(serde: SerializerProtocol, thread: str) -> None:
    latest: dict[str, str] = {}
    retain(serde, thread, lambda found: latest.setdefault(found.namespace, found.id) == found.id)


def retain(serde: SerializerProtocol, thread: str, keep: Callable[[Header], bool]) -> None:
    """Deletes the checkpoints that `keep` turns down. It is asked about the newest first."""
    # Chunks are listed before the headers, so that a checkpoint that is saved meanwhile loses none.
    chunks = store.keys(layout.of_thread(layout.CHUNKS, thread))
    every = {(found.scope, found.id): found for found in headers(layout.of_thread(layout.HEADERS, thread))}
    kept = {found.key: found for found in every.values() if not found.hidden and keep(found)}
    needed = {found.key: found for found in _delta_sources(serde, every, kept) if found.key not in kept}
    gone = [found for found in every.values() if found.key not in kept and found.key not in needed]

    live = {
        key
        for found in (*kept.values(), *needed.values())
        for channel, reference in found.channels.items()
        for key in chunk_keys(thread, channel, reference)
    }
    dead = {found.scope.writes(found.id) for found in gone}
    writes = store.keys(layout.of_thread(layout.WRITES, thread))
    store.put({key: replace(found, hidden=True).encode() for key, found in needed.items()})
    store.delete(
        [
            *(found.key for found in gone),
            *(key for key in writes if key.partition("!")[0] + "!" in dead),
            *(key for key in chunks if key not in live),
        ]
    )


def _delta_sources(
    serde: SerializerProtocol, every: dict[tuple[Scope, str], Header], kept: dict[str, Header]
) -> Iterator[Header]:
    """The ancestors back to each delta channel's last snapshot."""
    walked: set[tuple[str, str]] = set()
    for start in kept.values():
        for channel in load(serde, start.metadata).get("counters_since_delta_snapshot") or ():
            found = start
            # A channel without a version has never been written, and has no history.
            if channel not in load(serde, start.checkpoint)["channel_versions"]:
                continue
            while channel not in found.channels and (found.key, channel) not in walked:
                walked.add((found.key, channel))
                if (parent := every.get((found.scope, found.parent or ""))) is None:
                    break
                yield parent
                found = parent
