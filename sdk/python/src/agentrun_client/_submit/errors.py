"""The exceptions that submitting a run and waiting for it raise."""

from __future__ import annotations

from agentrun_client._base.errors import Error

from .status import RunStatus


class SubmitError(Error):
    """The base of the errors of submitting and waiting. `status` is the run's last known status, if any."""

    # Task queues rebuild an exception from its `args`, so the message alone must be enough.
    def __init__(self, message: str, status: RunStatus | None = None) -> None:
        super().__init__(message)
        self.status = status


class ClusterRefused(SubmitError):
    """There are no usable credentials, or the API server said no. Trying again will not help."""


class ClusterUnavailable(SubmitError):
    """The API server did not answer in time. The run may exist; submitting it again is safe."""


class RunConflict(SubmitError):
    """The run id, or the name, belongs to another job: to its object, or to the journal that it has left."""


class RunNotFound(SubmitError):
    """No AgentRun has the run id."""


class MessageRefused(SubmitError):
    """The run has not accepted a message, as when it has finished or has too many unread."""


class RunFailed(SubmitError):
    """The run ended as `Failed`."""


class RunCancelled(SubmitError):
    """The run ended as `Cancelled`."""


class RunEscalated(SubmitError):
    """The run needs a person. It can go on afterwards, and may be waited for again."""


class RunDeleted(SubmitError):
    """The object was deleted. Submitting it again resumes the run, unless its journal was deleted too."""


class WaitTimeout(SubmitError, TimeoutError):
    """The time to wait is over. The run is left alone, and may be waited for again."""


class OutputsNotInStatus(SubmitError):
    """The run has succeeded, with outputs that only its journal holds. The message says how to fetch them."""
