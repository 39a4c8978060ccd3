"""One call of a step, from `begin` to its result."""

from __future__ import annotations

import contextlib
import inspect
import re
import sys
import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from . import _attributes, _captured, _changes, _classes, _exit, _failures, _marks
from ._attempt import Link, Work, enclosing, place
from ._captured import Snapshot
from ._classify import classify
from ._decode import decode, round_trip
from ._errors import (
    NotApplied,
    Permanent,
    RateLimited,
    Refused,
    Stale,
    Stop,
    Unavailable,
    UnstorableValue,
    describe,
)
from ._http import post, request
from ._json import in_order
from ._order import Turn
from ._transport import Carried

_LOOK_AGAIN = 0.005
# So many calls in a row with one key and input are unlikely to be meant as a cache.
_LIKE_POLLING = 20


@dataclass
class Step:
    key: str
    input: bytes
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # What the function is annotated to return.
    hint: Any
    # The further fields of `begin`.
    options: dict[str, Any] = field(default_factory=dict)
    probe: Callable[..., Any] | None = None
    # What the function holds that is in neither the key nor the input.
    holds: Snapshot = field(default_factory=dict)
    # Whether it was declared in a way that takes `ignore`.
    can_ignore: bool = True
    # The key without the function's captured data, under which an earlier client has recorded it.
    former_key: str | None = None
    # The fields of `begin` that say what came before an effect.
    background: dict[str, Any] = field(default_factory=dict)
    # Whether its function has returned, so that its result may be in the journal.
    has_result: bool = False
    # The arguments that `input` was made from.
    given: dict[str, Any] = field(default_factory=dict)
    # A method's instance, if it is no input, and whether this process has made the same call before.
    instance: object = None
    is_repeat: bool = False

    @property
    def owner(self) -> str:
        return f"the result of the step {self.key!r}"


async def perform(link: Link, step: Step) -> Any:
    if "effect" not in step.options and any(outer.probing for outer in enclosing()):
        # A recorded "not found" would answer every later probe too, and have the effect repeated.
        return (await _execute(link, step, Work(link, step.key), probing=False))[1]
    attempt = link.attempt
    step.background, went_on = attempt.causes.before_step(step.key, is_effect="effect" in step.options)
    if attempt.retries_due:
        attempt.retries_due.pop(step.key, None)
        _failures.insist_on_retries(attempt, step.background.get("answers", ()))
    # Of the functions that shared a key, the first to be called has recorded its result there.
    if step.former_key and attempt.heirs.setdefault(step.former_key, step.key) != step.key:
        step.former_key = None
    claim = (step.key, hash(step.input)) if step.holds else None
    step.is_repeat = claim in attempt.owners
    first = attempt.owners.setdefault(claim, step.holds) if claim else step.holds
    if first is not step.holds and (name := _captured.first_difference(first, step.holds)):
        raise _clash(step, name)
    turn = attempt.order.enter(step.key, place(), attempt.causes.flows.current())
    if "effect" in step.options:
        step.background = {**step.background, "outruns": attempt.order.rivals(turn)}
    try:
        result = await _replay_or_run(link, step, turn)
    except BaseException as error:
        if claim and attempt.owners.get(claim) is step.holds:
            del attempt.owners[claim]
        # A result may be recorded though its task is cancelled. If the failures before it were then
        # dropped, a resumed retry loop would get that result at its first try.
        if step.has_result or ("effect" in step.options and not isinstance(error, NotApplied | Stale | Stop)):
            went_on()
        raise
    finally:
        attempt.order.leave(turn, blocks=link.transport.blocks)
    went_on()
    _mention_repeats(link, step)
    return result


def _mention_repeats(link: Link, step: Step) -> None:
    """A caller that polls a plain step, or changes what its function holds, expects it to run again."""
    if "effect" in step.options or "maxAge" in step.options:
        return
    repeats, given = link.attempt.repeats, hash(step.input)
    before, count = repeats.get(step.key, (given, 0))
    repeats[step.key] = given, (count := count + 1 if before == given else 1)
    if count == (2 if step.holds else _LIKE_POLLING):
        print(
            f"agentrun: the step {step.key!r} was called again with the same input, and gave its first "
            "result. To run it again, pass what has changed as an argument, or make it an observation",
            file=sys.stderr,
        )


def _clash(step: Step, name: str) -> Permanent:
    """`name` is what two functions with one key and input differ in."""
    differs = {"self": "their instance", "code": "their code"}.get(name, f"the captured variable {name!r}")
    way_out = f', or if they may share it, give the step ignore=["{name.rpartition(".")[2]}"]'
    return Permanent(
        f"two functions that differ in {differs} have the key {step.key!r} and the same input, and would "
        "share one result. Tell them apart in the key or by an argument"
        + (way_out if step.can_ignore and name != "code" else "")
    )


async def _replay_or_run(link: Link, step: Step, turn: Turn) -> Any:
    attempt = link.attempt
    is_ordinary = not (step.options or attempt.closing or attempt.stopped)
    if is_ordinary and (recorded := attempt.ahead.take(step.key, step.input)):
        return await _replayed(link, step, recorded)
    work = Work(link, step.key, is_effect="effect" in step.options, turn=turn)
    effects = attempt.effects
    try:
        # A second `begin` would take an effect that is under way for one whose outcome is unknown.
        while work.is_effect and (first := effects.setdefault(step.key, work)) is not work:
            if not link.can_wait_for(first):
                raise RuntimeError(f"the effect {step.key!r} was called again from inside itself")
            await link.transport.sleep(_LOOK_AGAIN)
        with work:
            return await _until_settled(link, step, work, turn)
    except Refused as refusal:
        raise Refused(f"the step {step.key!r} was refused: {refusal}", refusal.code) from None
    finally:
        if not work.replayed:
            attempt.ahead.drop()
        if effects.get(step.key) is work:
            del effects[step.key]


async def _replayed(link: Link, step: Step, recorded: Any, *, has_run: bool = False) -> Any:
    attempt, note = link.attempt, recorded.get("note")
    if step.holds and (name := attempt.marks.difference(note, step.holds)):
        raise _clash(step, name)
    await attempt.order.hold(link, note)
    result = _repeat_changes(link, step, recorded["result"], has_run=has_run)
    return decode(result, step.hint, step.owner, "result")


def _repeat_changes(link: Link, step: Step, recorded: Any, *, has_run: bool = False) -> Any:
    """Returns the bare result. A step that has run, and lost to another run of itself, has made them."""
    recorded, of_instance = _attributes.unwrap(recorded)
    result = _changes.repeat(recorded, None if has_run else step.given, step.input, step.key)
    if of_instance and step.instance is not None and not (has_run or step.is_repeat):
        _attributes.repeat(of_instance, step.instance, step.key, link.attempt.warned_of)
    return result


async def _until_settled(link: Link, step: Step, work: Work, turn: Turn) -> Any:
    declined: dict[str, str] = {}
    work.arguments = _changes.Arguments(step.given)
    while True:
        begun, declined = await _begin(link, step, work, declined), {}
        if begun["action"] == "run" and step.former_key and not link.attempt.is_first:
            begun = await _under_former_key(link, step, begun)
        action = begun["action"]
        if action == "failed":
            work.replayed = True
            await _failures.replay(
                link,
                work,
                begun,
                lambda **more: _begin_request(step, work, more),
                lambda changes: _repeat_changes(link, step, changes),
            )
            work.replayed, declined = False, {"cannotReplay": begun["id"]}
            continue
        if action == "replay":
            work.replayed = True
            if not step.options:
                await link.attempt.ahead.refill(lambda: _recorded_after(link, step.key))
            return await _replayed(link, step, begun, has_run=work.has_run)
        link.attempt.ahead.drop()
        if action == "stop":
            await link.stop(begun.get("message"))
        if action == "stale":
            keys = begun["keys"]
            raise Stale(f"the effect {step.key!r} was not begun; observe {', '.join(keys)} again", keys)
        if action not in ("run", "reconcile"):
            raise Refused(f"the runtime answered {action!r}, which this client does not know")

        token, probing = begun["token"], action == "reconcile"
        work.id, work.idempotency_key, work.probing = begun.get("id"), begun["idempotencyKey"], probing
        work.watch.start(begun.get("watchPort"), token)
        work.collect_usage()
        try:
            link.attempt.going_on()
            link.attempt.order.runs(turn)
            work.has_run = True
            encoded, result = await _execute(link, step, work, probing)
            step.has_result = True
            # It was unfinished when an earlier attempt went on to an effect, and must not end sooner now.
            if "outrunBy" in begun:
                await link.attempt.order.hold(link, {"outrunBy": begun["outrunBy"]})
        except GeneratorExit:
            raise
        except BaseException as error:
            if probing:
                await _probe_failed(link, work, token, error)
                continue
            if (await _fail(link, work, token, error)).get("action") == "stop" and isinstance(
                error, Exception
            ):
                await link.stop(None)
            # It may come from a thread that could not wait.
            if isinstance(error, Stop):
                await link.let_tasks_finish()
            raise
        # If another run of the step completed first, its result is the one that counts.
        if await _complete(link, step, work, token, encoded):
            link.attempt.causes.made_progress = True
            return result


async def _under_former_key(link: Link, step: Step, begun: Any) -> Any:
    """Takes over what is recorded under the step's former key, if anything is."""
    fields = {"key": step.former_key, **step.options, "peek": "id" in begun or None}
    recorded = await link.call(post("/v1/steps/begin", fields, input=step.input))
    if recorded["action"] != "replay":
        return begun
    result = in_order(recorded["result"]).encode()
    await link.call(post("/v1/steps/complete", {"token": begun["token"]}, result=result))
    return recorded


async def _recorded_after(link: Link, key: str) -> Any:
    try:
        return await link.call(request("GET", f"/v1/steps?after={quote(key, safe='')}"))
    except Refused as refusal:
        # An older runtime has no pages.
        if refusal.code == "notFound":
            return {"items": []}
        raise


def _refuse_to_pass(link: Link, step: Step, error: BaseException) -> None:
    """Raises another error in place of one that must not leave a step as it is."""
    if isinstance(error, SystemExit) and _exit.is_success(error) and not link.attempt.completed:
        code = None if error.code is None else 0
        raise _exit.EarlyExit(f"the step {step.key!r}", code).with_traceback(error.__traceback__) from None
    # LangGraph hands out answers by position. Once a replayed step left out its `interrupt()`, the
    # node's next one would get that answer instead of its own.
    if (type(error).__module__, type(error).__name__) == ("langgraph.errors", "GraphInterrupt"):
        raise Permanent(
            f"interrupt() was called inside the step {step.key!r}. Call it from the node itself"
        ) from None


def _is_interruption(error: BaseException) -> bool:
    """A cancellation, Ctrl-C or an exit, which must not be kept waiting."""
    return not isinstance(error, Exception | Stop | GeneratorExit)


def _begin_request(step: Step, work: Work, more: dict[str, str]) -> bytes:
    caller = _failures.caller_of(work) | step.background if work.attempt.knows_callers else {}
    fields = {"key": step.key, **step.options, **caller, **more}
    return post("/v1/steps/begin", fields, input=step.input)


async def _begin(link: Link, step: Step, work: Work, more: dict[str, str]) -> Any:
    # An effect that is being waited for may need its inner steps.
    if link.attempt.closing and not any(outer.is_effect for outer in enclosing() if outer is not work):
        await link.stop(link.attempt.closing)
    asking = _begin_request(step, work, more)
    try:
        return await link.call(asking)
    except Refused as refusal:
        # An older runtime replays no failures, and has no use for these fields.
        if not (
            link.attempt.knows_callers
            and re.search("unknown field `(within|task|watch|outruns)`", str(refusal))
        ):
            raise
        link.attempt.knows_callers = False
        return await _begin(link, step, work, more)
    except BaseException as error:
        # An intent may be recorded, though the effect has certainly not been tried.
        if _is_interruption(error):
            begun = await link.last_word(asking)
            if begun.get("action") == "run":
                work.id = begun.get("id")
                await _fail(link, work, begun["token"], error, tried=False)
        raise


async def _execute(link: Link, step: Step, work: Work, probing: bool) -> tuple[bytes, Any]:
    function = step.probe if probing and step.probe else step.function
    work.arguments.start()
    work.attributes = None if step.instance is None else _attributes.Attributes(step.instance)
    try:
        value = await _call(link, step, function, work, probing)
    except BaseException as error:
        _refuse_to_pass(link, step, error)
        raise
    if probing and (value is None or value is False) and not _promises(step.hint, value):
        raise ValueError(f"the probe returned {value}; it must return the result or raise NotApplied")
    local_to = f"{_classes.module_of(function)}:{getattr(function, '__qualname__', '')}"
    encoded, result = round_trip(value, step.hint, step.owner, "result", local_to)
    return work.with_changes(encoded, local_to), result


async def _call(link: Link, step: Step, function: Callable[..., Any], work: Work, probing: bool) -> Any:
    if probing and not link.transport.blocks and not is_async(function):
        import asyncio

        value = await asyncio.to_thread(function, *step.args, **step.kwargs)
    else:
        try:
            value = function(*step.args, **step.kwargs)
        except StopIteration as error:
            raise Carried(error) from None
    if type(value) not in (str, dict, list) and inspect.isawaitable(value):
        if not link.transport.blocks:
            value = await work.arguments.watch(work.attributes.watch(value) if work.attributes else value)
        elif probing:
            value = _await_elsewhere(value)
        else:
            if inspect.iscoroutine(value):
                value.close()
            raise UnstorableValue(f"{step.owner} is awaitable; use async def, or agentrun_client.aio.call")
    return value


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _promises(hint: Any, value: object) -> bool:
    """Whether the effect is annotated to return this. If not, the probe most likely meant "not found"."""
    return hint is type(value) or (value is False and bool in typing.get_args(hint))


def _await_elsewhere(awaitable: Awaitable[Any]) -> Any:
    """On a thread of its own, since the caller's may be running an event loop already."""
    import asyncio
    import contextvars
    from concurrent.futures import ThreadPoolExecutor

    async def wait() -> Any:
        return await awaitable

    context = contextvars.copy_context()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: context.run(asyncio.run, wait())).result()


async def _deliver(link: Link, asking: bytes) -> Any:
    try:
        return await link.call(asking)
    except BaseException as error:
        if _is_interruption(error):
            await link.last_word(asking)
        raise


async def _report(link: Link, path: str, fields: dict[str, Any], work: Work, **encoded: bytes) -> Any:
    usage = work.take_usage()
    try:
        return await _deliver(link, post(path, {**fields, "usage": usage}, **encoded))
    except Refused:
        # One counter too many must not cost the step its outcome.
        if usage:
            await _deliver(link, post(path, fields, **encoded))
        raise


async def _complete(link: Link, step: Step, work: Work, token: str, result: bytes) -> bool:
    order, note = link.attempt.order, None
    # An older runtime gives no id, and takes no note.
    if work.id:
        note = order.end(work.turn) if work.turn else None
        if step.holds and (mark := link.attempt.marks.make(step.holds)):
            note = {**(note or {}), _marks.FIELD: mark}
    try:
        reply = await _report(link, "/v1/steps/complete", {"token": token, "note": note}, work, result=result)
        await order.keep_place(link, note)
    except BaseException as error:
        # The result may be recorded, but this is what the caller got.
        if work.id and (_is_interruption(error) or isinstance(error, Refused)):
            with contextlib.suppress(Refused):
                await _fail(link, work, token, error)
        raise
    return bool(reply["recorded"])


async def _fail(
    link: Link, work: Work, token: str, error: BaseException, *, tried: bool = True, raised: bool = True
) -> Any:
    """`raised` is whether the error goes on to the step's caller."""
    fields: dict[str, Any] = {"token": token, "message": describe(error)}
    if work.is_effect and isinstance(error, NotApplied) and not error._claimed:
        error._claimed, tried = True, False
    if work.is_effect and not tried:
        fields["outcome"] = "notApplied"
    more, encoded = _failures.record(work, error) if raised else ({}, {})
    fields.update(more)
    if _is_interruption(error):
        return await link.last_word(post("/v1/steps/fail", {**fields, "usage": work.take_usage()}, **encoded))
    return await _report(link, "/v1/steps/fail", fields, work, **encoded)


async def _probe_failed(link: Link, work: Work, token: str, error: BaseException) -> None:
    """Returns if the effect may be begun again."""
    answered = isinstance(error, NotApplied) and not error._claimed
    if not answered and (
        not isinstance(error, Exception) or isinstance(classify(error), RateLimited | Unavailable)
    ):
        # The next attempt can ask again, so there is no need for a person.
        if work.id and not isinstance(error, Stop | _exit.Terminated):
            await _fail(link, work, token, error)
        elif usage := work.take_usage():
            await link.last_word(post("/v1/values", {"usage": usage}))
        raise error
    reply = await _fail(link, work, token, error, raised=False)
    if not answered:
        print(f"agentrun: the probe of {work.key!r} could not tell: {describe(error)}", file=sys.stderr)
    if reply.get("action") == "stop":
        await link.stop(reply.get("message"))
