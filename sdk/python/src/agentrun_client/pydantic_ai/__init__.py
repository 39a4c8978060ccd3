"""Makes a Pydantic AI agent durable. Needs the extra `pydantic-ai`."""

from agentrun_client._agents.effects import ToolEffect

from ._capability import AgentRunDurability

__all__ = ["AgentRunDurability", "ToolEffect"]
