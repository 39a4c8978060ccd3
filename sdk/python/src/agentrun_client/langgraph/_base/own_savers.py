"""What is known of the checkpointers that the program's graphs were compiled with."""

import gc
import os
from weakref import WeakKeyDictionary, WeakSet

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel

from agentrun_client._base.errors import Permanent

from .identity import instances, signature

# The savers that were created inside a step. A later attempt that replays the step does not have them.
made_in_steps: WeakSet[InMemorySaver] = WeakSet()
# The run that last used each saver. Tests run several in one process, and leave their graphs behind.
_last_run: WeakKeyDictionary[InMemorySaver, str | None] = WeakKeyDictionary()
# The attribute under which a saver holds the threads that `update_state` has changed in it.
_UPDATED = "_agentrun_updated"


def note_use(saver: object) -> None:
    if isinstance(saver, InMemorySaver):
        _last_run[saver] = os.environ.get("AGENTRUN_RUN_ID")


def in_memory() -> dict[str, set[InMemorySaver]]:
    """The `InMemorySaver`s of the graphs that exist, by the graphs' signatures. It is slow."""
    found = _in_memory()
    if all(len(savers) == 1 for savers in found.values()):
        return found
    # Graphs with one signature may be left over from rebuilding it.
    found.clear()
    gc.collect()
    return _in_memory()


def _in_memory() -> dict[str, set[InMemorySaver]]:
    found: dict[str, set[InMemorySaver]] = {}
    run = os.environ.get("AGENTRUN_RUN_ID")
    for graph in map(vars, instances(Pregel)):
        if isinstance(saver := graph.get("checkpointer"), InMemorySaver) and _last_run.get(saver, run) == run:
            found.setdefault(signature(graph.get("nodes", {})), set()).add(saver)
    return found


def updated_threads(saver: object) -> set[str]:
    threads: set[str] = getattr(saver, "__dict__", {}).setdefault(_UPDATED, set())
    return threads


def check_not_updated(saver: object, thread: str | None) -> None:
    if thread in updated_threads(saver):
        raise Permanent(
            f"update_state has changed the thread {thread!r} in the graph's own checkpointer, which the "
            "runner does not read. Put the values in the input of the next call instead. Before the "
            "thread's first call, import_thread(checkpointer, thread_id) takes the update over"
        )
