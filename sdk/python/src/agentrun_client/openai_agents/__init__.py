"""Makes agents of the OpenAI Agents SDK durable. Needs the extra `openai-agents`."""

from agentrun_client._agents.effects import ToolEffect

from ._hooks import durable

__all__ = ["ToolEffect", "durable"]
