"""What the adapters for Pydantic AI and the OpenAI Agents SDK share. It imports neither framework.

Both replay a framework's loop from its start: each model call is a step, and each tool call a step or an
effect. docs/agent-frameworks.md describes the keys and records, which are a stored format.
"""
