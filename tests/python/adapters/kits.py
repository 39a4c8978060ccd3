"""One way to build and run an agent on either framework, with its real client of the scripted provider."""

import asyncio
import json
import os
import urllib.request

import agents
import pydantic_ai
from agents.mcp import MCPServerStdio
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from agentrun_client.openai_agents import durable
from agentrun_client.pydantic_ai import AgentRunDurability


def perform(tool, **arguments):
    """Has the world count a tool's work."""
    request = urllib.request.Request(f"{os.environ['TOOLS_URL']}/{tool}", json.dumps(arguments).encode())
    with urllib.request.urlopen(request, timeout=60) as reply:
        return json.load(reply)


def lookup(order: str) -> str:
    return perform("lookup", order=order)


def refund(order: str, cents: int) -> str:
    return perform("refund", order=order, cents=cents)


async def note(text: str) -> str:
    return await asyncio.to_thread(perform, "note", text=text)


TOOLS = (lookup, refund, note)


def client():
    return AsyncOpenAI(max_retries=0)


class PydanticAI:
    Context = pydantic_ai.RunContext

    def agent(
        self, tools=TOOLS, *, approval=(), effects=None, timeout=None, servers=(), name="clerk", **more
    ):
        return pydantic_ai.Agent(
            OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client())),
            name=name,
            tools=[pydantic_ai.Tool(it, requires_approval=it in approval, timeout=timeout) for it in tools],
            toolsets=[*servers, *more.pop("toolsets", ())],
            capabilities=[*more.pop("capabilities", ()), AgentRunDurability(effects=effects)],
            **more,
        )

    def data(self, ctx):
        return ctx.deps

    def server(self, command):
        from fastmcp.client.transports import StdioTransport
        from pydantic_ai.mcp import MCPToolset

        return MCPToolset(StdioTransport(command[0], command[1:], env=dict(os.environ), keep_alive=False))

    async def run(self, agent, prompt="go", context=None):
        return (await agent.run(prompt, deps=context)).output

    def run_sync(self, agent, prompt="go"):
        return agent.run_sync(prompt).output

    async def stream(self, agent, prompt="go"):
        """The pieces of the text of all answers."""
        pieces = []
        async with agent.run_stream_events(prompt) as events:
            async for event in events:
                if isinstance(event, pydantic_ai.PartStartEvent) and event.part.part_kind == "text":
                    pieces.append(event.part.content)
                elif isinstance(getattr(event, "delta", None), pydantic_ai.TextPartDelta):
                    pieces.append(event.delta.content_delta)
        return pieces

    async def chat(self, agent, prompts):
        history, outputs = [], []
        for prompt in prompts:
            result = await agent.run(prompt, message_history=history)
            history = result.all_messages()
            outputs.append(result.output)
        return outputs

    async def delegate(self, inner):
        """Runs an agent whose tool `ask` is the agent `inner`. Returns the output, and the tokens of both."""

        async def ask(ctx: pydantic_ai.RunContext, input: str) -> str:
            return (await inner.run(input, usage=ctx.usage)).output

        result = await self.agent([ask], name="boss").run("delegate")
        return result.output, result.usage.total_tokens


class OpenAIAgents:
    Context = agents.RunContextWrapper

    def __init__(self, model=agents.OpenAIResponsesModel):
        self.model = model

    def agent(
        self, tools=TOOLS, *, approval=(), effects=None, timeout=None, servers=(), name="clerk", **more
    ):
        made = [agents.function_tool(it, needs_approval=it in approval, timeout=timeout) for it in tools]
        agent = agents.Agent(
            name,
            model=self.model("m", client()),
            tools=[*made, *more.pop("other_tools", ())],
            mcp_servers=list(servers),
            **more,
        )
        return durable(agent, effects=effects)

    def data(self, ctx):
        return ctx.context

    def server(self, command):
        given = {"command": command[0], "args": command[1:], "env": dict(os.environ)}
        return MCPServerStdio(given, client_session_timeout_seconds=60)

    async def run(self, agent, prompt="go", context=None):
        return (await agents.Runner.run(agent, prompt, context=context)).final_output

    def run_sync(self, agent, prompt="go"):
        return agents.Runner.run_sync(agent, prompt).final_output

    async def stream(self, agent, prompt="go"):
        events = agents.Runner.run_streamed(agent, prompt).stream_events()
        return [piece async for event in events if (piece := text_in(event))]

    async def chat(self, agent, prompts):
        history, outputs = [], []
        for prompt in prompts:
            result = await agents.Runner.run(agent, [*history, {"role": "user", "content": prompt}])
            history = result.to_input_list()
            outputs.append(result.final_output)
        return outputs

    async def delegate(self, inner):
        boss = self.agent([], name="boss", other_tools=[inner.as_tool("ask", "Asks the clerk")])
        result = await agents.Runner.run(boss, "delegate")
        return result.final_output, result.context_wrapper.usage.total_tokens


def text_in(event):
    is_text = event.type == "raw_response_event" and event.data.type == "response.output_text.delta"
    return event.data.delta if is_text else None


KITS = {"pydantic-ai": PydanticAI(), "openai-agents": OpenAIAgents()}
