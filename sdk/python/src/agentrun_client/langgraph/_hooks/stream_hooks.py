"""Copies the chunks of a streamed call to its log, from each place at which LangGraph emits them.

The log must get a chunk on the thread that emits it. LangGraph's own queue only wakes the runner.
"""

import contextlib
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import Any

from langgraph.checkpoint.serde.types import ERROR
from langgraph.config import get_config

from agentrun_client._base.errors import Permanent
from agentrun_client.langgraph._base.internals import is_finished
from agentrun_client.langgraph._base.private import RUNTIME, STREAM, unsupported
from agentrun_client.langgraph._replay.chunk_log import LOOP_MODES, ChunkLog


class _Tap:
    """Stands in for a stream of LangGraph's, or for the function that a callback handler emits with."""

    def __init__(self, log: ChunkLog, original: Callable[[Any], None]) -> None:
        self._log, self._original = log, original
        self.modes = getattr(original, "modes", ())

    def __call__(self, chunk: Any) -> None:
        self._log.emitted(chunk)
        self._original(chunk)


def tap_top_graph(log: ChunkLog, options: dict[str, Any]) -> None:
    """Changes the arguments of the top graph's loop."""
    stream, given = options["stream"], options["config"]["configurable"]
    options["stream"] = _Tap(log, stream)
    handlers = [
        it
        for it in options["manager"].inheritable_handlers
        if type(it).__module__.startswith("langgraph.") and hasattr(it, "stream")
    ]
    of_messages = [it for it in handlers if isinstance(getattr(it, "seen", None), set)]
    if len(handlers) < len(stream.modes & {"messages", "tools"}) or (
        "messages" in stream.modes and not of_messages
    ):
        raise Permanent(unsupported("its handlers of streamed messages and tools were not found"))
    for handler in handlers:
        handler.stream = _Tap(log, handler.stream)
    for handler in of_messages:
        handler.seen = log.message_ids
    write = given[RUNTIME].stream_writer

    def write_custom(data: Any) -> None:
        log.emitted((tuple(get_config()["configurable"]["checkpoint_ns"].split("|")[:-1]), "custom", data))
        write(data)

    if "custom" in stream.modes:
        given[RUNTIME] = given[RUNTIME].override(stream_writer=write_custom)


def tap_subgraphs(log: ChunkLog, loop: Any) -> None:
    """Under asyncio the top graph makes another stream for its subgraphs, once its loop has started."""
    given = loop.config["configurable"]
    if STREAM in given and not isinstance(given[STREAM], _Tap):
        given[STREAM] = _Tap(log, given[STREAM])


def muting(log: ChunkLog | None, modes: Collection[str]) -> AbstractContextManager[None]:
    return log.muting(modes) if log else contextlib.nullcontext()


def writing(log: ChunkLog | None, loop: Any, task_id: str, writes: Any) -> AbstractContextManager[None]:
    """Surrounds the saving of a task's writes. The runner answers an interrupt, so it is not streamed."""
    if log and is_finished(writes):
        return log.finishing(loop, task_id)
    return muting(log, () if isinstance(dict(writes).get(ERROR), Exception) else LOOP_MODES)
