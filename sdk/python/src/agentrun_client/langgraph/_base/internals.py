"""What the runner needs to know of LangGraph's private names and formats."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal import _constants as constants
from langgraph._internal._config import patch_configurable
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME
from langgraph.pregel import Pregel
from langgraph.pregel._algo import _xxhash_str, task_path_str
from langgraph.pregel.main import _coerce_context
from langgraph.types import PregelExecutableTask

PULL, PUSH = constants.PULL, constants.PUSH
CHECKPOINTER = constants.CONFIG_KEY_CHECKPOINTER
SCRATCHPAD = constants.CONFIG_KEY_SCRATCHPAD
TASK_ID = constants.CONFIG_KEY_TASK_ID
# The name prefixes of a channel that starts a node, and of one that joins edges.
STARTS, JOIN = "branch:to:", "join:"
# The channel of the write which shows that a handler took a task's error.
HANDLED = constants.ERROR_SOURCE_NODE
# The writes that say what happened to a task, and are not its output.
CONTROL = (ERROR, INTERRUPT, RESUME, HANDLED)


def has_result(writes: Sequence[tuple[str, Any]]) -> bool:
    """Whether these are the writes of a `@task` that has returned."""
    return any(channel == constants.RETURN for channel, _ in writes)


def path_text(path: tuple[Any, ...]) -> str:
    """A task's path as it is stored with its writes."""
    return task_path_str(path)


def current_task(config: RunnableConfig) -> PregelExecutableTask | None:
    """The task whose code was given this config."""
    call = config.get("configurable", {}).get(constants.CONFIG_KEY_CALL)
    task: PregelExecutableTask | None = call.args[0]() if isinstance(call, functools.partial) else None
    return task


def subgraph_of(task: PregelExecutableTask) -> Pregel[Any, Any, Any, Any] | None:
    """The graph that is itself the task's node, if there is one."""
    first = getattr(task.proc, "steps", [None])[0]
    return first if isinstance(first, Pregel) else None


def is_saved_subgraph(task: PregelExecutableTask) -> bool:
    return (graph := subgraph_of(task)) is not None and graph.checkpointer is not False


def context_of(config: RunnableConfig) -> Any:
    return getattr(config["configurable"].get(constants.CONFIG_KEY_RUNTIME), "context", None)


def coerced_context(graph: Pregel[Any, Any, Any, Any], context: Any) -> Any:
    """The object that nodes get. LangGraph builds it from a dict if the graph's schema is a class."""
    return _coerce_context(graph.context_schema, context)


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


def _namespace(parent: str, name: str) -> str:
    return f"{parent}|{name}" if parent else name


def task_id(loop: Any, name: str, *parts: str, under: str | None = None) -> str:
    """The id that LangGraph gives a task. For a `@task`, `under` is the namespace of its caller."""
    parent = loop.config["configurable"].get("checkpoint_ns", "") if under is None else under
    checkpoint = bytes.fromhex(loop.checkpoint["id"].replace("-", ""))
    return _xxhash_str(checkpoint, _namespace(parent, name), str(loop.step), name, *parts)


def with_id(task: PregelExecutableTask, loop: Any, name: str, new_id: str) -> PregelExecutableTask:
    """The task as if a node called `name` had been given this id."""
    if new_id == task.id:
        return task
    namespace = f"{_namespace(loop.config['configurable'].get('checkpoint_ns', ''), name)}:{new_id}"
    runtime = task.config["configurable"][constants.CONFIG_KEY_RUNTIME]
    patch = {
        TASK_ID: new_id,
        "checkpoint_ns": namespace,
        constants.CONFIG_KEY_RUNTIME: runtime.patch_execution_info(task_id=new_id, checkpoint_ns=namespace),
    }
    return dataclasses.replace(task, id=new_id, config=patch_configurable(task.config, patch))


def with_subgraph_number(config: RunnableConfig, number: int) -> RunnableConfig:
    """The config for a subgraph that is to count as its node's call of that number."""
    scratchpad = dataclasses.replace(config["configurable"][SCRATCHPAD], subgraph_counter=lambda: number)
    return patch_configurable(config, {SCRATCHPAD: scratchpad})
