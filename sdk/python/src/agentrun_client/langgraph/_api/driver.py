"""Drives one call of a graph in one attempt: chooses each invocation's input, and interprets its end."""

import time
from collections.abc import Callable, Mapping
from typing import Any, TypedDict

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, StateSnapshot

from agentrun_client._api.blocking import info
from agentrun_client._attempt.state import current, enclosing_operations
from agentrun_client._base.errors import Permanent, Unavailable
from agentrun_client.langgraph._base import identity, internals, own_savers
from agentrun_client.langgraph._base.private import unsupported
from agentrun_client.langgraph._hooks import installation
from agentrun_client.langgraph._hooks.supervisor import Supervisor
from agentrun_client.langgraph._interrupts import waits
from agentrun_client.langgraph._interrupts.breakpoints import Graph
from agentrun_client.langgraph._interrupts.questions import Questions
from agentrun_client.langgraph._memory.context_log import ContextLog
from agentrun_client.langgraph._memory.memory_store import StoreLog
from agentrun_client.langgraph._replay.caught_errors import PROGRAM, ActiveCall
from agentrun_client.langgraph._replay.chunk_log import ChunkLog
from agentrun_client.langgraph._replay.invocations import GraphCall, Invocation, invocations
from agentrun_client.langgraph._replay.stream_replay import StreamReplay
from agentrun_client.langgraph._storage.run_saver import RunSaver

from .callbacks import ReviewGuard, UsageMeter
from .tokens import TokenPublisher

Source = Graph | StateGraph[Any, Any, Any, Any]

# How often `on_overflow` is called for one checkpoint. Each call is a write and counts as progress, so
# without a limit no budget would end a run whose hook does not help.
_MAX_SHORTENINGS = 5
_MAX_CLOCK_SKEW = 5


class Options(TypedDict, total=False):
    context: Any
    on_interrupt: waits.InterruptHandler | None
    on_overflow: Callable[[Any], Any] | None
    publish_tokens: bool
    renamed: Mapping[str, str | None] | None


def compiled(source: Source, options: Options) -> Graph:
    if unknown := options.keys() - Options.__optional_keys__:
        raise Permanent(f"{min(unknown)!r} is not an option of the LangGraph runner")
    renamed = options.get("renamed") or {}
    if not isinstance(renamed, Mapping) or not all(isinstance(it, str | None) for it in renamed.values()):
        raise Permanent("renamed must map each old name to a new one, or to None")
    graph = source.compile() if isinstance(source, StateGraph) else source
    if not isinstance(graph, Pregel):
        raise Permanent(f"a StateGraph, a compiled graph or an entrypoint is needed, not {type(graph)}")
    return graph


def thread_of(graph: Graph, config: RunnableConfig | None) -> str | None:
    thread = merge_configs(graph.config, config).get("configurable", {}).get("thread_id")
    return str(thread) if thread else None


def describe(
    graph: Graph, first: Any, config: RunnableConfig | None, options: Options, is_last: bool
) -> GraphCall:
    """The identity of a call of the graph, by which its record from an earlier attempt is found."""
    given = dict(merge_configs(graph.config, config).get("configurable", {}))
    if given.get("checkpoint_id") or given.get("checkpoint_ns"):
        raise Permanent(
            "the config names a checkpoint, but the runner chooses it. To go back, rewind the run"
        )
    given.pop("thread_id", None)
    own_savers.note_use(graph.checkpointer)
    own_savers.check_not_updated(graph.checkpointer, thread_of(graph, config))
    step, settings = next(enclosing_operations(), None), [given, options.get("context")]
    return GraphCall(
        thread=thread_of(graph, config),
        graph=identity.signature(graph.nodes),
        nodes=sorted(graph.nodes),
        input=identity.digest([first, *settings]) + identity.of_contents(first),
        within=step.key if step else None,
        checkpointer=graph.checkpointer or None,
        is_last=is_last,
        captured=identity.captured_by_graph(graph.nodes, settings),
        must_be_fresh=any(it.is_observation or it.probing for it in enclosing_operations()),
        frames=identity.of_contents(settings),
    )


class GraphDriver:
    """The part of one call of a graph that happens in this attempt. Its methods block."""

    def __init__(
        self, graph: Graph, record: Invocation, config: RunnableConfig | None, options: Options
    ) -> None:
        installation.install()
        self._record, self._options, self._run = record, options, info()
        self._runner_state = invocations().runner_state
        # The serializer may carry the graph's allowlist or cipher.
        serde = graph.checkpointer.serde if isinstance(graph.checkpointer, BaseCheckpointSaver) else None
        thread = record.thread or record.stored_as
        self.saver = RunSaver(serde, thread, record.stored_as, invocations().end_of(record))
        # A turn of a chat would otherwise cost two more PUTs, and store its input in two of them.
        self.saver.defers_input = record.after is not None and internals.starts_at_once(graph)
        self.saver.attach(invocations().unsaved_entry(record))
        # Under LANGGRAPH_STRICT_MSGPACK the schemas' classes must be allowed. A copy of the graph loses its
        # allowlist, so the saver takes those of the graph and its subgraphs.
        graphs = [graph, *(inner for _, inner in graph.get_subgraphs(recurse=True))]
        for found in graphs:
            if allowed := getattr(found, "_serde_allowlist", None):
                self.saver.serde = self.saver.with_allowlist(allowed).serde
        self._thread: RunnableConfig = {"configurable": {"thread_id": thread}}
        self._has_begun = self._await_clock() or bool(record.asking or record.paused)
        self.graph = graph.copy({"checkpointer": self.saver})
        self._questions = Questions(self.saver, self._runner_state, options.get("on_interrupt"))
        handlers = [UsageMeter(), ReviewGuard(self._questions)]
        handlers += [TokenPublisher()] if options.get("publish_tokens") else []
        self._config = merge_configs(config, self._thread, {"callbacks": handlers})
        # The context is built once, so that the graph keeps one object when it goes on after an answer.
        context = internals.coerced_context(graph, options.get("context"))
        self.arguments: dict[str, Any] = {"context": context, "durability": "sync"}
        configurable = merge_configs(graph.config, config).get("configurable", {})
        changes = ContextLog(self.saver, record.number, context, configurable)
        self._supervisor = Supervisor(
            graph, self.saver, record, self._questions, options.get("renamed") or {}, changes
        )
        if record.input is None and not record.asking:
            record.asking = self._questions.adopt()
        tried = invocations().tries[record.number]
        self._active = ActiveCall(
            PROGRAM, *self._supervisor.calls.slots.of_program(f"call-{record.number}", tried), None
        )
        # LangGraph gives nodes only the top graph's store, but those of a subgraph may hold its own.
        stores = (getattr(found, "store", None) for found in graphs)
        if memory := next((it for it in stores if isinstance(it, InMemoryStore)), None):
            self._supervisor.store = StoreLog(memory, self.saver, record)

    def stream(self, modes: list[str], subgraphs: bool) -> StreamReplay:
        """Makes the call save its chunks."""
        log = self._supervisor.chunks = ChunkLog(self.saver, self._record.number, modes)
        self.saver.batched_after = log.take_after
        settings = [*modes, "subgraphs"] if subgraphs else modes
        return StreamReplay(self.saver, log, self._active.slot.number, settings, has_begun=self._has_begun)

    def end_early(self) -> None:
        """Lets the next call on the thread go on from this one's last checkpoint, as in LangGraph."""
        self.saver.save_attached()
        if not current().stopped:
            invocations().finish(self._record)

    def restore_context(self) -> None:
        self._supervisor.context.restore()

    def replay_error(self) -> None:
        """Raises what this call raised in an earlier attempt, if the program went past that."""
        if error := self._supervisor.calls.caught.replay(self._active):
            raise error

    async def await_cancellation(self) -> None:
        """Waits to be cancelled, if the program cancelled this call in an earlier attempt and went on."""
        await self._supervisor.calls.caught.await_cancellation(self._active)

    def failed(self, error: BaseException) -> None:
        # A step around the call replays its own failure.
        if error is not self._active.error and self._record.within is None:
            self._supervisor.calls.caught.failed(self._active, error)

    def save_caught_errors(self) -> None:
        """Saves the errors that running nodes have caught, as the attempt is about to stop."""
        self._supervisor.calls.caught.save_passed()

    def close(self) -> None:
        self._supervisor.context.close()
        if self._supervisor.store:
            self._supervisor.store.close()

    def _await_clock(self) -> bool:
        """Waits until the clock has passed the last checkpoint, and returns whether the call has one.

        Checkpoint ids are timestamps, so the next must not be older.
        """
        if (latest := self.saver.latest()) is None:
            return False
        if (ahead := self.saver.saved_at(latest).timestamp() - time.time()) > _MAX_CLOCK_SKEW:
            raise Unavailable(
                f"this machine's clock is {ahead:.0f} s behind the last checkpoint", retry_after=ahead
            )
        time.sleep(max(ahead, 0))
        return latest.id != self._record.after

    def config(self, *handlers: BaseCallbackHandler) -> RunnableConfig:
        return merge_configs(self._config, {"callbacks": list(handlers)})

    def to_shorten(self) -> StateSnapshot | None:
        """The state to give to `on_overflow`, or None if that is not due."""
        if not (
            self._has_begun
            and self._options.get("on_overflow")
            and self._run.resume_reason == "ContextOverflow"
            and not invocations().end_of(self._record)
        ):
            return None
        # Read by its id, the state lacks the output of finished siblings, which is applied afterwards.
        state = self.graph.get_state(self.graph.get_state(self._thread).config)
        if not state.tasks:
            # This call has no task left, so the overflow was another call's.
            return None
        at, runner_state = state.config["configurable"]["checkpoint_id"], self._runner_state
        with runner_state.lock:
            runner_state.overflows.append(at)
            if runner_state.overflows.count(at) > _MAX_SHORTENINGS:
                runner_state.overflows = [other for other in runner_state.overflows if other != at]
                runner_state.save()
                raise Permanent(
                    f"the context is still too long after {_MAX_SHORTENINGS} calls of on_overflow"
                )
            runner_state.save()
        self._supervisor.calls.slots.inputs_may_change = True
        return state

    def begin(self, first: Any, update: Any) -> Any:
        """The input of this attempt's first invocation."""
        if self._has_begun:
            return self.resume(update)
        current().on_progress()
        if first is None or callable(first):
            first = first(self._run.input) if first else self._run.input
        if first is None and invocations().takes_over(self._record):
            return self.resume()
        # To LangGraph, None means a resume.
        return {} if first is None else first

    def resume(self, update: Any = None) -> Command[Any] | None:
        """The input that goes on from the last checkpoint. Raises `Stop` while a person must answer."""
        record, runner_state = self._record, self._runner_state
        if record.asking or record.paused:
            tasks, points = record.asking, record.paused
            answers = self._questions.settle(tasks, points)
            record.asking, record.paused, record.passed = [], {}, [*record.passed, *points]
            entries = self._questions.entries(tasks) | record.entry()
            with runner_state.lock:
                runner_state.asked = [it for it in runner_state.asked if it not in answers]
                runner_state.paused = None if runner_state.paused in points else runner_state.paused
                runner_state.save(entries)
        foreign = self._questions.foreign_answers()
        return Command(resume=foreign or None, update=update) if foreign or update else None

    def is_finished(self) -> bool:
        """Whether the graph has finished. If it has paused instead, this saves what it is waiting for."""
        record, runner_state = self._record, self._runner_state
        self.saver.check()
        if self._supervisor.root is None:
            raise Permanent(unsupported("the graph ran in a loop that the runner does not know"))
        interrupts = self._supervisor.interrupts
        if self._supervisor.root.status == "done":
            invocations().finish(record)
            return True
        self.save_caught_errors()
        record.asking, record.paused = self._questions.open(interrupts), dict(self._supervisor.paused)
        if not (record.asking or record.paused):
            raise Permanent(
                "the graph was interrupted with nothing to ask. Call interrupt(), and raise no GraphInterrupt"
            )
        entries = self._questions.entries(record.asking) | record.entry()
        with runner_state.lock:
            runner_state.asked = sorted({*runner_state.asked, *(it.id for it in interrupts)})
            hidden = [point for point, where in record.paused.items() if "inside" in where]
            runner_state.paused = max(hidden, default=runner_state.paused)
            runner_state.save(entries)
        return False
