"""Describes the `@task`s and subgraphs that a node calls, so that each gets its number or its error."""

import functools
import time
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.func import _TaskFunction
from langgraph.types import PregelExecutableTask

from .._errors import Permanent
from . import _identity as identity
from . import _internals as internals
from ._caught import Caught, Made, flow
from ._inner_calls import GRAPH, TASK, Caller, InnerCalls, Kind, Slot
from ._internals import PUSH, SCRATCHPAD
from ._renames import Renamed
from ._run_saver import RunSaver
from ._subgraph_order import SubgraphOrder


class TaskCall(NamedTuple):
    made: Made
    # The task's function, under the name that the call was saved with.
    function: Callable[..., Any]
    id: str
    # When it returned, if its result was loaded with the checkpoint.
    finished: int | None


class NodeCalls:
    def __init__(self, saver: RunSaver, renamed: Renamed, *, may_lack_records: bool) -> None:
        self._saver, self._renamed, self._may_lack_records = saver, renamed, may_lack_records
        self.slots, self.caught = InnerCalls(saver, renamed), Caught(saver)
        # The state's keys that LangGraph does not save, such as `remaining_steps`.
        self.unsaved_keys: set[str] = set()
        # By the id of a task, and by its execution.
        self._orders: dict[str, dict[object, SubgraphOrder]] = {}

    def graph(self, config: RunnableConfig, nodes: Any, given: Any) -> Made | None:
        """None for the top graph, and for a subgraph that is itself a node."""
        task, namespace = internals.current_task(config), config["configurable"].get("checkpoint_ns", "")
        if task is None or internals.subgraph_of(task) is not None:
            return None

        def namespace_of(number: int) -> str:
            return f"{namespace}|{number}" if number else namespace

        def unrecorded() -> list[Slot]:
            """Calls in sequence keep their numbers without this."""
            slots: list[Slot] = []
            is_parallel = identity.tool_call(task, config) or not identity.is_in_sequence(task)
            for number in count() if self._may_lack_records and is_parallel else ():
                if not (inputs := self._saver.first_input(namespace_of(number))):
                    break
                slots.append(Slot(number, "", self._digest(inputs[0]), "", None, None))
            return slots

        def has_progress(slot: Slot) -> bool:
            return self._saver.has_progress(namespace_of(slot.number))

        kind = Kind(GRAPH, has_progress, identity.existing_signatures, unrecorded)
        besides = identity.digest(internals.own_settings(task, config)), identity.captured_by_nodes(nodes)
        return self._place(kind, task, config, identity.signature(nodes), given, besides)

    def task(
        self,
        loop: Any,
        saved: dict[str, str],
        caller: PregelExecutableTask,
        config: RunnableConfig,
        function: Any,
        given: Any,
    ) -> TaskCall:
        """`saved` has the id of each task with writes on the loaded checkpoint, by its path."""
        name, namespace = _task_name(function), caller.config["configurable"]["checkpoint_ns"]

        def id_of(number: int, called: str) -> str:
            path = internals.path_text(caller.path)
            return internals.task_id(loop, called, PUSH, path, str(number), under=namespace)

        def saved_id(number: int) -> str | None:
            is_resumed = loop.checkpoint["id"] == loop.checkpoint_id_saved
            return saved.get(internals.path_text((PUSH, caller.path, number, True))) if is_resumed else None

        def existing() -> set[str]:
            return {_task_name(it.func) for it in identity.instances(_TaskFunction)}

        kind = Kind(TASK, lambda slot: saved_id(slot.number) == id_of(slot.number, slot.name), existing)
        variables = identity.variables(function)
        constants = {key: held for key, held in variables.items() if identity.is_constant(held)}
        besides = identity.digest(constants), identity.captured(variables)
        made = self._place(kind, caller, config, name, given, besides)
        former, number = made.slot.name, made.slot.number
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
        if former != name:
            function = functools.partial(function)
            function.__name__ = former
        return TaskCall(made, function, id_of(number, former), made.slot.finished if found else None)

    def _digest(self, given: Any, *, into_objects: bool = False) -> str:
        return identity.digest(given, into_objects=into_objects, without=self.unsaved_keys)

    def _place(
        self,
        kind: Kind,
        task: PregelExecutableTask,
        config: RunnableConfig,
        name: str,
        given: Any,
        besides: tuple[str, str],
    ) -> Made:
        """`besides` has the digests of the call's settings and captured data."""
        tool = identity.tool_call(task, config)
        in_sequence = tool is not None or identity.is_in_sequence(task)
        caller = Caller(task.id, task.name, task.config["configurable"][SCRATCHPAD].call_counter, in_sequence)
        digests = self._digest(given), self._digest(given, into_objects=True)
        call = Slot(0, name, *digests, self._saver.step_around(), tool)
        call.settings, call.captured = besides
        order = self._order(kind, caller) if kind.name == GRAPH and not in_sequence else None
        slot = self.slots.place(kind, caller, call)
        # A call that only replays, such as the undoing of a failed one, takes no new branch.
        if self.caught.has_unsaved(task.id) and not (slot.error or kind.has_progress(slot)):
            self.caught.went_on(task.id, only=flow())
        entry = functools.partial(self.slots.entry, kind, caller, slot)
        return Made(task.id, slot, entry, flow(), order=order)

    def _order(self, kind: Kind, caller: Caller) -> SubgraphOrder:
        orders = self._orders.setdefault(caller.task, {})
        return orders.get(caller.execution) or orders.setdefault(
            caller.execution, SubgraphOrder(self.slots.known(kind, caller))
        )

    def graph_ended(self, made: Made, error: BaseException | None) -> None:
        self.caught.failed(made, error)
        if made.order is None:
            return
        is_first = made.order.returned(made.slot.number)
        if error is None and made.slot.finished is None:
            made.slot.finished = time.time_ns()
            # The node may act on the first before the graph saves anything else.
            (self._saver.send_soon if is_first else self._saver.attach)(made.entry())

    def forget(self, task_id: str) -> None:
        """The task has finished."""
        self.slots.forget(task_id)
        self.caught.forget(task_id)
        self._orders.pop(task_id, None)


def _task_name(function: Any) -> str:
    return str(getattr(function, "__name__", None) or getattr(function, "func", type(function)).__name__)
