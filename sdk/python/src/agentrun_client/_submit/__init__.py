"""Creating AgentRuns from outside a run. The `kubernetes` package is imported at the first submission."""

from .errors import (
    ClusterRefused,
    ClusterUnavailable,
    MessageRefused,
    OutputsNotInStatus,
    RunCancelled,
    RunConflict,
    RunDeleted,
    RunEscalated,
    RunFailed,
    RunNotFound,
    SubmitError,
    WaitTimeout,
)
from .existing import find, find_async, fork, fork_async
from .handle import SubmittedRun
from .identity import run_id_for
from .status import RunStatus
from .submission import submit, submit_async

__all__ = [
    "ClusterRefused",
    "ClusterUnavailable",
    "MessageRefused",
    "OutputsNotInStatus",
    "RunCancelled",
    "RunConflict",
    "RunDeleted",
    "RunEscalated",
    "RunFailed",
    "RunNotFound",
    "RunStatus",
    "SubmitError",
    "SubmittedRun",
    "WaitTimeout",
    "find",
    "find_async",
    "fork",
    "fork_async",
    "run_id_for",
    "submit",
    "submit_async",
]
