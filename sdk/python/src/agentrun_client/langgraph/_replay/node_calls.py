"""Describes the `@task`s and subgraphs that a node calls, so that each gets its number or its error."""

import functools
import time
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph import func
from langgraph.types import PregelExecutableTask

from agentrun_client._base.errors import Permanent
from agentrun_client._inputs.content_changes import NotRepeatable
from agentrun_client.langgraph._base import identity, internals
from agentrun_client.langgraph._base.private import PUSH, RETURN, SCRATCHPAD
from agentrun_client.langgraph._storage.run_saver import RunSaver

from . import task_arguments
from .call_slots import GRAPH, TASK, Caller, CallKind, CallSlots, Slot
from .caught_errors import ActiveCall, CaughtErrors, flow
from .renames import Renamed
from .subgraph_order import SubgraphOrder

# The class of a function that has the decorator `@task`.
_TaskFunction: type[Any] = type(func.task(lambda: None))


class TaskCall(NamedTuple):
    active: ActiveCall
    # The task's function, under the name that the call was saved with.
    function: Callable[..., Any]
    id: str
    # When the task returned, if its result was loaded with the checkpoint.
    finished: int | None


class NodeCalls:
    """The calls of `@task`s and subgraphs within one call of a graph."""

    def __init__(self, saver: RunSaver, renamed: Renamed, *, may_lack_records: bool) -> None:
        self._saver, self._renamed, self._may_lack_records = saver, renamed, may_lack_records
        self.slots, self.caught = CallSlots(saver, renamed), CaughtErrors(saver)
        # The state's keys that LangGraph does not save, such as `remaining_steps`.
        self.unsaved_keys: set[str] = set()
        # The order of each task's concurrent subgraphs, by the task's id and its execution.
        self._orders: dict[str, dict[object, SubgraphOrder]] = {}

    def graph(self, config: RunnableConfig, nodes: Any, given: Any) -> ActiveCall | None:
        """Matches a subgraph's call to its slot.

        None for the top graph, and for a subgraph that is a node.
        """
        task, namespace = internals.current_task(config), config["configurable"].get("checkpoint_ns", "")
        if task is None or internals.subgraph_of(task) is not None:
            return None

        def namespace_of(number: int) -> str:
            return f"{namespace}|{number}" if number else namespace

        def unrecorded() -> list[Slot]:
            """Slots for an earlier client's parallel calls. Sequential calls keep their numbers anyway."""
            slots: list[Slot] = []
            is_parallel = identity.tool_call(task, config) or not identity.is_in_sequence(task)
            for number in count() if self._may_lack_records and is_parallel else ():
                if not (inputs := self._saver.first_input(namespace_of(number))):
                    break
                slots.append(Slot(number, "", self._digest(inputs[0]), "", None, None))
            return slots

        def has_progress(slot: Slot) -> bool:
            return self._saver.has_progress(namespace_of(slot.number))

        kind = CallKind(GRAPH, has_progress, identity.existing_signatures, unrecorded)
        settings = internals.own_settings(task, config)
        extra_digests = identity.digest(settings), identity.captured_by_graph(nodes, settings)
        return self._match(kind, task, config, identity.signature(nodes), given, extra_digests)

    def task(
        self,
        loop: Any,
        saved: dict[str, str],
        caller: PregelExecutableTask,
        config: RunnableConfig,
        function: Any,
        given: Any,
    ) -> TaskCall:
        """Matches a `@task`'s call to its slot. `saved` maps the paths of tasks with saved writes to ids."""
        name, namespace = _task_name(function), caller.config["configurable"]["checkpoint_ns"]

        def id_of(number: int, called: str) -> str:
            path = internals.path_text(caller.path)
            return internals.task_id(loop, called, PUSH, path, str(number), under=namespace)

        def saved_id(number: int) -> str | None:
            is_resumed = loop.checkpoint["id"] == loop.checkpoint_id_saved
            return saved.get(internals.path_text((PUSH, caller.path, number, True))) if is_resumed else None

        def existing() -> set[str]:
            return {_task_name(it.func) for it in identity.instances(_TaskFunction)}

        kind = CallKind(TASK, lambda slot: saved_id(slot.number) == id_of(slot.number, slot.name), existing)
        variables = identity.variables(function)
        constants = {key: held for key, held in variables.items() if identity.is_constant(held)}
        extra_digests = identity.digest(constants), identity.captured(variables)
        active = self._match(kind, caller, config, name, given, extra_digests)
        former, number = active.slot.name, active.slot.number
        # An earlier client kept no names, but a task's id depends on its name.
        if found := saved_id(number):
            known = next((it for it in (former, *self._renamed) if id_of(number, it) == found), None)
            if known is None:
                raise self._saver.fail(
                    Permanent(
                        f"the node {caller.name!r} calls the task {name!r} where the run saved another. "
                        f"Give the runner renamed={{'its old name': {name!r}}}, or None to drop it, and retry"
                    )
                )
            former = known if self._renamed.get(known) == name else former
        if active.slot.finished is None or not found:
            active.argument_digests = task_arguments.digests(given)
        elif active.slot.changed:
            results = (it for *key, it in loop.checkpoint_pending_writes if key == [found, RETURN])
            self._replay_changes(active, name, given, next(results, None))
        if former != name:
            function = functools.partial(function)
            function.__name__ = former
        return TaskCall(active, function, id_of(number, former), active.slot.finished if found else None)

    def _replay_changes(self, active: ActiveCall, name: str, given: Any, result: Any) -> None:
        try:
            task_arguments.replay(active.slot.changed, given, result)
        except NotRepeatable as why:
            active.slot.changed = {}
            self._saver.save_now(active.entry)
            raise self._saver.fail(
                Permanent(
                    f"an argument of the task {name!r} changed while it ran, and a replay cannot repeat "
                    f"that: {why}. Pass a copy and return what is new. A retry goes on without the change"
                )
            ) from None

    def _digest(self, given: Any, *, into_objects: bool = False) -> str:
        return identity.digest(given, into_objects=into_objects, without=self.unsaved_keys)

    def _match(
        self,
        kind: CallKind,
        task: PregelExecutableTask,
        config: RunnableConfig,
        name: str,
        given: Any,
        extra_digests: tuple[str, str],
    ) -> ActiveCall:
        """Finds or creates the call's slot. `extra_digests` are those of its settings and captured data."""
        tool = identity.tool_call(task, config)
        in_sequence = tool is not None or identity.is_in_sequence(task)
        caller = Caller(task.id, task.name, task.config["configurable"][SCRATCHPAD].call_counter, in_sequence)
        digests = self._digest(given), self._digest(given, into_objects=True) + identity.of_contents(given)
        call = Slot(0, name, *digests, self._saver.enclosing_step(), tool)
        call.settings, call.captured = extra_digests
        order = self._order(kind, caller) if kind.name == GRAPH and not in_sequence else None
        slot = self.slots.match(kind, caller, call)
        # A call that only replays, such as the undoing of a failed one, takes no new branch.
        if self.caught.has_unsaved(task.id) and not (slot.error or kind.has_progress(slot)):
            self.caught.save_passed(task.id, only=flow())
        entry = functools.partial(self.slots.entry, kind, caller, slot)
        return ActiveCall(task.id, slot, entry, flow(), order=order)

    def _order(self, kind: CallKind, caller: Caller) -> SubgraphOrder:
        orders = self._orders.setdefault(caller.task, {})
        return orders.get(caller.execution) or orders.setdefault(
            caller.execution, SubgraphOrder(self.slots.known(kind, caller))
        )

    def graph_ended(self, active: ActiveCall, error: BaseException | None) -> None:
        self.caught.failed(active, error)
        if active.order is None:
            return
        is_first = active.order.returned(active.slot.number)
        if error is None and active.slot.finished is None:
            active.slot.finished = time.time_ns()
            # The node may act on the first before the graph saves anything else.
            (self._saver.send_soon if is_first else self._saver.attach)(active.entry())

    def forget(self, task_id: str) -> None:
        """Drops what is kept in memory for a task that has finished."""
        self.slots.forget(task_id)
        self.caught.forget(task_id)
        self._orders.pop(task_id, None)


def _task_name(function: Any) -> str:
    return str(getattr(function, "__name__", None) or getattr(function, "func", type(function)).__name__)
