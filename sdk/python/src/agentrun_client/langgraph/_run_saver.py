"""The saver as the runner uses it, where nobody looks at a graph before it is resumed."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata, CheckpointTuple, get_checkpoint_id
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import ERROR, RESUME
from langgraph.constants import START

from .._attempt import enclosing
from .._errors import Permanent, Stop, leaves
from . import _layout as layout
from . import _records as records
from . import _store as store
from ._channels import Reader
from ._encoding import load
from ._internals import HANDLED, STARTS, has_result
from ._layout import Scope
from ._records import Header, Write
from ._saver import AgentRunSaver, _Memory
from ._store import Mark

# In a checkpoint's metadata: the triggers of the nodes whose names do not give them.
TRIGGERS = "agentrun_triggers"
# How the name of the checkpoint that holds the graph's input begins.
_INPUT = "input"

Writes = Sequence[tuple[str, Any]]


@dataclass
class Loaded:
    """What the saver knows of a checkpoint that it gave out."""

    metadata: dict[str, Any] = field(default_factory=dict)
    # The id of each task that has writes, by its path.
    tasks: dict[str, str] = field(default_factory=dict)


class RunSaver(AgentRunSaver):
    """Serves one call of a graph. LangGraph makes shallow copies of it, so no attribute is set later."""

    def __init__(self, serde: SerializerProtocol | None, shown_as: str, thread: str, end: str | None) -> None:
        """Nodes see the thread as `shown_as`. `end` is the call's last checkpoint, if it has later ones."""
        super().__init__(serde=serde)
        self._shown_as, self.thread, self._end = shown_as, thread, end
        self._stopped_at: dict[tuple[Scope, str | None], BaseException] = {}
        self._around = next(enclosing(), None)
        self._failures: list[Exception] = []
        self._attached: dict[str, bytes] = {}
        self._sending = threading.RLock()
        self.loaded: dict[str, Loaded] = {}
        self.triggers: dict[str, dict[str, list[str]]] = {}
        # By namespace, further metadata for the next checkpoint.
        self.noted: dict[str, dict[str, Any]] = {}
        # By the id of a `@task` whose result LangGraph is about to save, a future for when it has.
        self.results: dict[str, Future[None]] = {}
        # The supervisor sets these before the graph starts.
        self.supervisor: object = None
        self.companions: Callable[[str | None, Writes], dict[str, bytes]] = lambda *_: {}
        self.task_failed: Callable[[str, BaseException], None] = lambda *_: None

    def fail(self, error: Exception) -> Exception:
        """Nothing is saved after this error, and it ends the call even if a node or a handler catches it."""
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

    def step_around(self) -> str | None:
        """The key of the step inside a node that the caller is in."""
        work = next(enclosing(), None)
        return work.key if work and work is not self._around else None

    def attach(self, puts: dict[str, bytes]) -> None:
        """To be saved no later than whatever the graph saves next."""
        with self._sending:
            self._attached.update(puts)

    def send_soon(self, puts: dict[str, bytes]) -> None:
        """Does not wait. What the graph saves next, be it nothing, is acknowledged after this."""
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
        lingers: bool = False,
        mark: Mark | None = None,
    ) -> Future[bool]:
        with self._sending:
            # Only the top graph's checkpoints have a mark. No task is under way at those, except that
            # LangGraph starts an entrypoint without waiting for the input's.
            is_between_steps = mark is not None and not mark.step.startswith(_INPUT)
            with_it = self.companions(*(task or (None, ()))) if task or is_between_steps else {}
            # A failed task has nothing to save, and must not seem to have made progress.
            if puts or with_it:
                puts = {**self._attached, **with_it, **puts}
                self._attached.clear()
            return super()._send(puts, lingers=lingers, mark=mark)

    def _scope(self, config: RunnableConfig) -> Scope:
        scope = Scope.of(config)
        return Scope(self.thread, scope.namespace) if scope.thread == self._shown_as else scope

    def _header(self, config: RunnableConfig) -> Header | None:
        scope = self._scope(config)
        if self._end and scope == (self.thread, "") and not get_checkpoint_id(config):
            return records.header(scope, self._end)
        return super()._header(config)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """A graph inside a step could not wait for a person, since a step cannot."""
        if step := self.step_around():
            raise Permanent(
                f"a graph was called inside the step {step!r}. Call it from the node itself, where "
                "it is saved anyway, or compile it with checkpointer=False"
            )
        with self.failing():
            return super().get_tuple(config)

    def _gave_out(self, header: Header, metadata: dict[str, Any], writes: Sequence[Write]) -> None:
        self.loaded[header.id] = Loaded(metadata, {write.path: write.task for write in writes})

    def latest(self, namespace: str = "") -> Header | None:
        return self._header({"configurable": {"thread_id": self._shown_as, "checkpoint_ns": namespace}})

    def saved_at(self, header: Header) -> datetime:
        """By the clock of the machine that made the checkpoint."""
        return datetime.fromisoformat(load(self.serde, header.checkpoint)["ts"])

    def has_progress(self, namespace: str) -> bool:
        """Whether a node of that subgraph has finished or asked something."""
        if (header := self.latest(namespace)) is None:
            return False
        step = load(self.serde, header.metadata)["step"]
        return bool(step > 0 or (step == 0 and records.writes(header.scope, [header.id])[header.id]))

    def first_input(self, namespace: str) -> list[Any]:
        """What that subgraph was called with, in a list that is empty if it was not called."""
        oldest = store.scan(Scope(self.thread, namespace).prefix(layout.HEADERS), most=1)
        for header in (Header.decode(data) for _, data in oldest):
            if reference := header.channels.get(START):
                return [Reader(self.serde).value(self.thread, START, reference)[0]]
        return []

    def _mark(self, scope: Scope, checkpoint: Checkpoint, metadata: CheckpointMetadata) -> Mark | None:
        if scope.namespace:
            return None
        updated = checkpoint.get("updated_channels") or ()
        nodes = ", ".join(name.removeprefix(STARTS) for name in updated if name.startswith(STARTS))
        step = _INPUT if metadata.get("source") == "input" else f"step {metadata.get('step')}"
        step += f", before {nodes}" if nodes else ""
        printable = "".join(filter(str.isprintable, step[:120]))
        return Mark(printable, {"checkpoint_id": checkpoint["id"]})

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
        """Keeps nothing of a failed task but the answers that it was given.

        LangGraph saves what the task wrote before it failed, and on a resume takes that to mean that
        it finished. If its conditional edge failed, the graph would end there as if it were done.
        The error's text would also count as progress, and keep a run from its budget of deferrals.
        """
        self.check()
        written = dict(writes)
        if isinstance(error := written.get(ERROR), BaseException):
            if isinstance(error, SystemExit):
                # LangGraph would hand it to the node's error handler, and carry on.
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
    ) -> tuple[Future[bool], _Memory]:
        self.check()
        scope = self._scope(config)
        # LangGraph hands even a Stop to a node's error handler, and would carry on past the node.
        if stop := self._stopped_at.get((scope, get_checkpoint_id(config))):
            raise stop
        extended: Any = {
            **metadata,
            **self.noted.get(scope.namespace, {}),
            TRIGGERS: self.triggers.get(scope.namespace, {}),
        }
        with self.failing():
            return super()._send_checkpoint(config, checkpoint, extended)
