"""Every exception that the client raises, or understands."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar

from .exits import Terminated, install_stop_hooks
from .validation import Duration

# The attribute of an exception that lists the ids of the step failures which it stands for.
FAILURE_IDS = "_agentrun_failures"


class Stop(BaseException):
    """The attempt is over, and the agent should exit. `except Exception` does not catch it."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        # The hooks are installed here and not at each raise, as a Stop may come from a child process.
        install_stop_hooks(is_stop)


class Error(Exception):
    """The base of the client's exceptions, other than `Stop`."""


class Failure(Error):
    """Tells the run how to go on. Raise one of its subclasses; `run` reports it."""

    failure_class: ClassVar[str] = "transient"

    def __init__(self, message: str = "", *, retry_after: Duration | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Transient(Failure):
    """Charges a failure, and retries. Any error that is not recognised counts as this."""


class RateLimited(Failure):
    """Charges a deferral, and retries after `retry_after` or the backoff."""

    failure_class = "rateLimited"


class Unavailable(Failure):
    """A service is down. Charges a deferral, and retries after `retry_after` or the backoff."""

    failure_class = "unavailable"


class ContextOverflow(Failure):
    """Charges a deferral, and retries at once, so that the agent can build a shorter context."""

    failure_class = "contextOverflow"


class PermissionMissing(Failure):
    """Escalates: a person has to supply credentials, rights or credit."""

    failure_class = "permission"


class Permanent(Failure):
    """Escalates: trying again would not help."""

    failure_class = "permanent"


class Final(Failure):
    """Ends the run as Failed."""

    failure_class = "final"


class UnstorableValue(Permanent):
    """A value cannot be recorded. The message names the step and the place inside the value."""


class UnreadableValue(Permanent):
    """A recorded or given value does not fit the agent's classes as they are now."""


class NotApplied(Error):
    """Raised by an effect or its probe when it is certain that the effect did not happen."""

    # Set by the effect that reports this error, so that an enclosing effect does not report it too.
    _claimed = False


class StepFailed(Error):
    """Stands for a step's recorded failure that cannot be rebuilt, once a person has said that it stands."""


class Stale(Error):
    """An effect was not begun, as the observations in `keys` are too old."""

    def __init__(self, message: str = "", keys: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.keys = tuple(keys)


class NotInRun(Error):
    """The process was not started by a run."""


class Refused(Error):
    """The runtime refused a call. `code` is the protocol's error code."""

    def __init__(self, message: str = "", code: str = "") -> None:
        super().__init__(message)
        self.code = code


class RuntimeUnreachable(Error):
    """The runtime has not answered for six minutes."""


def leaves(error: BaseException) -> Iterator[BaseException]:
    """The error itself or, for a group, the errors in it. Python 3.10 has groups only as a backport."""
    if any(base.__name__ == "BaseExceptionGroup" for base in type(error).__mro__):
        for member in getattr(error, "exceptions", ()):
            yield from leaves(member)
    else:
        yield error


def is_stop(error: BaseException | None) -> bool:
    """Whether the error is a `Stop` or a SIGTERM, or a group of nothing else."""
    return error is not None and all(isinstance(leaf, Stop | Terminated) for leaf in leaves(error))


def describe(error: BaseException) -> str:
    """A short description of an error for the run's status. It is valid UTF-8 whatever the error holds."""
    try:
        text = str(error)[:1000]
    except Exception:
        text = ""
    if not (text and isinstance(error, Failure)):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return text.encode(errors="backslashreplace").decode()
