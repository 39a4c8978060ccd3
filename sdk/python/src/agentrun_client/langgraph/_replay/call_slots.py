"""Gives each `@task` or subgraph that a node calls the checkpoints of that very call.

LangGraph numbers a node's calls as they come, so two that swap places on a resume would swap their
results. The runner records what each number was given to, and hands it to the same call again.
"""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from agentrun_client import values
from agentrun_client._base.errors import Permanent
from agentrun_client.langgraph._base import store
from agentrun_client.langgraph._codec.blobs import reading
from agentrun_client.langgraph._storage import layout
from agentrun_client.langgraph._storage.run_saver import RunSaver

from . import lookalikes
from .lookalikes import Lookalikes, Mark
from .renames import renamed_error

TASK, GRAPH = "task", "graph"
_MAX_ABANDONED = 10


@dataclass
class Slot(lookalikes.Record):
    """The stored record of one call by a node. Its field names are stored."""

    number: int
    # A task's name, or a graph's signature.
    name: str
    # Digests of the input: of its data alone, and also of the attributes of other objects.
    data: str
    whole: str
    # The step around the call, and the tool call that it serves.
    within: str | None
    tool: str | None
    # Whether the call has caused an escalation. It causes no second one.
    doubted: bool = False
    # The error that the node went past, and how often one was forgotten since it then ended the node.
    error: str | None = None
    forgotten: int = 0
    # If the node cancelled the call and went on, the seconds within which it did.
    cancelled_within: float | None = None
    # Digests that tell calls with one input apart, or empty if unknown. `settings` is of a
    # task's captured constants or a graph's own config and context, and `captured` of all captured data.
    settings: str = ""
    captured: str = ""
    # When a task ended or a concurrent subgraph returned, in nanoseconds.
    finished: int | None = None
    # How many beginnings and ends of a sync caller's waits came before the task's result.
    waits: int = 0
    # The arguments that a task changed in place, as `task_arguments.changes` gives them.
    changed: dict[str, int | None] = field(default_factory=dict)

    @property
    def mark(self) -> Mark:
        return self.settings, self.captured

    def is_surely(self, call: "Slot") -> bool:
        return (self.settings, self.captured) == (call.settings, call.captured)

    def may_be(self, call: "Slot") -> bool:
        """Whether `call` may be this slot's.

        Its captured data may differ, if replayed work had changed that.
        """
        return self.is_surely(call) or (self.settings in ("", call.settings) and not self.doubted)


class Caller(NamedTuple):
    """The task that calls a `@task` or a subgraph."""

    task: str
    node: str
    # An object that differs each time that the task is scheduled.
    execution: object
    # Whether the task makes its calls one after another, so that their order identifies them.
    in_sequence: bool


class CallKind(NamedTuple):
    """The operations that differ between calls of tasks and calls of graphs."""

    name: str
    # Whether anything of the call was saved, which running it anew would repeat.
    has_progress: Callable[[Slot], bool]
    # Returns the task names or graph signatures that exist in the code now.
    existing: Callable[[], set[str]]
    # The calls that an earlier client saved without a record, as far as their input can be read.
    unrecorded: Callable[[], list[Slot]] = list


@dataclass
class _Table:
    # The slots, in the order of their numbers.
    slots: list[Slot]
    # For each execution, the numbers that it has been given and the calls that they went to.
    taken: dict[object, dict[int, Slot]] = field(default_factory=dict)
    # The slots by the digest of their input, since a node may make thousands of calls.
    by_input: dict[str, list[Slot]] = field(default_factory=dict)
    lookalikes: dict[object, Lookalikes[Slot]] = field(default_factory=dict)

    def add(self, slot: Slot) -> None:
        self.slots.append(slot)
        self.by_input.setdefault(slot.data, []).append(slot)

    def alike(self, call: Slot) -> list[Slot]:
        place = call.name, call.within, call.tool
        return [it for it in self.by_input.get(call.data, []) if (it.name, it.within, it.tool) == place]


class CallSlots:
    """The slots of each task, and the rules that match a call to one."""

    def __init__(self, saver: RunSaver, renamed: Mapping[str, str | None]) -> None:
        self._saver, self._renamed = saver, renamed
        self._lock = threading.RLock()
        self._tables: dict[tuple[str, str], _Table] = {}
        # Set once `on_overflow` has changed the state, which gives an unfinished call another input.
        self.inputs_may_change = False

    def match(self, kind: CallKind, caller: Caller, call: Slot) -> Slot:
        """Returns the slot that `call` had in an earlier execution, or `call` with a new number."""
        with self._lock:
            table = self._table(kind, caller)
            taken = table.taken.setdefault(caller.execution, {})
            if caller.in_sequence:
                slot = self._find_in_sequence(kind, caller, call, table)
            else:
                slot = self._find(kind, caller, call, table)
            if slot is None:
                slot, call.number = call, table.slots[-1].number + 1 if table.slots else 0
                table.add(slot)
                self._saver.attach(self.entry(kind, caller, slot))
            if caller.in_sequence:
                table.lookalikes[caller.execution].took(slot, call.mark)
            taken[slot.number] = call
            return slot

    def known(self, kind: CallKind, caller: Caller) -> list[Slot]:
        with self._lock:
            return list(self._table(kind, caller).slots)

    def _find_in_sequence(self, kind: CallKind, caller: Caller, call: Slot, table: _Table) -> Slot | None:
        taken = table.taken[caller.execution]
        made = table.lookalikes.setdefault(caller.execution, Lookalikes())
        alike = table.alike(call)
        if any(it.mixed_up for it in alike):
            free = (it for it in alike if it.number not in taken and it.whole == call.whole)
            return lookalikes.exact(free, call.mark)
        if found := self._find(kind, caller, call, table):
            same = {it.number: it for it in alike if it.number not in taken and it.whole == call.whole}
            # In one process the captured data may still hold the changes of the node's last execution, and
            # then looks like a later call's. So that execution's order counts first.
            before = [numbers for numbers in table.taken.values() if numbers is not taken][-1:]
            again = next((same[it] for numbers in before for it in numbers if it in same), None)
            found = again or lookalikes.closest(list(same.values()), call.mark) or found
        # A slot that went to its own input is not in question for a call with another.
        rivals = (
            it
            for it in alike
            if it.number in taken and (it.whole == call.whole or it.whole != taken[it.number].whole)
        )
        if mixed := made.mixed_up(rivals, found, call.mark):
            mixed.mixed_up = True
            what = "made calls that differ only in their closure or context in a new order, and mixed them up"
            raise self._escalate(kind, caller, [mixed], what)
        if found and found.lend(call.mark, is_finished=found.finished is not None):
            self._saver.attach(self.entry(kind, caller, found))
        return found

    def _find(self, kind: CallKind, caller: Caller, call: Slot, table: _Table) -> Slot | None:
        taken = table.taken[caller.execution]
        alike = [it for it in table.alike(call) if it.whole == call.whole]
        if not caller.in_sequence:
            alike = sorted((it for it in alike if it.may_be(call)), key=lambda it: not it.is_surely(call))
        for slot in alike:
            if slot.number not in taken:
                return slot
            if not caller.in_sequence and slot.is_surely(call) and not slot.is_surely(taken[slot.number]):
                raise self._escalate(kind, caller, [slot], "made two calls in a new order, and mixed them up")
            if taken[slot.number].name != slot.name:
                raise self._escalate(
                    kind, caller, [slot], "called two graphs in a new order, and mixed them up"
                )
        if len(taken) == len(table.slots):
            return None
        # Of a call that an earlier client saved without a record, only the input is known.
        unnamed = [it for it in table.slots if not it.name and it.number not in taken]
        if same := next((it for it in unnamed if it.data == call.data), None):
            return same
        near = [it for it in table.slots if it.name and (it.within, it.tool) == (call.within, call.tool)]
        free = [it for it in near if it.number not in taken]
        named = [it for it in free if call.name in (it.name, self._renamed.get(it.name))]
        if same := self._with_input(named, caller, call):
            return same
        # A retry policy leaves the calls of its earlier tries behind.
        repeated = {(it.name, it.whole) for it in near if it.number in taken}
        left = [it for it in free if not it.doubted and (it.name, it.whole) not in repeated]
        others = [
            it for it in left if it not in named and it.name not in self._renamed and kind.has_progress(it)
        ]
        existing = kind.existing() if others else set()
        gone = [it for it in others if it.name not in existing]
        if gone and kind.name == TASK:
            raise self._saver.fail(renamed_error("task", gone[0].name))
        if same := self._with_input(gone, caller, call):
            return same
        displaced = [it for it in left if it in gone or (it in named and kind.has_progress(it))]
        if displaced and self.inputs_may_change:
            displaced[0].data, displaced[0].whole = call.data, call.whole
            self._saver.attach(self.entry(kind, caller, displaced[0]))
            return displaced[0]
        if displaced and caller.in_sequence:
            what = f"the task {call.name!r}" if kind.name == TASK else "a subgraph"
            raise self._escalate(
                kind, caller, displaced, f"calls {what} with another input than it did before"
            )
        # Each new subgraph saves a checkpoint, which counts as progress, so no budget would end such a run.
        abandoned = [it for it in left if it in named]
        if kind.name == GRAPH and caller.in_sequence and len(abandoned) >= _MAX_ABANDONED:
            raise self._escalate(kind, caller, abandoned, "calls a subgraph with a new input in each attempt")
        return None

    def _with_input(self, slots: list[Slot], caller: Caller, call: Slot) -> Slot | None:
        slots = [it for it in slots if caller.in_sequence or it.may_be(call)]
        # Frames in the input add an ending to `whole`. An earlier client's slot has none.
        whole, _, ending = call.whole.partition("/")
        slots = [it for it in slots if it.whole.partition("/")[2] in ("", ending)]
        same = [it for it in slots if it.whole in (call.whole, whole)]
        if not caller.in_sequence:
            return next(iter(same), None)
        return lookalikes.closest(same or [it for it in slots if it.data == call.data], call.mark)

    def _escalate(self, kind: CallKind, caller: Caller, slots: list[Slot], what: str) -> Exception:
        for slot in slots:
            slot.doubted = True
            store.put(self.entry(kind, caller, slot))
        return self._saver.fail(
            Permanent(
                f"the node {caller.node!r} {what}, so it is not given what was saved. Take clocks, random "
                "numbers and model calls from a step or a task. A retry runs the new call from its beginning"
            )
        )

    def _prefix(self, kind: str, task_id: str) -> str:
        return f"{layout.of_thread(layout.INNER_CALLS, self._saver.thread)}{layout.token(task_id)}/{kind}/"

    def entry(self, kind: CallKind, caller: Caller, slot: Slot) -> dict[str, bytes]:
        return {f"{self._prefix(kind.name, caller.task)}{slot.number:08x}": json.dumps(asdict(slot)).encode()}

    def _table(self, kind: CallKind, caller: Caller) -> _Table:
        if (table := self._tables.get((kind.name, caller.task))) is None:
            is_new = caller.task in self._saver.new_tasks
            stored = () if is_new else store.scan(self._prefix(kind.name, caller.task))
            with reading("the record of a node's call"):
                slots = [Slot(**json.loads(it)) for _, it in stored]
            table = self._tables[kind.name, caller.task] = _Table([])
            for slot in slots or kind.unrecorded():
                table.add(slot)
                if not slots:
                    self._saver.attach(self.entry(kind, caller, slot))
        return table

    def of_program(self, name: str, number: int) -> tuple[Slot, Callable[[], dict[str, bytes]]]:
        """The slot of one try of a call of the top graph, which is stored only to hold an error."""
        key = f"{self._prefix(GRAPH, name)}{number:08x}"
        with reading("the record of a graph's call"):
            stored = values.get(key)
            slot = Slot(**json.loads(stored)) if stored else Slot(number, "", "", "", None, None)
        return slot, lambda: {key: json.dumps(asdict(slot)).encode()}

    def forget(self, task_id: str) -> None:
        """Drops the tables of a task that has finished."""
        for kind in (TASK, GRAPH):
            self._tables.pop((kind, task_id), None)
