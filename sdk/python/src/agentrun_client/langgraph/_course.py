"""Decides what each invocation of the graph is given, and what its end means."""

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
from langgraph.types import Command, GraphOutput, StateSnapshot

from .._attempt import current, enclosing
from .._errors import Permanent, Unavailable
from .._sync import info
from . import _hooks as hooks
from . import _identity as identity
from . import _internals as internals
from . import _waits as waits
from ._breakpoints import Graph
from ._callbacks import Meter
from ._caught import PROGRAM, Made
from ._context_log import ContextLog
from ._invocations import Call, Invocation, invocations
from ._memory_store import StoreLog
from ._questions import Questions
from ._run_saver import RunSaver
from ._supervisor import Supervisor

Source = Graph | StateGraph[Any, Any, Any, Any]

# Each shortening is a write, and so progress: no budget would end a run whose hook does not help.
_MOST_SHORTENINGS = 5
_LONGEST_NAP = 5


class Options(TypedDict, total=False):
    context: Any
    on_interrupt: waits.Chooser | None
    on_overflow: Callable[[Any], Any] | None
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


def describe(
    graph: Graph, first: Any, config: RunnableConfig | None, options: Options, is_last: bool
) -> Call:
    given = dict(merge_configs(graph.config, config).get("configurable", {}))
    if given.get("checkpoint_id") or given.get("checkpoint_ns"):
        raise Permanent(
            "the config names a checkpoint, but the runner chooses it. To go back, rewind the run"
        )
    thread, step = given.pop("thread_id", None), next(enclosing(), None)
    return Call(
        thread=str(thread) if thread else None,
        graph=identity.signature(graph.nodes),
        nodes=sorted(graph.nodes),
        input=identity.digest([first, given, options.get("context")]),
        within=step.key if step else None,
        checkpointer=graph.checkpointer or None,
        is_last=is_last,
        captured=identity.captured_by_nodes(graph.nodes),
    )


class Course:
    """One attempt's part of one call of a graph. Its methods block."""

    def __init__(
        self, graph: Graph, record: Invocation, config: RunnableConfig | None, options: Options
    ) -> None:
        hooks.install()
        self._record, self._options, self._run = record, options, info()
        self._notes = invocations().notes
        # The serializer may carry the graph's allowlist or cipher.
        serde = graph.checkpointer.serde if isinstance(graph.checkpointer, BaseCheckpointSaver) else None
        thread = record.thread or record.stored_as
        self.saver = RunSaver(serde, thread, record.stored_as, invocations().end_of(record))
        # Under LANGGRAPH_STRICT_MSGPACK, the classes of the schemas. A copy of the graph lacks its own.
        graphs = [graph, *(inner for _, inner in graph.get_subgraphs(recurse=True))]
        for found in graphs:
            if allowed := getattr(found, "_serde_allowlist", None):
                self.saver.serde = self.saver.with_allowlist(allowed).serde
        self._thread: RunnableConfig = {"configurable": {"thread_id": thread}}
        self._config = merge_configs(config, self._thread, {"callbacks": [Meter()]})
        self._has_begun = self._await_clock()
        self.graph = graph.copy({"checkpointer": self.saver})
        self._questions = Questions(self.saver, self._notes, options.get("on_interrupt"))
        # Built once, so that the graph keeps one object when it goes on after an answer.
        self.context = internals.coerced_context(graph, options.get("context"))
        configurable = merge_configs(graph.config, config).get("configurable", {})
        changes = ContextLog(self.saver, record.number, self.context, configurable)
        self._supervisor = Supervisor(
            graph, self.saver, record, self._questions, options.get("renamed") or {}, changes
        )
        if record.input is None and not record.asking:
            record.asking = self._questions.adopt()
        tried = invocations().tries[record.number]
        self._made = Made(
            PROGRAM, *self._supervisor.calls.slots.of_program(f"call-{record.number}", tried), None
        )
        # LangGraph gives nodes only the top graph's store, but those of a subgraph may hold its own.
        stores = (getattr(found, "store", None) for found in graphs)
        if memory := next((it for it in stores if isinstance(it, InMemoryStore)), None):
            self._supervisor.store = StoreLog(memory, self.saver, record)

    def restore_context(self) -> None:
        self._supervisor.context.restore()

    def replay_error(self) -> None:
        """Raises what this call raised in an earlier attempt, if the program went past that."""
        if error := self._supervisor.calls.caught.replay(self._made):
            raise error

    async def await_cancellation(self) -> None:
        """Does not return if the program cancelled this call in an earlier attempt, and went on."""
        await self._supervisor.calls.caught.await_cancellation(self._made)

    def failed(self, error: BaseException) -> None:
        # A step around the call replays its own failure.
        if error is not self._made.error and self._record.within is None:
            self._supervisor.calls.caught.failed(self._made, error)

    def waits(self) -> None:
        """The attempt is about to stop, with the nodes that are under way past whatever they have caught."""
        self._supervisor.calls.caught.went_on()

    def close(self) -> None:
        self._supervisor.context.close()
        if self._supervisor.store:
            self._supervisor.store.close()

    def _await_clock(self) -> bool:
        """Whether the call has a checkpoint. Their ids are times, so the next must not be older."""
        if (latest := self.saver.latest()) is None:
            return False
        if (ahead := self.saver.saved_at(latest).timestamp() - time.time()) > _LONGEST_NAP:
            raise Unavailable(
                f"this machine's clock is {ahead:.0f} s behind the last checkpoint", retry_after=ahead
            )
        time.sleep(max(ahead, 0))
        return latest.id != self._record.after

    def config(self, *handlers: BaseCallbackHandler) -> RunnableConfig:
        return merge_configs(self._config, {"callbacks": list(handlers)})

    def to_shorten(self) -> StateSnapshot | None:
        """The state that `on_overflow` is due to be given, if it is."""
        if not (
            self._has_begun
            and self._options.get("on_overflow")
            and self._run.resume_reason == "ContextOverflow"
            and not invocations().end_of(self._record)
        ):
            return None
        # Asked for by its id, it lacks the output of finished siblings, which is applied afterwards.
        state = self.graph.get_state(self.graph.get_state(self._thread).config)
        if not state.tasks:
            # Another call has overflowed.
            return None
        at, notes = state.config["configurable"]["checkpoint_id"], self._notes
        with notes.lock:
            notes.overflows.append(at)
            if notes.overflows.count(at) > _MOST_SHORTENINGS:
                notes.overflows = [other for other in notes.overflows if other != at]
                notes.save()
                raise Permanent(
                    f"the context is still too long after {_MOST_SHORTENINGS} calls of on_overflow"
                )
            notes.save()
        self._supervisor.calls.slots.inputs_may_change = True
        return state

    def begin(self, first: Any, update: Any) -> Any:
        """The input of this attempt's first invocation."""
        if self._has_begun:
            return self.resume(update)
        current().going_on()
        if first is None or callable(first):
            first = first(self._run.input) if first else self._run.input
        # To LangGraph, None means a resume.
        return {} if first is None else first

    def resume(self, update: Any = None) -> Command[Any] | None:
        """The input that goes on from the last checkpoint. Raises `Stop` while a person must answer."""
        record, notes = self._record, self._notes
        if record.asking or record.paused:
            tasks, points = record.asking, record.paused
            interrupts = self._questions.waiting(tasks)
            answers = waits.collect(notes, interrupts, points, self._options.get("on_interrupt"))
            self._questions.settle(tasks, answers)
            record.asking, record.paused, record.passed = [], {}, [*record.passed, *points]
            entries = self._questions.entries(tasks) | record.entry()
            with notes.lock:
                notes.asked = [it for it in notes.asked if it not in answers]
                notes.paused = None if notes.paused in points else notes.paused
                notes.save(entries)
        foreign = self._questions.foreign_answers()
        return Command(resume=foreign or None, update=update) if foreign or update else None

    def is_finished(self, output: GraphOutput[Any]) -> bool:
        """An invocation returns in the same way whether the graph has finished or paused."""
        record, notes = self._record, self._notes
        self.saver.check()
        if self._supervisor.root.status == "done":
            invocations().finish(record)
            return True
        self.waits()
        record.asking, record.paused = self._questions.open(output.interrupts), dict(self._supervisor.paused)
        if not (record.asking or record.paused):
            raise Permanent(
                "the graph was interrupted with nothing to ask. Call interrupt(), and raise no GraphInterrupt"
            )
        entries = self._questions.entries(record.asking) | record.entry()
        with notes.lock:
            notes.asked = sorted({*notes.asked, *(it.id for it in output.interrupts)})
            hidden = [point for point, where in record.paused.items() if "inside" in where]
            notes.paused = max(hidden, default=notes.paused)
            notes.save(entries)
        return False
