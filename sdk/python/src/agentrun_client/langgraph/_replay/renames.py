"""Fits a checkpoint to a graph whose nodes or state have changed since it was made.

LangGraph ignores whatever a checkpoint has for names that the graph lacks. A run would skip the rest
of its work, or lose a part of its state, and succeed.
"""

import dataclasses
import re
from collections.abc import Mapping, MutableSequence
from typing import Any

from langgraph.checkpoint.base import Checkpoint
from langgraph.checkpoint.serde.types import TASKS
from langgraph.constants import START
from langgraph.types import PregelExecutableTask, Send

from agentrun_client._base.errors import Permanent
from agentrun_client.langgraph._base import internals
from agentrun_client.langgraph._base.internals import JOIN, STARTS
from agentrun_client.langgraph._base.private import PULL, PUSH, DeltaSnapshot
from agentrun_client.langgraph._base.versions import new_send, timeout_of
from agentrun_client.langgraph._storage.run_saver import TRIGGERS, LoadedCheckpoint

Renamed = Mapping[str, str | None]

# The node's name in the path of its task, of a `@task` that it called, or of its error handler.
_NODE_IN_PATH = re.compile(rf"{PULL}, (.+?)(?:, \d{{10}}|, node_error_handler|$)")


def renamed_error(what: str, name: str) -> Permanent:
    return Permanent(
        f"the run was saved with the {what} {name!r}, which the graph no longer has. Give the runner "
        f"renamed={{{name!r}: 'its new name'}}, or None in place of a name to drop it, and retry"
    )


def unusual_triggers(nodes: Mapping[str, Any]) -> dict[str, list[str]]:
    """The triggers that do not follow from a node's name, as with a join. A task's id depends on them."""
    usual = {START: [START]}
    return {
        name: sorted(node.triggers)
        for name, node in nodes.items()
        if list(node.triggers) != usual.get(name, [STARTS + name])
    }


def reroute(
    writes: MutableSequence[tuple[str, Any]], nodes: Mapping[str, Any], former: set[str], renamed: Renamed
) -> None:
    """Maps the old names in the routes that a task has just chosen, perhaps from a name in the state.

    LangGraph ignores a route to an unknown name. That is right only if it was none of the `former` nodes.
    """
    for index, (channel, value) in enumerate(list(writes)):
        is_send = channel == TASKS and isinstance(value, Send)
        if not (is_send or channel.startswith(STARTS)):
            continue
        old = value.node if is_send else channel.removeprefix(STARTS)
        if old in nodes:
            continue
        if (new := renamed.get(old, old)) is None:
            continue
        if new in nodes:
            moved = (TASKS, new_send(new, value.arg, timeout_of(value))) if is_send else (STARTS + new, value)
            writes[index] = moved
        elif old in former:
            raise renamed_error("node", old)


class Migration:
    """Applies renames to one loaded checkpoint. It changes only the copy in memory."""

    def __init__(
        self,
        nodes: Mapping[str, Any],
        channels: Mapping[str, Any],
        renamed: Renamed,
        loaded: LoadedCheckpoint,
    ):
        self._nodes, self._channels, self._renamed, self._loaded = nodes, channels, renamed, loaded
        # The name under which a node became due, by its new name or by the number of its Send.
        self._former: dict[str | int, str] = {}
        # The start nodes of each join that the graph has gained.
        self._new_joins: dict[str, set[str]] = {}

    def _node(self, name: str) -> str | None:
        if name in self._nodes:
            return name
        new = self._renamed.get(name, name)
        if new is not None and new not in self._nodes:
            raise renamed_error("node", name if name not in self._renamed else f"{name} (now {new})")
        return new

    def _channel(self, name: str) -> str | None:
        if name in self._channels or name.startswith("__"):
            return name
        if name.startswith(STARTS):
            return (node := self._node(name.removeprefix(STARTS))) and STARTS + node
        if name.startswith(JOIN) and name not in self._renamed:
            starts, end = _parts(name)
            if (node := self._node(end)) is None:
                return None
            wanted = ({self._node(start) for start in starts} - {None}, node)
            if found := next(
                (it for it in self._channels if it.startswith(JOIN) and _parts(it) == wanted), None
            ):
                return found
        new = self._renamed.get(name, name)
        if new is not None and new not in self._channels:
            raise renamed_error("join edge" if name.startswith(JOIN) else "state key", name)
        return new

    def _send(self, send: Any) -> Any:
        """Renames a Send's target. A dropped Send keeps its place, as the ids of the others depend on it."""
        if not isinstance(send, Send):
            return send
        return new_send(self._node(send.node) or send.node, self._update(send.arg), timeout_of(send))

    def _update(self, given: Any) -> Any:
        """Renames the state keys in an input or a Send's argument, which may hold other keys too."""
        if type(given) is not dict or given.keys().isdisjoint(self._renamed):
            return given
        moved = {
            old: new
            for old, new in self._renamed.items()
            if old not in self._channels and new in self._channels
        }
        return {moved.get(key, key): held for key, held in given.items()}

    def checkpoint(self, checkpoint: Checkpoint) -> None:
        values, versions = checkpoint["channel_values"], checkpoint["channel_versions"]
        deltas = self._loaded.metadata.get("counters_since_delta_snapshot", {})
        for old in [name for name in versions if name not in self._channels]:
            is_delta = old in deltas or isinstance(values.get(old), DeltaSnapshot)
            if not is_delta and (old not in values or (old.startswith(JOIN) and not _arrived(values[old]))):
                continue
            new = self._channel(old)
            if is_delta and new:
                raise Permanent(f"the DeltaChannel {old!r} cannot be renamed, as its history is kept by name")
            value = values.pop(old, None)
            former_version = versions.pop(old)
            if new and new.startswith(JOIN):
                self._former[_parts(new)[1]] = _parts(old)[1]
                value = self._join(new, {self._node(start) for start in _arrived(value)}, value)
            elif new and new.startswith(STARTS):
                self._former[new.removeprefix(STARTS)] = old.removeprefix(STARTS)
            if new:
                versions.setdefault(new, former_version)
                _set(checkpoint, new, value)
        self._fill_new_joins(checkpoint)
        if START in values:
            values[START] = self._update(values[START])
        for number, send in enumerate(values.get(TASKS, ())):
            values[TASKS][number] = self._send(send)
            self._former[number] = getattr(send, "node", "")
        begun = {found[1] for path in self._loaded.tasks if (found := _NODE_IN_PATH.search(path))}
        # An entrypoint is started by the input, and not by a channel that has its name.
        recorded = self._loaded.metadata.get(TRIGGERS, {})
        begun |= {name for name, triggers in recorded.items() if START in triggers and START in values}
        for old in sorted(begun):
            if node := self._node(old):
                self._former[node] = old

    def _join(self, channel: str, arrived: set[str | None], old: Any = None) -> Any:
        starts, _ = _parts(channel)
        is_deferred = type(self._channels[channel]).__name__.endswith("AfterFinish")
        is_released = isinstance(old, list | tuple) and old[1]
        return (starts & arrived, is_released) if is_deferred else starts & arrived

    def _fill_new_joins(self, checkpoint: Checkpoint) -> None:
        """Marks the starts of a new join that have already run, or the join would wait for them for ever."""
        ran = {
            name if name in self._nodes else self._renamed.get(name) for name in checkpoint["versions_seen"]
        }
        for channel in self._channels:
            if channel.startswith(JOIN) and channel not in checkpoint["channel_versions"]:
                starts, end = _parts(channel)
                self._new_joins[channel] = starts
                if starts & ran and end not in ran:
                    _set(checkpoint, channel, self._join(channel, ran))

    def writes(self, writes: list[tuple[str, str, Any]]) -> list[tuple[str, str, Any]]:
        """Applies renames to the saved writes of the tasks that had finished."""
        moved: list[tuple[str, str, Any]] = []
        for task, old, value in writes:
            if (channel := self._channel(old)) and channel.startswith(JOIN):
                value = self._node(value)
                channel = channel if value in _parts(channel)[0] else None
            if channel:
                moved.append((task, channel, self._send(value) if channel == TASKS else value))
        finished = {task for task, channel, _ in writes if channel not in internals.CONTROL}
        for name, old in self._former.items():
            task = self._loaded.tasks.get(internals.path_text((PULL, old)), "")
            for channel, starts in self._new_joins.items():
                if task in finished and name in starts and (task, channel, name) not in moved:
                    moved.append((task, channel, name))
        return moved

    def task(self, task: PregelExecutableTask, loop: Any) -> PregelExecutableTask:
        """The task under its former id, by which its writes, its answers and its subgraphs are found."""
        if task.path[0] == PUSH:
            old = self._former.get(task.path[1], task.name)  # type: ignore[arg-type]
            return internals.with_id(task, loop, old, internals.task_id(loop, old, PUSH, str(task.path[1])))
        old = self._former.get(task.name, task.name)
        former_id = self._loaded.tasks.get(internals.path_text((PULL, old))) or internals.task_id(
            loop, old, PULL, *sorted(self._former_triggers(task, old))
        )
        return internals.with_id(dataclasses.replace(task, path=(PULL, old)), loop, old, former_id)

    def _former_triggers(self, task: PregelExecutableTask, old: str) -> list[str]:
        if (recorded := self._loaded.metadata.get(TRIGGERS)) is not None:
            return list(recorded.get(old, [START if old == START else STARTS + old]))
        back = {new: name for name, new in self._renamed.items() if name not in self._nodes}
        return [re.sub(r"[^:+]+", lambda part: back.get(part[0], part[0]), it) for it in task.triggers]


def _parts(join: str) -> tuple[set[str], str]:
    """The starts and the end of a join edge."""
    starts, _, end = join.removeprefix(JOIN).rpartition(":")
    return set(starts.split("+")), end


def _arrived(join: Any) -> set[str]:
    """The nodes that have reached a join. A deferred node's join pairs them with a flag."""
    return set(join[0] if isinstance(join, list | tuple) else join)


def _set(checkpoint: Checkpoint, channel: str, value: Any) -> None:
    versions: Any = checkpoint["channel_versions"]
    checkpoint["channel_values"][channel] = value
    seen: Any = (version for own in checkpoint["versions_seen"].values() for version in own.values())
    versions[channel] = internals.next_version(max([*versions.values(), *seen], default=None))
    # Without a list of updated channels, LangGraph checks the triggers of every node.
    checkpoint["updated_channels"] = None
