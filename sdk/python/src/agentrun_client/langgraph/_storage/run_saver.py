"""The runner's subclass of the saver. It may assume that a graph is loaded only to be resumed."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import takewhile
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata, CheckpointTuple, get_checkpoint_id
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import ERROR, RESUME
from langgraph.constants import START

from agentrun_client._attempt.state import Operation, enclosing_operations
from agentrun_client._base.errors import Permanent, Stop, leaves
from agentrun_client.langgraph._base import store
from agentrun_client.langgraph._base.internals import STARTS, has_result
from agentrun_client.langgraph._base.private import HANDLED
from agentrun_client.langgraph._base.store import RunCheckpoint
from agentrun_client.langgraph._codec.blobs import load

from . import layout, records
from .channels import ChannelIndex, Reader, end_of_log
from .layout import Scope
from .records import Header, Write
from .saver import AgentRunSaver, CheckpointIndex

# The key in a checkpoint's metadata for the triggers that do not follow from their nodes' names.
TRIGGERS = "agentrun_triggers"
# The name prefix of the checkpoint that holds the graph's input.
_INPUT = "input"

Writes = Sequence[tuple[str, Any]]


@dataclass
class LoadedCheckpoint:
    """The metadata and the tasks of a checkpoint that the saver has loaded."""

    metadata: dict[str, Any] = field(default_factory=dict)
    # The id of each task that has writes, by its path.
    tasks: dict[str, str] = field(default_factory=dict)


class RunSaver(AgentRunSaver):
    """The saver of one call of a graph.

    LangGraph makes shallow copies of it, so no attribute is set later.
    """

    def __init__(self, serde: SerializerProtocol | None, shown_as: str, thread: str, end: str | None) -> None:
        """Nodes see the thread as `shown_as`. `end` is the call's last checkpoint, if it has later ones."""
        super().__init__(serde=serde)
        self._shown_as, self.thread, self.end = shown_as, thread, end
        self._stopped_at: dict[tuple[Scope, str | None], BaseException] = {}
        self._outer_operation = next(enclosing_operations(), None)
        self._failures: list[Exception] = []
        self._attached: dict[str, bytes] = {}
        self._latest_items: dict[str, ChannelIndex] = {}
        self._sending = threading.RLock()
        self.loaded: dict[str, LoadedCheckpoint] = {}
        # The unfinished tasks whose ids derive from a checkpoint that was made here, so that nothing earlier
        # is stored for them. That saves reads, each of which would flush under `durability.maxLag`. Each has
        # the scopes in which its subgraphs have saved since.
        self.new_tasks: dict[str, set[Scope]] = {}
        self.triggers: dict[str, dict[str, list[str]]] = {}
        # By namespace, further metadata for the next checkpoint.
        self.extra_metadata: dict[str, dict[str, Any]] = {}
        # For each `@task` whose result LangGraph is about to save, a future that resolves once it is saved.
        self.results: dict[str, Future[None]] = {}
        # Whether the checkpoint of the top graph's input is saved only with the next, which follows at once.
        self.defers_input = False
        # The supervisor sets these before the graph starts.
        self.supervisor: object = None
        self.batched_with: Callable[[str | None, Writes], dict[str, bytes]] = lambda *_: {}
        self.batched_after: Callable[[str, str | None], dict[str, bytes]] = lambda *_: {}
        self.task_failed: Callable[[str, BaseException], None] = lambda *_: None

    def fail(self, error: Exception) -> Exception:
        """Registers a fatal error.

        Nothing is saved after it, and it ends the call even if a node catches it.
        """
        self._failures.append(error)
        return error

    @contextmanager
    def failing(self) -> Iterator[None]:
        try:
            yield
        except Permanent as error:
            self.fail(error)
            raise

    def check(self) -> None:
        if self._failures:
            raise self._failures[0]

    def enclosing_steps(self) -> list[Operation]:
        """The steps inside nodes that the caller is in, innermost first."""
        return list(takewhile(lambda it: it is not self._outer_operation, enclosing_operations()))

    def enclosing_step(self) -> str | None:
        """The key of the innermost of those steps."""
        return next((it.key for it in self.enclosing_steps()), None)

    def attach(self, puts: dict[str, bytes]) -> None:
        """Queues puts to be saved with whatever the graph saves next."""
        with self._sending:
            self._attached.update(puts)

    def save_attached(self) -> None:
        self.save_now(self._attached.copy)

    def send_soon(self, puts: dict[str, bytes]) -> None:
        """Sends puts without waiting.

        The graph's next save, even an empty one, is acknowledged after them.
        """
        self._send(puts)

    def save_now(self, puts: Callable[[], dict[str, bytes]]) -> None:
        with self._sending:
            sent = self._send(puts())
        sent.result()

    def _send(
        self,
        puts: dict[str, bytes],
        task: tuple[str, Writes] | None = None,
        *,
        after: tuple[str, str | None] | None = None,
        lingers: bool = False,
        run_checkpoint: RunCheckpoint | None = None,
    ) -> Future[bool]:
        with self._sending:
            # Only the top graph's checkpoints have a run checkpoint. No task is running at those, except that
            # LangGraph starts an entrypoint without waiting for the input's.
            is_between_steps = run_checkpoint is not None and not run_checkpoint.step.startswith(_INPUT)
            if run_checkpoint and not is_between_steps and self.defers_input:
                self._attached.update(puts)
                deferred: Future[bool] = Future()
                deferred.set_result(False)
                return deferred
            with_it = self.batched_with(*(task or (None, ()))) if task or is_between_steps else {}
            with_it |= self.batched_after(*after) if after else {}
            # A failed task has nothing to save, and must not seem to have made progress.
            if puts or with_it:
                puts = {**self._attached, **with_it, **puts}
                self._attached.clear()
            return super()._send(puts, lingers=lingers, run_checkpoint=run_checkpoint)

    def _remember(self, scope: Scope, checkpoint_id: str, cached: CheckpointIndex) -> RunnableConfig:
        self._latest_items.update(cached.channels)
        return super()._remember(scope, checkpoint_id, cached)

    def stored_items(self, channel: str) -> ChannelIndex:
        """Where the items of a channel are, in the checkpoint with it that was last loaded or saved."""
        return replace(self._latest_items.get(channel) or ChannelIndex(), end=None)

    def _scope(self, config: RunnableConfig) -> Scope:
        scope = Scope.of(config)
        return Scope(self.thread, scope.namespace) if scope.thread == self._shown_as else scope

    def _header(self, config: RunnableConfig) -> Header | None:
        scope = self._scope(config)
        if self.end and scope == (self.thread, "") and not get_checkpoint_id(config):
            return records.header(scope, self.end)
        if (saved := self._saved_by_new_task(scope)) is not None and scope not in saved:
            return None
        return super()._header(config)

    def _saved_by_new_task(self, scope: Scope) -> set[Scope] | None:
        """None unless the scope is that of a new task's subgraph, whose namespace ends in `node:id[|n]`."""
        task_id = scope.namespace.rpartition(":")[2].partition("|")[0]
        return self.new_tasks.get(task_id) if scope.thread == self.thread else None

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """Loads a checkpoint, but not inside an effect or an observation.

        A stop between super-steps would leave the first in doubt, and the second must not get old results.
        """
        if step := next((it for it in self.enclosing_steps() if it.is_effect or it.is_observation), None):
            raise Permanent(
                f"a graph was called inside the step {step.key!r}, which is an effect or an observation. "
                "Call it from a plain step or the node itself, or compile it with checkpointer=False"
            )
        with self.failing():
            return super().get_tuple(config)

    def _on_loaded(
        self, header: Header, metadata: dict[str, Any], writes: Sequence[Write], cached: CheckpointIndex
    ) -> None:
        self.loaded[header.id] = LoadedCheckpoint(metadata, {write.path: write.task for write in writes})
        # Only this call writes to the top graph's logs, so it goes on with them. With a new log for each
        # call, a long chat's checkpoints would name, and its calls would fetch, as many as it has turns.
        if header.scope == (self.thread, "") and not self.end:
            for channel, index in cached.channels.items():
                if "many" in header.channels[channel]:
                    index.end = end_of_log(self.thread, channel, index.locations[-1].log)

    def latest(self, namespace: str = "") -> Header | None:
        return self._header({"configurable": {"thread_id": self._shown_as, "checkpoint_ns": namespace}})

    def saved_at(self, header: Header) -> datetime:
        """When a checkpoint was made, by the clock of the machine that made it."""
        return datetime.fromisoformat(load(self.serde, header.checkpoint)["ts"])

    def has_progress(self, namespace: str) -> bool:
        """Whether a node of the subgraph in `namespace` has finished or asked something."""
        if (header := self.latest(namespace)) is None:
            return False
        step = load(self.serde, header.metadata)["step"]
        return bool(step > 0 or (step == 0 and records.writes(header.scope, [header.id])[header.id]))

    def first_input(self, namespace: str) -> list[Any]:
        """The input of the subgraph in `namespace`, in a list that is empty if it was not called."""
        oldest = store.scan(Scope(self.thread, namespace).prefix(layout.HEADERS), most=1)
        for header in (Header.decode(data) for _, data in oldest):
            if reference := header.channels.get(START):
                return [Reader(self.serde).value(self.thread, START, reference)[0]]
        return []

    def _run_checkpoint(
        self, scope: Scope, checkpoint: Checkpoint, metadata: CheckpointMetadata
    ) -> RunCheckpoint | None:
        if scope.namespace:
            return None
        updated = checkpoint.get("updated_channels") or ()
        nodes = ", ".join(name.removeprefix(STARTS) for name in updated if name.startswith(STARTS))
        step = _INPUT if metadata.get("source") == "input" else f"step {metadata.get('step')}"
        step += f", before {nodes}" if nodes else ""
        printable = "".join(filter(str.isprintable, step[:120]))
        return RunCheckpoint(printable, {"checkpoint_id": checkpoint["id"]})

    def put_writes(self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = "") -> None:
        with self._announcing(task_id, writes):
            super().put_writes(config, writes, task_id, task_path)

    async def aput_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        with self._announcing(task_id, writes):
            await super().aput_writes(config, writes, task_id, task_path)

    @contextmanager
    def _announcing(self, task_id: str, writes: Writes) -> Iterator[None]:
        saved = self.results.get(task_id) if has_result(writes) else None
        if saved is None or saved.done():
            yield
            return
        try:
            yield
        except BaseException as error:
            saved.set_exception(error)
            raise
        saved.set_result(None)
        del self.results[task_id]

    def _send_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str
    ) -> Future[bool]:
        """Sends a task's writes. Of a failed task it keeps only the answers that it was given.

        LangGraph saves what the task wrote before it failed, and on a resume takes that to mean that
        it finished. If its conditional edge failed, the graph would end there as if it were done.
        The error's text would also count as progress, and keep a run from its budget of deferrals.
        """
        self.check()
        written = dict(writes)
        if isinstance(error := written.get(ERROR), BaseException):
            if isinstance(error, SystemExit):
                # LangGraph would hand the exit to the node's error handler, and carry on.
                self._stopped_at[self._scope(config), get_checkpoint_id(config)] = error
            elif stop := next((leaf for leaf in leaves(error) if isinstance(leaf, Stop)), None):
                self._stopped_at[self._scope(config), get_checkpoint_id(config)] = error = stop
            if isinstance(error, Exception | asyncio.CancelledError):
                self.task_failed(task_id, error)
            if isinstance(error, Stop | SystemExit) or HANDLED not in written:
                writes = [write for write in writes if write[0] == RESUME]
        with self.failing():
            return super()._send_writes(config, writes, task_id, task_path)

    def _send_checkpoint(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata
    ) -> tuple[Future[bool], CheckpointIndex]:
        self.check()
        scope = self._scope(config)
        # LangGraph hands even a Stop to a node's error handler, and would carry on past the node.
        if stop := self._stopped_at.get((scope, get_checkpoint_id(config))):
            raise stop
        if (saved := self._saved_by_new_task(scope)) is not None:
            saved.add(scope)
        extended: Any = {
            **metadata,
            **self.extra_metadata.get(scope.namespace, {}),
            TRIGGERS: self.triggers.get(scope.namespace, {}),
        }
        with self.failing():
            return super()._send_checkpoint(config, checkpoint, extended)
