"""Delays concurrent steps, so that they return in the order that `_attempt.completion_order` recorded."""

from __future__ import annotations

import sys
import time
from typing import Any

from agentrun_client._attempt.completion_order import TIMEOUT_MARGIN
from agentrun_client._attempt.state import RuntimeLink

# How long a replay waits for the step before it to be called. Some never are, as they are inside a step that
# replays, so after a few misses the wait is short.
_CALL_TIMEOUT, _SHORT_CALL_TIMEOUT, _MAX_MISSES = 1.0, 0.05, 3
_RETURN_TIMEOUT = 30.0
# How long to wait for a thread to move on, after its step has run and after it has been replayed.
_MOVE_ON_TIMEOUT, _REPLAYED_MOVE_ON_TIMEOUT = 0.02, 0.05
# An asyncio task's head start. A thread gets the one that is recorded.
_TASK_HEAD_START = 0.001


async def delay_new_result(link: RuntimeLink, note: dict[str, Any] | None) -> None:
    """Delays a step that was just recorded until the one before it has returned, as replies may overtake."""
    if note and "follows" in note:
        key = note["follows"]["key"]
        await link.attempt.order.wait_for(link.transport, ("returned", key), TIMEOUT_MARGIN)
        await _wait_for_caller(link, key, _MOVE_ON_TIMEOUT)


async def delay_replay(link: RuntimeLink, note: object) -> None:
    """Delays a replayed step until the steps in its note have been reached.

    Another client's note is ignored, and the main flow is never delayed.
    """
    order, transport = link.attempt.order, link.transport
    order.replays += 1
    if not isinstance(note, dict) or link.attempt.failure_tracker.flows.in_main():
        return
    if (main := note.get("outrunBy")) and order.main_repeats_itself:
        await _wait_for_main(link, main["key"], main["within"] + TIMEOUT_MARGIN)
    if before := note.get("follows"):
        timeout = _CALL_TIMEOUT if order.misses < _MAX_MISSES else _SHORT_CALL_TIMEOUT
        replays = order.replays
        while not await order.wait_for(transport, ("called", before["key"]), timeout):
            # The wait goes on while other steps replay: a slow step follows all the quick ones beside it.
            if replays == (replays := order.replays):
                order.misses += 1
                return
        await order.wait_for(transport, ("undelayed", before["key"]), _RETURN_TIMEOUT)
        await _wait_for_caller(link, before["key"], _REPLAYED_MOVE_ON_TIMEOUT)
        if lead := before["by"]:
            await transport.sleep(lead if transport.blocks else _TASK_HEAD_START)


async def _wait_for_caller(link: RuntimeLink, key: str, timeout: float) -> None:
    """Waits for the caller of the step `key` to move on, until `timeout` seconds after that returned."""
    order = link.attempt.order
    if (left := order.time_of(("returned", key)) + timeout - time.monotonic()) > 0:
        await order.wait_for(link.transport, ("moved on", key), left)


async def _wait_for_main(link: RuntimeLink, key: str, timeout: float) -> None:
    """Waits for the main flow to reach the step or wait `key`. If it does not, no later step waits for it."""
    attempt, order = link.attempt, link.attempt.order

    async def is_over_within(seconds: float) -> bool:
        is_reached = await order.wait_for(link.transport, ("called", key), seconds)
        return bool(is_reached or attempt.stopped or attempt.closing or not order.main_repeats_itself)

    if not await link.wait_with_heartbeats(time.monotonic() + timeout, is_over_within):
        order.main_repeats_itself = False
        print(f"agentrun: the program no longer comes by {key!r} where it did before", file=sys.stderr)
