"""This process's view of its attempt: the way to the runtime, and what is under way."""

from __future__ import annotations

import atexit
import contextlib
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NoReturn, Protocol

from . import _exit, _flows, _hard_exits
from ._ahead import Ahead
from ._attributes import Attributes
from ._captured import Held, Snapshot
from ._causes import Causes
from ._changes import Arguments
from ._errors import NotInRun, Stop
from ._http import Reply
from ._marks import Marks
from ._order import Order, Turn
from ._transport import Asyncio, Blocking, Transport, finish, uncancelled
from ._watch import Watch

# How long the runtime lets steps go on after a stop.
_LAST_STEPS = 600.0
_LOOK_AGAIN = 0.01
_LAST_WORD_WITHIN = 5.0
_URL = re.compile(r"http://\[?([^/\[\]]+?)\]?:(\d{1,5})/?")


class Work:
    """A step or a wait, from its first call to its last."""

    def __init__(self, link: Link, key: str, *, is_effect: bool = False, turn: Turn | None = None) -> None:
        self.attempt = link.attempt
        self.key = key
        self.is_effect = is_effect
        self.turn = turn
        self.in_task = not link.transport.blocks
        self.thread = threading.get_ident()
        self.parent = _enclosing.get()
        # A Stop is on its way out through this work, so nothing may wait for it to end.
        self.stopping = False
        self.began = time.monotonic()
        self.failures_before = len(link.attempt.causes.failures)
        # The runtime's name for this try of a step, once it has begun. An older runtime gives none.
        self.id: str | None = None
        self.idempotency_key: str | None = None
        self.probing = False
        self.replayed = False
        self.arguments = Arguments({})
        self.attributes: Attributes | None = None
        self.has_run = False
        self.watch = Watch()
        self._usage: dict[str, float] | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Work:
        self.attempt.under_way.add(self)
        self._reset = _enclosing.set(self)
        if self.in_task:
            loop_thread.set(self.thread)
        return self

    def __exit__(self, *_: object) -> None:
        self.watch.release()
        self.attempt.under_way.discard(self)
        # A coroutine that is collected unfinished is closed in another context.
        with contextlib.suppress(ValueError):
            _enclosing.reset(self._reset)
        if self.is_effect and self.attempt.after_effect:
            self.attempt.after_effect()

    def with_changes(self, result: bytes, local_to: str | None = None) -> bytes:
        """The result, with what the step has done to its arguments and its instance."""
        around = set(enclosing())
        others = self.attempt.under_way.copy() - around
        beside = [work.arguments for work in others if work.thread != self.thread]
        result = self.arguments.record(result, beside, local_to)
        return self.attributes.record(result, local_to) if self.attributes else result

    def collect_usage(self) -> None:
        self._usage = {}

    def add_usage(self, amounts: dict[str, float]) -> bool:
        """Returns False if the step's last call has been made, as for a task that outlives it."""
        with self._lock:
            if self._usage is None:
                return False
            for name, amount in amounts.items():
                self._usage[name] = self._usage.get(name, 0) + amount
            return True

    def take_usage(self) -> dict[str, float] | None:
        with self._lock:
            usage, self._usage = self._usage, None
        return usage or None


_enclosing: ContextVar[Work | None] = ContextVar("agentrun_work", default=None)
# The thread of the event loop for which the caller works. asyncio.to_thread passes it on.
loop_thread: ContextVar[int | None] = ContextVar("agentrun_loop_thread", default=None)


def enclosing() -> Iterator[Work]:
    """The steps around the caller, from the innermost."""
    work = _enclosing.get()
    while work:
        yield work
        work = work.parent


def place() -> tuple[str | None, str | None]:
    """The key of the step and the graph's task around the caller."""
    work = _enclosing.get()
    return work.key if work else None, graph_task()


class Observer(Protocol):
    """A framework's adapter, which keeps track of errors that no step has raised."""

    def going_on(self) -> None:
        """The caller is about to run a step, or to wait."""

    def failing(self, error: BaseException) -> None:
        """The attempt is about to end with this error."""


def graph_task() -> str | None:
    """The id of the LangGraph task around the caller, if a resumed graph would skip it once it has ended."""
    module = sys.modules.get("langchain_core.runnables.config")
    settings = ((module and module.var_child_runnable_config.get()) or {}).get("configurable", {})
    saver = settings.get("__pregel_checkpointer")
    # Without a lasting checkpointer a graph begins anew, like any other code, and its tasks get new ids.
    if saver is None or type(saver).__module__ == "langgraph.checkpoint.memory":
        return None
    return settings.get("checkpoint_ns", "").rpartition(":")[2] or None


class Attempt:
    """Its sets and dicts change only by single operations, so a signal handler may read them."""

    def __init__(self, url: str) -> None:
        address = _URL.fullmatch(url)
        if not address or int(address[2]) > 65535:
            raise NotInRun(f"AGENTRUN_URL must look like http://127.0.0.1:PORT, not {url!r}")
        host, port = address[1], int(address[2])
        self.blocking = Link(self, Blocking(host, port))
        self.asyncio = Link(self, Asyncio(host, port))
        self.under_way: set[Work] = set()
        self.effects: dict[str, Work] = {}
        self.ahead = Ahead()
        self.causes = Causes(lambda: place() != (None, None))
        self.order = Order()
        # The try of `agentrun step` that started this process.
        self.parent_step = os.environ.get("AGENTRUN_STEP") or None
        self.knows_callers = True
        # The attempt ends with this process, which `run` has been called in. Others may die on their own.
        self.is_main = False
        self.is_first = os.environ.get("AGENTRUN_ATTEMPT") == "1"
        # Whose result each key and input has, and which key has taken over each former one.
        self.owners: dict[tuple[str, int], Snapshot] = {}
        self.heirs: dict[str, str] = {}
        self.marks = Marks()
        # The attributes whose change a replay could not repeat.
        self.warned_of: set[str] = set()
        # For each plain step's key, a hash of its latest input and how many calls in a row have had that.
        self.repeats: dict[str, tuple[int, int]] = {}
        # What the functions that were given to `call` have captured, by the variable's name.
        self.captured: dict[str, Held] = {}
        # By key, the failures that were replayed with a made-up class: the id, and what stops the attempt.
        self.retries_due: dict[str, tuple[str, Callable[[], NoReturn]]] = {}
        self.after_effect: Callable[[], None] | None = None
        # Why the runtime has stopped the attempt, and why this process begins no more steps.
        self.stopped: str | None = None
        self.closing: str | None = None
        self.completed = False
        # Whether it has had a SIGTERM.
        self.terminated = False
        self.observers: set[Observer] = set()

    def going_on(self) -> None:
        for observer in self.observers.copy():
            observer.going_on()

    def close(self) -> None:
        self.blocking.transport.close()
        self.asyncio.transport.close()


class Link:
    """The attempt, reached by one transport."""

    def __init__(self, attempt: Attempt, transport: Transport) -> None:
        self.attempt = attempt
        self.transport = transport

    async def send(self, request: bytes) -> Reply:
        reply = await self.transport.send(request)
        if reply.status == 200:
            return reply
        refusal = reply.refusal()
        if reply.status == 409:
            await self.stop(str(refusal), can_record=refusal.code == "stopped")
        raise refusal

    async def call(self, request: bytes) -> Any:
        return (await self.send(request)).json()

    async def last_word(self, request: bytes) -> Any:
        """A call by a caller that is being cancelled or interrupted: one short try, and no error."""
        try:
            sending = self.transport.send_once(request, _LAST_WORD_WITHIN)
            return (await (sending if self.transport.blocks else uncancelled(sending))).json()
        except Exception:
            return {}

    def note_stop(self, why: str | None) -> None:
        self.attempt.stopped = self.attempt.stopped or why or "this attempt is over"

    async def stop(self, why: str | None, *, can_record: bool = True) -> NoReturn:
        self.note_stop(why)
        if can_record:
            await self.let_tasks_finish()
        else:
            self.attempt.under_way.clear()
        raise Stop(why or self.attempt.stopped)

    async def let_tasks_finish(self) -> None:
        """Holds a Stop back until the steps and waits of other tasks have ended.

        On its way out a Stop cancels sibling tasks and closes the clients that they use, which would
        leave their effects in doubt. Threads cannot be cancelled, and are waited for at exit.
        """
        for work in enclosing():
            work.stopping = True
        if self.transport.blocks:
            # A thread without a context may be what a step waits for, so it waits for none.
            home = loop_thread.get()
        else:
            home = threading.get_ident()
            # Tasks that were started together with this one have yet to make their calls.
            await self.transport.sleep(_LOOK_AGAIN)
        await self.wait_for(lambda work: work.in_task and work.thread == home and not work.stopping)

    def can_wait_for(self, work: Work) -> bool:
        """Not for a step around the caller, nor for one that needs the thread that waiting would block."""
        shares_thread = work.thread == threading.get_ident() and (self.transport.blocks or not work.in_task)
        return not shares_thread and work not in enclosing()

    async def wait_for(self, matters: Callable[[Work], bool]) -> None:
        deadline = time.monotonic() + _LAST_STEPS
        while time.monotonic() < deadline and any(
            matters(work) and self.can_wait_for(work) for work in self.attempt.under_way.copy()
        ):
            await self.transport.sleep(_LOOK_AGAIN)


_attempts: dict[str, Attempt] = {}
_pid = os.getpid()


def current() -> Attempt:
    url = os.environ.get("AGENTRUN_URL")
    if not url:
        raise NotInRun(
            "this call works only inside a run, and AGENTRUN_URL is not set. "
            "Start one with: agentrun local -- python agent.py"
        )
    attempt = _attempts.get(url) or _attempts.setdefault(url, Attempt(url))
    _flows.watch_starts(attempt.causes.flows)
    return attempt


def _place_of_work() -> str | None:
    """The step or node that the caller is in. The end of a forked child is not the attempt's."""
    if os.getpid() != _pid or all(attempt.completed for attempt in _attempts.values()):
        return None
    work = _enclosing.get()
    return f"the step {work.key!r}" if work else graph_task() and "a node of the graph"


def _after_fork() -> None:
    """The connections and the steps under way are the parent's."""
    for attempt in _attempts.values():
        attempt.close()
        for work in attempt.under_way:
            work.watch.close()
    _attempts.clear()
    _enclosing.set(None)


def _at_exit() -> None:
    for attempt in list(_attempts.values()):
        if attempt.stopped:
            # Python has joined all threads but the daemons.
            finish(attempt.blocking.wait_for(lambda work: not work.in_task))
        attempt.close()
    _exit.insist()


atexit.register(_at_exit)
if os.environ.get("AGENTRUN_URL"):
    _hard_exits.guard(_place_of_work)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
