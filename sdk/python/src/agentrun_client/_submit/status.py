"""An AgentRun's status, as a submitter sees it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .identity import may_have_another_input

FINAL_PHASES = ("Succeeded", "Failed", "Cancelled")
INPUT_CONFLICT = "InputConflict"
# The one field of the placeholder that a status has for outputs over 64 KiB.
OUTPUTS_IN_JOURNAL = "agentrun.dev/outputsInJournal"


@dataclass(frozen=True)
class RunStatus:
    """Where a run stands. `raw` is the object's whole `status`, with `spent`, `attempts` and the rest."""

    phase: str
    reason: str = ""
    message: str = ""
    attempt: int = 0
    pending: tuple[Mapping[str, Any], ...] = ()
    outputs: Any = None
    raw: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def finished(self) -> bool:
        """Whether the phase is final. `Escalated` is not: a person can move the run on."""
        return self.phase in FINAL_PHASES

    @property
    def children(self) -> Mapping[str, Any]:
        """`status.children`: counts such as `spawned` and `failed`. It is empty until the first spawn."""
        return dict(self.raw.get("children", {}))

    @property
    def messages(self) -> Mapping[str, Mapping[str, int]]:
        """For each queue's key, how many messages were `accepted` and `taken`."""
        return {
            it["key"]: {"accepted": it["accepted"], "taken": it["taken"]}
            for it in self.raw.get("messages", ())
        }

    def __str__(self) -> str:
        reason = f" ({self.reason})" if self.reason and self.reason != self.phase else ""
        return f"{self.phase}{reason}{': ' if self.message else ''}{self.message}"


def is_observed(run: Mapping[str, Any]) -> bool:
    """Whether the status is about the spec as it is now. A deletion adds 1 to the generation."""
    metadata, observed = run["metadata"], (run.get("status") or {}).get("observedGeneration")
    return observed in (metadata["generation"], metadata["generation"] - ("deletionTimestamp" in metadata))


def is_input_conflict(run: Mapping[str, Any]) -> bool:
    return is_observed(run) and status_of(run).reason == INPUT_CONFLICT


def status_of(run: Mapping[str, Any]) -> RunStatus:
    raw = run.get("status") or {}
    if raw.get("phase") in FINAL_PHASES and not is_observed(run) and may_have_another_input(run):
        return RunStatus(phase="Pending", message="the operator has not seen its latest edit yet", raw=raw)
    return RunStatus(
        phase=raw.get("phase", "Pending"),
        reason=raw.get("reason", ""),
        message=raw.get("message", "" if "phase" in raw else "the operator has not seen it yet"),
        attempt=raw.get("attempt", 0),
        pending=tuple(raw.get("pending", ())),
        outputs=raw.get("outputs"),
        raw=raw,
    )
