"""Spawns children and waits for them, for either transport."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, SupportsFloat, TypedDict, TypeVar, overload

from agentrun_client._attempt.state import Operation, RuntimeLink, call_site, current
from agentrun_client._base.errors import Permanent, Refused
from agentrun_client._base.validation import Duration, amounts, check_count, check_key, duration
from agentrun_client._codec.decoder import decode
from agentrun_client._codec.encoder import CHILD_INPUT, encode
from agentrun_client._http.messages import post
from agentrun_client._http.transport import run_blocking
from agentrun_client._steps import failure_records

from .waits import Wait, wait_for

T = TypeVar("T")

# The protocol's limit on the keys of one wait.
_MAX_AWAITED = 1000
_MAX_LABEL = 100
_FAILURES_NAMED = 3


@dataclass(frozen=True)
class Child:
    """A run that this one has spawned. It can be stored, as in a checkpoint's state."""

    key: str
    run_id: str

    @overload
    def result(self) -> Any: ...
    @overload
    def result(self, as_type: type[T]) -> T: ...
    def result(self, as_type: Any = Any) -> Any:
        """Its outputs, as JSON or as `as_type`. Raises `Stop` until it has ended, and `ChildFailed`."""
        return run_blocking(join(current().blocking, [self], as_type))[0]

    @overload
    async def aresult(self) -> Any: ...
    @overload
    async def aresult(self, as_type: type[T]) -> T: ...
    async def aresult(self, as_type: Any = Any) -> Any:
        """`result` for a coroutine."""
        return (await join(current().asyncio, [self], as_type))[0]


@dataclass(frozen=True)
class ChildResult(Generic[T]):
    """How a child has ended. It is true if the child has succeeded."""

    key: str
    run_id: str
    # "Succeeded", "Failed" or "Cancelled".
    phase: str
    reason: str
    message: str
    # What it and its own children have used.
    usage: Mapping[str, float]
    _outputs: Any = field(repr=False)

    @property
    def succeeded(self) -> bool:
        return self.phase == "Succeeded"

    @property
    def outputs(self) -> T:
        """Its outputs. Raises `ChildFailed` unless it has succeeded."""
        _require_success([self])
        outputs: T = self._outputs
        return outputs

    def __bool__(self) -> bool:
        return self.succeeded


class ChildFailed(Permanent):
    """Children have failed or were cancelled. `results` has those, and every attempt gets the same."""

    def __init__(self, message: str = "", results: Sequence[ChildResult[Any]] = ()) -> None:
        super().__init__(message)
        self.results = tuple(results)


class SpawnOptions(TypedDict, total=False):
    """What a child gets beside its input. None counts as absent."""

    template: str | None
    usage: Mapping[str, SupportsFloat] | None
    active_time: Duration | None


Children = Iterable[Child | str]


class _Spawn(NamedTuple):
    """A request that has been checked, without the fields that say what it is called from."""

    key: str
    fields: dict[str, object]
    input: bytes


def _checked(key: str, input: object, options: SpawnOptions, **fields: object) -> _Spawn:
    if unknown := sorted(options.keys() - SpawnOptions.__optional_keys__):
        raise TypeError(f"spawning a child takes no argument {unknown[0]!r}")
    encoded = encode(input, CHILD_INPUT, f"the input of the child {check_key(key)!r}", "input")
    budget = {
        "usage": amounts(options.get("usage") or {}),
        "activeTime": duration("active_time", options.get("active_time")),
    }
    fields |= {"key": key, "template": options.get("template"), "budget": budget}
    return _Spawn(key, fields, encoded)


async def _send(link: RuntimeLink, spawn: _Spawn) -> Child:
    """Spawns the child. To the order of steps and to caught failures, that is an effect like any other."""
    attempt, effect = link.attempt, f"child:{spawn.key}"
    await link.stop_if_closing()
    history, note_progress = attempt.failure_tracker.before_step(effect, is_effect=True)
    if attempt.required_retries:
        failure_records.require_retries(attempt, history.get("answers", ()))
    call = attempt.order.enter(effect, call_site(), attempt.failure_tracker.flows.current())
    try:
        with Operation(link, effect) as operation:
            caller = {**failure_records.caller_of(operation), "watch": None}
            fields = {**spawn.fields, **caller, **history, "outruns": attempt.order.outrun_steps(call)}
            attempt.on_progress()
            reply = await link.call(post("/v1/children", fields, input=spawn.input))
            if reply["action"] == "stop":
                await link.stop(reply.get("message"))
    except Refused as refusal:
        raise Refused(f"the child {spawn.key!r} was refused: {refusal}", refusal.code) from None
    finally:
        attempt.order.leave(call, blocks=link.transport.blocks)
    note_progress()
    return Child(spawn.key, reply["runId"])


async def spawn(
    link: RuntimeLink,
    key: str,
    input: object,
    among: int | None,
    limit: int | None,
    group: str | None,
    options: SpawnOptions,
) -> Child:
    counts = {
        name: check_count(name, it) for name, it in (("among", among), ("limit", limit)) if it is not None
    }
    return await _send(link, _checked(key, input, options, group=group, **counts))


async def spawn_each(
    link: RuntimeLink,
    name: str,
    items: Iterable[T],
    limit: int | None,
    key: Callable[[T], str | int] | None,
    options: SpawnOptions,
) -> list[Child]:
    check_key(name)
    inputs = _in_order("items", items)
    keys = [f"{name}/{_suffix(key(item)) if key else position}" for position, item in enumerate(inputs)]
    if repeated := [it for it, count in Counter(keys).items() if count > 1]:
        raise ValueError(f"several items have the key {repeated[0]!r}, and would be one child")
    group = {} if limit is None else {"limit": check_count("limit", limit), "group": name}
    # All are encoded first, so that a bad item spawns none.
    spawns = [
        _checked(it, input, options, among=len(keys) - position, **group)
        for position, (it, input) in enumerate(zip(keys, inputs, strict=True))
    ]
    return [await _send(link, it) for it in spawns]


def _suffix(given: object) -> str:
    # Another object's text may hold its address, and would name a new child in each attempt.
    if not isinstance(given, str | int):
        raise TypeError(f"key must return a str or an int, not {type(given).__name__}")
    return f"{given}"


def _in_order(what: str, given: Iterable[T]) -> list[T]:
    if isinstance(given, set | frozenset):
        raise TypeError(f"{what} is a set, whose order may change between attempts; sort it")
    if isinstance(given, str | bytes | Mapping | Child):
        raise TypeError(f"{what} must be a list or another iterable of them, not a {type(given).__name__}")
    return list(given)


def _keys(children: Children) -> list[str]:
    return [check_key(it.key if isinstance(it, Child) else it) for it in _in_order("children", children)]


def _wait(keys: list[str], until: str) -> Wait:
    label = keys[0] if len(keys) == 1 else f"{keys[0][:_MAX_LABEL]} and {len(keys) - 1} more"
    return Wait(label, "children", {"children": keys, "until": until})


def _batches(keys: list[str]) -> list[list[str]]:
    distinct = list(dict.fromkeys(keys))
    return [distinct[at : at + _MAX_AWAITED] for at in range(0, len(distinct), _MAX_AWAITED)]


def result_of(ended: Mapping[str, Any], hint: object) -> ChildResult[Any]:
    """Reads one child of the runtime's reply."""
    outputs = None
    if ended["phase"] == "Succeeded":
        outputs = decode(
            ended["outputs"], hint, f"the outputs of the child {ended['key']!r}", "outputs", tagged=False
        )
    return ChildResult(
        ended["key"],
        ended["runId"],
        ended["phase"],
        ended["reason"],
        ended["message"],
        ended["usage"],
        outputs,
    )


def _require_success(results: Iterable[ChildResult[Any]]) -> None:
    if failed := [it for it in results if not it]:
        named = [
            f"the child {it.key!r} ({it.run_id}) ended as {it.phase}: {it.message or it.reason}"
            for it in failed[:_FAILURES_NAMED]
        ]
        others = len(failed) - len(named)
        raise ChildFailed("; ".join(named) + (f"; and {others} more" if others else ""), failed)


async def _ends(link: RuntimeLink, keys: list[str]) -> list[Any]:
    try:
        [reply] = await wait_for(link, [_wait(keys, "all")])
    except Refused as refusal:
        if refusal.code != "tooLarge" or len(keys) == 1:
            raise
        # Their outputs do not fit one reply.
        half = len(keys) // 2
        return await _ends(link, keys[:half]) + await _ends(link, keys[half:])
    return list(reply["children"])


async def settle(link: RuntimeLink, children: Children, hint: object) -> list[ChildResult[Any]]:
    keys = _keys(children)
    ends = {it["key"]: it for batch in _batches(keys) for it in await _ends(link, batch)}
    return [result_of(ends[key], hint) for key in keys]


async def join(link: RuntimeLink, children: Children, hint: object) -> list[Any]:
    results = await settle(link, children, hint)
    _require_success(results)
    return [it.outputs for it in results]


async def first(
    link: RuntimeLink, children: Children, hint: object, until: str, check: bool
) -> ChildResult[Any]:
    keys = list(dict.fromkeys(_keys(children)))
    if not 1 <= len(keys) <= _MAX_AWAITED:
        raise ValueError(f"{until} takes 1 to {_MAX_AWAITED} children, not {len(keys)}")
    [reply] = await wait_for(link, [_wait(keys, until)])
    result = result_of(reply["children"][0], hint)
    if check:
        _require_success([result])
    return result


async def cancel(link: RuntimeLink, children: Children) -> list[ChildResult[Any]]:
    keys = _keys(children)
    # All are asked for at once, or later ones would start as the first made room for them.
    replies = await wait_for(link, [_wait(batch, "cancelled") for batch in _batches(keys)])
    ends = {it["key"]: it for reply in replies for it in reply["children"]}
    return [result_of(ends[key], Any) for key in keys]
