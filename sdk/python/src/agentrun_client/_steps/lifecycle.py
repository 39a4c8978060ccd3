"""Takes one call of a step from `begin` to its result."""

from __future__ import annotations

import sys
from typing import Any

from agentrun_client._attempt.completion_order import StepCall
from agentrun_client._attempt.state import Operation, RuntimeLink, call_site, enclosing_operations
from agentrun_client._base.errors import (
    NotApplied,
    Refused,
    Stale,
    Stop,
)
from agentrun_client._inputs import argument_changes, captures

from . import failure_records, replay_order
from .execution import execute
from .recorded_results import (
    adopt_former_key,
    collision_error,
    fetch_page_after,
    replay_changes,
    replay_result,
)
from .reports import begin, begin_request, report_failure, report_probe_failure, report_result
from .step import Step

_POLL_INTERVAL = 0.005
# This many calls in a row with one key and input look like polling, and cause a warning.
_POLLING_THRESHOLD = 20


async def perform(link: RuntimeLink, step: Step) -> Any:
    """Replays the step's recorded outcome, or runs it and records that."""
    if "effect" not in step.options and any(outer.probing for outer in enclosing_operations()):
        # A step inside a probe is not recorded. A replayed "not found" would have the effect repeated.
        return (await execute(link, step, Operation(link, step.key), probing=False))[1]
    attempt = link.attempt
    step.history, note_progress = attempt.failure_tracker.before_step(
        step.key, is_effect="effect" in step.options
    )
    if attempt.required_retries:
        attempt.required_retries.pop(step.key, None)
        failure_records.require_retries(attempt, step.history.get("answers", ()))
    # Of the functions that shared a former key, the first to be called has recorded its result there.
    if step.former_key and attempt.key_successors.setdefault(step.former_key, step.key) != step.key:
        step.former_key = None
    claim = (step.key, hash(step.input)) if step.captured or step.receiver is not None else None
    step.is_repeat = claim in attempt.result_owners
    first = attempt.result_owners.setdefault(claim, step.captured) if claim else step.captured
    if first is not step.captured and (name := captures.first_difference(first, step.captured)):
        raise collision_error(step, name)
    step_call = attempt.order.enter(step.key, call_site(), attempt.failure_tracker.flows.current())
    if "effect" in step.options:
        step.history = {**step.history, "outruns": attempt.order.outrun_steps(step_call)}
    try:
        result = await _replay_or_run(link, step, step_call)
    except BaseException as error:
        if claim and attempt.result_owners.get(claim) is step.captured:
            del attempt.result_owners[claim]
        # A result may be recorded though its task is cancelled. If the failures before it were then
        # dropped, a resumed retry loop would get that result at its first try.
        if step.has_result or ("effect" in step.options and not isinstance(error, NotApplied | Stale | Stop)):
            note_progress()
        raise
    finally:
        attempt.order.leave(step_call, blocks=link.transport.blocks)
    note_progress()
    for listener in attempt.step_listeners.copy():
        listener.on_step_return(step.key)
    _warn_about_repeats(link, step)
    return result


def _warn_about_repeats(link: RuntimeLink, step: Step) -> None:
    """Warns when a plain step is replayed to a caller that seems to expect it to run again."""
    if "effect" in step.options or "maxAge" in step.options:
        return
    repeats, given = link.attempt.repeats, hash(step.input)
    before, count = repeats.get(step.key, (given, 0))
    repeats[step.key] = given, (count := count + 1 if before == given else 1)
    if count == (2 if step.captured else _POLLING_THRESHOLD):
        print(
            f"agentrun: the step {step.key!r} was called again with the same input, and gave its first "
            "result. To run it again, pass what has changed as an argument, or make it an observation",
            file=sys.stderr,
        )


async def _replay_or_run(link: RuntimeLink, step: Step, step_call: StepCall) -> Any:
    attempt = link.attempt
    is_ordinary = not (step.options or attempt.closing or attempt.stopped)
    if is_ordinary and (recorded := attempt.replay_cache.take(step.key, step.input)):
        return await replay_result(link, step, recorded)
    operation = Operation(link, step.key, is_effect="effect" in step.options, step_call=step_call)
    operation.input, operation.is_observation = step.input, "maxAge" in step.options
    operation.is_sensitive = "sensitive" in step.options
    effects = attempt.effects
    try:
        # A second `begin` would take a running effect for one whose outcome is unknown, so it waits.
        while operation.is_effect and (first := effects.setdefault(step.key, operation)) is not operation:
            if not link.can_wait_for(first):
                raise RuntimeError(f"the effect {step.key!r} was called again from inside itself")
            await link.transport.sleep(_POLL_INTERVAL)
        with operation:
            return await _until_settled(link, step, operation, step_call)
    except Refused as refusal:
        raise Refused(f"the step {step.key!r} was refused: {refusal}", refusal.code) from None
    finally:
        if not operation.replayed:
            attempt.replay_cache.invalidate()
        if effects.get(step.key) is operation:
            del effects[step.key]


async def _until_settled(link: RuntimeLink, step: Step, operation: Operation, step_call: StepCall) -> Any:
    """Calls `begin` and does what the runtime answers, until the step has an outcome."""
    declined: dict[str, str] = {}
    operation.arguments = argument_changes.ArgumentSnapshot(step.given)
    while True:
        begun, declined = await begin(link, step, operation, declined), {}
        if begun["action"] == "run" and step.former_key and not link.attempt.is_first:
            begun = await adopt_former_key(link, step, begun)
        action = begun["action"]
        if action == "failed":
            operation.replayed = True
            await failure_records.replay(
                link,
                operation,
                begun,
                lambda **more: begin_request(step, operation, more),
                lambda changes: replay_changes(link, step, changes),
            )
            operation.replayed, declined = False, {"cannotReplay": begun["id"]}
            continue
        if action == "replay":
            operation.replayed = True
            if not step.options:
                await link.attempt.replay_cache.refill(lambda: fetch_page_after(link, step.key))
            return await replay_result(link, step, begun, has_run=operation.has_run)
        link.attempt.replay_cache.invalidate()
        if action == "stop":
            await link.stop(begun.get("message"))
        if action == "stale":
            keys = begun["keys"]
            raise Stale(f"the effect {step.key!r} was not begun; observe {', '.join(keys)} again", keys)
        if action not in ("run", "reconcile"):
            raise Refused(f"the runtime answered {action!r}, which this client does not know")

        token, probing = begun["token"], action == "reconcile"
        operation.id, operation.idempotency_key, operation.probing = (
            begun.get("id"),
            begun["idempotencyKey"],
            probing,
        )
        operation.watch.start(begun.get("watchPort"), token)
        operation.collect_usage()
        try:
            link.attempt.on_progress()
            link.attempt.order.runs(step_call)
            operation.has_run = True
            encoded, result = await execute(link, step, operation, probing)
            step.has_result = True
            for listener in link.attempt.step_listeners.copy():
                listener.on_step_result(operation)
            # The step was unfinished when an earlier attempt went on to an effect, so it waits for that.
            if "outrunBy" in begun:
                await replay_order.delay_replay(link, {"outrunBy": begun["outrunBy"]})
        except GeneratorExit:
            raise
        except BaseException as error:
            if probing:
                await report_probe_failure(link, operation, token, error)
                continue
            if (await report_failure(link, operation, token, error)).get("action") == "stop" and isinstance(
                error, Exception
            ):
                await link.stop(None)
            # The Stop may come from a thread, which could not wait for the event loop's tasks.
            if isinstance(error, Stop):
                await link.let_tasks_finish()
            raise
        # If another run of the step completed first, its result is the one that counts.
        if await report_result(link, step, operation, token, encoded):
            link.attempt.failure_tracker.made_progress = True
            return result
