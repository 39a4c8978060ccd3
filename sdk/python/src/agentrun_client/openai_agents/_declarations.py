"""Attaches declarations of effects to tools, so that they hold for every agent that has the tool."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agents import Agent, FunctionTool, RunContextWrapper

from agentrun_client._agents.effects import ToolEffect, require_tools

# On a function tool, its declaration. On an MCP server, whose tools are made anew for each turn, declarations
# by name, and the names that no listing of tools has confirmed yet.
_EFFECT, _EFFECTS, _UNCONFIRMED = "_agentrun_effect", "_agentrun_effects", "_agentrun_unconfirmed"


def _reachable(start: Agent[Any]) -> list[Agent[Any]]:
    """The agent, and those that it can hand off to or call as tools."""
    found = [start]
    for agent in found:
        references = (getattr(it, "_agent_ref", None) for it in agent.handoffs)
        tools = (getattr(it, "_agent_instance", None) for it in agent.tools)
        for other in (*agent.handoffs, *(it() for it in references if it), *tools):
            if isinstance(other, Agent) and not any(other is it for it in found):
                found.append(other)
    return found


def _function_tools(agents: list[Agent[Any]]) -> Iterator[FunctionTool]:
    return (tool for agent in agents for tool in agent.tools if isinstance(tool, FunctionTool))


def declare(agent: Agent[Any], effects: dict[str, ToolEffect]) -> None:
    agents = _reachable(agent)
    names = {tool.name for tool in _function_tools(agents)}
    servers = [server for it in agents for server in it.mcp_servers]
    if not servers:
        require_tools(effects, names)
    for tool in _function_tools(agents):
        if tool.name in effects:
            setattr(tool, _EFFECT, effects[tool.name])
    for server in servers:
        setattr(server, _EFFECTS, getattr(server, _EFFECTS, {}) | effects)
    if unconfirmed := set(effects) - names:
        # A clone of the agent has the same servers, but none of its other attributes.
        setattr(servers[0], _UNCONFIRMED, [*getattr(servers[0], _UNCONFIRMED, ()), (agent, unconfirmed)])


async def confirm_declarations(agent: Agent[Any], context: object) -> None:
    """Checks the names that were declared for MCP tools, once their servers can be asked."""
    for server in (server for it in _reachable(agent) for server in it.mcp_servers):
        for declared_for, unconfirmed in getattr(server, _UNCONFIRMED, ()):
            agents = _reachable(declared_for)
            names = {tool.name for tool in _function_tools(agents)}
            for it in agents:
                if not unconfirmed <= names:
                    names |= {tool.name for tool in await it.get_mcp_tools(RunContextWrapper(context))}
            require_tools(unconfirmed, names)
        vars(server).pop(_UNCONFIRMED, None)


def effect_of(tool: FunctionTool) -> ToolEffect | None:
    server = tool._mcp_server_ref and tool._mcp_server_ref()
    effect: ToolEffect | None = getattr(tool, _EFFECT, None) or getattr(server, _EFFECTS, {}).get(tool.name)
    return effect
