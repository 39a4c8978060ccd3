"""What the runner needs to know of LangGraph's private formats."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME
from langgraph.graph import START
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.types import PregelExecutableTask
from pydantic import BaseModel

from agentrun_client._base.errors import UnreadableValue

from .private import (
    CALL,
    HANDLED,
    RETURN,
    RUNTIME,
    SCRATCHPAD,
    TASK_ID,
    hash_task_id,
    prepare_tasks,
    task_path_str,
)

# The name prefixes of a channel that starts a node, and of one that joins edges.
STARTS, JOIN = "branch:to:", "join:"
# The writes that say what happened to a task, and are not its output.
CONTROL = (ERROR, INTERRUPT, RESUME, HANDLED)


def has_result(writes: Sequence[tuple[str, Any]]) -> bool:
    """Whether these are the writes of a `@task` that has returned."""
    return any(channel == RETURN for channel, _ in writes)


def is_finished(writes: Sequence[tuple[str, Any]]) -> bool:
    """Whether a task with these writes will not run again, as it has returned or a handler took its error."""
    channels = {channel for channel, _ in writes}
    return HANDLED in channels or (ERROR not in channels and not channels.issubset(CONTROL))


def next_version(current: Any) -> Any:
    """The channel version after `current`, in the same form. Other savers' versions are text."""
    if not isinstance(current, str):
        return (current or 0) + 1
    count, dot, rest = current.partition(".")
    if count.isdecimal() and (following := str(int(count) + 1).zfill(len(count)) + dot + rest) > current:
        return following
    raise UnreadableValue(f"the channel version {current!r} is not a number padded with zeros")


def path_text(path: tuple[Any, ...]) -> str:
    """A task's path as it is stored with its writes."""
    return str(task_path_str(path))


def current_task(config: RunnableConfig) -> PregelExecutableTask | None:
    """The task whose code was given this config."""
    call = config.get("configurable", {}).get(CALL)
    task: PregelExecutableTask | None = call.args[0]() if isinstance(call, functools.partial) else None
    return task


def subgraph_of(task: PregelExecutableTask) -> Pregel[Any, Any, Any, Any] | None:
    """The graph that is itself the task's node, if there is one."""
    first = getattr(task.proc, "steps", [None])[0]
    return first if isinstance(first, Pregel) else None


def is_saved_subgraph(task: PregelExecutableTask) -> bool:
    return (graph := subgraph_of(task)) is not None and graph.checkpointer is not False


def due_nodes(loop: Any) -> list[str]:
    """The nodes that follow the loop's checkpoint. After a tick, not every version has prepared them."""
    state: Any = (
        loop.checkpoint,
        [],
        loop.nodes,
        loop.channels,
        loop.managed,
        loop.config,
        loop.step,
        loop.stop,
    )
    return [task.name for task in prepare_tasks(*state, for_execution=False).values()]


def starts_at_once(graph: Pregel[Any, Any, Any, Any]) -> bool:
    """Whether no node, entrypoint or conditional edge runs before the checkpoint after the input's."""
    return isinstance(graph, CompiledStateGraph) and not graph.builder.branches.get(START)


def context_of(config: RunnableConfig) -> Any:
    return getattr(config["configurable"].get(RUNTIME), "context", None)


def coerced_context(graph: Pregel[Any, Any, Any, Any], context: Any) -> Any:
    """The object that nodes get. LangGraph builds it from a dict if the graph's schema is a class."""
    schema: Any = graph.context_schema
    is_class = isinstance(schema, type) and (
        issubclass(schema, BaseModel) or dataclasses.is_dataclass(schema)
    )
    return schema(**context) if is_class and isinstance(context, dict) else context


def own_settings(task: PregelExecutableTask, config: RunnableConfig) -> dict[str, Any]:
    """The `configurable` and the context that a task gave a subgraph, without what that has inherited."""
    outer, inner = task.config["configurable"], config["configurable"]
    own = {
        key: held
        for key, held in inner.items()
        if not key.startswith(("__", "checkpoint_", "thread_id")) and held is not outer.get(key)
    }
    inherited, context = context_of(task.config), context_of(config)
    return {"configurable": own, "context": None if context is inherited else context}


def _patched(config: RunnableConfig, patch: dict[str, Any]) -> RunnableConfig:
    return {**config, "configurable": {**config["configurable"], **patch}}


def _namespace(parent: str, name: str) -> str:
    return f"{parent}|{name}" if parent else name


def task_id(loop: Any, name: str, *parts: str, under: str | None = None) -> str:
    """The id that LangGraph gives a task. For a `@task`, `under` is the namespace of its caller."""
    parent = loop.config["configurable"].get("checkpoint_ns", "") if under is None else under
    checkpoint = bytes.fromhex(loop.checkpoint["id"].replace("-", ""))
    return str(hash_task_id(checkpoint, _namespace(parent, name), str(loop.step), name, *parts))


def with_id(task: PregelExecutableTask, loop: Any, name: str, new_id: str) -> PregelExecutableTask:
    """The task as if a node called `name` had been given this id."""
    if new_id == task.id:
        return task
    namespace = f"{_namespace(loop.config['configurable'].get('checkpoint_ns', ''), name)}:{new_id}"
    runtime = task.config["configurable"][RUNTIME]
    if hasattr(runtime, "patch_execution_info"):
        runtime = runtime.patch_execution_info(task_id=new_id, checkpoint_ns=namespace)
    patch = {TASK_ID: new_id, "checkpoint_ns": namespace, RUNTIME: runtime}
    config = _patched(task.config, patch)
    config["metadata"] = {**config.get("metadata", {}), "langgraph_checkpoint_ns": namespace}
    return dataclasses.replace(task, id=new_id, config=config)


def with_subgraph_number(config: RunnableConfig, number: int) -> RunnableConfig:
    """The config for a subgraph that is to count as its node's call of that number."""
    scratchpad = dataclasses.replace(config["configurable"][SCRATCHPAD], subgraph_counter=lambda: number)
    return _patched(config, {SCRATCHPAD: scratchpad})
