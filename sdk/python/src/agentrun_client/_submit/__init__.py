"""Creating AgentRuns from outside a run. The `kubernetes` package is imported at the first submission."""

from .errors import (
    ClusterRefused,
    ClusterUnavailable,
    OutputsNotInStatus,
    RunCancelled,
    RunConflict,
    RunDeleted,
    RunEscalated,
    RunFailed,
    SubmitError,
    WaitTimeout,
)
from .handle import SubmittedRun
from .identity import run_id_for
from .status import RunStatus
from .submission import submit, submit_async

__all__ = [
    "ClusterRefused",
    "ClusterUnavailable",
    "OutputsNotInStatus",
    "RunCancelled",
    "RunConflict",
    "RunDeleted",
    "RunEscalated",
    "RunFailed",
    "RunStatus",
    "SubmitError",
    "SubmittedRun",
    "WaitTimeout",
    "run_id_for",
    "submit",
    "submit_async",
]
