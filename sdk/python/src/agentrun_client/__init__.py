"""Durable steps, effects and approvals for agents that run under agentrun-operator.

Start an agent with `agentrun local -- python agent.py`. The manual is docs/python.md.
"""

from typing import TYPE_CHECKING

from . import aio, values
from ._calls import Answer, Info, idempotency_key
from ._classify import classifier, classify
from ._decorators import Effect, effect, observation, retry_stale, step
from ._errors import (
    ContextOverflow,
    Error,
    Failure,
    Final,
    NotApplied,
    NotInRun,
    Permanent,
    PermissionMissing,
    RateLimited,
    Refused,
    RuntimeUnreachable,
    Stale,
    StepFailed,
    Stop,
    Transient,
    Unavailable,
    UnreadableValue,
    UnstorableValue,
)
from ._fields import Duration
from ._run import run
from ._sync import (
    approval,
    approvals,
    call,
    checkpoint,
    complete,
    fail,
    heartbeat,
    info,
    signal,
    sleep,
    state,
    usage,
)

if TYPE_CHECKING:
    from ._submit import (
        ClusterRefused,
        ClusterUnavailable,
        RunCancelled,
        RunConflict,
        RunDeleted,
        RunEscalated,
        RunFailed,
        RunStatus,
        SubmitError,
        SubmittedRun,
        WaitTimeout,
        run_id_for,
        submit,
        submit_async,
    )
else:

    def __getattr__(name):
        """Submitting is imported on first use, so that it adds nothing to an agent's start."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _submit

        return getattr(_submit, name)


__all__ = [
    "Answer",
    "ClusterRefused",
    "ClusterUnavailable",
    "ContextOverflow",
    "Duration",
    "Effect",
    "Error",
    "Failure",
    "Final",
    "Info",
    "NotApplied",
    "NotInRun",
    "Permanent",
    "PermissionMissing",
    "RateLimited",
    "Refused",
    "RunCancelled",
    "RunConflict",
    "RunDeleted",
    "RunEscalated",
    "RunFailed",
    "RunStatus",
    "RuntimeUnreachable",
    "Stale",
    "StepFailed",
    "Stop",
    "SubmitError",
    "SubmittedRun",
    "Transient",
    "Unavailable",
    "UnreadableValue",
    "UnstorableValue",
    "WaitTimeout",
    "aio",
    "approval",
    "approvals",
    "call",
    "checkpoint",
    "classifier",
    "classify",
    "complete",
    "effect",
    "fail",
    "heartbeat",
    "idempotency_key",
    "info",
    "observation",
    "retry_stale",
    "run",
    "run_id_for",
    "signal",
    "sleep",
    "state",
    "step",
    "submit",
    "submit_async",
    "usage",
    "values",
]
