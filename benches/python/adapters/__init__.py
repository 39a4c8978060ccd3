"""The adapters for Pydantic AI and the OpenAI Agents SDK: the time of a turn, and what is stored."""
