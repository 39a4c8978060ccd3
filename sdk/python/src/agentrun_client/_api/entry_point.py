"""The agent's entry point: passes its input, and reports its outputs, its failure or a stop."""

from __future__ import annotations

import contextlib
import inspect
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NoReturn

from agentrun_client._attempt import flow_tracker
from agentrun_client._attempt.state import Attempt, RuntimeLink, current, loop_thread
from agentrun_client._base import exits
from agentrun_client._base.errors import Error, NotInRun, Stop, Transient, describe, is_stop, leaves
from agentrun_client._codec import classes
from agentrun_client._codec.decoder import decode
from agentrun_client._http.transport import run_blocking
from agentrun_client._inputs import captures

from . import calls


def run(main: Callable[[Any], object] | Callable[[], object]) -> None:
    """Calls `main`, with the run's input if it takes one, and completes the run with what it returns.

    `main` may be async. If it raises, the attempt fails with the error's class and the process exits.
    """
    try:
        attempt = current()
    except NotInRun as error:
        raise SystemExit(f"agentrun: {error}") from None
    pid, attempt.is_main = os.getpid(), True
    attempt.failure_tracker.flows.note_main()
    if code := getattr(main, "__code__", None):
        captures.entry_points.add(code)
    with _handling_sigterm(attempt) as terminated:
        try:
            outputs = main(*_arguments(main, attempt.blocking))
            if inspect.isawaitable(outputs):
                outputs = _in_new_loop(outputs, attempt)
            run_blocking(_wind_down(attempt.blocking))
            if terminated.is_set():
                raise exits.Terminated(exits.TERMINATED)
            if not attempt.completed:
                run_blocking(calls.complete(attempt.blocking, outputs))
        except BaseException as error:
            # An error in a forked child does not end the attempt.
            if os.getpid() != pid:
                raise
            _end_attempt(attempt, error, terminated)
        finally:
            attempt.closing = None


def _arguments(main: Callable[..., object], link: RuntimeLink) -> tuple[Any, ...]:
    parameters = classes.signature(main).parameters.values()
    first = next((it for it in parameters if it.kind not in (it.KEYWORD_ONLY, it.VAR_KEYWORD)), None)
    if first is None:
        return ()
    given = run_blocking(calls.info(link)).input
    hint = classes.hints(main).get(first.name, Any)
    if given is None and first.default is not first.empty:
        return ()
    if given is None and isinstance(hint, type) and classes.class_tag(hint) in ("dataclass", "model"):
        given = {}
    return (decode(given, hint, "the run's input", "input", tagged=False),)


def _in_new_loop(main: Awaitable[object], attempt: Attempt) -> object:
    import asyncio

    async def supervise() -> object:
        loop_thread.set(threading.get_ident())
        attempt.failure_tracker.flows.note_main()
        flow_tracker.watch_starts(attempt.failure_tracker.flows)
        try:
            outputs = await main
        except (Exception, Stop):
            await _wind_down(attempt.asyncio)
            raise
        await _wind_down(attempt.asyncio)
        return outputs

    return asyncio.run(supervise())


async def _wind_down(link: RuntimeLink) -> None:
    """Refuses new steps and waits for effects in other threads and tasks.

    After a stop it waits for all steps, but for no wait, which may linger.
    """
    attempt = link.attempt
    stopped = attempt.stopped is not None
    attempt.closing = attempt.closing or "the agent is ending"
    await link.wait_for(lambda operation: (stopped and not operation.is_wait) or operation.is_effect)


def _end_attempt(attempt: Attempt, error: BaseException, terminated: threading.Event) -> NoReturn:
    exits.install_stop_hooks(is_stop)
    if terminated.is_set():
        _exit_with(exits.TERMINATED)
    if isinstance(error, exits.EarlyExit):
        early, error = error, Transient(error.message)
        error.__cause__ = early
    if isinstance(error, SystemExit | KeyboardInterrupt):
        raise error
    run_blocking(_wind_down(attempt.blocking))
    if is_stop(error):
        _exit_with(exits.STOPPED)
    sys.excepthook(type(error), error, error.__traceback__)
    if any(isinstance(leaf, Stop) for leaf in leaves(error)):
        _exit_with(exits.STOPPED)
    _explain_replayed_failures(attempt, error)
    try:
        run_blocking(calls.report(attempt.blocking, error))
    except Stop:
        _exit_with(exits.STOPPED)
    except Error as report_error:
        print(f"agentrun: the failure could not be reported: {describe(report_error)}", file=sys.stderr)
    _exit_with(1)


def _explain_replayed_failures(attempt: Attempt, error: BaseException) -> None:
    """Prints why a failed step was not tried again, when the attempt has done nothing but replay."""
    tracker = attempt.failure_tracker
    replayed = [it.key for it in tracker.failures if it.replayed]
    if replayed and not (tracker.made_progress or any(tracker.fail_fields(error).values())):
        print(
            f"agentrun: the failure of {replayed[-1]!r} was replayed, since an earlier attempt went past it. "
            "A step is tried again if its error ends the attempt, as in `raise ... from error`",
            file=sys.stderr,
        )


def _exit_with(code: int) -> NoReturn:
    exits.keep_exit_code()
    raise SystemExit(code)


def _reset_sigterm_in_children(handler: Callable[..., None]) -> None:
    """Restores SIGTERM's default action in a forked child, since `multiprocessing` relies on it to end one.

    A handler runs only between Python's instructions, so a child that waits or computes in C would live
    on. And Python drops a signal that arrives during the fork, so it is blocked until the default is back.
    """
    forking = threading.local()

    def before() -> None:
        is_ours = signal.getsignal(signal.SIGTERM) is handler
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]) if is_ours else None

    def after(*, in_child: bool) -> None:
        if (mask := getattr(forking, "mask", None)) is not None:
            if in_child:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=before,
            after_in_parent=lambda: after(in_child=False),
            after_in_child=lambda: after(in_child=True),
        )


@contextlib.contextmanager
def _handling_sigterm(attempt: Attempt) -> Iterator[threading.Event]:
    """Handles SIGTERM: no further step begins, and the agent exits as soon as no effect is in flight.

    Without a handler, a container's first process would ignore the signal. A handler that the agent has
    installed is left in place.
    """
    terminated, raised = threading.Event(), threading.Lock()
    main_thread, pid = threading.main_thread(), os.getpid()
    if threading.current_thread() is not main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield terminated
        return

    def again() -> None:
        if attempt.after_effect:
            signal.pthread_kill(main_thread.ident or 0, signal.SIGTERM)

    def handle(*_: object) -> None:
        if os.getpid() != pid:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)
        attempt.closing, attempt.terminated = "the agent was told to terminate", True
        attempt.after_effect = again
        if not terminated.is_set():
            terminated.set()
        if not any(operation.is_effect for operation in attempt.in_flight.copy()) and raised.acquire(
            blocking=False
        ):
            attempt.after_effect = None
            raise exits.Terminated(exits.TERMINATED)

    _reset_sigterm_in_children(handle)
    signal.signal(signal.SIGTERM, handle)
    try:
        yield terminated
    finally:
        attempt.after_effect = None
        if signal.getsignal(signal.SIGTERM) is handle:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
