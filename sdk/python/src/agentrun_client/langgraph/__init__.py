"""Runs a LangGraph graph as an AgentRun. Needs the extra `langgraph`."""

from agentrun_client._base import stored_names as _stored_names

from ._api.runner import ainvoke, invoke, run
from ._interrupts.waits import Approval, Signal
from ._storage.saver import AgentRunSaver

_stored_names.apply()

__all__ = ["AgentRunSaver", "Approval", "Signal", "ainvoke", "invoke", "run"]
