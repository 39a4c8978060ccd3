"""The decorators that make functions into steps, observations and effects."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar, cast, overload

from agentrun_client._attempt.state import current
from agentrun_client._base.errors import Stale
from agentrun_client._base.validation import Duration, check_key, duration
from agentrun_client._codec import classes
from agentrun_client._codec.encoder import INPUT, encode
from agentrun_client._http.transport import run_blocking
from agentrun_client._inputs import captures, shown
from agentrun_client._inputs.keys import Naming, string_tuple
from agentrun_client._steps.lifecycle import perform
from agentrun_client._steps.step import Step, is_async

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
S = TypeVar("S")
F = TypeVar("F", bound=Callable[..., Any])

_MAX_STALE_TRIES = 10
_key_globs: weakref.WeakKeyDictionary[Callable[..., Any], list[str]] = weakref.WeakKeyDictionary()


class Effect(Protocol[P, R_co]):
    """A function that `effect` has decorated."""

    __name__: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    def probe(self, function: F, /) -> F:
        """Decorates the function that finds out whether the effect happened. It takes the effect's
        arguments, and returns the effect's result or raises `NotApplied`."""

    @overload
    def __get__(self, instance: None, owner: type, /) -> Effect[P, R_co]: ...
    @overload
    def __get__(self: Callable[Concatenate[S, Q], R], instance: S, owner: type, /) -> Callable[Q, R]: ...
    @overload
    def __get__(self, instance: object, owner: type, /) -> Callable[..., R_co]: ...


def _check_function(function: Any) -> None:
    if isinstance(function, staticmethod | classmethod):
        raise TypeError(f"put @{type(function).__name__} above the step's decorator")
    if not callable(function):
        raise TypeError(f"a step needs a function, not a {type(function).__name__}")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(
            f"{getattr(function, '__qualname__', function)} is a generator, and a step has one result. "
            "Return a list, or make each item a step"
        )


def _returns(function: Callable[..., Any]) -> Any:
    return classes.hints(function).get("return", Any)


class _Definition:
    """A decorated function with its options.

    A graph's stored digests include this class's name, its attributes' names and their types' names, through
    any step that a node captures or is given. Do not rename them.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        key: str | None,
        ignore: Iterable[str],
        options: dict[str, Any],
        uses: tuple[str, ...] = (),
    ) -> None:
        _check_function(function)
        self.function = function
        self.naming = Naming(function, key, ignore)
        self.options = {name: value for name, value in options.items() if value is not None}
        self.uses = [self.naming.template(text) for text in uses]
        self.probe: Callable[..., Any] | None = None

    @functools.cached_property
    def hint(self) -> Any:
        """The return annotation. It is resolved at the first call, when classes later in the module exist."""
        return _returns(self.function)

    def set_probe(self, function: F) -> F:
        if self.options["effect"] != "reconcile":
            raise TypeError(f'{self.naming.name} would never be probed, as its kind is not "reconcile"')
        _check_function(function)
        self.probe = function
        return function

    def step(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step:
        if self.options.get("effect") == "reconcile" and not self.probe:
            name = self.naming.name.rpartition(".")[2]
            raise TypeError(
                f'the effect {name} is of the kind "reconcile", and needs a @{name}.probe function'
            )
        arguments = self.naming.bind(args, kwargs)
        key, encoded, given = self.naming.identify(arguments)
        options = self.options
        if self.uses:
            options = {**options, "uses": [template.fill(arguments) for template in self.uses]}
        step = Step(key, encoded, self.function, args, kwargs, self.hint, options, self.probe)
        step.given, step.show = given, functools.partial(shown.of_arguments, given, encoded)
        instance = self.naming.instance(arguments)
        step.captured, step.instance = self.naming.captures.snapshot(instance), instance
        if suffix := self.naming.captures.suffix:
            step.key = check_key(f"{key}/{suffix}")
            step.former_key = key + self.naming.captures.former_ending
        return step

    def wrap(self) -> Any:
        """The decorated function. It is a plain function, so it binds as a method and can be inspected."""

        def blocking(*args: Any, **kwargs: Any) -> Any:
            return run_blocking(perform(current().blocking, self.step(args, kwargs)))

        async def in_task(*args: Any, **kwargs: Any) -> Any:
            return await perform(current().asyncio, self.step(args, kwargs))

        wrapper = functools.wraps(self.function)(in_task if is_async(self.function) else blocking)
        _key_globs[wrapper] = self.naming.globs()
        return wrapper


def key_globs(function: Callable[..., Any]) -> list[str]:
    """Globs that match the keys of a decorated function, also as a method or under other decorators."""
    found = inspect.unwrap(getattr(function, "__func__", function), stop=_key_globs.__contains__)
    if found not in _key_globs:
        raise TypeError(f"{function!r} is no step, observation or effect; give its key instead")
    return _key_globs[found]


def all_key_globs() -> list[str]:
    """The globs of every decorated function that is alive."""
    return [glob for globs in list(_key_globs.values()) for glob in globs]


def literal_step(
    key: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Step:
    """The step behind `call`. Its function may have no signature, so arguments count by position."""
    _check_function(function)
    given = {"args": list(args), "kwargs": kwargs}
    encoded = encode(given, INPUT, f"the input of the step {check_key(key)!r}", "arguments")
    step = Step(key, encoded, function, args, kwargs, _returns(function), given=given, can_ignore=False)
    step.show = functools.partial(shown.of_call, function, given, encoded)
    step.captured = captures.captures_of_call(function, current().captured)
    return step


@overload
def step(key: Callable[P, R], /) -> Callable[P, R]: ...
@overload
def step(
    key: str | None = None, *, ignore: Iterable[str] = (), sensitive: bool = False
) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def step(key: Any = None, *, ignore: Iterable[str] = (), sensitive: bool = False) -> Any:
    """Records the function's result, and replays it whenever the key and the arguments are the same.

    `key` is a template over the parameters, such as "summary/{page.id}". Without one, the key is the
    function's name and a digest of its arguments and of the data that it captures. `ignore` names
    parameters and captured variables that are no input.
    """
    if key is not None and not isinstance(key, str):
        return step(ignore=ignore, sensitive=sensitive)(key)
    return lambda function: _Definition(function, key, ignore, {"sensitive": sensitive or None}).wrap()


def observation(
    key: str | None = None, *, max_age: Duration, ignore: Iterable[str] = (), sensitive: bool = False
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """A step that runs again once its result is older than `max_age`."""
    if max_age is None:
        raise TypeError("an observation needs a max_age")
    options = {"maxAge": duration("max_age", max_age), "sensitive": sensitive or None}

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        return cast("Callable[P, R]", _Definition(function, key, ignore, options).wrap())

    return decorate


def effect_options(kind: str, timeout: Duration | None, idempotent_for: Duration | None) -> dict[str, Any]:
    """Checks an effect's declaration, and returns it as fields of `begin`."""
    if kind not in ("idempotent", "reconcile", "once"):
        raise ValueError(f'kind must be "idempotent", "reconcile" or "once", not {kind!r}')
    if (kind == "reconcile") != (timeout is not None):
        raise ValueError('an effect of the kind "reconcile" needs a timeout, and no other takes one')
    if idempotent_for is not None and kind != "idempotent":
        raise ValueError('idempotent_for is for effects of the kind "idempotent"')
    return {
        "effect": kind,
        "timeout": duration("timeout", timeout),
        "idempotentFor": duration("idempotent_for", idempotent_for),
    }


def effect(
    key: str,
    *,
    kind: Literal["idempotent", "reconcile", "once"] = "once",
    timeout: Duration | None = None,
    idempotent_for: Duration | None = None,
    uses: Iterable[str] = (),
    ignore: Iterable[str] = (),
    sensitive: bool = False,
) -> Callable[[Callable[P, R]], Effect[P, R]]:
    """A step that changes the world, and is never silently repeated.

    `key` names what is done, such as "refund/{order}". `kind` says what follows an unknown outcome:
    a repeat with the same `idempotency_key()`, the probe once `timeout` has passed, or a person.
    `uses` has the key templates of the observations that must be fresh.
    """
    if not isinstance(key, str):
        raise TypeError('an effect needs a key that names what it does: @effect("refund/{order}")')
    options = {**effect_options(kind, timeout, idempotent_for), "sensitive": sensitive or None}
    templates = string_tuple("uses", uses)

    def decorate(function: Callable[P, R]) -> Effect[P, R]:
        definition = _Definition(function, key, ignore, options, templates)
        wrapper = definition.wrap()
        wrapper.probe = definition.set_probe
        return cast("Effect[P, R]", wrapper)

    return decorate


def retry_stale(function: Callable[P, R]) -> Callable[P, R]:
    """Calls the function again when an effect in it raises `Stale`, up to ten times in all.

    Its steps replay and its stale observations run again, so it should hold both those and the effect.
    """
    _check_function(function)

    def blocking(*args: P.args, **kwargs: P.kwargs) -> Any:
        for _ in range(_MAX_STALE_TRIES - 1):
            try:
                return function(*args, **kwargs)
            except Stale:
                continue
        return function(*args, **kwargs)

    async def in_task(*args: P.args, **kwargs: P.kwargs) -> Any:
        for _ in range(_MAX_STALE_TRIES - 1):
            try:
                return await cast(Any, function(*args, **kwargs))
            except Stale:
                continue
        return await cast(Any, function(*args, **kwargs))

    return cast("Callable[P, R]", functools.wraps(function)(in_task if is_async(function) else blocking))
