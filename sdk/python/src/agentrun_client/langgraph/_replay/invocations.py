"""Gives each call of `invoke` or `ainvoke` its own checkpoints, in every attempt.

A call is known by its thread, its graph and its input, since concurrent calls come in any order.
"""

import json
import re
import threading
from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

from agentrun_client import values
from agentrun_client._attempt.state import Attempt, current
from agentrun_client._base.errors import Permanent
from agentrun_client.langgraph._base import own_savers, store
from agentrun_client.langgraph._base.identity import existing_signatures
from agentrun_client.langgraph._codec.blobs import reading
from agentrun_client.langgraph._storage import layout, maintenance, records
from agentrun_client.langgraph._storage.layout import Scope
from agentrun_client.langgraph._storage.runner_state import RunnerState

from . import lookalikes
from .lookalikes import Lookalikes, Mark
from .thread_sharing import ThreadSharing

# Matches part of a UUID or a timestamp. Programs often generate such a thread id each time that they run.
_GENERATED_ID = re.compile(r"[0-9a-fA-F]{8}")
_SAME_INPUTS = (
    "Make the calls with the same inputs in every attempt, by taking clocks and the like from steps. "
    "A retry starts each call that matches no earlier one from the beginning"
)


class GraphCall(NamedTuple):
    """The identity of a call of a graph, as this attempt makes it."""

    thread: str | None
    graph: str
    nodes: list[str]
    # A digest of the input, the context and the rest of `configurable`.
    input: str
    # The key of the step around the call.
    within: str | None
    # The graph's own checkpointer. Graphs that share one share its threads.
    checkpointer: object
    # Whether `run` makes the call, so that no other follows it.
    is_last: bool
    # A digest of the data that the graph's nodes have captured.
    captured: str
    # Whether an observation or a probe makes the call, and so must not get an earlier one's result.
    must_be_fresh: bool
    # A digest of the frames in the context and `configurable`, which `input` leaves out.
    frames: str


@dataclass
class Invocation(lookalikes.Record):
    """The stored record of a call. Its first fields are those of the `GraphCall` that began it."""

    number: int
    thread: str | None
    graph: str
    nodes: list[str]
    # The input's digest. None for a call that an earlier client began, which kept no record.
    input: str | None
    within: str | None
    # The thread that holds the call's checkpoints, and the checkpoint in it at which an earlier call ended.
    stored_as: str
    after: str | None = None
    # The tasks that wait for an answer.
    asking: list[str] = field(default_factory=list)
    # The breakpoints that wait, with their subjects, and those that were approved.
    paused: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    passed: list[str] = field(default_factory=list)
    # Whether the call has finished. Set only for a call inside a step, which a later attempt does not make.
    finished: bool = False
    # Whether the record has caused an escalation. From then on it is matched only exactly.
    doubted: bool = False
    # A digest of captured data, which tells apart calls that agree in all else. It may differ
    # between attempts, or be empty.
    captured: str = ""
    # None if an earlier client made the record.
    frames: str | None = None
    # Whether the graph's own `InMemorySaver` was created inside a step.
    saver_in_step: bool = False

    @property
    def mark(self) -> Mark:
        return (self.captured,)

    def has_input_of(self, call: GraphCall) -> bool:
        return self.input == call.input and self.frames in (None, call.frames)

    def entry(self) -> dict[str, bytes]:
        return {f"{layout.INVOCATIONS}{self.number:08x}": json.dumps(asdict(self)).encode()}


class Invocations:
    """The run's records of calls, and which of them this attempt has claimed. Its methods block."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._runner_state = RunnerState.load()
        with reading("the record of a graph's call"):
            self._all = [Invocation(**json.loads(data)) for _, data in store.scan(layout.INVOCATIONS)]
        if self._runner_state and not self._all:
            self._all.append(
                Invocation(0, self._runner_state.thread, "", [], None, None, self._runner_state.thread)
            )
        self._claimed: dict[int, GraphCall] = {}
        self._failed: dict[int, GraphCall] = {}
        self._done: set[int] = set()
        # How often this attempt has made each call, by its number.
        self.tries: Counter[int] = Counter()
        # For each generated thread id of this attempt, the recorded one that it stands for.
        self._aliases: dict[str | None, str | None] = {}
        # The signatures of the graphs that exist, the graphs for which they were gathered, and those of
        # graphs that have changed. An earlier client's record has an empty one.
        self._existing: set[str] = set()
        self._searched: set[str] = set()
        self._outdated = {""}
        # The run's only record, if it was claimed by a call that may not have made it.
        self._presumed: Invocation | None = None
        # The records that a concurrent call took although its nodes have captured other data.
        self._guessed: set[int] = set()
        self._lookalikes: Lookalikes[Invocation] = Lookalikes()
        # The entry of the newest record, if that was left for its call to save.
        self._unsaved: dict[str, bytes] = {}

    @property
    def runner_state(self) -> RunnerState:
        assert self._runner_state, "the first claim makes them"
        return self._runner_state

    def claim(self, call: GraphCall, *, is_concurrent: bool, can_wait: bool) -> Invocation | None:
        """Finds or creates the call's record.

        None while a concurrent call may yet claim the likeliest one.
        """
        with self._lock:
            self._existing.add(call.graph)
            given, call = call, call._replace(thread=self._aliases.get(call.thread, call.thread))
            free = [it for it in self._all if it.number not in self._claimed]
            free = [it for it in free if not (call.must_be_fresh and it.finished)]
            same = [it for it in free if self._is_same(it, call)]
            if not same:
                self._check_guesses(call)
            if is_concurrent:
                # The order of concurrent calls says nothing, so they are matched by their nodes' captures.
                exact = [it for it in same if it.captured == call.captured]
                same = exact or [it for it in same if not it.doubted]
                if same and not exact and same[0].number not in self._failed:
                    # The call that made the record may yet come. Once one has not, no further call waits.
                    if can_wait and not self._guessed and same[0].captured and call.captured:
                        return None
                    self._guessed.add(same[0].number)
            elif found := self._find_in_sequence(same, call):
                return self._take(found, call)
            if same:
                return self._take(same[0], call)
            self._check_earlier_claims(given)
            free = [it for it in free if self._may_be(it, call)]
            alike = [
                it for it in free if it.input is None or (it.has_input_of(call) and _threads_agree(it, call))
            ]
            if found := next((it for it in alike if it.graph in (call.graph, *self._outdated)), None):
                return self._take(found, call)
            if alike and not can_wait:
                self._outdated.add(alike[0].graph)
                return self._take(alike[0], call)
            if alike:
                # The similar record's graph may be one that a concurrent call has yet to build.
                return None
            is_only = len(self._all) == 1 and not (self._claimed or self._failed)
            doubtful = [it for it in free if is_only or _threads_agree(it, call)]
            if not doubtful:
                return self._take(self._begin(call), call)
            if can_wait:
                return None
            found = doubtful[0]
            # In a program with one call, the thread and the input count only at the first start.
            resembles = found.input == call.input or _threads_agree(found, call)
            if is_only and call.within is None and (resembles or call.is_last):
                self._presumed = found
                return self._take(found, call)
            raise self._escalate(doubtful, "this attempt calls the graph with another input or thread_id")

    def _find_in_sequence(self, free: list[Invocation], call: GraphCall) -> Invocation | None:
        """Chooses among the records that differ from the call at most in what the nodes have captured."""
        if free and free[0].number in self._failed:
            return free[0]
        mark = (call.captured,)
        taken = [
            it for it in self._all if it.aliases and it.number in self._claimed and self._is_same(it, call)
        ]
        if any(it.mixed_up for it in (*free, *taken)):
            return lookalikes.exact(free, mark) or self._begin(call)
        found = lookalikes.closest(free, mark)
        if mixed := self._lookalikes.mixed_up(taken, found, mark):
            mixed.mixed_up = True
            raise self._escalate(
                [mixed], "two calls that differ only in what their nodes captured swapped places"
            )
        if found and found.lend(mark, is_finished=found.finished):
            store.put(found.entry())
        return found

    def _check_guesses(self, call: GraphCall) -> None:
        """Raises if the call is the one that made a record which another call has taken."""
        for record in (self._all[number] for number in self._guessed & self._claimed.keys()):
            if record.captured == call.captured and self._is_same(record, call):
                raise self._escalate(
                    [record], "two concurrent calls differ only in what their nodes captured"
                )

    def _is_same(self, record: Invocation, call: GraphCall) -> bool:
        if failed := self._failed.get(record.number):
            # The digest of captured data ends in that of its frames.
            has_same_frames = failed.captured.partition("/")[2] == call.captured.partition("/")[2]
            return has_same_frames and failed._replace(thread=record.thread)[:5] == call[:5]
        place = record.thread, record.graph, record.within
        return place == (call.thread, call.graph, call.within) and record.has_input_of(call)

    def _may_be(self, record: Invocation, call: GraphCall) -> bool:
        """Whether the record is of this graph, or of an earlier version of it."""
        if record.doubted or record.number in self._failed:
            return False
        if record.input is None:
            return True
        if record.within != call.within:
            return False
        if record.graph != call.graph and call.graph not in self._searched:
            self._searched.add(call.graph)
            self._existing |= existing_signatures()
        return record.graph == call.graph or record.graph not in self._existing

    def _check_earlier_claims(self, call: GraphCall) -> None:
        """Raises if a record that was claimed by similarity turns out to be another call's."""
        for number, taker in self._claimed.items():
            record = self._all[number]
            is_rightful = self._is_same(record, call) and not self._is_same(record, taker)
            if record is self._presumed or (is_rightful and taker[:5] != call[:5]):
                raise self._escalate(
                    [record], "an earlier call of this attempt differs from the one that began it"
                )
            if record.input is None and number not in self._done:
                raise self._escalate([record], "an earlier client kept all concurrent calls on one thread")

    def _escalate(self, doubtful: list[Invocation], why: str, advice: str = _SAME_INPUTS) -> Permanent:
        for record in doubtful:
            record.doubted = True
        self.runner_state.save({key: data for record in doubtful for key, data in record.entry().items()})
        return Permanent(
            f"it is not certain which call the graph's thread {doubtful[0].stored_as!r} belongs to: {why}. "
            + advice
        )

    def _take(self, record: Invocation, call: GraphCall) -> Invocation:
        self._claimed[record.number] = call
        self._lookalikes.took(record, (call.captured,))
        self.tries[record.number] += 1
        self._failed.pop(record.number, None)
        if call.thread is not None and call.thread != record.thread:
            self._aliases[call.thread] = record.thread
        return record

    def _begin(self, call: GraphCall) -> Invocation:
        number, name = len(self._all), call.thread or "main"
        while any(it.stored_as == name for it in self._all):
            name = f"{name}/{number + 1}"
        record = Invocation(number, call.thread, call.graph, call.nodes, call.input, call.within, name)
        record.captured, record.frames = call.captured, call.frames
        record.saver_in_step = any(it is call.checkpointer for it in own_savers.made_in_steps)
        if before := self._continued_by(call):
            if end := self.end_of(before):
                _fork(before.stored_as, end, record)
            else:
                record.stored_as, record.after = before.stored_as, _latest(before.stored_as)
        elif (first := self._first_on(call.thread)) is None:
            # The thread has checkpoints only if it was imported.
            record.after = _latest(name)
        elif first.after:
            _fork(first.stored_as, first.after, record)
        self._runner_state = self._runner_state or RunnerState(record.stored_as)
        with self._runner_state.lock:
            # Records are numbered without gaps, so the last one must be saved before this one can be.
            earlier = {key: data for key, data in self._unsaved.items() if values.get(key) is None}
            # A call that simply continues its thread has changed nothing yet.
            self._unsaved = record.entry() if before and record.stored_as == before.stored_as else {}
            if puts := earlier | ({} if self._unsaved else record.entry()):
                self._runner_state.save(puts)
        self._all.append(record)
        return record

    def unsaved_entry(self, record: Invocation) -> dict[str, bytes]:
        """The record's entry, if the call is to save it with its first write."""
        with self._lock:
            is_due = self.tries[record.number] == 1 and record.entry().keys() == self._unsaved.keys()
            return record.entry() if is_due else {}

    def _first_on(self, thread: str | None) -> Invocation | None:
        return next((it for it in self._all if it.thread == thread), None)

    def takes_over(self, record: Invocation) -> bool:
        """Whether the call is the first on an imported thread."""
        return record.after is not None and self._first_on(record.thread) is record

    def _continued_by(self, call: GraphCall) -> Invocation | None:
        """The call whose state on the thread `call` starts from."""
        sharing = ThreadSharing(call.checkpointer, call.graph, call.nodes)
        for record in reversed(self._all):
            if call.thread is None or record.thread != call.thread:
                continue
            if record.number in self._done:
                earlier = self._claimed[record.number]
                if sharing.with_call(earlier.checkpointer, earlier.graph, earlier.nodes):
                    return record
            elif record.finished:
                if shares := sharing.with_replayed_step(record.saver_in_step, record.graph, record.nodes):
                    return record
                if shares is None and not record.doubted:
                    raise self._escalate(
                        [it for it in self._all if it.finished and it.thread == call.thread],
                        "a replayed step has used it, perhaps with another InMemorySaver",
                        "Give each agent a thread_id of its own. A retry starts this call on an empty thread",
                    )
        return None

    def end_of(self, record: Invocation) -> str | None:
        """The call's last checkpoint, if a later call has gone on from it."""
        later = self._all[record.number + 1 :]
        return next((it.after for it in later if it.stored_as == record.stored_as), None)

    def finish(self, record: Invocation) -> None:
        with self._lock:
            self._done.add(record.number)
            if record.within is not None:
                record.finished = True
                store.put(record.entry())

    def release(self, record: Invocation) -> None:
        """Frees a record after an error, so that the same call resumes if the agent makes it again."""
        with self._lock:
            self._failed[record.number] = self._claimed.pop(record.number)


def _latest(thread: str) -> str | None:
    return next((it.id for it in records.headers(Scope(thread, "").prefix(layout.HEADERS))), None)


def _fork(thread: str, end: str, record: Invocation) -> None:
    """Gives a call a copy of a thread, since another has continued that and may still be running."""
    maintenance.delete_thread(record.stored_as)
    maintenance.copy_thread(thread, record.stored_as, until=end)
    record.after = end


def _threads_agree(record: Invocation, call: GraphCall) -> bool:
    both = (record.thread, call.thread)
    return record.thread == call.thread or all(_GENERATED_ID.search(name or "") for name in both)


_lock = threading.Lock()
_of_attempt: WeakKeyDictionary[Attempt, Invocations] = WeakKeyDictionary()


def invocations() -> Invocations:
    with _lock:
        if (found := _of_attempt.get(current())) is None:
            found = _of_attempt[current()] = Invocations()
        return found
