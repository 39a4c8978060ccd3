"""Runs a LangGraph graph as an AgentRun. Needs the extra `langgraph`."""

from agentrun_client._base import stored_names as _stored_names

from ._api.runner import ainvoke, invoke, run
from ._api.streams import astream, stream
from ._hooks import installation as _installation
from ._interrupts.waits import Approval, Signal
from ._storage.importing import import_thread
from ._storage.saver import AgentRunSaver

_stored_names.apply()
_installation.watch_own_savers()

__all__ = [
    "AgentRunSaver",
    "Approval",
    "Signal",
    "ainvoke",
    "astream",
    "import_thread",
    "invoke",
    "run",
    "stream",
]
