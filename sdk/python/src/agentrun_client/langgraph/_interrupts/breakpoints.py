"""Holds a graph at an `interrupt_before` or `interrupt_after` until a person has approved it.

LangGraph stores nothing about breakpoints, and any resume passes them. So they are worked out from the
checkpoint at each resume. Otherwise a crash at a breakpoint would count as its approval.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from langgraph.checkpoint.base import Checkpoint
from langgraph.checkpoint.serde.types import INTERRUPT, TASKS
from langgraph.constants import START
from langgraph.pregel import Pregel

from agentrun_client.langgraph._base.internals import due_nodes

Graph = Pregel[Any, Any, Any, Any]


def _among(names: Iterable[str], chosen: str | Sequence[str]) -> list[str]:
    return sorted({name for name in names if name != START and (chosen == "*" or name in chosen)})


def reached(loop: Any, ran: Iterable[str]) -> dict[str, list[str]]:
    """The nodes whose breakpoints LangGraph's loop is at, under "before" and "after"."""
    where = {
        "before": _among(due_nodes(loop), loop.interrupt_before),
        "after": _among(ran, loop.interrupt_after),
    }
    return {side: names for side, names in where.items() if names}


def ran_between(parent: Checkpoint, child: Checkpoint) -> set[str]:
    """The nodes of the super-step that led from one checkpoint to the next."""
    before = parent["versions_seen"]
    triggered = {name for name, seen in child["versions_seen"].items() if seen != before.get(name)}
    return (triggered - {INTERRUPT}) | {send.node for send in parent["channel_values"].get(TASKS, ())}


def hiding_node(root: Graph, namespace: str) -> str | None:
    """The top graph's node that calls the graph of this namespace, if `get_subgraphs` cannot find that."""
    names = [part.partition(":")[0] for part in namespace.split("|") if ":" in part or not part.isdigit()]
    is_known = not namespace or "|".join(names) in dict(root.get_subgraphs(recurse=True))
    return None if is_known else names[0]
