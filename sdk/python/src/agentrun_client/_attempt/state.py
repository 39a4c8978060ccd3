"""This process's state for its attempt: the link to the runtime, and the operations in flight."""

from __future__ import annotations

import atexit
import contextlib
import os
import re
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import Any, NoReturn, Protocol

from agentrun_client._base import exits
from agentrun_client._base.errors import NotInRun, Stop
from agentrun_client._http.messages import Reply, request
from agentrun_client._http.process_watch import ProcessWatch
from agentrun_client._http.transport import (
    AsyncioTransport,
    BlockingTransport,
    Transport,
    run_blocking,
    uncancelled,
)
from agentrun_client._inputs.argument_changes import ArgumentSnapshot
from agentrun_client._inputs.attribute_changes import AttributeSnapshot
from agentrun_client._inputs.captures import Capture, Snapshot
from agentrun_client._inputs.key_collisions import CollisionDetector

from . import exit_guards, flow_tracker
from .completion_order import CompletionOrder, StepCall
from .event_queue import EventQueue
from .failure_tracker import FailureTracker
from .message_positions import MessagePositions
from .replay_cache import ReplayCache
from .wait_lines import WaitLine

# How long the runtime lets steps go on after a stop.
_STOP_GRACE_SECONDS = 600.0
_POLL_INTERVAL = 0.01
_BEST_EFFORT_TIMEOUT = 5.0
_HEARTBEAT_INTERVAL = 1.0
_URL = re.compile(r"http://\[?([^/\[\]]+?)\]?:(\d{1,5})/?")


class Operation:
    """A step, a wait or a write, from its first call to the runtime to its last."""

    def __init__(
        self, link: RuntimeLink, key: str, *, is_effect: bool = False, step_call: StepCall | None = None
    ) -> None:
        self.attempt = link.attempt
        self.key = key
        self.is_effect = is_effect
        self.step_call = step_call
        self.in_task = not link.transport.blocks
        self.thread = threading.get_ident()
        self.parent = _enclosing.get()
        # True once a Stop is propagating through this operation, so nothing may wait for it to end.
        self.stopping = False
        self.is_wait = False
        self.began = time.monotonic()
        self.failures_before = len(link.attempt.failure_tracker.failures)
        # The runtime's id for this try of a step, once it has begun. An older runtime gives none.
        self.id: str | None = None
        self.idempotency_key: str | None = None
        self.probing = False
        self.is_observation = self.is_sensitive = False
        self.replayed = False
        self.arguments = ArgumentSnapshot({})
        self.attributes: AttributeSnapshot | None = None
        self.has_run = False
        # A step's input, as it was sent.
        self.input = b""
        self.watch = ProcessWatch()
        self._usage: dict[str, float] | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Operation:
        self.attempt.in_flight.add(self)
        self._reset = _enclosing.set(self)
        if self.in_task:
            loop_thread.set(self.thread)
        return self

    def __exit__(self, *_: object) -> None:
        self.watch.release()
        self.attempt.in_flight.discard(self)
        # A coroutine that is collected unfinished is closed in another context.
        with contextlib.suppress(ValueError):
            _enclosing.reset(self._reset)
        if self.is_effect and self.attempt.after_effect:
            self.attempt.after_effect()

    def with_changes(self, result: bytes, local_to: str | None = None) -> bytes:
        """Wraps the encoded result with the step's changes to its arguments and its instance."""
        around = set(enclosing_operations())
        others = self.attempt.in_flight.copy() - around
        concurrent = [operation.arguments for operation in others if operation.thread != self.thread]
        result = self.arguments.record(result, concurrent, local_to)
        return self.attributes.record(result, local_to) if self.attributes else result

    def collect_usage(self) -> None:
        self._usage = {}

    def add_usage(self, amounts: dict[str, float]) -> bool:
        """Adds to the step's usage. Returns False if that has been reported, as when a task outlives it."""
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


_enclosing: ContextVar[Operation | None] = ContextVar("agentrun_work", default=None)
# The thread of the event loop that the caller belongs to. asyncio.to_thread copies it to its worker.
loop_thread: ContextVar[int | None] = ContextVar("agentrun_loop_thread", default=None)


def enclosing_operations() -> Iterator[Operation]:
    """The operations around the caller, innermost first."""
    operation = _enclosing.get()
    while operation:
        yield operation
        operation = operation.parent


def call_site() -> tuple[str | None, str | None]:
    """The key of the step and the id of the LangGraph task around the caller."""
    operation = _enclosing.get()
    return operation.key if operation else None, graph_task()


class Observer(Protocol):
    """A framework's adapter that tracks errors which no step has raised."""

    def on_progress(self) -> None:
        """Called before a step runs or a wait stops the attempt."""

    def on_failure(self, error: BaseException) -> None:
        """Called before the attempt fails with this error."""


class StepListener(Protocol):
    """A framework's adapter that keeps something of its own with a step's result."""

    def on_step_result(self, operation: Operation) -> None:
        """Called when a step's function has returned, before the result is recorded."""

    def on_step_return(self, key: str) -> None:
        """Called before the caller gets a step's result, new or replayed."""


def graph_task() -> str | None:
    """The id of the LangGraph task around the caller, if a resumed graph would skip it once it has ended."""
    module = sys.modules.get("langchain_core.runnables.config")
    settings = ((module and module.var_child_runnable_config.get()) or {}).get("configurable", {})
    saver = settings.get("__pregel_checkpointer")
    # Without a durable checkpointer a graph starts over, like any other code, and its tasks get new ids.
    if saver is None or type(saver).__module__ == "langgraph.checkpoint.memory":
        return None
    return settings.get("checkpoint_ns", "").rpartition(":")[2] or None


class Attempt:
    """The state that all threads and tasks of this process share for one attempt.

    Its sets and dicts change only by single operations, so a signal handler may read them.
    """

    def __init__(self, url: str) -> None:
        address = _URL.fullmatch(url)
        if not address or int(address[2]) > 65535:
            raise NotInRun(f"AGENTRUN_URL must look like http://127.0.0.1:PORT, not {url!r}")
        host, port = address[1], int(address[2])
        self.blocking = RuntimeLink(self, BlockingTransport(host, port))
        self.asyncio = RuntimeLink(self, AsyncioTransport(host, port))
        self.events = EventQueue(self.blocking.transport)
        self.in_flight: set[Operation] = set()
        self.effects: dict[str, Operation] = {}
        self.replay_cache = ReplayCache()
        self.failure_tracker = FailureTracker(lambda: call_site() != (None, None))
        self.order = CompletionOrder()
        self.wait_lines: dict[tuple[str | None, str | None], WaitLine] = {}
        self.message_positions = MessagePositions()
        # Whether the run has a `spec.linger`, once the runtime has been asked.
        self.lingers: bool | None = None
        # The id of the `agentrun step` try that started this process.
        self.parent_step = os.environ.get("AGENTRUN_STEP") or None
        self.accepts_caller_fields = self.accepts_shown = True
        # True in the process that called `run`, whose exit ends the attempt. Others may die on their own.
        self.is_main = False
        # True inside a test's own process, where a failed assertion must reach the test.
        self.is_in_test = False
        self.is_first = os.environ.get("AGENTRUN_ATTEMPT") == "1"
        # For each key and input hash, the captures of the function that has the result. For each former key,
        # the key that has taken it over.
        self.result_owners: dict[tuple[str, int], Snapshot] = {}
        self.key_successors: dict[str, str] = {}
        self.collisions = CollisionDetector()
        # The attributes whose change a replay could not repeat, so that each is warned about once.
        self.warned_attributes: set[str] = set()
        # For each plain step's key, a hash of its latest input and how many calls in a row have had that.
        self.repeats: dict[str, tuple[int, int]] = {}
        # What the functions that were given to `call` have captured, by the variable's name.
        self.captured: dict[str, Capture] = {}
        # The failures that were replayed with a substitute class, by step key. Each has its id, and a
        # function that stops the attempt if the agent does not retry the step.
        self.required_retries: dict[str, tuple[str, Callable[[], NoReturn]]] = {}
        self.after_effect: Callable[[], None] | None = None
        # Why the runtime has stopped the attempt, and why this process begins no more steps.
        self.stopped: str | None = None
        self.closing: str | None = None
        self.completed = False
        # Whether the process has received SIGTERM.
        self.terminated = False
        self.observers: set[Observer] = set()
        self.step_listeners: set[StepListener] = set()

    def on_progress(self) -> None:
        for observer in self.observers.copy():
            observer.on_progress()

    def abandon(self, why: str) -> None:
        """Makes every later call raise `Stop`. It is for a process that outlives its runtime."""
        self.stopped = self.stopped or why
        self.blocking.transport.abandoned = self.asyncio.transport.abandoned = why

    def close(self) -> None:
        self.blocking.transport.close()
        self.asyncio.transport.close()


class RuntimeLink:
    """Calls the runtime for an attempt, through the blocking or the asyncio transport."""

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

    async def describe_run(self) -> Any:
        run = await self.call(request("GET", "/v1/run?state=false"))
        self.attempt.lingers = bool(run.get("lingerSeconds"))
        return run

    async def lingers(self) -> bool:
        if self.attempt.lingers is None:
            await self.describe_run()
        return bool(self.attempt.lingers)

    async def call_best_effort(self, request: bytes) -> Any:
        """Makes one short try at a call and ignores errors, for a caller that is being interrupted."""
        try:
            sending = self.transport.send_once(request, _BEST_EFFORT_TIMEOUT)
            return (await (sending if self.transport.blocks else uncancelled(sending))).json()
        except Exception:
            return {}

    async def heartbeat(self) -> Any:
        return await self.call(request("POST", "/v1/heartbeat"))

    async def flush_events(self) -> None:
        await self.attempt.events.flush(self.transport)

    async def wait_with_heartbeats(
        self, deadline: float, pause: Callable[[float], Awaitable[bool | None]] | None = None
    ) -> bool:
        """Waits until `deadline` on the monotonic clock, while showing the runtime that the agent is alive.

        `pause` takes the place of sleeping between heartbeats. If it returns True, the wait ends early and
        returns True too.
        """
        while time.monotonic() < deadline:
            if await (pause or self.transport.sleep)(_HEARTBEAT_INTERVAL):
                return True
            await self.heartbeat()
        return False

    def note_stop(self, why: str | None) -> None:
        self.attempt.stopped = self.attempt.stopped or why or "this attempt is over"

    async def stop(self, why: str | None, *, can_record: bool = True) -> NoReturn:
        self.note_stop(why)
        if can_record:
            await self.let_tasks_finish()
        else:
            self.attempt.in_flight.clear()
        raise Stop(why or self.attempt.stopped)

    async def stop_if_closing(self, own: Operation | None = None) -> None:
        """While the agent winds down, only a running effect may begin something."""
        if self.attempt.closing and not any(it.is_effect for it in enclosing_operations() if it is not own):
            await self.stop(self.attempt.closing)

    async def let_tasks_finish(self) -> None:
        """Holds a Stop back until the steps and waits of other tasks have ended.

        A propagating Stop cancels sibling tasks and closes the clients that they use, which would leave their
        effects in doubt. Threads cannot be cancelled, and are waited for at exit.
        """
        for operation in enclosing_operations():
            operation.stopping = True
        if self.transport.blocks:
            # A step may be waiting for a thread that has no context, so such a thread waits for no step.
            own_loop_thread = loop_thread.get()
        else:
            own_loop_thread = threading.get_ident()
            # Tasks that were started together with this one have yet to make their calls.
            await self.transport.sleep(_POLL_INTERVAL)
        await self.wait_for(
            lambda operation: (
                operation.in_task and operation.thread == own_loop_thread and not operation.stopping
            )
        )

    def can_wait_for(self, operation: Operation) -> bool:
        """False if waiting would deadlock: the operation encloses the caller, or needs its thread."""
        shares_thread = operation.thread == threading.get_ident() and (
            self.transport.blocks or not operation.in_task
        )
        return not shares_thread and operation not in enclosing_operations()

    async def wait_for(self, is_relevant: Callable[[Operation], bool]) -> None:
        deadline = time.monotonic() + _STOP_GRACE_SECONDS
        while time.monotonic() < deadline and any(
            is_relevant(operation) and self.can_wait_for(operation)
            for operation in self.attempt.in_flight.copy()
        ):
            await self.transport.sleep(_POLL_INTERVAL)


_attempts: dict[str, Attempt] = {}
_pid = os.getpid()


def current() -> Attempt:
    url = os.environ.get("AGENTRUN_URL")
    if not url:
        raise NotInRun(
            "this call works only inside a run, and AGENTRUN_URL is not set. "
            "Start one with: agentrun local -- python agent.py. In a test, use the fixture agent_test"
        )
    attempt = _attempts.get(url) or _attempts.setdefault(url, Attempt(url))
    flow_tracker.watch_starts(attempt.failure_tracker.flows)
    return attempt


@contextlib.contextmanager
def attempt_in_test() -> Iterator[Attempt]:
    """The current attempt, which is forgotten afterwards, as a later one may get the same port."""
    url, attempt = os.environ["AGENTRUN_URL"], current()
    attempt.is_in_test = True
    try:
        yield attempt
    finally:
        attempt.abandon("this attempt is over")
        _attempts.pop(url, attempt).close()


def _describe_call_site() -> str | None:
    """Names the step or node around the caller.

    None in a forked child, whose exit does not end the attempt.
    """
    if os.getpid() != _pid or all(attempt.completed for attempt in _attempts.values()):
        return None
    operation = _enclosing.get()
    return f"the step {operation.key!r}" if operation else graph_task() and "a node of the graph"


def _after_fork() -> None:
    """Drops the connections, the events and the operations in flight that a forked child has inherited."""
    for attempt in _attempts.values():
        attempt.close()
        attempt.events = EventQueue(attempt.blocking.transport)
        for operation in attempt.in_flight:
            operation.watch.close()
    _attempts.clear()
    _enclosing.set(None)


def _at_exit() -> None:
    for attempt in list(_attempts.values()):
        if attempt.stopped:
            # Python has joined all other threads by now, so this waits for the steps of daemon threads.
            run_blocking(attempt.blocking.wait_for(lambda operation: not operation.in_task))
        # Nothing waits for a thread that an exit handler starts.
        attempt.events.sends_at_once = True
        run_blocking(attempt.blocking.flush_events())
        attempt.close()
    exits.exit_if_thread_stopped()


atexit.register(_at_exit)
if os.environ.get("AGENTRUN_URL"):
    exit_guards.install(_describe_call_site)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
