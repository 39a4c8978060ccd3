"""LangGraph's checkpoint saver, on the run's values."""

import asyncio
import secrets
import threading
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from agentrun_client._attempt.state import current
from agentrun_client._http.transport import run_blocking
from agentrun_client.langgraph._base.internals import next_version
from agentrun_client.langgraph._base.private import TranscriptWrite
from agentrun_client.langgraph._base.store import RunCheckpoint
from agentrun_client.langgraph._codec.blobs import dump_lossy, load

from . import layout, maintenance, records
from .channels import ChannelIndex, Reader, Reference, Writer, index_of
from .layout import Scope
from .outbox import Outbox
from .records import Header, Write

if TYPE_CHECKING:
    from langgraph.checkpoint.base import DeltaChannelHistory

# How many checkpoints' indexes are cached. A child of an evicted one stores its whole state again.
_MAX_CACHED_INDEXES = 256


@dataclass
class CheckpointIndex:
    channels: dict[str, ChannelIndex] = field(default_factory=dict)
    has_deltas: bool = False


class AgentRunSaver(BaseCheckpointSaver[int]):
    """Keeps a graph's checkpoints in the journal of the run that this process is part of.

    One instance serves sync and async graphs, on any number of threads. Once the attempt is
    stopped, `put` saves its checkpoint and then raises `Stop`.
    """

    def __init__(self, *, serde: SerializerProtocol | None = None) -> None:
        super().__init__(serde=serde)
        self._outbox = Outbox()
        self._stamps = layout.Stamps()
        self._lock = threading.Lock()
        self._memories: dict[tuple[Scope, str | None], CheckpointIndex] = {}

    def get_next_version(self, current: Any, channel: None) -> Any:
        return next_version(current)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        sent, cached = self._send_checkpoint(config, checkpoint, metadata)
        if sent.result():
            run_blocking(current().blocking.stop(None))
        return self._remember(self._scope(config), checkpoint["id"], cached)

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        sent, cached = self._send_checkpoint(config, checkpoint, metadata)
        if await asyncio.wrap_future(sent):
            await current().asyncio.stop(None)
        return self._remember(self._scope(config), checkpoint["id"], cached)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        self._send_writes(config, writes, task_id, task_path).result()

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await asyncio.wrap_future(self._send_writes(config, writes, task_id, task_path))

    def _send_checkpoint(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata
    ) -> tuple[Future[bool], CheckpointIndex]:
        """Sends a checkpoint. It compares every channel, since a node may have changed any in place."""
        scope, parent = self._scope(config), get_checkpoint_id(config)
        with self._outbox.preparing():
            before = self._inherit(scope, parent, metadata)
            writer = Writer(self.serde, scope.thread, lambda: secrets.token_hex(8))
            channels: dict[str, Reference] = {}
            for channel, value in checkpoint["channel_values"].items():
                index = before.get(channel) or ChannelIndex()
                if isinstance(value, TranscriptWrite):
                    # A transcript is stored as the whole list, which a TranscriptChannel loads like its own
                    # form.
                    if len(index.locations) < value.base:
                        index = self._recall(scope, parent, channel)
                    added = [entry.value for entry in value.entries]
                    channels[channel] = writer.extended(channel, value.base, added, index)
                else:
                    channels[channel] = writer.value(channel, value, index)
            rest = {name: value for name, value in checkpoint.items() if name != "channel_values"}
            header = Header(
                *scope,
                id=checkpoint["id"],
                parent=parent,
                checkpoint=dump_lossy(self.serde, rest, "the checkpoint"),
                metadata=dump_lossy(self.serde, get_checkpoint_metadata(config, metadata), "the metadata"),
                channels=channels,
            )
            # The header is last: if there is too much for one batch, nothing shows before all is there.
            puts = {**writer.puts, header.key: header.encode()}
            run_checkpoint = self._run_checkpoint(scope, checkpoint, metadata)
            sent = self._send(puts, after=(scope.namespace, parent), run_checkpoint=run_checkpoint)
        return sent, CheckpointIndex(writer.index, "counters_since_delta_snapshot" in metadata)

    def _scope(self, config: RunnableConfig) -> Scope:
        return Scope.of(config)

    def _send(
        self,
        puts: dict[str, bytes],
        task: tuple[str, Sequence[tuple[str, Any]]] | None = None,
        *,
        after: tuple[str, str | None] | None = None,
        lingers: bool = False,
        run_checkpoint: RunCheckpoint | None = None,
    ) -> Future[bool]:
        """Queues puts for sending.

        If they hold a task's writes, `task` is its id and those. If they hold a checkpoint, `after` is its
        namespace and its parent.
        """
        return self._outbox.send(puts, lingers=lingers, run_checkpoint=run_checkpoint)

    def _on_loaded(
        self, header: Header, metadata: dict[str, Any], writes: Sequence[Write], cached: CheckpointIndex
    ) -> None:
        """A subclass's hook, called for each loaded checkpoint that a graph may go on from."""

    def _run_checkpoint(
        self, scope: Scope, checkpoint: Checkpoint, metadata: CheckpointMetadata
    ) -> RunCheckpoint | None:
        """The run checkpoint to record with a graph's checkpoint. None here: those are left to the user."""
        return None

    def _inherit(
        self, scope: Scope, parent: str | None, metadata: CheckpointMetadata
    ) -> dict[str, ChannelIndex]:
        with self._lock:
            # A subgraph mostly starts with its caller's messages, and need not store them again.
            callers = (
                self._memories.get((Scope(scope.thread, namespace), checkpoint_id), CheckpointIndex())
                for namespace, checkpoint_id in metadata.get("parents", {}).items()
            )
            borrowed = {
                channel: replace(index, end=None)
                for caller in callers
                for channel, index in caller.channels.items()
            }
            # The parent's index is removed, so that a second child of it starts logs of its own.
            return borrowed | self._memories.pop((scope, parent), CheckpointIndex()).channels

    def _recall(self, scope: Scope, checkpoint_id: str | None, channel: str) -> ChannelIndex:
        header = records.header(scope, checkpoint_id) if checkpoint_id else None
        if header is None or channel not in header.channels:
            raise ValueError(f"the transcript {channel!r} builds on entries that its parent checkpoint lacks")
        return ChannelIndex(Reader(self.serde).value(scope.thread, channel, header.channels[channel])[1])

    def _remember(self, scope: Scope, checkpoint_id: str, cached: CheckpointIndex) -> RunnableConfig:
        with self._lock:
            self._memories.setdefault((scope, checkpoint_id), cached)
            if len(self._memories) > _MAX_CACHED_INDEXES:
                del self._memories[next(iter(self._memories))]
        return scope.config(checkpoint_id)

    def _send_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
    ) -> Future[bool]:
        scope, checkpoint_id = self._scope(config), config["configurable"]["checkpoint_id"]
        prefix, stamp = scope.writes(checkpoint_id), self._stamps.next()
        puts = records.encode_writes(self.serde, prefix, stamp, task_id, task_path, writes)
        # With a delta channel, LangGraph sends the checkpoint only once the writes are saved.
        cached = self._memories.get((scope, checkpoint_id))
        return self._send(puts, (task_id, writes), lingers=not (cached and cached.has_deltas))

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        header = self._header(config)
        return self._tuple(header, Reader(self.serde), remember=True) if header else None

    def _header(self, config: RunnableConfig) -> Header | None:
        scope = self._scope(config)
        if checkpoint_id := get_checkpoint_id(config):
            found = records.header(scope, checkpoint_id)
            return None if found is None or found.hidden else found
        newest_first = records.headers(scope.prefix(layout.HEADERS))
        return next((found for found in newest_first if not found.hidden), None)

    def _tuple(self, header: Header, reader: Reader, *, remember: bool) -> CheckpointTuple:
        scope, metadata = header.scope, load(self.serde, header.metadata)
        values, cached = {}, CheckpointIndex(has_deltas="counters_since_delta_snapshot" in metadata)
        for channel, reference in header.channels.items():
            values[channel], locations = reader.value(scope.thread, channel, reference)
            if remember and locations:
                cached.channels[channel] = index_of(self.serde, reference, values[channel], locations)
        checkpoint = load(self.serde, header.checkpoint)
        checkpoint["channel_values"] = values
        writes = records.writes(scope, [header.id])[header.id]
        if remember:
            self._on_loaded(header, metadata, writes, cached)
            self._remember(scope, header.id, cached)
        return CheckpointTuple(
            config=scope.config(header.id),
            checkpoint=checkpoint,
            metadata=metadata,
            parent_config=scope.config(header.parent) if header.parent else None,
            pending_writes=[write.load(self.serde) for write in writes],
        )

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        def matches(header: Header) -> bool:
            if header.hidden or (end and header.id >= end) or (only and header.id != only):
                return False
            metadata = load(self.serde, header.metadata) if filter else {}
            return all(metadata.get(name) == value for name, value in (filter or {}).items())

        end, only = (get_checkpoint_id(given) if given else None for given in (before, config))
        found: Iterable[Header]
        if config and config["configurable"].get("checkpoint_ns") is not None:
            scope = self._scope(config)
            if only:
                found = [header] if (header := self._header(config)) else []
            else:
                found = records.headers(scope.prefix(layout.HEADERS), end and scope.header(end))
        else:
            prefix = (
                layout.of_thread(layout.HEADERS, self._scope(config).thread) if config else layout.HEADERS
            )
            found = sorted(records.headers(prefix), key=lambda header: header.id, reverse=True)
        reader = Reader(self.serde)
        for header in islice((header for header in found if matches(header)), limit):
            yield self._tuple(header, reader, remember=False)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, "DeltaChannelHistory"]:
        histories: dict[str, DeltaChannelHistory] = {channel: {"writes": []} for channel in channels}
        if not channels or (target := self._header(config)) is None:
            return histories
        reader, unseeded = Reader(self.serde), set(channels)
        wanted: dict[str, set[str]] = {}
        for ancestor in records.ancestors(target):
            wanted[ancestor.id] = set(unseeded)
            for channel in unseeded & ancestor.channels.keys():
                histories[channel]["seed"], _ = reader.value(
                    target.thread, channel, ancestor.channels[channel]
                )
                unseeded.remove(channel)
            if not unseeded:
                break
        writes = records.writes(target.scope, wanted)
        for checkpoint_id in reversed(wanted):
            for write in writes[checkpoint_id]:
                if write.channel in wanted[checkpoint_id]:
                    histories[write.channel]["writes"].append(write.load(self.serde))
        return histories

    def delete_thread(self, thread_id: str) -> None:
        self._forget(str(thread_id))
        maintenance.delete_thread(str(thread_id))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        def stays(header: Header) -> bool:
            return str(load(self.serde, header.metadata).get("run_id")) not in deleted_runs

        deleted_runs = set(map(str, run_ids))
        every = records.headers(layout.HEADERS)
        for thread in {header.thread for header in every if not stays(header)}:
            self._forget(thread)
            maintenance.retain(self.serde, thread, stays)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        maintenance.copy_thread(str(source_thread_id), str(target_thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if strategy not in ("keep_latest", "delete"):
            raise ValueError(f"the strategy {strategy!r} is neither 'keep_latest' nor 'delete'")
        for thread in map(str, thread_ids):
            if strategy == "delete":
                self.delete_thread(thread)
            else:
                self._forget(thread)
                maintenance.keep_latest(self.serde, thread)

    def _forget(self, thread: str) -> None:
        with self._lock:
            for name in [name for name in self._memories if name[0].thread == thread]:
                del self._memories[name]

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        tuples = self.list(config, filter=filter, before=before, limit=limit)
        while found := await asyncio.to_thread(lambda: next(tuples, None)):
            yield found

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, "DeltaChannelHistory"]:
        return await asyncio.to_thread(self.get_delta_channel_history, config=config, channels=channels)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await asyncio.to_thread(self.delete_for_runs, run_ids)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)
