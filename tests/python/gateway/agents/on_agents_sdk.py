"""An agent on the OpenAI Agents SDK. The argument is plain or stream."""

import asyncio
import sys

from agents import Agent, Runner, function_tool
from service import PROMPT, SYSTEM, TOOLS


async def main():
    agent = Agent(name="refunds", instructions=SYSTEM, model="m", tools=list(map(function_tool, TOOLS)))
    if sys.argv[1] == "plain":
        return (await Runner.run(agent, PROMPT)).final_output
    result = Runner.run_streamed(agent, PROMPT)
    async for _ in result.stream_events():
        pass
    return result.final_output


print(asyncio.run(main()))
