"""Durable steps, effects and approvals for agents that run under agentrun-operator.

Start an agent with `agentrun local -- python agent.py`. The manual is docs/python.md.
The private packages are layers, which sdk/python/pyproject.toml lists in order.
"""

from typing import TYPE_CHECKING

from . import aio, values
from ._api import early_errors as _early_errors
from ._api.blocking import (
    approval,
    approvals,
    call,
    cancel,
    checkpoint,
    complete,
    fail,
    first,
    heartbeat,
    info,
    join,
    publish,
    race,
    receive,
    settle,
    signal,
    sleep,
    spawn,
    spawn_each,
    state,
    usage,
)
from ._api.blocking import map as map
from ._api.calls import Answer, Info, Parent, idempotency_key
from ._api.children import Child, ChildFailed, ChildResult
from ._api.conversations import Inbox, Message
from ._api.decorators import Effect, effect, observation, retry_stale, step
from ._api.entry_point import run
from ._base import stored_names as _stored_names
from ._base.errors import (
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
from ._base.validation import Duration
from ._codec.registry import register_codec
from ._failures.classification import classifier, classify

if TYPE_CHECKING:
    from ._submit import (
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
        RunStatus,
        SubmitError,
        SubmittedRun,
        WaitTimeout,
        find,
        find_async,
        fork,
        fork_async,
        run_id_for,
        submit,
        submit_async,
    )
else:

    def __getattr__(name):
        """Imports `_submit` on first use, so that it adds nothing to an agent's start-up time."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _submit

        return getattr(_submit, name)


_stored_names.apply()
_early_errors.install()

# `map` is left out, so that `import *` does not hide the built-in.
__all__ = [
    "Answer",
    "Child",
    "ChildFailed",
    "ChildResult",
    "ClusterRefused",
    "ClusterUnavailable",
    "ContextOverflow",
    "Duration",
    "Effect",
    "Error",
    "Failure",
    "Final",
    "Inbox",
    "Info",
    "Message",
    "MessageRefused",
    "NotApplied",
    "NotInRun",
    "OutputsNotInStatus",
    "Parent",
    "Permanent",
    "PermissionMissing",
    "RateLimited",
    "Refused",
    "RunCancelled",
    "RunConflict",
    "RunDeleted",
    "RunEscalated",
    "RunFailed",
    "RunNotFound",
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
    "cancel",
    "checkpoint",
    "classifier",
    "classify",
    "complete",
    "effect",
    "fail",
    "find",
    "find_async",
    "first",
    "fork",
    "fork_async",
    "heartbeat",
    "idempotency_key",
    "info",
    "join",
    "observation",
    "publish",
    "race",
    "receive",
    "register_codec",
    "retry_stale",
    "run",
    "run_id_for",
    "settle",
    "signal",
    "sleep",
    "spawn",
    "spawn_each",
    "state",
    "step",
    "submit",
    "submit_async",
    "usage",
    "values",
]
