"""Gives an answer only to the `interrupt()` that asked the question which was shown.

LangGraph hands a task's answers out by position. Parallel tools reach `interrupt()` in any order,
and a node may ask something else when it runs again, so the runner matches by content instead.
"""

import json
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import ormsgpack
from langgraph.checkpoint.serde.types import INTERRUPT, RESUME
from langgraph.errors import GraphInterrupt
from pydantic import TypeAdapter
from xxhash import xxh3_128_hexdigest

from agentrun_client import values
from agentrun_client._base.errors import Permanent
from agentrun_client.langgraph._base import store
from agentrun_client.langgraph._base.display import plain
from agentrun_client.langgraph._base.versions import Interrupt, new_interrupt
from agentrun_client.langgraph._codec.blobs import Blob, dump, load, reading
from agentrun_client.langgraph._storage import layout, records
from agentrun_client.langgraph._storage.run_saver import RunSaver
from agentrun_client.langgraph._storage.runner_state import RunnerState

from . import reviews, waits
from .waits import InterruptHandler, Signal

# The run escalates after this many answers that no question took, as a further one would be wasted too.
_MAX_WASTED = 3
# Stands for the tool call of a question that an earlier client asked.
_ANY_TOOL = "*"
# Stands for the task of interrupts that no `interrupt()` of this process raised.
_FOREIGN = "foreign"


@dataclass
class Question:
    """The stored record of one call of `interrupt()`. Its field names are stored."""

    id: str
    # The `Interrupt`, and what `interrupt()` returns.
    asked: Blob
    answer: Blob | None = None
    tool: str | None = None
    # Whether the question was shown to a person, and has no answer yet.
    open: bool = False
    used: bool = False
    # Whether the question has caused an escalation. It causes no second one.
    doubted: bool = False
    # Whether `HumanInTheLoopMiddleware` asks it.
    review: bool = False

    def stored(self) -> dict[str, Any]:
        """`review` is left out unless it is set, as earlier clients refuse it."""
        return {name: held for name, held in vars(self).items() if held or name != "review"}


class Asker(NamedTuple):
    """The task that calls `interrupt()`."""

    task: str
    namespace: str
    # An object that differs each time that the task's function runs.
    execution: object
    tool: str | None
    # Whether the task makes its calls one after another, so that their order identifies them.
    in_sequence: bool


@dataclass
class _Task:
    questions: list[Question]
    # The ids that each execution has asked so far.
    taken: dict[object, set[str]] = field(default_factory=dict)


class Questions:
    """The questions and answers of one call of the graph."""

    def __init__(self, saver: RunSaver, runner_state: RunnerState, choose: InterruptHandler | None) -> None:
        self._saver, self._runner_state, self._choose = saver, runner_state, choose
        self._lock = threading.RLock()
        self._tasks: dict[str, _Task] = {}
        # By task, the answers that an earlier client gave by position. It kept no questions for them.
        self._positional: dict[str, list[Any]] = {}
        # The resumed tasks that may have asked something before.
        self.have_asked: set[str] = set()

    def interrupt(self, asker: Asker, value: Any, schema: Any) -> Any:
        """Implements `interrupt()`: returns the question's answer, or raises `GraphInterrupt`.

        No interrupt may leave a step. So inside one this waits for the answer itself, and may raise `Stop`.
        """
        adapter = None if schema is None or isinstance(schema, dict) else TypeAdapter(schema)
        shown_schema = adapter.json_schema() if adapter else schema
        with self._lock:
            task = self._task(asker.task)
            taken = task.taken.setdefault(asker.execution, set())
            question = self._find(task, asker, value, shown_schema) or self._add(
                task, asker, value, shown_schema
            )
            self._check_duplicates(task, asker, question)
            taken.add(question.id)
            question.tool, question.review = asker.tool, reviews.is_review(value)
        fresh = new_interrupt(value, question.id, shown_schema)
        while True:
            with self._lock:
                if question.answer is not None:
                    answer, question.used = self.answer(question), True
                    try:
                        answer = reviews.decisions(value, answer) if question.review else answer
                        return adapter.validate_python(answer) if adapter else answer
                    except ValueError as error:
                        question.answer = None
                        with self._runner_state.lock:
                            self._runner_state.refused.setdefault(question.id, []).append(str(error)[:2000])
                question.asked = self._dump(fresh, "an interrupt's value")
            if not self._saver.enclosing_step():
                raise GraphInterrupt((fresh,))
            self._runner_state.save(self.entries([asker.task]))
            with self._saver.failing():
                self._ask([question], {})

    def _ask(self, questions: Sequence[Question], breakpoints: Mapping[str, object]) -> list[str]:
        interrupts = list({it.id: self.asked(it) for it in questions}.values())
        reviewed = {it.id for it in questions if it.review}
        answers = waits.collect(self._runner_state, interrupts, breakpoints, self._choose, reviewed)
        with self._lock:
            for question in questions:
                question.answer = self._dump(answers[question.id], "an interrupt's answer")
                question.open = False
        return list(answers)

    def settle(self, task_ids: Iterable[str], breakpoints: Mapping[str, object]) -> list[str]:
        """Gets the answers to the tasks' open questions, and returns their ids. Until then raises `Stop`."""
        with self._lock:
            waiting = [it for task_id in task_ids for it in self._task(task_id).questions if it.open]
        return self._ask(waiting, breakpoints)

    def check_reviewed(self, task_id: str) -> None:
        """Raises if a task goes on without asking again about a tool call that was rejected or edited.

        The middleware does that if its `when` or `interrupt_on` has changed, and then runs the tool.
        """
        with self._lock:
            if task_id not in self.have_asked or (task := self._task(task_id)).taken:
                return
            for question in (it for it in task.questions if it.review):
                # A question inside a step gets its answer only by being asked, so it has none here.
                if not reviews.approves_all(self.asked(question).value, self.answer(question)):
                    raise self._saver.fail(
                        Permanent(
                            f"interrupt/{question.id} may not be approved, but the middleware no longer "
                            "asks it, and would run the tool. Restore its `when` or `interrupt_on`, and retry"
                        )
                    )

    def _untaken(self, task: _Task, asker: Asker) -> list[Question]:
        # A task also holds the interrupts that came out of its subgraphs.
        most = len(task.questions) + len(self._positional.get(asker.task, ()))
        own = {_id(asker.namespace, number) for number in range(most + 1)} - task.taken[asker.execution]
        return [it for it in task.questions if it.id in own and it.tool in (asker.tool, _ANY_TOOL)]

    def _find(self, task: _Task, asker: Asker, value: Any, schema: Any) -> Question | None:
        text, untaken = _text(value), self._untaken(task, asker)
        if same := next((it for it in untaken if _text(self.asked(it).value) == text), None):
            return same
        for question in untaken if self._choose else ():
            then = self._subject(self.asked(question), asker)
            if then and then == self._subject(new_interrupt(value, question.id, schema), asker):
                return question
        return None

    def _subject(self, interrupt: Interrupt, asker: Asker) -> str | None:
        """What `on_interrupt` says that the question is about, if that is not its value."""
        how = self._choose(interrupt) if self._choose else None
        if how is None or getattr(how, "subject", None) is None:
            return None
        if isinstance(how, Signal):
            return _text([how.key, how.subject])
        return _text([None, how.subject, None if asker.in_sequence else how.details])

    def _signal(self, interrupt: Interrupt) -> str | None:
        how = self._choose(interrupt) if self._choose else None
        return how.key if isinstance(how, Signal) else None

    def _add(self, task: _Task, asker: Asker, value: Any, schema: Any) -> Question:
        ids = {it.id for it in task.questions}
        number = next(number for number in count() if _id(asker.namespace, number) not in ids)
        fresh = new_interrupt(value, _id(asker.namespace, number), schema)
        question = Question(fresh.id, self._dump(fresh, "an interrupt's value"))
        positional, key = self._positional.get(asker.task, []), self._signal(fresh)
        if number >= len(positional):
            self._check_progress(task, asker, fresh, key)
        elif key is not None and fresh.id in self._runner_state.signals.get(key, ()):
            # Only a signal's answer is adopted. An approval is asked for again, and the runtime replays it if
            # the subject is the same.
            question.answer = self._dump(positional[number], "an interrupt's answer")
        task.questions.append(question)
        return question

    def _check_progress(self, task: _Task, asker: Asker, fresh: Interrupt, key: str | None) -> None:
        """Escalates if the new question seems to be an answered one whose value has changed."""
        passed_over = [it for it in self._untaken(task, asker) if it.answer is not None and not it.doubted]
        # Whoever sends a signal sees no question, and so could not tell that it is another.
        lost = [it for it in passed_over if key and asker.in_sequence and self._signal(self.asked(it)) == key]
        wasted = [it for it in passed_over if not it.used]
        if not lost and len(wasted) < _MAX_WASTED:
            return
        for question in lost or wasted:
            question.doubted = True
        store.put(self.entries([asker.task]))
        node = asker.namespace.rpartition("|")[2].partition(":")[0]
        raise self._saver.fail(
            Permanent(
                f"the node {node!r} asks something else than interrupt/{(lost or wasted)[-1].id}, which was "
                "answered, so it is not given that answer. Take the interrupt's value from the state or from "
                "a step, or let on_interrupt give it a subject that stays the same. A retry asks anew"
            )
        )

    def _check_duplicates(self, task: _Task, asker: Asker, question: Question) -> None:
        """Raises if concurrent calls, which cannot be told apart, got different answers to one question."""
        if asker.in_sequence:
            return
        text = _text(self.asked(question).value)
        duplicates = [
            it for it in task.questions if it.tool == asker.tool and _text(self.asked(it).value) == text
        ]
        if len({_text(self.answer(it)) for it in duplicates if it.answer is not None}) > 1:
            raise self._saver.fail(
                Permanent(
                    f"concurrent calls in one node asked the same as interrupt/{question.id}, and were given "
                    "different answers. Put what tells the calls apart into the interrupts' values"
                )
            )

    def asked(self, question: Question) -> Interrupt:
        found: Interrupt = self._load(question.asked, f"the interrupt {question.id}")
        return found

    def answer(self, question: Question) -> Any:
        return question.answer and self._load(question.answer, f"the answer to the interrupt {question.id}")

    def _dump(self, value: Any, what: str) -> Blob:
        with self._saver.failing():
            return dump(self._saver.serde, value, what)

    def _load(self, blob: Blob, what: str) -> Any:
        with self._saver.failing(), reading(what):
            return load(self._saver.serde, blob, what)

    def _key(self, task_id: str) -> str:
        return layout.of_thread(layout.QUESTIONS, self._saver.thread) + layout.token(task_id)

    def _task(self, task_id: str) -> _Task:
        if task_id not in self._tasks:
            data = values.get(self._key(task_id))
            with reading("a task's questions"):
                self._tasks[task_id] = _Task(
                    [Question(**it) for it in ormsgpack.unpackb(data)] if data else []
                )
        return self._tasks[task_id]

    def entries(self, task_ids: Iterable[str]) -> dict[str, bytes]:
        with self._lock:
            return {
                self._key(it): ormsgpack.packb([one.stored() for one in self._task(it).questions])
                for it in task_ids
            }

    def open(self, interrupts: Sequence[Interrupt]) -> list[str]:
        """Marks the interrupts that came out of the graph as open questions. Returns their tasks."""
        with self._lock:
            raised = {it.id: it for it in interrupts}
            known = {question.id for task in self._tasks.values() for question in task.questions}
            # Unknown interrupts come from a remote graph, and are answered through a Command.
            for foreign in raised.keys() - known:
                self._task(_FOREIGN).questions.append(
                    Question(foreign, self._dump(raised[foreign], "an interrupt"))
                )
            tasks = []
            for task_id, task in self._tasks.items():
                for question in task.questions:
                    question.open = question.id in raised and question.answer is None
                    tasks += [task_id] * question.open
            return sorted(set(tasks))

    def foreign_answers(self) -> dict[str, Any]:
        with self._lock:
            return {it.id: self.answer(it) for it in self._task(_FOREIGN).questions if it.answer is not None}

    def forget(self, task_id: str) -> None:
        """Drops the questions of a task that has finished."""
        self._tasks.pop(task_id, None)

    def note_writes(self, writes: Iterable[tuple[str, str, Any]]) -> None:
        for task_id, channel, value in writes:
            if channel == RESUME and isinstance(value, list):
                self._positional[task_id] = list(value)
            elif channel == INTERRUPT:
                self.have_asked.add(task_id)

    def adopt(self) -> list[str]:
        """Takes over the interrupts that an earlier client left waiting. Returns their tasks."""
        tasks = []
        for key in (
            store.keys(layout.of_thread(layout.WRITES, self._saver.thread))
            if self._runner_state.asked
            else ()
        ):
            stored = records.decode_writes(values.get(key) or b"") if "!s" in key else []
            for task_id, _, raised in (
                it.load(self._saver.serde) for it in stored if it.channel == INTERRUPT
            ):
                for found in (it for it in raised if it.id in self._runner_state.asked):
                    asked = self._dump(found, "an interrupt's value")
                    self._task(task_id).questions.append(Question(found.id, asked, tool=_ANY_TOOL, open=True))
                    tasks.append(task_id)
        return sorted(set(tasks))


def _id(namespace: str, number: int) -> str:
    """An interrupt's id as LangGraph makes it, so that a wait keeps an earlier client's key."""
    return xxh3_128_hexdigest((f"{namespace}|{number}" if number else namespace).encode())


def _text(value: Any) -> str:
    return json.dumps(plain(value), sort_keys=True)
