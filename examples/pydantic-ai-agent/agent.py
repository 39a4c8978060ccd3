"""A refund clerk on Pydantic AI. The five marked lines make it a durable run."""

from payments import find_refund, get_quote, refund
from pydantic_ai import Agent, Tool
from script import real_model
from stand_in import STAND_IN

import agentrun_client as agentrun  # 1
from agentrun_client.pydantic_ai import AgentRunDurability, ToolEffect  # 2

effects = {"refund": ToolEffect("reconcile", timeout="5s", probe=find_refund)}  # 3
agent = Agent(
    f"openai-chat:{name}" if (name := real_model()) else STAND_IN,
    name="clerk",
    instructions="Get a quote for the order, and refund that amount. If a person refuses, do not try again.",
    tools=[get_quote, Tool(refund, requires_approval=True)],
    capabilities=[AgentRunDurability(effects=effects)],  # 4
)


async def main(input: dict[str, str]) -> dict[str, str]:
    result = await agent.run(input["task"])
    return {"answer": result.output}


if __name__ == "__main__":
    agentrun.run(main)  # 5
