"""Pydantic AI as the agent of a run."""

import agentrun_client as agentrun
from agentrun_client.pydantic_ai import AgentRunDurability

from .pydantic_agent import build, converse

if __name__ == "__main__":
    agentrun.run(lambda: converse(build(AgentRunDurability())))
