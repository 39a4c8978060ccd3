"""A refund clerk on the OpenAI Agents SDK. The four marked lines make it a durable run."""

from agents import Agent, Runner, function_tool, set_default_openai_api, set_tracing_disabled
from payments import find_refund, get_quote, refund
from script import real_model
from stand_in import StandIn

import agentrun_client as agentrun  # 1
from agentrun_client.openai_agents import ToolEffect, durable  # 2

# Any OpenAI-compatible endpoint will do, and nothing else is called.
set_default_openai_api("chat_completions")
set_tracing_disabled(True)

agent = Agent(
    name="clerk",
    model=real_model() or StandIn(),
    instructions="Get a quote for the order, and refund that amount. If a person refuses, do not try again.",
    tools=[function_tool(get_quote), function_tool(refund, needs_approval=True)],
)
durable(agent, effects={"refund": ToolEffect("reconcile", timeout="5s", probe=find_refund)})  # 3


async def main(input: dict[str, str]) -> dict[str, str]:
    result = await Runner.run(agent, input["task"])
    return {"answer": result.final_output}


if __name__ == "__main__":
    agentrun.run(main)  # 4
