"""Tests an agent on the real runtime, with scripted answers and crashes. The manual is docs/testing.md.

Under pytest, the fixture `agent_test` is an `AgentTest`. Any other test runner makes its own.
"""

from ._agent_test import AgentTest
from ._result import Call, Event, RunResult, Spawned

__all__ = ["AgentTest", "Call", "Event", "RunResult", "Spawned"]
