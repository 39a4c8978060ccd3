"""The hooks that watch a graph's own checkpointer, which the runner neither saves nor reads."""

from collections.abc import Callable
from typing import Any

from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langgraph.checkpoint.memory import InMemorySaver

from agentrun_client._attempt.state import enclosing_operations
from agentrun_client.langgraph._base import identity, own_savers
from agentrun_client.langgraph._base.private import TASK_ID
from agentrun_client.langgraph._memory import unsaved_threads
from agentrun_client.langgraph._storage.saver import AgentRunSaver

from .loop_hooks import supervisor_of


def saver_init(original: Callable[..., None], saver: InMemorySaver, *arguments: Any, **options: Any) -> None:
    original(saver, *arguments, **options)
    if any(enclosing_operations()):
        own_savers.made_in_steps.add(saver)


def loop_init(original: Callable[..., None], loop: Any, *arguments: Any, **options: Any) -> None:
    original(loop, *arguments, **options)
    if not isinstance(saver := loop.checkpointer, InMemorySaver) or loop.is_nested:
        return
    own_savers.note_use(saver)
    thread = str(loop.config["configurable"].get("thread_id"))
    if any(saver.storage.get(thread, {}).values()):
        return
    around: Any = var_child_runnable_config.get()
    if supervisor := supervisor_of(around):
        unsaved_threads.check(supervisor.saver, around["configurable"][TASK_ID], thread)
    elif (step := next(enclosing_operations(), None)) and saver not in own_savers.made_in_steps:
        unsaved_threads.check_in_step(saver, identity.signature(loop.nodes), step.key, thread)


def update_state(
    original: Callable[..., Any], graph: Any, config: Any, *arguments: Any, **options: Any
) -> Any:
    thread = merge_configs(graph.config, config).get("configurable", {}).get("thread_id")
    if thread and not isinstance(graph.checkpointer, AgentRunSaver):
        own_savers.updated_threads(graph.checkpointer).add(str(thread))
    return original(graph, config, *arguments, **options)
