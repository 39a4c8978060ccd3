"""Keeps the module names under which the client's own classes and functions are stored.

A `__module__` gets into stored data in several ways: a recorded failure names its exception's classes, a
stored `Answer` names its class, and a step's key has a digest of the names of the functions that it captures.
It is also in pickles, and in allowlists of LangGraph's serializer. So those names cannot follow the files.
"""

from __future__ import annotations

import sys
from types import FunctionType

# The stored name of each module that defines a public name, or a class that can be stored.
STORED_NAMES = {
    "agentrun_client._api.blocking": "agentrun_client._sync",
    "agentrun_client._api.calls": "agentrun_client._calls",
    "agentrun_client._api.children": "agentrun_client._children",
    "agentrun_client._api.conversations": "agentrun_client._conversations",
    "agentrun_client._api.decorators": "agentrun_client._decorators",
    "agentrun_client._api.entry_point": "agentrun_client._run",
    "agentrun_client._base.errors": "agentrun_client._errors",
    "agentrun_client._base.exits": "agentrun_client._exit",
    "agentrun_client._failures.classification": "agentrun_client._classify",
    "agentrun_client._failures.stand_ins": "agentrun_client._stand_ins",
    "agentrun_client._http.transport": "agentrun_client._transport",
    "agentrun_client.langgraph._api.runner": "agentrun_client.langgraph._runner",
    "agentrun_client.langgraph._interrupts.waits": "agentrun_client.langgraph._waits",
    "agentrun_client.langgraph._storage.saver": "agentrun_client.langgraph._saver",
}


def apply() -> None:
    """Gives the modules imported so far their stored names, in `__module__` and in `sys.modules`."""
    for name, stored in STORED_NAMES.items():
        if name in sys.modules and stored not in sys.modules:
            sys.modules[stored] = sys.modules[name]
            _rename_members(sys.modules[name], name, stored)


def _rename_members(owner: object, name: str, stored: str) -> None:
    for member in list(vars(owner).values()):
        if isinstance(member, type | FunctionType) and member.__module__ == name:
            member.__module__ = stored
            _rename_members(member, name, stored)
