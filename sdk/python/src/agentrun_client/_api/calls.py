"""The calls other than steps, for either transport. `blocking` and `aio` give them their public form."""

# A `timeout` in this module is how long a person may take, which no asyncio.timeout could express.

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, SupportsFloat

from agentrun_client._attempt.failure_tracker import failure_ids_in
from agentrun_client._attempt.state import Operation, RuntimeLink, current, enclosing_operations
from agentrun_client._base.compact_json import dumps
from agentrun_client._base.errors import Error, Refused, describe
from agentrun_client._base.validation import Duration, amounts, check_key, duration
from agentrun_client._codec.decoder import decode, encode_checked_state
from agentrun_client._codec.encoder import EVENT, OUTPUTS, encode
from agentrun_client._failures.classification import classify
from agentrun_client._http.messages import post, request
from agentrun_client._steps import failure_records

from .waits import Wait, wait_for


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
class Parent:
    """The run that has spawned this one, the key that it gave, and how many runs are above this one."""

    run_id: str
    key: str
    depth: int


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
    # The remaining budget, under the protocol's field names.
    budget: Mapping[str, Any]
    draining: bool

    # It is no field, since those are a stored format and may be part of a recorded step's input.
    @property
    def parent(self) -> Parent | None:
        """None unless the run is a child."""
        return vars(self).get("_parent")


async def info(link: RuntimeLink) -> Info:
    run = await link.describe_run()
    last, resume = run["checkpoint"] or {}, run["resume"] or {}
    found = Info(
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
    if parent := run.get("parent"):
        vars(found)["_parent"] = Parent(parent["runId"], parent["key"], parent["depth"])
    return found


async def state(link: RuntimeLink, default: Any) -> Any:
    last = (await link.call(request("GET", "/v1/run")))["checkpoint"]
    collisions = link.attempt.collisions
    collisions.latest = last["number"] if last else 0
    collisions.resumed_from = (
        collisions.latest if collisions.resumed_from is None else collisions.resumed_from
    )
    if last is None:
        return default
    link.attempt.order.main_repeats_itself = False
    hint = Any if default is None else type(default)
    with link.attempt.message_positions.resuming():
        return decode(last["state"], hint, f"the checkpoint {last['step']!r}", "state")


def encode_state(step: str, state: object) -> list[bytes]:
    return encode_checked_state(state, f"the checkpoint {check_key(step)!r}")


def encode_checkpoint(step: str, state: object) -> list[bytes]:
    """Encodes a state that this attempt is about to save, which must hold its place in each conversation."""
    with current().message_positions.saving(check_key(step)):
        return encode_state(step, state)


async def checkpoint(link: RuntimeLink, step: str, state: object) -> int:
    encoded = encode_checkpoint(step, state)
    in_step = any(enclosing_operations())
    with Operation(link, step):
        reply = await link.call(post("/v1/checkpoints", {"step": step}, state=encoded))
        # A checkpoint inside a step raises no Stop, so that the step can finish.
        if reply.get("action") == "stop" and not in_step:
            await link.stop(None)
    link.attempt.collisions.latest = int(reply["number"])
    return int(reply["number"])


async def approvals(
    link: RuntimeLink,
    subjects: Mapping[str, object],
    details: object,
    timeout: Duration | None,
    sensitive: bool,
    *,
    only_register: bool = False,
    in_turn: bool = True,
) -> dict[str, Answer]:
    fields = {"timeout": duration("timeout", timeout), "sensitive": sensitive or None}
    waits = [Wait(key, "approval", fields, subject=it, details=details) for key, it in subjects.items()]
    replies = await wait_for(link, waits, only_register=only_register, in_turn=in_turn)
    return {
        wait.name: Answer(reply["approved"], reply["by"], reply["comment"], reply["value"])
        for wait, reply in zip(waits, replies, strict=True)
    }


async def signal(
    link: RuntimeLink,
    key: str,
    hint: object,
    timeout: Duration | None,
    *,
    only_register: bool = False,
    in_turn: bool = True,
) -> Any:
    wait = Wait(key, "signal", {"timeout": duration("timeout", timeout)})
    [reply] = await wait_for(link, [wait], only_register=only_register, in_turn=in_turn)
    return decode(reply["value"], hint, f"the signal {key!r}", "value", tagged=False)


async def sleep(link: RuntimeLink, key: str, length: Duration) -> None:
    await wait_for(link, [Wait(key, "sleep", {"duration": duration("duration", length)})])


async def usage(link: RuntimeLink, given: Mapping[str, SupportsFloat]) -> None:
    checked = amounts(given)
    if checked and not any(operation.add_usage(checked) for operation in enclosing_operations()):
        # A spent budget raises no Stop here: the caller may be a helper thread of a running step.
        with Operation(link, "usage"):
            await link.call(post("/v1/values", {"usage": checked}))


async def publish(link: RuntimeLink, kind: str, data: object, sensitive: bool) -> None:
    encoded = encode(data, EVENT, f"the event {check_key(kind)!r}", "data")
    event = b'{"type":%s,"data":%s}' % (dumps(kind).encode(), encoded)
    await link.attempt.events.add(link.transport, event, bool(sensitive))


async def heartbeat(link: RuntimeLink) -> bool:
    return bool((await link.heartbeat())["draining"])


async def complete(link: RuntimeLink, outputs: object) -> None:
    encoded = {} if outputs is None else {"outputs": encode(outputs, OUTPUTS, "the run's outputs", "outputs")}
    failure_records.require_retries(link.attempt)
    await link.flush_events()
    await link.call(post("/v1/complete", {}, **encoded))
    link.attempt.completed = True


async def report(link: RuntimeLink, error: BaseException) -> None:
    for observer in link.attempt.observers.copy():
        observer.on_failure(error)
    failure_records.require_retries(link.attempt, failure_ids_in(error, implied=True))
    failure = classify(error)
    fields = {
        "class": failure.failure_class,
        "message": describe(failure),
        **link.attempt.failure_tracker.fail_fields(error),
    }
    await link.flush_events()
    try:
        await link.call(
            post("/v1/fail", {**fields, "retryAfter": duration("retry_after", failure.retry_after)})
        )
    except (Refused, ValueError):
        if failure.retry_after is None:
            raise
        # The runtime or the client refused `retry_after`, so the failure's class is reported without it.
        await link.call(post("/v1/fail", fields))


async def fail(link: RuntimeLink, error: BaseException) -> NoReturn:
    if not isinstance(error, BaseException):
        raise TypeError('fail takes an exception, such as Permanent("why")')
    await report(link, error)
    await link.stop(f"this attempt has failed: {describe(error)}")


def idempotency_key() -> str:
    """The key to give the provider from inside an effect or its probe. It is the same in every attempt."""
    keyed = [operation for operation in enclosing_operations() if operation.idempotency_key]
    if not keyed:
        raise Error(
            "idempotency_key() works only inside an effect, a probe or a step, on its own thread or task"
        )
    # A step inside an effect must send the key that the effect's probe will look for.
    return str(next((operation for operation in keyed if operation.is_effect), keyed[0]).idempotency_key)
