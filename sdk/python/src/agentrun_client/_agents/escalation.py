"""Ends an attempt in a way that no framework can turn into a message for the model."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from agentrun_client import values
from agentrun_client._api import calls
from agentrun_client._attempt.state import current, enclosing_operations
from agentrun_client._base.errors import Permanent

from .digests import digest

# Under this prefix, each cause has the number of the attempt that reported it, or `_ACCEPTED`.
_REPORTED, _ACCEPTED = "agents/1/reported/", b"accepted"
# How long a replay waits for concurrent ones to catch up, before it concludes that they never will.
_CATCH_UP_SECONDS = 5.0
_POLL_INTERVAL = 0.02


async def let_effects_end() -> None:
    """Holds an error back until this loop's effects have ended. It would cancel them, and leave a doubt."""
    # Two effects that each held an error back would wait for each other.
    if not any(outer.is_effect for outer in enclosing_operations()):
        thread = threading.get_ident()
        await current().asyncio.wait_for(
            lambda it: it.is_effect and it.in_task and it.thread == thread and not it.stopping
        )


async def halt(error: BaseException) -> NoReturn:
    """Fails the attempt with the error's class, and raises `Stop`."""
    sys.excepthook(type(error), error, error.__traceback__)
    await let_effects_end()
    await calls.fail(current().asyncio, error)


async def escalate_once(cause: str, message: str) -> None:
    """Escalates the run, unless it has been escalated for this cause before and a person has retried it."""
    link, key = current().asyncio, _REPORTED + digest(cause)
    stored = await values.aget(key)
    if stored == _ACCEPTED:
        return
    run = await calls.info(link)
    # The attempt that reported the cause may have ended in another way, so that nobody was asked.
    if stored == b"%d" % (run.attempt - 1) and run.resume_reason == "Permanent":
        await values.awrite({key: _ACCEPTED})
        return
    await values.awrite({key: b"%d" % run.attempt})
    await halt(Permanent(message))


async def remains(find: Callable[[], list[str]]) -> list[str]:
    """What `find` still returns once concurrent replays have had time to catch up."""
    deadline = time.monotonic() + _CATCH_UP_SECONDS
    while (found := find()) and time.monotonic() < deadline:
        await current().asyncio.transport.sleep(_POLL_INTERVAL)
    return found
