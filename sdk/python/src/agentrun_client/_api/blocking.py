"""The public blocking calls. `aio` has the same for asyncio."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NoReturn, ParamSpec, SupportsFloat, TypeVar, cast, overload

from agentrun_client._attempt.state import current
from agentrun_client._base.validation import Duration
from agentrun_client._http.transport import run_blocking
from agentrun_client._steps.lifecycle import perform
from agentrun_client._steps.step import is_async

from . import calls
from .calls import Answer, Info
from .decorators import literal_step

P = ParamSpec("P")
T = TypeVar("T")


def call(key: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Calls the function as a step under `key`, which is no template. The arguments are its input."""
    if is_async(function):
        raise TypeError(f"the step {key!r} is async; use await agentrun_client.aio.call(...)")
    return cast(T, run_blocking(perform(current().blocking, literal_step(key, function, args, kwargs))))


def approval(
    key: str,
    subject: object = None,
    *,
    details: object = None,
    timeout: Duration | None = None,
    sensitive: bool = False,
) -> Answer:
    """A person's answer about `subject`. Raises `Stop` until there is one."""
    return approvals({key: subject}, details=details, timeout=timeout, sensitive=sensitive)[key]


def approvals(
    subjects: Mapping[str, object],
    *,
    details: object = None,
    timeout: Duration | None = None,
    sensitive: bool = False,
) -> dict[str, Answer]:
    """Asks about several keys and their subjects at once. Raises `Stop` until all are answered."""
    return run_blocking(calls.approvals(current().blocking, subjects, details, timeout, sensitive))


@overload
def signal(key: str, *, timeout: Duration | None = None) -> Any: ...
@overload
def signal(key: str, as_type: type[T], *, timeout: Duration | None = None) -> T: ...
def signal(key: str, as_type: Any = Any, *, timeout: Duration | None = None) -> Any:
    """The signal's value, as JSON or as `as_type`. Raises `Stop` until it has come."""
    return run_blocking(calls.signal(current().blocking, key, as_type, timeout))


def sleep(key: str, duration: Duration) -> None:
    """Sleeps, counting from the key's first call. Raises `Stop` if more than 5 s are left."""
    run_blocking(calls.sleep(current().blocking, key, duration))


def checkpoint(step: str, state: object) -> int:
    """Saves the agent's whole state under a name, and returns the checkpoint's number."""
    return run_blocking(calls.checkpoint(current().blocking, step, state))


@overload
def state() -> Any: ...
@overload
def state(default: T) -> T: ...
def state(default: Any = None) -> Any:
    """The last checkpoint's state, or `default` if there is none."""
    return run_blocking(calls.state(current().blocking, default))


def info() -> Info:
    """The run's id and input, this attempt's number, why it was started and the budget that is left."""
    return run_blocking(calls.info(current().blocking))


def usage(**amounts: SupportsFloat) -> None:
    """Adds to the run's counters: with the outcome of the step around the call, or else at once."""
    run_blocking(calls.usage(current().blocking, amounts))


def publish(type: str, data: object = None, *, sensitive: bool = False) -> None:
    """Publishes a progress event. It is sent in the background, so this waits only if many are unsent."""
    run_blocking(calls.publish(current().blocking, type, data, sensitive))


def heartbeat() -> bool:
    """Shows that the agent is at work. Returns whether its pod is being terminated."""
    return run_blocking(calls.heartbeat(current().blocking))


def complete(outputs: object = None) -> None:
    """Completes the run. The agent should then exit."""
    run_blocking(calls.complete(current().blocking, outputs))


def fail(error: BaseException) -> NoReturn:
    """Fails the attempt with the error's class, and raises `Stop`."""
    run_blocking(calls.fail(current().blocking, error))
