"""Saves the chunks that a call streams, so that a later attempt streams the same.

Chunks are saved in one batch with the work that emitted them, under the *scope* that a resume skips as a
whole: a graph, a `@task` or a step. When a resume skips that work, its chunks are emitted in its place. The
chunks of work that runs again were never saved, so none is missing and none comes twice.
"""

import contextlib
import threading
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ormsgpack
from langchain_core.runnables.config import var_child_runnable_config

from agentrun_client._attempt.state import Operation
from agentrun_client.langgraph._base import store
from agentrun_client.langgraph._base.private import CHECKPOINTER
from agentrun_client.langgraph._codec.blobs import reading
from agentrun_client.langgraph._storage import chunk_form, layout
from agentrun_client.langgraph._storage.channels import Reader
from agentrun_client.langgraph._storage.chunk_form import ChunkWriter, Form, Raw
from agentrun_client.langgraph._storage.run_saver import RunSaver

TOP = "top"
# The modes whose chunks come from LangGraph's loop, and not from a node's code.
LOOP_MODES = ("values", "updates", "checkpoints", "tasks", "debug")


class Chunk(NamedTuple):
    """A chunk as it is stored."""

    stamp: str
    # The id of the checkpoint or task that it announces, which LangGraph does again on each resume.
    announces: str | None
    form: Form


# The chunks that some work has emitted, by their stamps.
Buffer = dict[str, Chunk]


@dataclass
class _Graph:
    # None for a subgraph that has no checkpoints.
    scope: str | None
    # The buffers of all the work around the graph.
    around: list[Buffer]
    writer: ChunkWriter
    # The chunks that belong to no task.
    own: Buffer = field(default_factory=dict)


class _Task(NamedTuple):
    graph: _Graph
    # The buffers of the work around the task, and last its own.
    buffers: list[Buffer]
    # Whether it is a `@task`, which has a scope of its own.
    is_called: bool = False
    # Whether its result was loaded. Some versions of LangGraph write that again, and stream it.
    is_replayed: bool = False


class _Staged(NamedTuple):
    """Chunks whose work LangGraph is about to save."""

    scope: str
    chunks: list[Chunk]
    # The namespace and the id of the last checkpoint. The next one covers this work too.
    after: tuple[str, str | None]


class _Section(threading.local):
    """What the current thread is doing in LangGraph's loop."""

    muted: Collection[str] = ()
    task: _Task | None = None


def unpacked(items: Iterable[Any]) -> Buffer:
    return {chunk.stamp: chunk for chunk in (Chunk(*it) for it in items)}


def _namespace(loop: Any) -> str:
    return str(loop.config["configurable"].get("checkpoint_ns", ""))


def _announced(mode: str, data: Any) -> str | None:
    event = data["payload"] if mode == "debug" else data
    if mode in ("checkpoints", "debug") and "config" in event:
        return f"{mode} {event['config']['configurable']['checkpoint_id']}"
    return f"{mode} {event['id']}" if mode in ("tasks", "debug") and "input" in event else None


def _before_running(task: dict[str, Any]) -> dict[str, Any]:
    """A task of a checkpoint's chunk, without the outcome that it has if the checkpoint was loaded."""
    return {key: held for key, held in task.items() if key not in ("result", "error")} | {"interrupts": ()}


class ChunkLog:
    """The chunks of one call of a graph."""

    def __init__(self, saver: RunSaver, number: int, modes: Collection[str]) -> None:
        self._saver, self._modes = saver, modes
        self.prefix = f"{layout.STREAMS}{number:08x}/"
        self._stamps, self._reader = layout.Stamps(), Reader(saver.serde)
        self._lock, self._section = threading.RLock(), _Section()
        # The chunks that wait for the program, each with its stamp.
        self.ready: deque[tuple[str, Raw]] = deque()
        # The chunks that a later attempt would not replay from the top.
        self.unsaved: Buffer = {}
        # The messages streamed so far. LangGraph does not stream those again when a node returns them.
        self.message_ids: set[str] = set()
        self._announced: set[str] = set()
        self._items: dict[str, bytes] = {}
        # By namespace, by the task's id, by the step, and by the task's id or else the checkpoint.
        self._graphs: dict[str, _Graph] = {}
        self._tasks: dict[str, _Task] = {}
        self._steps: dict[Operation, Buffer] = {}
        self._staged: dict[object, _Staged] = {}
        # What earlier attempts saved and this one has not emitted yet: by scope, and by key.
        self._stored: dict[str, dict[str, Buffer]] = {}
        self._carried: Buffer = {}
        with reading("the chunks of a stream"):
            for key, data in store.scan(f"{self.prefix}c/"):
                records = self._stored.setdefault(key.split("/")[-2], {})
                records[key] = unpacked(ormsgpack.unpackb(data))

    def unstorable(self) -> str | None:
        """Why a chunk of an earlier attempt was not stored, if one was not."""
        every = (it for scope in self._stored.values() for one in scope.values() for it in one.values())
        return next((it.form for it in every if isinstance(it.form, str)), None)

    def discard_stored(self) -> None:
        store.delete([key for records in self._stored.values() for key in records])
        self._stored.clear()

    def take_stored(self, scope: str) -> Buffer:
        records = self._stored.pop(layout.token(scope), {}).values()
        return dict(sorted(item for record in records for item in record.items()))

    def decoded(self, chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, Raw]]:
        for chunk in chunks:
            if chunk.announces:
                self._announced.add(chunk.announces)
            if not isinstance(chunk.form, str):
                _, mode, data = raw = chunk_form.decode(self._saver, self._reader, chunk.form)
                if mode == "messages" and (message_id := getattr(data[0], "id", None)):
                    self.message_ids.add(message_id)
                yield chunk, raw

    def carry(self, chunks: Buffer) -> None:
        """Saves chunks that the program has already got with the top graph's next."""
        self._carried |= chunks

    # Where chunks come from.

    def graph_started(self, loop: Any, untracked: Collection[str], *, is_resumed: bool) -> None:
        namespace, caller = _namespace(loop), self._caller() if loop.is_nested else ""
        # A subgraph with `checkpointer=True` has the same namespace in each call.
        scope = (f"{caller} {namespace}" if loop.is_nested else TOP) if loop.checkpointer else None
        with self._lock:
            around = self._buffers(caller) if loop.is_nested else [self.unsaved]
            writer = ChunkWriter(self._saver, untracked, self._items)
            graph = self._graphs.get(namespace)
            if graph is None or graph.scope != scope:
                graph = self._graphs[namespace] = _Graph(scope, around, writer, dict(self._carried))
                self._carried.clear()
            graph.around = around
            if scope and is_resumed:
                self._release(scope, around)
            elif scope:
                # A task was saved before the graph's first checkpoint, which was then lost.
                store.delete(list(self._stored.pop(layout.token(scope), {})))

    def graph_returned(self, loop: Any) -> None:
        with self._lock:
            self._graphs.pop(_namespace(loop), None)

    def task_called(self, loop: Any, task_id: str, *, is_replayed: bool) -> None:
        with self._lock:
            around = self._buffers(self._caller())
            self._tasks.setdefault(
                task_id, _Task(self._graphs[_namespace(loop)], [*around, {}], True, is_replayed)
            )
            self._release(task_id, around)

    def on_step_return(self, key: str) -> None:
        if caller := self._caller():
            with self._lock:
                self._release(f"{caller} step {key}", self._buffers(caller))

    def on_step_result(self, operation: Operation) -> None:
        if not (caller := self._caller()):
            return
        scope = f"{caller} step {operation.key}"
        with self._lock:
            chunks, replaced = list(self._steps.pop(operation, {}).values()), self.take_stored(scope)
        if chunks or replaced:
            self._saver.save_now(lambda: self._entries(scope, "last", chunks))

    def _caller(self) -> str:
        """The namespace of this call's task that is running here, or else nothing."""
        given = (var_child_runnable_config.get() or {}).get("configurable", {})
        is_own = getattr(given.get(CHECKPOINTER), "supervisor", None) is self._saver.supervisor
        return given.get("checkpoint_ns", "") if is_own else ""

    def is_in_graph(self) -> bool:
        return bool(self._caller())

    def _graph_of(self, namespace: str) -> _Graph:
        while namespace and namespace not in self._graphs:
            namespace = namespace.rpartition("|")[0]
        return self._graphs[namespace]

    def _task(self, task_id: str, graph: _Graph) -> _Task:
        return self._tasks.setdefault(task_id, _Task(graph, [*graph.around, {}]))

    def _buffers(self, namespace: str) -> list[Buffer]:
        """The buffers of the task with this namespace, and of the steps around the caller."""
        graph = self._graph_of(namespace.rpartition("|")[0])
        if not namespace:
            return [*graph.around, graph.own]
        steps = [self._steps.setdefault(it, {}) for it in self._saver.enclosing_steps()]
        return [*self._task(namespace.rpartition(":")[2], graph).buffers, *steps]

    @contextlib.contextmanager
    def muting(self, modes: Collection[str]) -> Iterator[None]:
        """Drops what the loop emits meanwhile, since that shows only that it stops or resumes."""
        before, self._section.muted = self._section.muted, modes
        try:
            yield
        finally:
            self._section.muted = before

    def emitted(self, raw: Raw) -> None:
        path, mode, data = raw
        if mode not in self._modes or mode in self._section.muted:
            return
        with self._lock:
            if (announces := _announced(mode, data)) in self._announced:
                return
            graph = self._graph_of("|".join(path))
            event = data["payload"] if mode == "debug" else data
            if announces and "tasks" in event:
                event["tasks"] = list(map(_before_running, event["tasks"]))
            if mode not in LOOP_MODES:
                # A node's own messages are emitted once its context has been left.
                named = data[1].get("langgraph_checkpoint_ns") if mode == "messages" else None
                buffers = self._buffers(named or self._caller())
            elif task := self._section.task:
                buffers = task.buffers
            elif announces and "input" in event:
                buffers = self._task(event["id"], graph).buffers
            else:
                buffers = [*graph.around, graph.own]
            if announces:
                self._announced.add(announces)
            self._add(Chunk("", announces, graph.writer.encode(raw)), raw, buffers)

    def _add(self, chunk: Chunk, raw: Raw, buffers: list[Buffer]) -> None:
        chunk = chunk._replace(stamp=self._stamps.next())
        for buffer in buffers:
            buffer[chunk.stamp] = chunk
        self.ready.append((chunk.stamp, raw))

    def _release(self, scope: str, buffers: list[Buffer]) -> None:
        for chunk, raw in self.decoded(self.take_stored(scope).values()):
            self._add(chunk, raw, buffers)

    # How they are saved.

    @contextlib.contextmanager
    def finishing(self, loop: Any, task_id: str) -> Iterator[None]:
        """Stages a task's chunks, with those that its writes cause. The saver cannot take them meanwhile."""
        with self._lock:
            task = self._section.task = self._task(task_id, self._graphs[_namespace(loop)])
            try:
                with self.muting(LOOP_MODES if task.is_replayed else ()):
                    yield
            finally:
                self._section.task = None
            del self._tasks[task_id]
            if task.is_called:
                self._stage(loop, task_id, task.graph.scope and task_id, task.buffers[-1])
            else:
                self._stage(loop, task_id, task.graph.scope, task.graph.own, task.buffers[-1])

    def checkpointing(self, loop: Any) -> None:
        with self._lock:
            graph = self._graphs[_namespace(loop)]
            self._stage(loop, object(), graph.scope, graph.own)

    def _stage(self, loop: Any, name: object, scope: str | None, *buffers: Buffer) -> None:
        chunks = [chunk for buffer in buffers for chunk in buffer.values()]
        for buffer in buffers:
            buffer.clear()
        if scope and chunks:
            after = _namespace(loop), loop.checkpoint_config["configurable"].get("checkpoint_id")
            self._staged[name] = _Staged(scope, chunks, after)

    def take(self, task_id: str) -> dict[str, bytes]:
        """The entries to save with a task's writes."""
        with self._lock:
            return self._taken([task_id] if task_id in self._staged else [])

    def take_after(self, namespace: str, parent: str | None) -> dict[str, bytes]:
        """The entries to save with the checkpoint that follows `parent`."""
        with self._lock:
            return self._taken([name for name, it in self._staged.items() if it.after == (namespace, parent)])

    def _taken(self, names: list[Any]) -> dict[str, bytes]:
        puts: dict[str, bytes] = {}
        for scope, chunks, _ in map(self._staged.pop, names):
            puts |= self._entries(scope, self._stamps.next(), chunks)
            for chunk in chunks if scope == TOP else ():
                self.unsaved.pop(chunk.stamp, None)
        return puts

    def _entries(self, scope: str, name: str, chunks: list[Chunk]) -> dict[str, bytes]:
        return self.with_items(f"{self.prefix}c/{layout.token(scope)}/{name}", list(map(tuple, chunks)))

    def with_items(self, key: str, record: Any) -> dict[str, bytes]:
        """A record's entry, after the entries of the state's items that its chunks may name."""
        with self._lock:
            puts = self._items | {key: ormsgpack.packb(record)}
            self._items.clear()
            return puts
