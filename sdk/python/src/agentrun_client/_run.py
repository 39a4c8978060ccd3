"""The agent's entry point: from its input to its outputs, a failure class or a stop."""

from __future__ import annotations

import contextlib
import inspect
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NoReturn

from . import _calls, _captured, _classes, _exit, _flows
from ._attempt import Attempt, Link, current, loop_thread
from ._decode import decode
from ._errors import Error, NotInRun, Stop, Transient, describe, leaves
from ._transport import finish


def run(main: Callable[[Any], object] | Callable[[], object]) -> None:
    """Calls `main`, with the run's input if it takes one, and completes the run with what it returns.

    `main` may be async. If it raises, the attempt fails with the error's class and the process exits.
    """
    try:
        attempt = current()
    except NotInRun as error:
        raise SystemExit(f"agentrun: {error}") from None
    pid, attempt.is_main = os.getpid(), True
    attempt.causes.flows.note_main()
    if code := getattr(main, "__code__", None):
        _captured.entry_points.add(code)
    with _sigterm(attempt) as terminated:
        try:
            outputs = main(*_arguments(main, attempt.blocking))
            if inspect.isawaitable(outputs):
                outputs = _in_new_loop(outputs, attempt)
            finish(_wind_down(attempt.blocking))
            if terminated.is_set():
                raise _exit.Terminated(_exit.TERMINATED)
            if not attempt.completed:
                finish(_calls.complete(attempt.blocking, outputs))
        except BaseException as error:
            # The end of a forked child is not the attempt's.
            if os.getpid() != pid:
                raise
            _end(attempt, error, terminated)
        finally:
            attempt.closing = None


def _arguments(main: Callable[..., object], link: Link) -> tuple[Any, ...]:
    parameters = _classes.signature(main).parameters.values()
    first = next((it for it in parameters if it.kind not in (it.KEYWORD_ONLY, it.VAR_KEYWORD)), None)
    if first is None:
        return ()
    given = finish(_calls.info(link)).input
    hint = _classes.hints(main).get(first.name, Any)
    if given is None and first.default is not first.empty:
        return ()
    if given is None and isinstance(hint, type) and _classes.family(hint) in ("dataclass", "model"):
        given = {}
    return (decode(given, hint, "the run's input", "input", tagged=False),)


def _in_new_loop(main: Awaitable[object], attempt: Attempt) -> object:
    import asyncio

    async def supervise() -> object:
        loop_thread.set(threading.get_ident())
        attempt.causes.flows.note_main()
        _flows.watch_starts(attempt.causes.flows)
        try:
            outputs = await main
        except (Exception, Stop):
            await _wind_down(attempt.asyncio)
            raise
        await _wind_down(attempt.asyncio)
        return outputs

    return asyncio.run(supervise())


async def _wind_down(link: Link) -> None:
    """Lets effects in other threads and tasks end, and after a stop other steps too, but none begin."""
    attempt = link.attempt
    stopped = attempt.stopped is not None
    attempt.closing = attempt.closing or "the agent is ending"
    await link.wait_for(lambda work: stopped or work.is_effect)


def _end(attempt: Attempt, error: BaseException, terminated: threading.Event) -> NoReturn:
    _exit.quieten()
    if terminated.is_set():
        _leave(_exit.TERMINATED)
    if isinstance(error, _exit.EarlyExit):
        early, error = error, Transient(error.message)
        error.__cause__ = early
    if isinstance(error, SystemExit | KeyboardInterrupt):
        raise error
    finish(_wind_down(attempt.blocking))
    if _exit.is_stop(error):
        _leave(_exit.STOPPED)
    sys.excepthook(type(error), error, error.__traceback__)
    if any(isinstance(leaf, Stop) for leaf in leaves(error)):
        _leave(_exit.STOPPED)
    _mention_replayed_failures(attempt, error)
    try:
        finish(_calls.report(attempt.blocking, error))
    except Stop:
        _leave(_exit.STOPPED)
    except Error as trouble:
        print(f"agentrun: the failure could not be reported: {describe(trouble)}", file=sys.stderr)
    _leave(1)


def _mention_replayed_failures(attempt: Attempt, error: BaseException) -> None:
    """Without this, nothing would show why a step that failed is not tried again."""
    causes = attempt.causes
    replayed = [it.key for it in causes.failures if it.replayed]
    if replayed and not (causes.made_progress or any(causes.name(error).values())):
        print(
            f"agentrun: the failure of {replayed[-1]!r} was replayed, since an earlier attempt went past it. "
            "A step is tried again if its error ends the attempt, as in `raise ... from error`",
            file=sys.stderr,
        )


def _leave(code: int) -> NoReturn:
    _exit.code_is_set()
    raise SystemExit(code)


def _keep_from_children(handler: Callable[..., None]) -> None:
    """Gives a forked child the default for SIGTERM, on which `multiprocessing` relies to end it.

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
def _sigterm(attempt: Attempt) -> Iterator[threading.Event]:
    """On SIGTERM no step begins, and the agent exits as soon as no effect is under way.

    Without a handler, a container's first process would ignore the signal. The agent's own is kept.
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
        if not any(work.is_effect for work in attempt.under_way.copy()) and raised.acquire(blocking=False):
            attempt.after_effect = None
            raise _exit.Terminated(_exit.TERMINATED)

    _keep_from_children(handle)
    signal.signal(signal.SIGTERM, handle)
    try:
        yield terminated
    finally:
        attempt.after_effect = None
        if signal.getsignal(signal.SIGTERM) is handle:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
