"""Remembers each effect and approval of an agent, to notice when a later attempt no longer comes by it.

Their keys come from the agent's prompt. With another prompt the agent would start afresh, and pay again.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agentrun_client import values
from agentrun_client._attempt.state import Attempt, current

from .escalation import escalate_once, remains

_ACTIONS, _ENDINGS = "agents/1/actions/", "agents/1/endings/"
_TOOL_CALL = re.compile(r".*/tool/([^/]+)/[\d.]+")
# The runtime names at most this many of the effects that a rewind or a fork has gone back over.
_MAX_CROSSED = 1000


@dataclass(frozen=True)
class Origin:
    """What tells one call of an agent from the others."""

    key: str
    # Digests of what the key was made from, by the names that a message gives them.
    inputs: dict[str, str]
    # The keys of the steps around the call, and whether a task of a graph is.
    within: list[str]
    in_graph: bool


def _stored(prefix: str) -> Iterator[tuple[str, Any]]:
    after, more = None, True
    while more:
        items, more = values.page(prefix, after=after, values=True)
        for item in items:
            after = item.key
            yield item.key.removeprefix(prefix), json.loads(item.value or b"")


def _tool_of(key: str) -> str | None:
    found = _TOOL_CALL.fullmatch(key)
    return found[1] if found else None


class Actions:
    """The actions of earlier attempts, and which of them this one has come by."""

    def __init__(self, attempt: Attempt) -> None:
        self._order, self._in_flight, self._checkpoints = attempt.order, attempt.in_flight, attempt.collisions
        self._unvisited = {} if attempt.is_first else dict(_stored(_ACTIONS))
        self._known = set(self._unvisited)
        # For each call that has ended, the number of the last checkpoint at that time.
        self._endings = {} if attempt.is_first else dict(_stored(_ENDINGS))
        self._called: set[str] = set()
        self._acted: set[str] = set()
        self._crossed: list[str] | None = None

    def note_call(self, origin: Origin) -> None:
        self._called.add(origin.key)

    def note_end(self, origin: Origin) -> None:
        """Stores that the call has ended, if a later attempt may skip it and must know that it can."""
        may_be_skipped = self._checkpoints.resumed_from is not None or (
            origin.in_graph and origin.key in self._acted
        )
        if may_be_skipped and origin.key not in self._endings:
            self._endings[origin.key] = self._checkpoints.latest
            values.write({_ENDINGS + origin.key: json.dumps(self._checkpoints.latest).encode()})

    def ended_before_checkpoint(self, call: str) -> bool:
        return call in self._endings and bool(self._endings[call] < (self._checkpoints.resumed_from or 0))

    def visit(self, key: str) -> None:
        self._unvisited.pop(key, None)

    async def announce(self, key: str, origin: Origin, turn: int) -> None:
        """Called before an effect or an approval. Escalates if it is new, and may repeat an earlier one."""
        self.visit(key)
        self._acted.add(origin.key)
        if key in self._known:
            return
        await self.require_visited(origin, turn, also=f"{key}/approval")
        for missed in await remains(self._of_calls_not_made):
            if action := self._unvisited.get(missed):
                inputs = [name for name, it in origin.inputs.items() if action["inputs"].get(name) != it]
                await escalate_once(
                    f"call {action['call']}",
                    f"an earlier attempt reached {missed!r} in a call of an agent that this one has not "
                    f"made, so {key!r} could repeat it. The calls differ in their "
                    f"{' and '.join(inputs) or 'order'}. Read clocks and random ids inside a step. A retry "
                    "goes on as a new call, and may repeat the effect",
                )
                self.visit(missed)
        await self._require_no_repeat(key)
        action = {"call": origin.key, "turn": turn, "inputs": origin.inputs, "within": origin.within}
        self._known.add(key)
        await values.awrite({_ACTIONS + key: json.dumps({**action, "inGraph": origin.in_graph}).encode()})

    async def _require_no_repeat(self, key: str) -> None:
        """Escalates if a tool gets a new key while a rewind or a fork has left one of its effects behind.

        Those forget what was announced since their checkpoint, but the runtime knows the effects.
        """
        if (tool := _tool_of(key)) is None:
            return
        if self._crossed is None:
            self._crossed = (await current().asyncio.describe_run()).get("crossedEffects") or []
        crossed = [it for it in self._crossed if _tool_of(it) == tool]
        if key in crossed:
            return
        missed = await remains(lambda: [it for it in crossed if it not in self._known])
        if missed or len(self._crossed) >= _MAX_CROSSED:
            left = repr(missed[0]) if missed else "more effects than the runtime lists"
            await escalate_once(
                f"crossed {tool} {crossed}",
                f"a rewind or a fork has gone back over {left}, so {key!r} could repeat what has happened. "
                f"A retry lets {tool!r} run from then on",
            )

    async def require_visited(self, origin: Origin, turn: int, also: str | None = None) -> None:
        """Escalates if this call has left out an action of its earlier turns, or the action `also`."""
        for key, action in self._unvisited.copy().items():
            if key == also or (action["call"] == origin.key and action["turn"] < turn):
                await escalate_once(
                    f"action {key}",
                    f"an earlier attempt reached {key!r}, and this one has not, so the tool or its approval "
                    "has changed. Keep both until the run ends. A retry goes on without it",
                )
                self.visit(key)

    def _of_calls_not_made(self) -> list[str]:
        running = {operation.key for operation in self._in_flight.copy()}

        def is_skipped(action: Any) -> bool:
            call = action["call"]
            has_replayed = (
                self._order.time_of(("returned", it)) and it not in running for it in action["within"]
            )
            return (
                any(has_replayed)
                or self.ended_before_checkpoint(call)
                or (action["inGraph"] and call in self._endings)
            )

        for key, action in self._unvisited.copy().items():
            if action["call"] not in self._called and is_skipped(action):
                self.visit(key)
        return [key for key, action in self._unvisited.copy().items() if action["call"] not in self._called]
