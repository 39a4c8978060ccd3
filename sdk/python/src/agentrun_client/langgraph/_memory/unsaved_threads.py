"""Notices when a crash has emptied a conversation that a node or a step keeps in an `InMemorySaver`.

A graph that a node calls with a `thread_id` of its own is no subgraph to LangGraph: it uses its own
checkpointer, and would start again from nothing.
"""

import json

from agentrun_client import values
from agentrun_client._api.blocking import info
from agentrun_client._base.errors import Permanent
from agentrun_client.langgraph._base import own_savers, store
from agentrun_client.langgraph._codec.blobs import reading
from agentrun_client.langgraph._storage import layout
from agentrun_client.langgraph._storage.run_saver import RunSaver


def check(saver: RunSaver, task_id: str, thread: str) -> None:
    """Records which task begins the empty thread, and raises if another began it in an earlier attempt."""
    key, attempt = f"{layout.OWN_THREADS}{layout.token(thread)}", info().attempt
    entry = {key: json.dumps({"task": task_id, "attempt": attempt}).encode()}
    with reading("the record of a node's own thread"):
        begun = json.loads(values.get(key) or "null")
        is_lost = begun and begun["task"] != task_id and begun["attempt"] != attempt
    if not is_lost:
        saver.attach(entry)
        return
    saver.save_now(lambda: entry)
    raise saver.fail(
        Permanent(
            f"a node calls a graph on the thread {thread!r} of its own InMemorySaver, which was lost with an "
            "earlier attempt. Compile that graph with checkpointer=True and give it no thread_id, or use a "
            "saver that lasts. A retry goes on with an empty thread"
        )
    )


def check_in_step(saver: object, graph: str, step: str, thread: str) -> None:
    """The same for a step outside any node. `graph` is the signature of the graph that it calls."""
    prefix, attempt = layout.of_thread(layout.OWN_THREADS, thread), info().attempt
    with reading("the record of a step's own thread"):
        begun = {key: json.loads(data) for key, data in store.scan(prefix)}
        lost = [key for key, it in begun.items() if it["step"] != step and it["attempt"] != attempt]
    if lost:
        # Another agent may use the same thread_id in a saver of its own.
        savers = own_savers.in_memory()
        lost = [key for key in lost if saver in savers.get(key.removeprefix(prefix), [saver])]
    if lost:
        store.delete(lost)
        raise Permanent(
            f"the step {step!r} calls a graph on the thread {thread!r} of an InMemorySaver, which was lost "
            "with an earlier attempt. Call the graph with invoke or ainvoke of agentrun_client.langgraph, or "
            "use a saver that lasts. A retry goes on with an empty thread"
        )
    # Writing it anew would count as progress in each attempt of a step that always fails.
    if begun.get(prefix + graph, {}).get("step") != step:
        store.put({prefix + graph: json.dumps({"step": step, "attempt": attempt}).encode()})
