"""Sends waits to the runtime. One that is not over raises `Stop`, at once or after `spec.linger`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from agentrun_client._attempt.state import Operation, RuntimeLink, call_site
from agentrun_client._base.errors import Refused, Stop
from agentrun_client._base.validation import check_key
from agentrun_client._codec.encoder import SUBJECT, encode
from agentrun_client._http.messages import post

from .wait_order import Turn


class Wait:
    """One request to `/v1/waits`. `shown` has the values that people see, such as the subject."""

    def __init__(self, key: str, kind: str, fields: dict[str, Any], **shown: object) -> None:
        owner = f"the {kind} {check_key(key)!r}"
        # What tells it from the attempt's other waits.
        self.name = f"{key}/{fields['number']}" if "number" in fields else key
        # The child, if it is for the result of one.
        is_result = fields.get("until") == "all" and len(fields["children"]) == 1
        self.child: str | None = fields["children"][0] if is_result else None
        self._fields = {"key": key, "kind": kind, **fields}
        self._shown = {name: encode(it, SUBJECT, owner, name) for name, it in shown.items() if it is not None}

    async def send(self, link: RuntimeLink, *, more: bool) -> Any:
        request = post("/v1/waits", {**self._fields, "more": more or None}, **self._shown)
        try:
            return await link.call(request)
        except Refused as refusal:
            raise Refused(f"the wait {self.name!r} was refused: {refusal}", refusal.code) from None


class Pending(Exception):
    """A wait that was only to be registered is not over. The attempt goes on."""


async def wait_for(
    link: RuntimeLink, waits: Sequence[Wait], *, only_register: bool = False, in_turn: bool = True
) -> list[Any]:
    """Registers all the waits, and only then waits for any. Returns the runtime's replies.

    `only_register` raises `Pending` in place of waiting. It is for a run that lingers.
    Without `in_turn` it returns regardless of the other waits that are open.
    """
    attempt, site = link.attempt, call_site()
    if not waits:
        return []
    if (flows := attempt.failure_tracker.flows).in_main():
        attempt.order.enter(waits[0].name, site, flows.main)
    with Operation(link, ", ".join(wait.name for wait in waits)) as operation:
        operation.is_wait = True
        turn = Turn.join(link, operation, site, waits[0].child) if in_turn else None
        try:
            replies = await _ask(link, waits, only_register)
            if turn:
                await turn.come(partial(_earliest, link))
        except Stop:
            if turn:
                turn.stop()
            raise
        finally:
            if turn:
                turn.leave()
    return replies


async def _ask(link: RuntimeLink, waits: Sequence[Wait], only_register: bool) -> list[Any]:
    # Without linger the first open wait stops the attempt, and the others can still be registered. With
    # it, they and the observers must come before the call that stays.
    more = only_register or (bool(len(waits) > 1 or link.attempt.observers) and await link.lingers())
    await link.flush_events()
    replies = [await wait.send(link, more=more) for wait in waits]
    if any(reply["action"] in ("stop", "pending") for reply in replies):
        link.attempt.on_progress()
    await _stop_if_told(link, replies)
    for position, wait in enumerate(waits):
        if replies[position]["action"] == "pending":
            if only_register:
                raise Pending
            replies[position] = await wait.send(link, more=False)
            await _stop_if_told(link, replies)
    return replies


async def _earliest(link: RuntimeLink, children: list[str]) -> str:
    wait = Wait(children[0], "children", {"children": children, "until": "first"})
    reply = await wait.send(link, more=False)
    await _stop_if_told(link, [reply])
    return str(reply["children"][0]["key"])


async def _stop_if_told(link: RuntimeLink, replies: list[Any]) -> None:
    for reply in replies:
        if reply["action"] == "stop":
            await link.stop(reply.get("message"))
