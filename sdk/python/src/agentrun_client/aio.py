"""The client's calls for asyncio. The decorators have no async versions: they take `async def` as it is."""

# A `timeout` in this module is how long a person may take, which no asyncio.timeout could express.

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, SupportsFloat, TypeVar, cast, overload

from ._api import calls, conversations
from ._api import children as family
from ._api.calls import Answer, Info
from ._api.children import Child, Children, ChildResult, SpawnOptions
from ._api.conversations import Message
from ._api.decorators import literal_step
from ._attempt.state import current
from ._base.validation import Duration
from ._steps.lifecycle import perform

if TYPE_CHECKING:
    from typing_extensions import Unpack

# `map` is left out, so that `import *` does not hide the built-in.
__all__ = [
    "approval",
    "approvals",
    "call",
    "cancel",
    "checkpoint",
    "complete",
    "fail",
    "first",
    "heartbeat",
    "info",
    "join",
    "publish",
    "race",
    "receive",
    "settle",
    "signal",
    "sleep",
    "spawn",
    "spawn_each",
    "state",
    "usage",
]

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")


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


@overload
async def receive(
    key: str, number: int, *, reply: object = None, timeout: Duration | None = None, sensitive: bool = False
) -> Message[Any]: ...
@overload
async def receive(
    key: str,
    number: int,
    as_type: type[T],
    *,
    reply: object = None,
    timeout: Duration | None = None,
    sensitive: bool = False,
) -> Message[T]: ...
async def receive(
    key: str,
    number: int,
    as_type: Any = Any,
    *,
    reply: object = None,
    timeout: Duration | None = None,
    sensitive: bool = False,
) -> Message[Any]:
    """Message `number` of a queue, from 1. Raises `Stop` until it has come. An `Inbox` does the counting.

    `reply` is shown as the reply to the message before.
    """
    return await conversations.receive(current().asyncio, key, number, as_type, reply, timeout, sensitive)


async def spawn(
    key: str,
    input: object = None,
    *,
    among: int | None = None,
    limit: int | None = None,
    group: str | None = None,
    **options: Unpack[SpawnOptions],
) -> Child:
    """Starts a child run, once for its key, and does not wait for it.

    Args:
        input: JSON, a dataclass or a Pydantic model, for the child's `main`.
        among: How many children are still to share the budget, this one included.
        limit, group: It starts once fewer than `limit` earlier children of its group are unfinished.
        template: One of `spec.children.templates`.
        usage, active_time: What to reserve for it, in place of a share.
    """
    return await family.spawn(current().asyncio, key, input, among, limit, group, options)


async def spawn_each(
    name: str,
    items: Iterable[Item],
    *,
    limit: int | None = None,
    key: Callable[[Item], str | int] | None = None,
    **options: Unpack[SpawnOptions],
) -> list[Child]:
    """Spawns a child for each item, of which `limit` run at once. They share the budget with this run.

    A child's key is `name`, a slash, and the item's position or `key(item)`.
    """
    return await family.spawn_each(current().asyncio, name, items, limit, key, options)


@overload
async def map(
    name: str,
    items: Iterable[Item],
    *,
    limit: int | None = None,
    key: Callable[[Item], str | int] | None = None,
    **options: Unpack[SpawnOptions],
) -> list[Any]: ...
@overload
async def map(
    name: str,
    items: Iterable[Item],
    as_type: type[T],
    *,
    limit: int | None = None,
    key: Callable[[Item], str | int] | None = None,
    **options: Unpack[SpawnOptions],
) -> list[T]: ...
async def map(
    name: str,
    items: Iterable[Item],
    as_type: Any = Any,
    *,
    limit: int | None = None,
    key: Callable[[Item], str | int] | None = None,
    **options: Unpack[SpawnOptions],
) -> list[Any]:
    """`spawn_each` and then `join`: the outputs of a child for each item, in the items' order."""
    return await join(await spawn_each(name, items, limit=limit, key=key, **options), as_type)


@overload
async def join(children: Children) -> list[Any]: ...
@overload
async def join(children: Children, as_type: type[T]) -> list[T]: ...
async def join(children: Children, as_type: Any = Any) -> list[Any]:
    """The outputs of these children or keys. Raises `Stop` until all have ended, and `ChildFailed`."""
    return await family.join(current().asyncio, children, as_type)


@overload
async def settle(children: Children) -> list[ChildResult[Any]]: ...
@overload
async def settle(children: Children, as_type: type[T]) -> list[ChildResult[T]]: ...
async def settle(children: Children, as_type: Any = Any) -> list[ChildResult[Any]]:
    """How each child has ended, failures included. Raises `Stop` until all have."""
    return await family.settle(current().asyncio, children, as_type)


@overload
async def first(children: Children, *, check: bool = True) -> ChildResult[Any]: ...
@overload
async def first(children: Children, as_type: type[T], *, check: bool = True) -> ChildResult[T]: ...
async def first(children: Children, as_type: Any = Any, *, check: bool = True) -> ChildResult[Any]:
    """The first child to end. The others go on. With `check`, its failure raises `ChildFailed`."""
    return await family.first(current().asyncio, children, as_type, "first", check)


@overload
async def race(children: Children, *, check: bool = True) -> ChildResult[Any]: ...
@overload
async def race(children: Children, as_type: type[T], *, check: bool = True) -> ChildResult[T]: ...
async def race(children: Children, as_type: Any = Any, *, check: bool = True) -> ChildResult[Any]:
    """Like `first`, but cancels the others."""
    return await family.first(current().asyncio, children, as_type, "race", check)


async def cancel(children: Children) -> list[ChildResult[Any]]:
    """Cancels those that have not ended, and returns how each has. Raises `Stop` until then."""
    return await family.cancel(current().asyncio, children)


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
