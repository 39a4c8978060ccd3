"""Fetches the recorded results of steps, and replays them."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote

from agentrun_client._attempt.state import RuntimeLink
from agentrun_client._base.compact_json import dumps
from agentrun_client._base.errors import (
    Permanent,
    Refused,
)
from agentrun_client._codec.decoder import decode
from agentrun_client._http.messages import post, request
from agentrun_client._inputs import argument_changes, attribute_changes

from . import replay_order
from .step import Step


async def replay_result(link: RuntimeLink, step: Step, recorded: Any, *, has_run: bool = False) -> Any:
    """Returns a recorded result, at the step's place in the recorded order."""
    attempt, note = link.attempt, recorded.get("note")
    if step.captured and (name := attempt.collisions.difference(note, step.captured)):
        raise collision_error(step, name)
    await replay_order.delay_replay(link, note)
    result = replay_changes(link, step, recorded["result"], has_run=has_run)
    return decode(result, step.hint, step.owner, "result")


def replay_changes(link: RuntimeLink, step: Step, recorded: Any, *, has_run: bool = False) -> Any:
    """Applies a record's changes to the arguments and the instance, and returns the bare result.

    A step that `has_run`, and lost to another run of itself, has made its changes already.
    """
    if type(recorded) is not dict:
        return recorded
    recorded, of_instance = attribute_changes.unwrap(recorded)
    result = argument_changes.replay(recorded, None if has_run else step.given, step.input, step.key)
    if of_instance and step.receiver is not None and not (has_run or step.is_repeat):
        attribute_changes.replay(of_instance, step.receiver, step.key, link.attempt.warned_attributes)
    return result


def collision_error(step: Step, name: str) -> Permanent:
    """The error for two functions that have one key and input, and differ in the capture `name`."""
    differs = {"self": "their instance", "code": "their code"}.get(name, f"the captured variable {name!r}")
    advice = f', or if they may share it, give the step ignore=["{name.rpartition(".")[2]}"]'
    return Permanent(
        f"two functions that differ in {differs} have the key {step.key!r} and the same input, and would "
        "share one result. Tell them apart in the key or by an argument"
        + (advice if step.can_ignore and name != "code" else "")
    )


async def adopt_former_key(link: RuntimeLink, step: Step, begun: Any) -> Any:
    """Takes over what is recorded under the step's former key, if anything is."""
    fields = {"key": step.former_key, **step.options, "peek": "id" in begun or None}
    recorded = await link.call(post("/v1/steps/begin", fields, input=step.input))
    if recorded["action"] != "replay":
        return begun
    result = dumps(recorded["result"]).encode()
    await link.call(post("/v1/steps/complete", {"token": begun["token"]}, result=result))
    return recorded


async def fetch_page_after(link: RuntimeLink, key: str) -> Any:
    try:
        return await link.call(request("GET", f"/v1/steps?after={quote(key, safe='')}"))
    except Refused as refusal:
        # An older runtime has no listing of steps.
        if refusal.code == "notFound":
            return {"items": []}
        raise
