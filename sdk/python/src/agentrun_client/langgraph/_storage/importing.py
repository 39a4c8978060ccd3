"""Copies a thread from another saver into the run."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from agentrun_client import values
from agentrun_client._base.errors import Permanent
from agentrun_client.langgraph._base import own_savers, store
from agentrun_client.langgraph._base.private import TranscriptRef

from . import layout, maintenance
from .layout import Scope
from .saver import AgentRunSaver

_BEGUN, _DONE = b"begun", b"done"


def import_thread(source: BaseCheckpointSaver[Any], thread_id: object) -> None:
    """Copies a thread's checkpoints and writes, with its subgraphs', so that calls on it go on from there.

    It does so once in a run, and never reads `source` after that. It blocks, so with an async saver call it
    through `asyncio.to_thread`.
    """
    thread = str(thread_id)
    own_savers.updated_threads(source).discard(thread)
    marker = layout.IMPORTS + layout.token(thread)
    if (state := values.get(marker)) == _DONE:
        return
    if state is None and values.page(layout.of_thread(layout.HEADERS, thread), limit=1).items:
        raise Permanent(f"the run already has a thread {thread!r}. Import it before the first call on it")
    # Only the configs are kept, since every checkpoint holds the whole state.
    configs = [found.config for found in source.list({"configurable": {"thread_id": thread}})]
    if not configs:
        raise Permanent(f"the {type(source).__name__} has no thread {thread!r} to import")
    store.put({marker: _BEGUN})
    maintenance.delete_thread(thread)
    target = AgentRunSaver(serde=source.serde)
    for config in sorted(configs, key=lambda it: it["configurable"]["checkpoint_id"]):
        if (found := source.get_tuple(config)) is None:
            raise RuntimeError(f"the thread {thread!r} lost a checkpoint while it was being imported")
        _copy(source, found, target)
    store.put({marker: _DONE})


def _copy(source: Any, found: CheckpointTuple, target: AgentRunSaver) -> None:
    checkpoint = found.checkpoint.copy()
    checkpoint["channel_values"] = {
        name: [entry.value for entry in source.get_transcript(config=found.config, ref=held).entries]
        if isinstance(held, TranscriptRef)
        else held
        for name, held in checkpoint["channel_values"].items()
    }
    scope = Scope.of(found.config)
    parent: RunnableConfig = found.parent_config or {
        "configurable": {"thread_id": scope.thread, "checkpoint_ns": scope.namespace}
    }
    saved = target.put(parent, checkpoint, found.metadata, checkpoint["channel_versions"])
    by_task: dict[str, list[tuple[str, Any]]] = {}
    for task, channel, value in found.pending_writes or ():
        by_task.setdefault(task, []).append((channel, value))
    # A saver does not give its tasks' paths. These keep the order, in which a delta channel applies writes.
    for number, (task, writes) in enumerate(by_task.items()):
        target.put_writes(saved, writes, task, f"imported {number:08d}")
