"""The client's calls for asyncio. The decorators have no async versions: they take `async def` as it is."""

# A `timeout` in this module is how long a person may take, which no asyncio.timeout could express.

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NoReturn, ParamSpec, SupportsFloat, TypeVar, cast, overload

from ._api import calls
from ._api.calls import Answer, Info
from ._api.decorators import literal_step
from ._attempt.state import current
from ._base.validation import Duration
from ._steps.lifecycle import perform

__all__ = [
    "approval",
    "approvals",
    "call",
    "checkpoint",
    "complete",
    "fail",
    "heartbeat",
    "info",
    "publish",
    "signal",
    "sleep",
    "state",
    "usage",
]

P = ParamSpec("P")
T = TypeVar("T")


async def call(key: str, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Awaits the function as a step under `key`, which is no template. The arguments are its input."""
    return cast(T, await perform(current().asyncio, literal_step(key, function, args, kwargs)))


async def approval(
    key: str,
    subject: object = None,
    *,
    details: object = None,
    timeout: Duration | None = None,
    sensitive: bool = False,
) -> Answer:
    """A person's answer about `subject`. Raises `Stop` until there is one."""
    return (await approvals({key: subject}, details=details, timeout=timeout, sensitive=sensitive))[key]


async def approvals(
    subjects: Mapping[str, object],
    *,
    details: object = None,
    timeout: Duration | None = None,
    sensitive: bool = False,
) -> dict[str, Answer]:
    """Asks about several keys and their subjects at once. Raises `Stop` until all are answered."""
    return await calls.approvals(current().asyncio, subjects, details, timeout, sensitive)


@overload
async def signal(key: str, *, timeout: Duration | None = None) -> Any: ...
@overload
async def signal(key: str, as_type: type[T], *, timeout: Duration | None = None) -> T: ...
async def signal(key: str, as_type: Any = Any, *, timeout: Duration | None = None) -> Any:
    """The signal's value, as JSON or as `as_type`. Raises `Stop` until it has come."""
    return await calls.signal(current().asyncio, key, as_type, timeout)


async def sleep(key: str, duration: Duration) -> None:
    """Sleeps, counting from the key's first call. Raises `Stop` if more than 5 s are left."""
    await calls.sleep(current().asyncio, key, duration)


async def checkpoint(step: str, state: object) -> int:
    """Saves the agent's whole state under a name, and returns the checkpoint's number."""
    return await calls.checkpoint(current().asyncio, step, state)


@overload
async def state() -> Any: ...
@overload
async def state(default: T) -> T: ...
async def state(default: Any = None) -> Any:
    """The last checkpoint's state, or `default` if there is none."""
    return await calls.state(current().asyncio, default)


async def info() -> Info:
    """The run's id and input, this attempt's number, why it was started and the budget that is left."""
    return await calls.info(current().asyncio)


async def usage(**amounts: SupportsFloat) -> None:
    """Adds to the run's counters: with the outcome of the step around the call, or else at once."""
    await calls.usage(current().asyncio, amounts)


async def publish(type: str, data: object = None, *, sensitive: bool = False) -> None:
    """Publishes a progress event. It is sent in the background, so this waits only if many are unsent."""
    await calls.publish(current().asyncio, type, data, sensitive)


async def heartbeat() -> bool:
    """Shows that the agent is at work. Returns whether its pod is being terminated."""
    return await calls.heartbeat(current().asyncio)


async def complete(outputs: object = None) -> None:
    """Completes the run. The agent should then exit."""
    await calls.complete(current().asyncio, outputs)


async def fail(error: BaseException) -> NoReturn:
    """Fails the attempt with the error's class, and raises `Stop`."""
    await calls.fail(current().asyncio, error)
