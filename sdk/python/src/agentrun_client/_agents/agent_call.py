"""One call of an agent, which the frameworks call a run: its key, and its model calls as steps.

A model call is found by its position, and not by its messages. Those follow from the prompt and from recorded
results, but carry timestamps and ids, and digesting them all for each turn would take quadratic time.
"""

from __future__ import annotations

import re
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from agentrun_client._api import calls
from agentrun_client._attempt.state import Attempt, current, enclosing_operations, graph_task
from agentrun_client._base.errors import Permanent
from agentrun_client._inputs.shown import for_people
from agentrun_client._steps.lifecycle import perform
from agentrun_client._steps.step import Step

from . import survivors
from .actions import Actions, Origin
from .context_data import ContextData
from .context_log import ContextLog
from .digests import digest, digest_without_dates
from .escalation import escalate_once, halt
from .tool_state import ToolState

_MAX_NAME = 64


def key_part(name: str) -> str:
    """A name from a program or a model, made safe for a key."""
    return re.sub(r"[^\w.:<>-]", "_", name, flags=re.ASCII)[:_MAX_NAME]


async def report_usage(input_tokens: int, output_tokens: int) -> None:
    """Called inside a model's step, to count once. The runtime leaves out what the gateway has counted."""
    if total := input_tokens + output_tokens:
        amounts = {"tokens": total, "inputTokens": input_tokens, "outputTokens": output_tokens}
        await calls.usage(current().asyncio, amounts)


@dataclass
class _Twin:
    """One of the calls that have the same input, and are told apart only by their order."""

    is_running: bool = True
    # Digests of the instructions that its first answer was recorded for, and of those that it has now.
    recorded: str | None = None
    given: str | None = None
    # Its key, if its tools hold other data than they did when its answers were recorded.
    suspect: str | None = None


class _AttemptState:
    def __init__(self, attempt: Attempt) -> None:
        self.actions = Actions(attempt)
        self.contexts = ContextLog()
        # The calls by their input, for the program's top level and for each try of a step. A step that is
        # tried again thus replays what its last try did.
        self.twins: WeakKeyDictionary[object, dict[str, list[_Twin]]] = WeakKeyDictionary()


_states: WeakKeyDictionary[Attempt, _AttemptState] = WeakKeyDictionary()
_lock = threading.Lock()


class AgentCall:
    """`inputs` has, by name, whatever besides the context and the tools decides what the agent is asked."""

    def __init__(self, agent: str, context: object, tools: object, **inputs: bytes) -> None:
        attempt, outer, task = current(), list(enclosing_operations()), graph_task()
        digests = {name: digest(value) for name, value in inputs.items()}
        digests["agent's name"] = digest(agent)
        digests["context"] = ContextData(context).digest()
        if captured := ToolState([("", tools)]).key():
            digests["tools' captured data"] = digest(captured)
        digests["enclosing step"] = digest(task or "", *(part for it in outer for part in (it.key, it.input)))
        stem = f"{key_part(agent)}/{digest(*(digests[name] for name in sorted(digests)))}"
        with _lock:
            state = _states.get(attempt) or _states.setdefault(attempt, _AttemptState(attempt))
            self._twins = state.twins.setdefault(outer[0] if outer else attempt, {}).setdefault(stem, [])
            self._twins.append(own := _Twin())
            self.key = f"{stem}-{len(self._twins)}"
        self._own = own
        self.actions, self.contexts = state.actions, state.contexts
        self.origin = Origin(self.key, digests, [it.key for it in outer], task is not None)
        # The number of the latest model call.
        self.turn = 0
        # The key of an effect that was cancelled, so that nobody knows whether it happened.
        self.in_doubt: str | None = None
        # A context that changed while tools overlapped. A hook between two of them may have made the change,
        # and would make it once more in a replay.
        self.context_to_compare: object = None
        self._counts: Counter[str] = Counter()
        # The tool calls that the latest answer asks for and that have not begun, each with its number.
        self._requested: dict[tuple[str, str], list[int]] = {}
        self._begun: list[str] = []
        # The names of the tools that were on offer for the latest answer.
        self._offered: set[str] = set()
        if self.actions.ended_before_checkpoint(self.key):
            raise Permanent(
                f"the agent {agent!r} was called with this input before the checkpoint that the program has "
                "resumed from, so this may be that call or a new one. Call it inside a step, with the "
                "round's number in the step's key"
            )
        self.actions.note_call(self.origin)

    def end(self) -> None:
        self._own.is_running = False
        if not (current().stopped or current().closing):
            self.actions.note_end(self.origin)

    def _next(self, name: str) -> int:
        self._counts[name] += 1
        return self._counts[name]

    async def step(self, name: str, work: Callable[[], Awaitable[Any]]) -> Any:
        """Runs other work of the framework as the next step of this name."""
        key = f"{self.key}/{name}/{self._next(name)}"
        return await perform(current().asyncio, Step(key, b"null", work, (), {}, Any))

    def expect_tools(self, requested: Iterable[tuple[str, str]]) -> None:
        """Numbers an answer's calls, given by tool and id, so that they may begin in any order."""
        self._requested = {}
        for tool, call_id in requested:
            self._requested.setdefault((tool, call_id), []).append(self._next(f"tool/{key_part(tool)}"))

    def claim_tool(self, tool: str, call_id: str) -> str:
        """The key of a call of a tool."""
        name, numbers = f"tool/{key_part(tool)}", self._requested.get((tool, call_id))
        return f"{self.key}/{name}/{numbers.pop(0) if numbers else self._next(name)}"

    def note_tool(self, key: str) -> None:
        self._begun.append(key.removeprefix(f"{self.key}/tool/"))

    async def ask_model(
        self,
        ask: Callable[[], Awaitable[Any]],
        instructions: Callable[[], str],
        tools: Mapping[str, object],
        news: Callable[[], object],
    ) -> Any:
        """Returns the next recorded answer, or else records and returns that of `ask`.

        `news` gives the messages since the last answer, which people see as the step's input.
        """
        if self.in_doubt:
            await halt(RuntimeError(f"the effect {self.in_doubt!r} was cancelled, and may have happened"))
        self.turn = turn = self.turn + 1
        key, begun, self._begun = f"{self.key}/model/{turn}", self._begun, []
        await self.actions.require_visited(self.origin, turn)
        await self.contexts.require_whole()
        circumstances: dict[str, Any] = {"after": sorted(begun)}
        if self.context_to_compare is not None:
            circumstances["context"] = ContextData(self.context_to_compare).digest()
        if self._own.given is None:
            text = instructions()
            circumstances["instructions"] = [digest(text), digest_without_dates(text)]
        await self._require_own_answers()
        held = ToolState(sorted(tools.items())).snapshot() if tools.keys() - self._offered else None
        marks = held.marks(survivors.of(key)) if held else {}

        async def record() -> dict[str, Any]:
            if held and any((found := held.marks()).values()):
                circumstances["held"] = found
                survivors.note(key, held)
            return {**circumstances, "answer": await ask()}

        step = Step(key, b"null", record, (), {}, Any, show=lambda: for_people(news))
        try:
            recorded = await perform(current().asyncio, step)
        except Exception:
            # A retry or a fallback is another try of the same step.
            if self.turn == turn:
                self.turn, self._begun = turn - 1, begun + self._begun
            raise
        self.context_to_compare, self._offered = None, set(tools)
        await self._compare(key, recorded, circumstances)
        differing = {
            kind
            for kind, before in recorded.get("held", {}).items()
            if any(before.get(place, it) != it for place, it in marks.get(kind, {}).items())
        }
        if differing:
            self._own.suspect = self.key
            await self._require_own_answers(is_other="names" in differing)
        return recorded["answer"]

    async def _require_own_answers(self, *, is_other: bool = False) -> None:
        """Escalates if calls that differ only in what their tools hold may have changed places."""
        for twin in self._twins[:] if is_other or len(self._twins) > 1 else ():
            if key := twin.suspect:
                await escalate_once(
                    f"held {key}",
                    f"the answers of {key!r} were recorded for tools that held other data, so they may be "
                    "another call's. Tell such calls apart by the agent's name, the prompt or the context, "
                    "and read random ids inside a step. A retry goes on with the recorded answers and "
                    "results, whoever they were for",
                )
                twin.suspect = None

    async def _compare(self, key: str, recorded: dict[str, Any], now: dict[str, Any]) -> None:
        """Escalates if an answer was recorded in other circumstances than those that it is replayed in."""
        if recorded["after"] != now["after"]:
            await escalate_once(
                f"tools {key}",
                f"{key!r} answered the results of {recorded['after']}, but this attempt called "
                f"{now['after']}, so a tool has changed. Keep it until the run ends. A retry goes on with "
                "the recorded answer",
            )
        if "context" in recorded and "context" in now and recorded["context"] != now["context"]:
            await escalate_once(
                f"context {key}",
                f"the context is not as it was at {key!r}, as other code changed it while parallel tools "
                "ran. Have the tools run one at a time. A retry goes on with the context as it is",
            )
        if "instructions" in recorded and "instructions" in now:
            await self._compare_instructions(recorded["instructions"], now["instructions"])

    async def _compare_instructions(self, recorded: list[str], given: list[str]) -> None:
        """Allows another date or time, unless that may be all that tells this call from another."""
        own = self._own
        own.recorded, own.given = recorded[0], given[0]
        if own.recorded == own.given:
            return
        others = (it for it in self._twins if it is not own)
        if recorded[1] != given[1] or any(it.is_running or it.given == own.recorded for it in others):
            await escalate_once(
                f"instructions {self.key}",
                f"the answers of {self.key!r} were recorded for other instructions. Read random ids inside a "
                "step, and tell concurrent calls apart by their prompt or context. A retry goes on with the "
                "recorded answers",
            )
