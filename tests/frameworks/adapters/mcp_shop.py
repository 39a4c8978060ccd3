"""An MCP server over stdio, whose tools the world counts."""

import json
import os
import urllib.request

from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")


def perform(tool, **arguments):
    request = urllib.request.Request(f"{os.environ['TOOLS_URL']}/{tool}", json.dumps(arguments).encode())
    with urllib.request.urlopen(request, timeout=60) as reply:
        return json.load(reply)


@server.tool(structured_output=False)
def lookup(order: str) -> str:
    return perform("lookup", order=order)


@server.tool(structured_output=False)
def refund(order: str, cents: int) -> str:
    return perform("refund", order=order, cents=cents)


server.run()
