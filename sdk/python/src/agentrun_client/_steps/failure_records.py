"""Records a step's failure in the journal, and replays it in a later attempt."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Collection
from typing import Any, NoReturn

from agentrun_client._attempt.completion_order import TIMEOUT_MARGIN
from agentrun_client._attempt.state import Attempt, Operation, RuntimeLink, graph_task
from agentrun_client._base import exits
from agentrun_client._base.compact_json import dumps
from agentrun_client._base.errors import StepFailed, Stop
from agentrun_client._failures import stored_errors
from agentrun_client._http.transport import Carried, run_blocking

from . import replay_order


def caller_of(operation: Operation) -> dict[str, object]:
    """The fields of `begin` that say what a step is called from."""
    outer = operation.parent
    while outer and not outer.id:
        outer = outer.parent
    within = outer.id if outer else operation.attempt.parent_step
    return {"within": within, "task": graph_task(), "watch": not operation.attempt.is_main or None}


def _is_cancellation(error: BaseException) -> bool:
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and isinstance(error, asyncio.CancelledError)


def record(operation: Operation, error: BaseException) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The optional fields of `/v1/steps/fail`, plain and encoded. An older runtime takes none."""
    attempt = operation.attempt
    if operation.id is None:
        return {}, {}
    if isinstance(error, Stop | exits.Terminated):
        return {"interrupted": True}, {}
    error = error.error if isinstance(error, Carried) else error
    inner = attempt.failure_tracker.inner_ids(error, operation.failures_before)
    attempt.failure_tracker.note_failure(
        error, [operation.id], operation.key, operation.failures_before, replayed=False
    )
    stored: bytes | None
    if cancelled := _is_cancellation(error):
        stored = dumps({"cancelledWithin": attempt.order.longest_timeout(operation.began)}).encode()
    elif stored := stored_errors.store(error):
        note = operation.step_call and attempt.order.end(operation.step_call)
        more = dumps({"inner": inner[:64], **({"note": note} if note else {})}).encode()
        stored = b'{"python":%s,%s' % (stored, more[1:])
    if stored and operation.has_run and (changes := operation.with_changes(b"null")) != b"null":
        stored = b'{"changes":%s,%s' % (changes, stored[1:])
        stored = stored if len(stored) <= stored_errors.MAX_BYTES else None
    code = error.code if isinstance(error, SystemExit) else None
    fields = {
        "interrupted": bool(attempt.closing or (cancelled and attempt.stopped)) or None,
        "exitCode": code % 256 if isinstance(code, int) else None,
    }
    return fields, {"error": stored or b"{}"}


async def replay(
    link: RuntimeLink,
    operation: Operation,
    failed: Any,
    begin_with: Callable[..., bytes],
    replay_changes: Callable[[Any], object],
) -> None:
    """Raises the recorded failure that `begin` has returned. Returns if it cannot be reproduced."""

    async def escalate(through: RuntimeLink) -> NoReturn:
        await through.stop((await through.call(begin_with(diverged=failed["id"]))).get("message"))

    def diverge(why: str) -> NoReturn:
        print(f"agentrun: {why}", file=sys.stderr)
        run_blocking(escalate(link.attempt.blocking))

    stored = failed["error"] if isinstance(failed["error"], dict) else {}
    error: BaseException | None = None
    if "python" in stored:
        try:
            error = _rebuild(operation, failed, diverge)
        except stored_errors.NotRebuilt as why:
            print(f"agentrun: the failure of {operation.key!r} cannot be rebuilt: {why}", file=sys.stderr)
            # The agent may count this failure among its tries, so skipping it could change the branch.
            is_renamed = stored_errors.class_was_removed(stored["python"])
            if (is_renamed or failed.get("retried")) and not failed["upheld"]:
                await escalate(link)
    elif "cancelledWithin" in stored and not link.transport.blocks:
        error = await _await_cancellation(link, operation, stored["cancelledWithin"] + TIMEOUT_MARGIN)
    elif "killedWithin" in stored and not link.attempt.is_main:
        await link.wait_with_heartbeats(time.monotonic() + stored["killedWithin"] + TIMEOUT_MARGIN)
    if error is None and not failed["upheld"]:
        return
    error = StepFailed(failed["message"]) if error is None else error
    await replay_order.delay_replay(link, stored.get("note"))
    replay_changes(stored.get("changes"))
    ids = [failed["id"], *stored.get("inner", ())]
    link.attempt.failure_tracker.note_failure(
        error, ids, operation.key, operation.failures_before, replayed=True
    )
    raise Carried(error) if isinstance(error, StopIteration) else error


def _rebuild(operation: Operation, failed: Any, diverge: Callable[[str], NoReturn]) -> BaseException:
    """Rebuilds a stored error. A class that only the step imports gets a substitute, if the agent retries."""
    stored = failed["error"]["python"]
    has_substitute_class = failed.get("retried") and not (
        stored_errors.class_is_defined(stored) or stored_errors.class_was_removed(stored)
    )
    error = stored_errors.rebuild(
        stored,
        lambda part: diverge(f"{part} was not stored with the failure of {operation.key!r}"),
        exact=not has_substitute_class,
    )
    if has_substitute_class and not failed["upheld"]:
        why = f"{operation.key!r} is no longer tried again. Import {stored['error'][0]} outside the step"
        operation.attempt.required_retries[operation.key] = failed["id"], lambda: diverge(why)
    return error


def require_retries(attempt: Attempt, among: Collection[str] | None = None) -> None:
    """Stops the attempt if the agent has not retried a step whose failure had a substitute class."""
    for failure_id, diverge in attempt.required_retries.copy().values():
        if among is None or failure_id in among:
            diverge()


async def _await_cancellation(
    link: RuntimeLink, operation: Operation, timeout: float
) -> BaseException | None:
    """Waits for a step that was cancelled before to be cancelled again. Returns None if it is not."""
    import asyncio

    # The step has nothing to record, so no Stop need wait for it.
    operation.stopping = True
    try:
        await link.wait_with_heartbeats(time.monotonic() + timeout)
    except asyncio.CancelledError as cancellation:
        return cancellation
    operation.stopping = False
    return None
