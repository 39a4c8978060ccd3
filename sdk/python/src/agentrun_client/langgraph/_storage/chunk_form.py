"""The stored form of a stream's chunks.

Many chunks hold the whole state. Its values are stored as a checkpoint's are, so each costs only what is new.
"""

import secrets
from collections.abc import Collection, Iterator
from typing import Any

from agentrun_client._base.errors import UnstorableValue
from agentrun_client.langgraph._codec.blobs import dump, load, reading

from .channels import ChannelIndex, Reader, Writer
from .run_saver import RunSaver

# A chunk as LangGraph makes it: the namespace of its graph, its mode, and its data.
Raw = tuple[tuple[str, ...], str, Any]
# `[namespace, mode, blob, [[path, references], ...]]`, or else why the chunk cannot be stored.
Form = list[Any] | str
Path = tuple[str, ...]

_WHAT = "a streamed chunk"
# Where the chunks of each mode have a state.
_STATES: dict[str, list[Path]] = {
    "values": [()],
    "tasks": [("input",), ("result",)],
    "checkpoints": [("values",)],
    "debug": [("payload", "input"), ("payload", "result"), ("payload", "values")],
}
_CONFIGS = [
    (*outer, name, "configurable") for outer in ((), ("payload",)) for name in ("config", "parent_config")
]


def _dicts(data: Any, paths: list[Path]) -> Iterator[tuple[Path, dict[str, Any]]]:
    for path in paths:
        found = data
        for key in path:
            found = found.get(key) if type(found) is dict else None
        if type(found) is dict and all(type(key) is str for key in found):
            yield path, found


def _replaced(data: Any, path: Path, value: Any) -> Any:
    return {**data, path[0]: _replaced(data[path[0]], path[1:], value)} if path else value


def _without_secrets(mode: str, data: Any, untracked: Collection[str]) -> Any:
    """Leaves out what no checkpoint has either: untracked values, and the program's part of a config."""
    paths: list[Path] = [(node,) for node in data] if mode == "updates" else _STATES.get(mode, [])
    for path, state in _dicts(data, paths):
        data = _replaced(data, path, {key: held for key, held in state.items() if key not in untracked})
    for path, given in _dicts(data, _CONFIGS if mode in ("checkpoints", "debug") else []):
        own = {key: held for key, held in given.items() if key.startswith(("thread_id", "checkpoint_"))}
        data = _replaced(data, path, own)
    return data


class ChunkWriter:
    """Encodes the chunks of one graph or subgraph."""

    def __init__(self, saver: RunSaver, untracked: Collection[str], puts: dict[str, bytes]) -> None:
        """It adds to `puts` the items that must be saved no later than the chunks."""
        self._saver, self._untracked, self._puts = saver, untracked, puts
        self._indexes: dict[str, ChannelIndex] = {}

    def encode(self, raw: Raw) -> Form:
        namespace, mode, data = raw
        data, states = _without_secrets(mode, data, self._untracked), []
        try:
            for path, state in _dicts(data, _STATES.get(mode, [])):
                states.append([path, self._references(state, is_whole=path[-1:] != ("result",))])
                data = _replaced(data, path, None)
            return [namespace, mode, dump(self._saver.serde, data, f"a chunk of the mode {mode!r}"), states]
        except UnstorableValue as error:
            return str(error)

    def _references(self, state: dict[str, Any], *, is_whole: bool) -> dict[str, Any]:
        writer = Writer(self._saver.serde, self._saver.thread, lambda: secrets.token_hex(8))
        references = {
            key: writer.value(
                key, held, (is_whole and self._indexes.get(key)) or self._saver.stored_items(key)
            )
            for key, held in state.items()
        }
        self._puts.update(writer.puts)
        if is_whole:
            self._indexes |= writer.index
        return references


def decode(saver: RunSaver, reader: Reader, form: list[Any]) -> Raw:
    with saver.failing(), reading(_WHAT):
        namespace, mode, blob, states = form
        data = load(saver.serde, blob, _WHAT)
        for path, references in states:
            state = {key: reader.value(saver.thread, key, it)[0] for key, it in references.items()}
            data = _replaced(data, tuple(path), state)
        return tuple(namespace), mode, data
