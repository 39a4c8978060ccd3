"""Every private name that the adapter takes from LangGraph. Importing this fails if one is missing.

Each either is hooked, or decides a stored id or form, so that a copy here could silently come to differ.
"""

import importlib
from importlib.metadata import version
from typing import Any

VERSION = version("langgraph")
SUPPORTED = "1."


def unsupported(why: str) -> str:
    return (
        f"agentrun-client cannot run graphs on LangGraph {VERSION}: {why}. Upgrade agentrun-client, or "
        "install a version of LangGraph that its docs list"
    )


def _optional(module: str, name: str, default: Any = None) -> Any:
    try:
        return getattr(importlib.import_module(f"langgraph.{module}"), name, default)
    except ModuleNotFoundError:
        return default


def _required(module: str, name: str) -> Any:
    if (found := _optional(module, name)) is None:
        raise ImportError(unsupported(f"it has no langgraph.{module}.{name}"))
    return found


class _Absent:
    """Stands for a class that this LangGraph does not have yet, so no value is an instance of it."""


if not VERSION.startswith(SUPPORTED):
    raise ImportError(unsupported("only 1.x is supported"))

PULL: str = _required("_internal._constants", "PULL")
PUSH: str = _required("_internal._constants", "PUSH")
RETURN: str = _required("_internal._constants", "RETURN")
# Keys of a config's `configurable`.
CALL: str = _required("_internal._constants", "CONFIG_KEY_CALL")
CHECKPOINTER: str = _required("_internal._constants", "CONFIG_KEY_CHECKPOINTER")
RESUMING: str = _required("_internal._constants", "CONFIG_KEY_RESUMING")
RUNTIME: str = _required("_internal._constants", "CONFIG_KEY_RUNTIME")
SCRATCHPAD: str = _required("_internal._constants", "CONFIG_KEY_SCRATCHPAD")
STREAM: str = _required("_internal._constants", "CONFIG_KEY_STREAM")
TASK_ID: str = _required("_internal._constants", "CONFIG_KEY_TASK_ID")

chain_future = _required("_internal._future", "chain_future")
format_chunks = _required("pregel.main", "_output")
hash_task_id = _required("pregel._algo", "_xxhash_str")
prepare_tasks = _required("pregel._algo", "prepare_next_tasks")
task_path_str = _required("pregel._algo", "task_path_str")
loops = _required("pregel", "_loop")
scheduler = _required("pregel", "_runner")

# These came with later versions than 1.0. `HANDLED` is the channel of the write which shows that a handler
# took a task's error.
HANDLED: str = _optional("_internal._constants", "ERROR_SOURCE_NODE", "__error_source_node__")
SAFE_TYPES = _optional("checkpoint.serde._msgpack", "SAFE_MSGPACK_TYPES", ())
DeltaSnapshot = _optional("checkpoint.serde.types", "_DeltaSnapshot", _Absent)
TranscriptRef = _optional("checkpoint.serde.types", "_TranscriptRef", _Absent)
TranscriptWrite = _optional("checkpoint.serde.types", "_TranscriptWrite", _Absent)
