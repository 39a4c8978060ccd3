"""A client that follows a run's events."""

import json
from collections.abc import AsyncIterator
from typing import Any

import aiohttp

from ..gateway.client import PATIENCE_SECONDS
from ..scale.report import require
from .stage import Server


async def follow(server: Server, namespace: str, run: str) -> AsyncIterator[Any]:
    """Gives each of the agent's events, until the run ends."""
    url, kind = f"{server.url}/api/runs/{namespace}/{run}/events", b""
    timeout = aiohttp.ClientTimeout(sock_connect=PATIENCE_SECONDS, sock_read=PATIENCE_SECONDS)
    async with aiohttp.request("GET", url, headers=server.headers, timeout=timeout) as reply:
        if reply.status != 200:
            require(False, f"the server answered {reply.status}: {await reply.text()}")
        async for line in reply.content:
            field, _, value = line.strip().partition(b": ")
            if field == b"event":
                kind = value
            elif field == b"data" and kind == b"event":
                yield json.loads(value)
    require(kind == b"end", f"the stream of {run} broke off")
