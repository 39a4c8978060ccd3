"""Pydantic AI with no engine, which shows its own share of a turn."""

import asyncio

from .pydantic_agent import build, converse

if __name__ == "__main__":
    asyncio.run(converse(build()))
