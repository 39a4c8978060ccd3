"""Decides whether two calls with one `thread_id` share a history, as their checkpointers would."""

import functools

from langgraph.checkpoint.memory import InMemorySaver

from agentrun_client.langgraph._base import own_savers


class ThreadSharing:
    """Compares a new call with earlier ones. A graph is given as its signature and the names of its nodes."""

    def __init__(self, saver: object, graph: str, nodes: list[str]) -> None:
        self._saver, self._graph, self._nodes = saver, graph, nodes

    @functools.cached_property
    def _existing(self) -> dict[str, set[InMemorySaver]]:
        return own_savers.in_memory()

    def with_call(self, saver: object, graph: str, nodes: list[str]) -> bool:
        """For a call that this attempt has made."""
        if saver is not None and saver is self._saver:
            return True
        if isinstance(saver, InMemorySaver) and isinstance(self._saver, InMemorySaver):
            # After a replay, nothing tells a saver that each step creates from one that the first has cached.
            return graph == self._graph and {saver, self._saver} <= set(own_savers.made_in_steps)
        return nodes == self._nodes

    def with_replayed_step(self, was_made_in_step: bool, graph: str, nodes: list[str]) -> bool | None:
        """For a call inside a step that an earlier attempt has finished. None if that cannot be known."""
        is_similar = not set(nodes).isdisjoint(self._nodes)
        if not isinstance(self._saver, InMemorySaver):
            return is_similar
        if was_made_in_step:
            if self._saver not in own_savers.made_in_steps:
                return False
            return graph == self._graph or (None if is_similar else False)
        if savers := self._existing.get(graph):
            return self._saver in savers and (len(savers) == 1 or None)
        return is_similar
