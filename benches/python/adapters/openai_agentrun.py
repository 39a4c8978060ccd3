"""The OpenAI Agents SDK as the agent of a run."""

from typing import Any, NoReturn

from agents import Agent, Model, ModelResponse, Runner, ToolCallOutputItem, Usage, function_tool
from openai.types.responses import Response

import agentrun_client as agentrun
from agentrun_client.openai_agents import durable

from . import turns


class Script(Model):
    async def get_response(self, *_: Any, **__: Any) -> ModelResponse:
        item: dict[str, Any] = {"id": turns.new_id("item"), "status": "completed"}
        if (number := turns.begin_turn()) is None:
            text = {"type": "output_text", "text": turns.ANSWER, "annotations": []}
            item |= {"type": "message", "role": "assistant", "content": [text]}
        else:
            call = {"name": "read", "arguments": f'{{"number":{number}}}', "call_id": turns.new_id("call")}
            item |= {"type": "function_call", **call}
        usage = Usage(requests=1, input_tokens=turns.INPUT_TOKENS, output_tokens=turns.OUTPUT_TOKENS)
        return ModelResponse(Response.construct(output=[item]).output, usage, turns.new_id("resp"))

    def stream_response(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("the script does not stream")


async def main() -> None:
    agent = durable(Agent("bench", model=Script(), tools=[function_tool(turns.read)]))
    result = await Runner.run(agent, "Read everything.", max_turns=None)
    turns.report(
        result.final_output, [it.output for it in result.new_items if isinstance(it, ToolCallOutputItem)]
    )


if __name__ == "__main__":
    agentrun.run(main)
