"""The runner's logic inside LangGraph's loops, for one call of a graph and all its subgraphs."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import BaseChannel, UntrackedValue
from langgraph.checkpoint.base import Checkpoint
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT
from langgraph.errors import GraphInterrupt

from agentrun_client._attempt.state import Operation
from agentrun_client._base.errors import Permanent
from agentrun_client.langgraph._base import identity, internals
from agentrun_client.langgraph._base.internals import CONTROL
from agentrun_client.langgraph._base.private import HANDLED, PUSH, SCRATCHPAD, TASK_ID
from agentrun_client.langgraph._base.versions import Interrupt
from agentrun_client.langgraph._interrupts import breakpoints
from agentrun_client.langgraph._interrupts.breakpoints import Graph
from agentrun_client.langgraph._interrupts.questions import Asker, Questions
from agentrun_client.langgraph._memory.context_log import ContextLog
from agentrun_client.langgraph._memory.memory_store import StoreLog
from agentrun_client.langgraph._memory.unsaved_stores import UnsavedStores
from agentrun_client.langgraph._replay import loop_resume
from agentrun_client.langgraph._replay.caught_errors import ActiveCall
from agentrun_client.langgraph._replay.chunk_log import ChunkLog
from agentrun_client.langgraph._replay.invocations import Invocation
from agentrun_client.langgraph._replay.node_calls import NodeCalls
from agentrun_client.langgraph._replay.renames import Migration, Renamed, reroute, unusual_triggers
from agentrun_client.langgraph._replay.result_order import ResultOrder
from agentrun_client.langgraph._storage.run_saver import LoadedCheckpoint, RunSaver


@dataclass
class LoopState:
    """The runner's state for one run of a graph's or a subgraph's loop."""

    supervisor: "Supervisor"
    # The call, if it is a subgraph that a node has called.
    active: ActiveCall | None
    # Whether the loop's caller gets the state, and not only chunks such as each node's update.
    gives_state: bool = True
    # The renames to apply, from the loading of a checkpoint until its tasks have been prepared.
    migration: Migration | None = None
    loaded: LoadedCheckpoint = field(default_factory=LoadedCheckpoint)
    # The id of a checkpoint that the loop has just made, until its tasks have been prepared.
    new_checkpoint: str | None = None
    # The nodes of the last super-step.
    ran: list[str] = field(default_factory=list)
    # The `@task`s that are running, by their ids, and the results of those that are replayed.
    running: dict[str, ActiveCall] = field(default_factory=dict)
    result_order: ResultOrder = field(default_factory=ResultOrder)


class Supervisor:
    """Receives the hooks' events for one call of a graph, and passes them to the parts that save state."""

    def __init__(
        self,
        graph: Graph,
        saver: RunSaver,
        record: Invocation,
        questions: Questions,
        renamed: Renamed,
        context: ContextLog,
    ) -> None:
        self._graph, self.saver, self._record, self._renamed = graph, saver, record, renamed
        self._questions = questions
        self.calls = NodeCalls(saver, renamed, may_lack_records=record.input is None)
        self.store: StoreLog | None = None
        # Only a call that is streamed has this.
        self.chunks: ChunkLog | None = None
        self.context, self.unsaved_stores = context, UnsavedStores(saver, record.number)
        # The top graph's latest loop, and the interrupts and breakpoints that it has met.
        self.root: Any = None
        self.interrupts: list[Interrupt] = []
        self.paused: dict[str, dict[str, list[str]]] = {}
        # The namespaces of the subgraphs that have no checkpoints, and so no lasting ids, each with
        # the execution of the task that called it.
        self._unsaved: dict[str, object] = {}
        # The namespaces of the subgraphs that a step inside a node has called, each with that step.
        self._in_steps: dict[str, Operation] = {}
        saver.supervisor, saver.batched_with, saver.task_failed = (
            self,
            self._batched_with,
            self.calls.caught.ended,
        )

    def _batched_with(self, task_id: str | None, writes: Sequence[tuple[str, Any]]) -> dict[str, bytes]:
        """The entries to save in one batch with a task's writes, or else with the top graph's checkpoint."""
        channels = {channel for channel, _ in writes}
        if task_id and channels.isdisjoint((ERROR, INTERRUPT)) and channels:
            self.saver.new_tasks.pop(task_id, None)
            self._questions.forget(task_id)
            self.calls.forget(task_id)
        puts = self.store.take(task_id) if self.store and (channels or not task_id) else {}
        # A task whose error a handler took does not run again either.
        if not task_id or HANDLED in channels or not channels.issubset(CONTROL):
            puts |= self.context.take(task_id) | self.unsaved_stores.take(task_id)
        return puts | (self.chunks.take(task_id) if self.chunks and task_id else {})

    def entered(self, loop: Any, active: ActiveCall | None) -> LoopState:
        namespace = loop.config["configurable"].get("checkpoint_ns", "")
        kept = {
            name
            for name, it in loop.specs.items()
            if isinstance(it, BaseChannel) and not isinstance(it, UntrackedValue)
        }
        self.calls.unsaved_keys |= loop.specs.keys() - kept
        if not loop.is_nested:
            self.root, self.interrupts, self.paused = loop, [], {}
        elif steps := self.saver.enclosing_steps():
            self._in_steps[namespace] = steps[0]
        if loop.checkpointer is None:
            self._unsaved[namespace] = loop.config["configurable"][SCRATCHPAD].interrupt_counter
        else:
            self.saver.triggers[namespace] = unusual_triggers(loop.nodes)
        return LoopState(self, active)

    def loaded(self, loop: Any, state: LoopState, checkpoint: Checkpoint) -> None:
        state.loaded = self.saver.loaded.pop(checkpoint["id"], LoadedCheckpoint())
        state.migration = Migration(loop.nodes, loop.specs, self._renamed, state.loaded)
        with self.saver.failing():
            state.migration.checkpoint(checkpoint)

    def starting(self, loop: Any, state: LoopState) -> None:
        if state.migration:
            self._resuming(loop, state, state.migration)
        if self.chunks:
            untracked = {name for name, it in loop.specs.items() if isinstance(it, UntrackedValue)}
            self.chunks.graph_started(loop, untracked, is_resumed=loop_resume.is_resumed(loop))

    def _resuming(self, loop: Any, state: LoopState, migration: Migration) -> None:
        loop_resume.keep_finished_tasks(loop)
        self._questions.note_writes(loop.checkpoint_pending_writes)
        loop_resume.begin_new_call(loop)
        has_waited = loop_resume.has_asked(loop) or loop.checkpoint["id"] in self._record.passed
        with self.saver.failing():
            loop.checkpoint_pending_writes = migration.writes(loop.checkpoint_pending_writes)
            if loop_resume.is_resumed(loop) and not has_waited:
                loop_resume.keep_counting(loop, state.loaded.metadata)
                loop_resume.check_untracked(loop, state.loaded.metadata, self._renamed)
                if state.active and not state.gives_state and loop.step > 1:
                    self._escalate_stream(state.active)

    def _escalate_stream(self, active: ActiveCall) -> None:
        if not active.slot.doubted:
            active.slot.doubted = True
            self.saver.save_now(active.entry)
            raise Permanent(
                "a node streams a subgraph again, and would miss the chunks of the nodes that have finished. "
                "Call it with invoke or stream_mode='values'. A retry goes on without those chunks"
            )

    def prepared(self, loop: Any, state: LoopState) -> None:
        """Gives resumed tasks their former ids.

        Raises `GraphInterrupt` if the loop resumed at a breakpoint.
        """
        migration, state.migration = state.migration, None
        new_checkpoint, state.new_checkpoint = state.new_checkpoint, None
        # A new input has made a new checkpoint.
        if migration is None or loop.checkpoint["id"] != loop.checkpoint_id_saved:
            if new_checkpoint == loop.checkpoint["id"]:
                self.saver.new_tasks.update({task_id: set() for task_id in loop.tasks})
            return
        if self.chunks and self.saver.end and loop.tasks and not loop.is_nested:
            raise self.saver.fail(
                Permanent(
                    "the program reads a stream further than in an earlier attempt, which then went on to "
                    "another call on its thread. Decide where to stop from the chunks alone"
                )
            )
        tasks = [migration.task(task, loop) for task in loop.tasks.values()]
        loop.tasks = {task.id: task for task in tasks}
        if loop.config["configurable"].get("checkpoint_ns") in self._in_steps:
            # A question inside a step leaves no write to show for it.
            self._questions.have_asked.update(loop.tasks)
        if loop.checkpoint["id"] in self._record.passed or not (
            loop.interrupt_before or loop.interrupt_after
        ):
            return
        ran: set[str] = set()
        is_after_step = loop.interrupt_after and loop.checkpoint_metadata.get("source") == "loop"
        if is_after_step and (
            parent := loop.prev_checkpoint_config and self.saver.get(loop.prev_checkpoint_config)
        ):
            ran = breakpoints.ran_between(parent, loop.checkpoint)
        state.ran = [name if name in loop.nodes else self._renamed.get(name) or name for name in ran]
        if breakpoints.reached(loop, state.ran):
            raise GraphInterrupt()

    def task_ended(self, loop: Any, task_id: str, writes: Any) -> None:
        """Notes a task's interrupts, and fits its writes to the nodes that the graph has now."""
        if not loop.is_nested and (raised := dict(writes).get(INTERRUPT)):
            path = loop.tasks[task_id].path
            # The interrupts of a `@task` come out of its caller too.
            if not (path[0] == PUSH and path[-1] is True):
                self.interrupts += raised
        former = {*loop.checkpoint["versions_seen"], *(() if loop.is_nested else self._record.nodes)}
        # LangGraph would swallow an error here. The saver raises it in place of saving the writes.
        with contextlib.suppress(Permanent), self.saver.failing():
            if internals.is_finished(writes):
                self._questions.check_reviewed(task_id)
            reroute(writes, loop.nodes, former, self._renamed)

    def stopped_at_breakpoint(self, loop: Any, state: LoopState) -> None:
        where = breakpoints.reached(loop, state.ran)
        if loop.checkpointer is None:
            why = f"the breakpoint {where} is in a graph with checkpointer=False, which cannot go on from it"
            raise self.saver.fail(Permanent(why))
        if node := breakpoints.hiding_node(self._graph, loop.config["configurable"].get("checkpoint_ns", "")):
            where = {"inside": [node]}
        self.paused[loop.checkpoint["id"]] = where

    def interrupt(self, config: RunnableConfig, value: Any, schema: Any) -> Any:
        given, task = config["configurable"], internals.current_task(config)
        if (steps := self.saver.enclosing_steps()) and not any(
            step is steps[0] and given["checkpoint_ns"].startswith(f"{namespace}|")
            for namespace, step in self._in_steps.copy().items()
        ):
            # The step itself asks, and not a graph in it. It turns this interrupt into a permanent failure.
            raise GraphInterrupt((Interrupt(value),))
        tool = identity.tool_call(task, config)
        in_sequence = tool is not None or identity.is_in_sequence(task)
        asker = Asker(
            given[TASK_ID], given["checkpoint_ns"], given[SCRATCHPAD].interrupt_counter, tool, in_sequence
        )
        if outer := min(
            (it for it in self._unsaved.copy() if asker.namespace.startswith(f"{it}|")), default=None
        ):
            # A question from an unsaved subgraph counts as asked by the nearest task that is saved.
            namespace = outer if ":" in outer.rpartition("|")[2] else outer.rpartition("|")[0]
            asker = Asker(namespace.rpartition(":")[2], namespace, self._unsaved[outer], tool, in_sequence)
        return self._questions.interrupt(asker, value, schema)
