"""The public blocking calls. `aio` has the same for asyncio."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, SupportsFloat, TypeVar, cast, overload

from agentrun_client._attempt.state import current
from agentrun_client._base.validation import Duration
from agentrun_client._http.transport import run_blocking
from agentrun_client._steps.lifecycle import perform
from agentrun_client._steps.step import is_async

from . import calls, conversations
from . import children as family
from .calls import Answer, Info
from .children import Child, Children, ChildResult, SpawnOptions
from .conversations import Message
from .decorators import literal_step

if TYPE_CHECKING:
    from typing_extensions import Unpack

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")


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


@overload
def receive(
    key: str, number: int, *, reply: object = None, timeout: Duration | None = None, sensitive: bool = False
) -> Message[Any]: ...
@overload
def receive(
    key: str,
    number: int,
    as_type: type[T],
    *,
    reply: object = None,
    timeout: Duration | None = None,
    sensitive: bool = False,
) -> Message[T]: ...
def receive(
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
    return run_blocking(
        conversations.receive(current().blocking, key, number, as_type, reply, timeout, sensitive)
    )


def spawn(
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
    return run_blocking(family.spawn(current().blocking, key, input, among, limit, group, options))


def spawn_each(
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
    return run_blocking(family.spawn_each(current().blocking, name, items, limit, key, options))


@overload
def map(
    name: str,
    items: Iterable[Item],
    *,
    limit: int | None = None,
    key: Callable[[Item], str | int] | None = None,
    **options: Unpack[SpawnOptions],
) -> list[Any]: ...
@overload
def map(
    name: str,
    items: Iterable[Item],
    as_type: type[T],
    *,
    limit: int | None = None,
    key: Callable[[Item], str | int] | None = None,
    **options: Unpack[SpawnOptions],
) -> list[T]: ...
def map(
    name: str,
    items: Iterable[Item],
    as_type: Any = Any,
    *,
    limit: int | None = None,
    key: Callable[[Item], str | int] | None = None,
    **options: Unpack[SpawnOptions],
) -> list[Any]:
    """`spawn_each` and then `join`: the outputs of a child for each item, in the items' order."""
    return join(spawn_each(name, items, limit=limit, key=key, **options), as_type)


@overload
def join(children: Children) -> list[Any]: ...
@overload
def join(children: Children, as_type: type[T]) -> list[T]: ...
def join(children: Children, as_type: Any = Any) -> list[Any]:
    """The outputs of these children or keys. Raises `Stop` until all have ended, and `ChildFailed`."""
    return run_blocking(family.join(current().blocking, children, as_type))


@overload
def settle(children: Children) -> list[ChildResult[Any]]: ...
@overload
def settle(children: Children, as_type: type[T]) -> list[ChildResult[T]]: ...
def settle(children: Children, as_type: Any = Any) -> list[ChildResult[Any]]:
    """How each child has ended, failures included. Raises `Stop` until all have."""
    return run_blocking(family.settle(current().blocking, children, as_type))


@overload
def first(children: Children, *, check: bool = True) -> ChildResult[Any]: ...
@overload
def first(children: Children, as_type: type[T], *, check: bool = True) -> ChildResult[T]: ...
def first(children: Children, as_type: Any = Any, *, check: bool = True) -> ChildResult[Any]:
    """The first child to end. The others go on. With `check`, its failure raises `ChildFailed`."""
    return run_blocking(family.first(current().blocking, children, as_type, "first", check))


@overload
def race(children: Children, *, check: bool = True) -> ChildResult[Any]: ...
@overload
def race(children: Children, as_type: type[T], *, check: bool = True) -> ChildResult[T]: ...
def race(children: Children, as_type: Any = Any, *, check: bool = True) -> ChildResult[Any]:
    """Like `first`, but cancels the others."""
    return run_blocking(family.first(current().blocking, children, as_type, "race", check))


def cancel(children: Children) -> list[ChildResult[Any]]:
    """Cancels those that have not ended, and returns how each has. Raises `Stop` until then."""
    return run_blocking(family.cancel(current().blocking, children))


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
