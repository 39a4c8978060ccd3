"""A step's failure on its way into the journal, and out of it in a later attempt."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Collection
from typing import Any, NoReturn

from . import _exit, _stored_errors
from ._attempt import Attempt, Link, Work, graph_task
from ._errors import StepFailed, Stop
from ._http import request
from ._json import in_order
from ._order import HEARTBEAT_EVERY, LEEWAY
from ._transport import Carried, finish


def caller_of(work: Work) -> dict[str, object]:
    """The fields of `begin` that say what a step is called from."""
    outer = work.parent
    while outer and not outer.id:
        outer = outer.parent
    within = outer.id if outer else work.attempt.parent_step
    return {"within": within, "task": graph_task(), "watch": not work.attempt.is_main or None}


def _is_cancellation(error: BaseException) -> bool:
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and isinstance(error, asyncio.CancelledError)


def record(work: Work, error: BaseException) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The further fields of `/v1/steps/fail`, plain and encoded. An older runtime takes none."""
    attempt = work.attempt
    if work.id is None:
        return {}, {}
    if isinstance(error, Stop | _exit.Terminated):
        return {"interrupted": True}, {}
    error = error.error if isinstance(error, Carried) else error
    inner = attempt.causes.inner_ids(error, work.failures_before)
    attempt.causes.note_failure(error, [work.id], work.key, work.failures_before, replayed=False)
    stored: bytes | None
    if cancelled := _is_cancellation(error):
        stored = in_order({"cancelledWithin": attempt.order.longest_timeout(work.began)}).encode()
    elif stored := _stored_errors.store(error):
        note = work.turn and attempt.order.end(work.turn)
        more = in_order({"inner": inner[:64], **({"note": note} if note else {})}).encode()
        stored = b'{"python":%s,%s' % (stored, more[1:])
    if stored and work.has_run and (changes := work.with_changes(b"null")) != b"null":
        stored = b'{"changes":%s,%s' % (changes, stored[1:])
        stored = stored if len(stored) <= _stored_errors.LARGEST else None
    code = error.code if isinstance(error, SystemExit) else None
    fields = {
        "interrupted": bool(attempt.closing or (cancelled and attempt.stopped)) or None,
        "exitCode": code % 256 if isinstance(code, int) else None,
    }
    return fields, {"error": stored or b"{}"}


async def replay(
    link: Link,
    work: Work,
    failed: Any,
    begin_with: Callable[..., bytes],
    repeat_changes: Callable[[Any], object],
) -> None:
    """Raises the failure that `begin` has answered with. Returns if it cannot be made again."""

    async def escalate(through: Link) -> NoReturn:
        await through.stop((await through.call(begin_with(diverged=failed["id"]))).get("message"))

    def diverge(why: str) -> NoReturn:
        print(f"agentrun: {why}", file=sys.stderr)
        finish(escalate(link.attempt.blocking))

    stored = failed["error"] if isinstance(failed["error"], dict) else {}
    error: BaseException | None = None
    if "python" in stored:
        try:
            error = _rebuild(work, failed, diverge)
        except _stored_errors.NotRebuilt as why:
            print(f"agentrun: the failure of {work.key!r} cannot be rebuilt: {why}", file=sys.stderr)
            # The agent may count it among its tries, so it is not skipped.
            is_renamed = _stored_errors.class_was_removed(stored["python"])
            if (is_renamed or failed.get("retried")) and not failed["upheld"]:
                await escalate(link)
    elif "cancelledWithin" in stored and not link.transport.blocks:
        error = await _cancellation(link, work, stored["cancelledWithin"] + LEEWAY)
    elif "killedWithin" in stored and not link.attempt.is_main:
        await _linger(link, stored["killedWithin"] + LEEWAY)
    if error is None and not failed["upheld"]:
        return
    error = StepFailed(failed["message"]) if error is None else error
    await link.attempt.order.hold(link, stored.get("note"))
    repeat_changes(stored.get("changes"))
    ids = [failed["id"], *stored.get("inner", ())]
    link.attempt.causes.note_failure(error, ids, work.key, work.failures_before, replayed=True)
    raise Carried(error) if isinstance(error, StopIteration) else error


def _rebuild(work: Work, failed: Any, diverge: Callable[[str], NoReturn]) -> BaseException:
    """A class that only the step itself imports is made up, as long as the agent just tries again."""
    stored = failed["error"]["python"]
    is_made_up = failed.get("retried") and not (
        _stored_errors.class_is_defined(stored) or _stored_errors.class_was_removed(stored)
    )
    error = _stored_errors.rebuild(
        stored,
        lambda part: diverge(f"{part} was not stored with the failure of {work.key!r}"),
        exact=not is_made_up,
    )
    if is_made_up and not failed["upheld"]:
        why = f"{work.key!r} is no longer tried again. Import {stored['error'][0]} outside the step"
        work.attempt.retries_due[work.key] = failed["id"], lambda: diverge(why)
    return error


def insist_on_retries(attempt: Attempt, among: Collection[str] | None = None) -> None:
    """Stops an agent that goes on from a made-up class in another way than from the real one."""
    for failure_id, diverge in attempt.retries_due.copy().values():
        if among is None or failure_id in among:
            diverge()


async def _linger(link: Link, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        await link.transport.sleep(HEARTBEAT_EVERY)
        await link.call(request("POST", "/v1/heartbeat"))


async def _cancellation(link: Link, work: Work, patience: float) -> BaseException | None:
    """A step that a timeout or a rival cancelled does not end until that has happened again."""
    import asyncio

    # It has nothing to record, so no Stop need wait for it.
    work.stopping = True
    try:
        await _linger(link, patience)
    except asyncio.CancelledError as cancellation:
        return cancellation
    work.stopping = False
    return None
