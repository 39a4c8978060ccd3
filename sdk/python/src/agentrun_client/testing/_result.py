"""What a tested run has done."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from agentrun_client._api.children import ChildResult, result_of
from agentrun_client._codec.decoder import decode
from agentrun_client._inputs import argument_changes, attribute_changes

from ._keys import Selector, select

_DID_WORK = ("ran", "failed", "interrupted")
_JOIN = "wait for children"


@dataclass(frozen=True)
class Call:
    """One call of a step, an effect or a wait, in one attempt."""

    attempt: int
    kind: Literal[
        "step",
        "effect",
        "observation",
        "approval",
        "signal",
        "sleep",
        "message",
        "child",
        "wait for children",
    ]
    key: str
    outcome: Literal["ran", "failed", "interrupted", "probed", "replayed", "stopped"]
    # The arguments by name, an approval's subject, a child's input or the reply before a message, as JSON.
    input: Any
    # The message of a failure.
    message: str | None = field(repr=False)
    idempotency_key: str | None = field(repr=False)
    _stored: Any = field(repr=False)

    @property
    def result(self) -> Any:
        """What a step has returned, with its types, or a wait's answer as JSON."""
        if self.kind in ("approval", "signal", "message", "child", _JOIN):
            return self._stored
        stored = argument_changes.replay(attribute_changes.unwrap(self._stored)[0], None, b"", self.key)
        return decode(stored, Any, f"the result of the step {self.key!r}", "result")


@dataclass(frozen=True)
class Event:
    """A progress event."""

    attempt: int
    type: str
    data: Any


@dataclass(frozen=True)
class Spawned:
    """A child. `result` is None unless the agent has waited for its end."""

    key: str
    run_id: str
    input: Any
    result: ChildResult[Any] | None


class RunResult:
    """A run that has ended, has escalated or waits for an answer.

    Attributes:
        status: The run's whole status, as on a cluster.
        phase, reason, message, attempts, usage: Parts of it.
        pending: The keys of the requests that have no answer.
        outputs: The outputs, as JSON.
        returned: What the agent's function has returned, if it ran in this process.
        calls: Every call of every attempt, in order, replays included.
        events: The progress events of every attempt, in order.
        log: What the runtime has printed, and the agent too if it was a command.
    """

    def __init__(self, report: Mapping[str, Any], returned: Any, log: str) -> None:
        self.status: Mapping[str, Any] = report["status"]
        self.phase: str = self.status["phase"]
        self.reason: str = self.status.get("reason", "")
        self.message: str = self.status.get("message", "")
        self.attempts: int = self.status.get("attempt", 0)
        self.usage: Mapping[str, float] = self.status.get("spent", {}).get("usage", {})
        self.pending: list[str] = [request["key"] for request in self.status.get("pending", ())]
        self.outputs: Any = report["outputs"]
        self.returned = returned
        self.log = log
        self.events = [Event(it["attempt"], it["type"], it["data"]) for it in report.get("events", ())]
        self.calls = [
            Call(
                *(call[name] for name in ("attempt", "kind", "key", "outcome")),
                *(call.get(name) for name in ("input", "message", "idempotencyKey", "result")),
            )
            for call in report["calls"]
        ]

    def __repr__(self) -> str:
        return f"<RunResult {self.phase} ({self.reason}) after {self.attempts} attempts>"

    @property
    def steps(self) -> list[Call]:
        """Each time that the function of a step or an observation was called."""
        return [call for call in self.calls if call.kind != "effect" and call.outcome in _DID_WORK]

    @property
    def effects(self) -> list[Call]:
        """Each time that the function of an effect was called."""
        return [call for call in self.calls if call.kind == "effect" and call.outcome in _DID_WORK]

    @property
    def waits(self) -> list[Call]:
        """The latest call of each wait, in the order in which they were first made."""
        waits = (
            call for call in self.calls if call.kind in ("approval", "signal", "sleep", "message", _JOIN)
        )
        return list({(call.kind, call.key): call for call in waits}.values())

    @property
    def children(self) -> list[Spawned]:
        """The run's own children, in the order in which they were spawned."""
        answered = [call for call in self.calls if call.outcome == "replayed"]
        ends = {
            it["key"]: result_of(it, Any)
            for call in answered
            if call.kind == _JOIN
            for it in call.result["children"]
        }
        spawns = {call.key: call for call in answered if call.kind == "child"}
        return [Spawned(key, it.result["runId"], it.input, ends.get(key)) for key, it in spawns.items()]

    def replies(self, key: str) -> list[Any]:
        """What the agent has shown with its wait for each message of a queue, from the greeting on."""
        asked = (call for call in self.waits if call.kind == "message")
        return [call.input for call in asked if call.key.rpartition("/")[0] == key]

    def ran(self, step: Selector) -> list[Call]:
        """Those of `steps` and `effects` that have this key, glob or function."""
        __tracebackhide__ = True
        worked = [call for call in self.calls if call.outcome in _DID_WORK]
        keys = select(step, (call.key for call in worked))
        return [call for call in worked if call.key in keys]
