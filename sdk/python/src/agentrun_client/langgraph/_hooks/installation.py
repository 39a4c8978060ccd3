"""Installs the hooks: every place at which the runner reaches into LangGraph.

Each hook hands over to the `Supervisor` of the runner's saver, and leaves any other graph as it is.
"""

import functools
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

import langgraph.types
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.store.memory import InMemoryStore

from agentrun_client._base.errors import Permanent, Stop
from agentrun_client.langgraph._base.private import loops, scheduler, unsupported
from agentrun_client.langgraph._memory import memory_store, unsaved_stores

from . import loop_hooks, own_saver_hooks, task_hooks
from .loop_hooks import supervisor_of

_installing = threading.Lock()


def _interrupt(original: Callable[..., Any], value: Any, options: dict[str, Any]) -> Any:
    config = var_child_runnable_config.get()
    if config and (supervisor := supervisor_of(config)):
        if unknown := options.keys() - {"response_schema"}:
            raise supervisor.saver.fail(Permanent(unsupported(f"interrupt() was given {min(unknown)}")))
        supervisor.calls.caught.keep_cancellations(config)
        return supervisor.interrupt(config, value, options.get("response_schema"))
    return original(value, **options)


def _replace_interrupt() -> None:
    """Replaces the code of `interrupt`, since agents and libraries have already imported the function."""

    def redirect(value: Any, **options: Any) -> Any:
        return globals()["_agentrun_interrupt"](value, options)

    function: Any = langgraph.types.interrupt
    original = types.FunctionType(function.__code__, function.__globals__)
    original.__kwdefaults__ = function.__kwdefaults__
    function.__globals__["_agentrun_interrupt"] = functools.partial(_interrupt, original)
    function.__code__ = redirect.__code__


async def _agenerate(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Lets a `Stop` out of a chat model. LangChain takes any error but an `Exception` for the result."""
    try:
        return await original(*arguments, **options)
    except AttributeError as error:
        if isinstance(error.obj, Stop):
            raise error.obj from None
        raise


class _NothingToSave:
    """A stand-in for a finished future, of threads or of asyncio.

    A subgraph with `checkpointer=False` inherits `durability="sync"`, so LangGraph waits for its last
    save after each super-step. There never was one, and LangGraph 1.3.6 fails with an AttributeError.
    """

    def result(self) -> None:
        return None

    def __await__(self) -> Iterator[None]:
        return iter(())


_HOOKS: list[tuple[Any, str, Callable[..., Any]]] = [
    (loops.PregelLoop, "__init__", loop_hooks.init),
    (loops.SyncPregelLoop, "__enter__", loop_hooks.enter),
    (loops.AsyncPregelLoop, "__aenter__", loop_hooks.aenter),
    (loops.PregelLoop, "_put_checkpoint", loop_hooks.put_checkpoint),
    (loops.PregelLoop, "put_writes", task_hooks.put_writes),
    (loops.PregelLoop, "_first", loop_hooks.first),
    (loops, "prepare_next_tasks", loop_hooks.prepare),
    (loops.PregelLoop, "tick", loop_hooks.tick),
    (loops.PregelLoop, "after_tick", loop_hooks.after_tick),
    (loops.PregelLoop, "_suppress_interrupt", loop_hooks.leave),
    (scheduler, "_call", task_hooks.call),
    (scheduler, "_acall", task_hooks.call),
    (scheduler, "run_with_retry", task_hooks.run),
    (scheduler, "arun_with_retry", task_hooks.run),
    (InMemoryStore, "__init__", unsaved_stores.init),
    (InMemoryStore, "batch", memory_store.batch),
    (InMemoryStore, "abatch", memory_store.abatch),
    (BaseChatModel, "agenerate", _agenerate),
]


def _wrapped(original: Callable[..., Any], hook: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        return hook(original, *arguments, **options)

    return wrapper


def watch_own_savers() -> None:
    """Installs the hooks that must be there before the runner's first call. They change no graph's course."""
    for owner, name, hook in (
        (InMemorySaver, "__init__", own_saver_hooks.saver_init),
        (loops.PregelLoop, "__init__", own_saver_hooks.loop_init),
        (Pregel, "bulk_update_state", own_saver_hooks.update_state),
        (Pregel, "abulk_update_state", own_saver_hooks.update_state),
    ):
        setattr(owner, name, _wrapped(getattr(owner, name), hook))


def install() -> None:
    with _installing:
        if "_agentrun_interrupt" in vars(langgraph.types):
            return
        for owner, name, _ in _HOOKS:
            if not hasattr(owner, name):
                raise Permanent(unsupported(f"it has no {owner.__name__}.{name}"))
        for owner, name, hook in _HOOKS:
            setattr(owner, name, _wrapped(getattr(owner, name), hook))
        if not hasattr(loops.PregelLoop, "_put_checkpoint_fut"):
            setattr(loops.PregelLoop, "_put_checkpoint_fut", _NothingToSave())  # noqa: B010
        _replace_interrupt()
