"""The calls that tell the runtime about a step: `begin`, `complete` and `fail`."""

from __future__ import annotations

import contextlib
import re
import sys
import threading
from typing import Any

from agentrun_client._attempt.state import Operation, RuntimeLink, enclosing_operations
from agentrun_client._base import exits
from agentrun_client._base.compact_json import dumps
from agentrun_client._base.errors import (
    NotApplied,
    RateLimited,
    Refused,
    Stop,
    Unavailable,
    describe,
)
from agentrun_client._failures.classification import classify
from agentrun_client._http.messages import post
from agentrun_client._inputs import key_collisions
from agentrun_client._inputs.shown import HIDDEN

from . import failure_records, replay_order
from .step import Step


def begin_request(step: Step, operation: Operation, more: dict[str, str]) -> bytes:
    caller = (
        failure_records.caller_of(operation) | step.history if operation.attempt.accepts_caller_fields else {}
    )
    fields = {"key": step.key, **step.options, **caller, **more}
    shown = _shown(step, operation)
    return post("/v1/steps/begin", fields, input=step.input, **({"shown": shown} if shown else {}))


def _shown(step: Step, operation: Operation) -> bytes | None:
    if operation.is_sensitive or not operation.attempt.accepts_shown:
        return None
    # A sensitive step may pass its input on to the steps inside it.
    around = list(enclosing_operations())
    if operation.parent is None and threading.current_thread() is not threading.main_thread():
        # A pool's thread does not know which step has handed it the work, so it may be any.
        around = list(operation.attempt.in_flight.copy())
    return dumps(HIDDEN).encode() if any(it.is_sensitive for it in around) else step.shown


async def begin(link: RuntimeLink, step: Step, operation: Operation, more: dict[str, str]) -> Any:
    await link.stop_if_closing(operation)
    message, may_have_shown = begin_request(step, operation, more), link.attempt.accepts_shown
    try:
        return await link.call(message)
    except Refused as refusal:
        # An older runtime records no input, and refuses `shown`.
        if may_have_shown and "unknown field `shown`" in str(refusal):
            link.attempt.accepts_shown = False
            return await begin(link, step, operation, more)
        # An older runtime refuses the fields about the caller, so `begin` is sent again without them.
        if not (
            link.attempt.accepts_caller_fields
            and re.search("unknown field `(within|task|watch|outruns)`", str(refusal))
        ):
            raise
        link.attempt.accepts_caller_fields = False
        return await begin(link, step, operation, more)
    except BaseException as error:
        # The runtime may have recorded the intent, so it is told that the effect was not tried.
        if _is_interruption(error):
            begun = await link.call_best_effort(message)
            if begun.get("action") == "run":
                operation.id = begun.get("id")
                await report_failure(link, operation, begun["token"], error, tried=False)
        raise


async def report_result(
    link: RuntimeLink, step: Step, operation: Operation, token: str, result: bytes
) -> bool:
    """Reports a step's result. Returns False if another run of the step has completed first."""
    order, note = link.attempt.order, None
    # An older runtime gives no id, and takes no note.
    if operation.id:
        note = order.end(operation.step_call) if operation.step_call else None
        if step.captured and (mark := link.attempt.collisions.fingerprint(step.captured)):
            note = {**(note or {}), key_collisions.FIELD: mark}
    try:
        reply = await _report(
            link, "/v1/steps/complete", {"token": token, "note": note}, operation, result=result
        )
        await replay_order.delay_new_result(link, note)
    except BaseException as error:
        # The result may be recorded, but the caller gets this error, so the error is recorded too.
        if operation.id and (_is_interruption(error) or isinstance(error, Refused)):
            with contextlib.suppress(Refused):
                await report_failure(link, operation, token, error)
        raise
    return bool(reply["recorded"])


async def report_failure(
    link: RuntimeLink,
    operation: Operation,
    token: str,
    error: BaseException,
    *,
    tried: bool = True,
    raised: bool = True,
) -> Any:
    """Reports a step's failure. `raised` is whether the error goes on to the step's caller."""
    fields: dict[str, Any] = {"token": token, "message": describe(error)}
    if operation.is_effect and isinstance(error, NotApplied) and not error._claimed:
        error._claimed, tried = True, False
    if operation.is_effect and not tried:
        fields["outcome"] = "notApplied"
    more, encoded = failure_records.record(operation, error) if raised else ({}, {})
    fields.update(more)
    if _is_interruption(error):
        return await link.call_best_effort(
            post("/v1/steps/fail", {**fields, "usage": operation.take_usage()}, **encoded)
        )
    return await _report(link, "/v1/steps/fail", fields, operation, **encoded)


async def report_probe_failure(
    link: RuntimeLink, operation: Operation, token: str, error: BaseException
) -> None:
    """Reports a probe's error. Returns only if the effect may be begun again."""
    answered = isinstance(error, NotApplied) and not error._claimed
    if not answered and (
        not isinstance(error, Exception) or isinstance(classify(error), RateLimited | Unavailable)
    ):
        # The next attempt can probe again, so there is no need for a person.
        if operation.id and not isinstance(error, Stop | exits.Terminated):
            await report_failure(link, operation, token, error)
        elif usage := operation.take_usage():
            await link.call_best_effort(post("/v1/values", {"usage": usage}))
        raise error
    reply = await report_failure(link, operation, token, error, raised=False)
    if not answered:
        print(f"agentrun: the probe of {operation.key!r} could not tell: {describe(error)}", file=sys.stderr)
    if reply.get("action") == "stop":
        await link.stop(reply.get("message"))


async def _report(
    link: RuntimeLink, path: str, fields: dict[str, Any], operation: Operation, **encoded: bytes
) -> Any:
    usage = operation.take_usage()
    try:
        return await _deliver(link, post(path, {**fields, "usage": usage}, **encoded))
    except Refused:
        # The runtime may have refused only the usage, so the outcome is sent again without it.
        if usage:
            await _deliver(link, post(path, fields, **encoded))
        raise


async def _deliver(link: RuntimeLink, message: bytes) -> Any:
    try:
        return await link.call(message)
    except BaseException as error:
        if _is_interruption(error):
            await link.call_best_effort(message)
        raise


def _is_interruption(error: BaseException) -> bool:
    """Whether the error is a cancellation, Ctrl-C or an exit, whose propagation must not be delayed."""
    return not isinstance(error, Exception | Stop | GeneratorExit)
