"""The calls other than steps, for either transport. `_sync` and `aio` give them their public form."""

# A timeout here is how long a person may take, which no asyncio.timeout could express.

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, SupportsFloat

from . import _failures
from ._attempt import Link, Work, enclosing, place
from ._causes import ids_in
from ._classify import classify
from ._decode import decode, readable_state
from ._encode import OUTPUTS, SUBJECT, encode
from ._errors import Error, Refused, describe
from ._fields import Duration, amounts, check_key, duration
from ._http import post, request


@dataclass(frozen=True)
class Answer:
    """A person's answer to an approval. It is true if they approved."""

    approved: bool
    by: str | None
    comment: str | None
    value: Any

    def __bool__(self) -> bool:
        return self.approved


@dataclass(frozen=True)
class Info:
    """The run, as this attempt finds it."""

    run_id: str
    attempt: int
    input: Any
    # The number and the name of the last checkpoint.
    checkpoint: int | None
    checkpoint_step: str | None
    # How the last attempt ended, such as "ContextOverflow". None in the first.
    resume_reason: str | None
    paused_seconds: float
    # What is left, under the protocol's names.
    budget: Mapping[str, Any]
    draining: bool


async def info(link: Link) -> Info:
    run = await link.call(request("GET", "/v1/run?state=false"))
    last, resume = run["checkpoint"] or {}, run["resume"] or {}
    return Info(
        run_id=run["runId"],
        attempt=run["attempt"],
        input=run["input"],
        checkpoint=last.get("number"),
        checkpoint_step=last.get("step"),
        resume_reason=resume.get("reason"),
        paused_seconds=resume.get("pausedSeconds", 0),
        budget=run["budget"],
        draining=run["draining"],
    )


async def state(link: Link, default: Any) -> Any:
    last = (await link.call(request("GET", "/v1/run")))["checkpoint"]
    marks = link.attempt.marks
    marks.latest = last["number"] if last else 0
    marks.resumed_from = marks.latest if marks.resumed_from is None else marks.resumed_from
    if last is None:
        return default
    link.attempt.order.main_repeats_itself = False
    hint = Any if default is None else type(default)
    return decode(last["state"], hint, f"the checkpoint {last['step']!r}", "state")


def encode_state(step: str, state: object) -> list[bytes]:
    return readable_state(state, f"the checkpoint {check_key(step)!r}")


async def checkpoint(link: Link, step: str, state: object) -> int:
    encoded = encode_state(step, state)
    in_step = any(enclosing())
    with Work(link, step):
        reply = await link.call(post("/v1/checkpoints", {"step": step}, state=encoded))
        # A step that is under way may finish.
        if reply.get("action") == "stop" and not in_step:
            await link.stop(None)
    link.attempt.marks.latest = int(reply["number"])
    return int(reply["number"])


def _wait_request(key: str, kind: str, fields: dict[str, Any], **shown: object) -> bytes:
    owner = f"the {kind} {check_key(key)!r}"
    encoded = {
        name: encode(value, SUBJECT, owner, name) for name, value in shown.items() if value is not None
    }
    return post("/v1/waits", {"key": key, "kind": kind, **fields}, **encoded)


async def _wait(link: Link, requests: dict[str, bytes]) -> dict[str, Any]:
    """Makes every request before it stops for any."""
    replies = {}
    if requests and link.attempt.causes.flows.in_main():
        link.attempt.order.enter(next(iter(requests)), place(), link.attempt.causes.flows.main)
    with Work(link, ", ".join(requests)):
        for key, asking in requests.items():
            try:
                replies[key] = await link.call(asking)
            except Refused as refusal:
                raise Refused(f"the wait {key!r} was refused: {refusal}", refusal.code) from None
        for reply in replies.values():
            if reply["action"] == "stop":
                link.attempt.going_on()
                await link.stop(reply.get("message"))
    return replies


async def approvals(
    link: Link, subjects: Mapping[str, object], details: object, timeout: Duration | None, sensitive: bool
) -> dict[str, Answer]:
    fields = {"timeout": duration("timeout", timeout), "sensitive": sensitive or None}
    requests = {
        key: _wait_request(key, "approval", fields, subject=subject, details=details)
        for key, subject in subjects.items()
    }
    return {
        key: Answer(reply["approved"], reply["by"], reply["comment"], reply["value"])
        for key, reply in (await _wait(link, requests)).items()
    }


async def signal(link: Link, key: str, hint: object, timeout: Duration | None) -> Any:
    replies = await _wait(
        link, {key: _wait_request(key, "signal", {"timeout": duration("timeout", timeout)})}
    )
    return decode(replies[key]["value"], hint, f"the signal {key!r}", "value", tagged=False)


async def sleep(link: Link, key: str, length: Duration) -> None:
    await _wait(link, {key: _wait_request(key, "sleep", {"duration": duration("duration", length)})})


async def usage(link: Link, given: Mapping[str, SupportsFloat]) -> None:
    checked = amounts(given)
    if checked and not any(work.add_usage(checked) for work in enclosing()):
        # No Stop for a spent budget: the caller may be a thread that works for a step under way.
        with Work(link, "usage"):
            await link.call(post("/v1/values", {"usage": checked}))


async def heartbeat(link: Link) -> bool:
    return bool((await link.call(request("POST", "/v1/heartbeat")))["draining"])


async def complete(link: Link, outputs: object) -> None:
    encoded = {} if outputs is None else {"outputs": encode(outputs, OUTPUTS, "the run's outputs", "outputs")}
    _failures.insist_on_retries(link.attempt)
    await link.call(post("/v1/complete", {}, **encoded))
    link.attempt.completed = True


async def report(link: Link, error: BaseException) -> None:
    for observer in link.attempt.observers.copy():
        observer.failing(error)
    _failures.insist_on_retries(link.attempt, ids_in(error, implied=True))
    failure = classify(error)
    fields = {"class": failure.failure_class, "message": describe(failure), **link.attempt.causes.name(error)}
    try:
        await link.call(
            post("/v1/fail", {**fields, "retryAfter": duration("retry_after", failure.retry_after)})
        )
    except (Refused, ValueError):
        if failure.retry_after is None:
            raise
        # A delay that cannot be read must not cost the failure its class.
        await link.call(post("/v1/fail", fields))


async def fail(link: Link, error: BaseException) -> NoReturn:
    if not isinstance(error, BaseException):
        raise TypeError('fail takes an exception, such as Permanent("why")')
    await report(link, error)
    await link.stop(f"this attempt has failed: {describe(error)}")


def idempotency_key() -> str:
    """The key to give the provider from inside an effect or its probe. It is the same in every attempt."""
    keyed = [work for work in enclosing() if work.idempotency_key]
    if not keyed:
        raise Error(
            "idempotency_key() works only inside an effect, a probe or a step, on its own thread or task"
        )
    # A step inside an effect must send the key that the effect's probe will look for.
    return str(next((work for work in keyed if work.is_effect), keyed[0]).idempotency_key)
