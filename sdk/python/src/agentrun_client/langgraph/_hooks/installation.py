"""Installs the hooks: every place at which the runner reaches into LangGraph.

Each hook hands over to the `Supervisor` of the runner's saver, and leaves any other graph as it is.
"""

import functools
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

import langgraph.types
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.pregel import _runner as scheduler
from langgraph.pregel._loop import AsyncPregelLoop, PregelLoop, SyncPregelLoop
from langgraph.store.memory import InMemoryStore

from agentrun_client._base.errors import Permanent
from agentrun_client.langgraph._memory import memory_store, unsaved_stores

from . import loop_hooks, task_hooks
from .loop_hooks import supervisor_of

_installing = threading.Lock()


def _interrupt(original: Callable[..., Any], value: Any, response_schema: Any) -> Any:
    config = var_child_runnable_config.get()
    if config and (supervisor := supervisor_of(config)):
        supervisor.calls.caught.keep_cancellations(config)
        return supervisor.interrupt(config, value, response_schema)
    return original(value, response_schema=response_schema)


def _replace_interrupt() -> None:
    """Replaces the code of `interrupt`, since agents and libraries have already imported the function."""

    def redirect(value: Any, *, response_schema: Any = None) -> Any:
        return globals()["_agentrun_interrupt"](value, response_schema)

    function: Any = langgraph.types.interrupt
    original = types.FunctionType(function.__code__, function.__globals__)
    function.__globals__["_agentrun_interrupt"] = functools.partial(_interrupt, original)
    function.__code__ = redirect.__code__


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
    (PregelLoop, "__init__", loop_hooks.init),
    (SyncPregelLoop, "__enter__", loop_hooks.enter),
    (AsyncPregelLoop, "__aenter__", loop_hooks.aenter),
    (PregelLoop, "_put_checkpoint", loop_hooks.put_checkpoint),
    (PregelLoop, "put_writes", task_hooks.put_writes),
    (PregelLoop, "_first", loop_hooks.first),
    (PregelLoop, "_prepare_tasks_and_emit_checkpoint", loop_hooks.prepare),
    (PregelLoop, "tick", loop_hooks.tick),
    (PregelLoop, "after_tick", loop_hooks.after_tick),
    (PregelLoop, "_suppress_interrupt", loop_hooks.leave),
    (scheduler, "_call", task_hooks.call),
    (scheduler, "_acall", task_hooks.call),
    (scheduler, "run_with_retry", task_hooks.run),
    (scheduler, "arun_with_retry", task_hooks.run),
    (InMemoryStore, "__init__", unsaved_stores.init),
    (InMemoryStore, "batch", memory_store.batch),
    (InMemoryStore, "abatch", memory_store.abatch),
]


def _wrapped(original: Callable[..., Any], hook: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        return hook(original, *arguments, **options)

    return wrapper


def install() -> None:
    with _installing:
        if "_agentrun_interrupt" in vars(langgraph.types):
            return
        for owner, name, _ in _HOOKS:
            if not hasattr(owner, name):
                raise Permanent(f"this LangGraph has no {owner.__name__}.{name}; upgrade agentrun-client")
        for owner, name, hook in _HOOKS:
            setattr(owner, name, _wrapped(getattr(owner, name), hook))
        if not hasattr(PregelLoop, "_put_checkpoint_fut"):
            setattr(PregelLoop, "_put_checkpoint_fut", _NothingToSave())  # noqa: B010
        _replace_interrupt()
