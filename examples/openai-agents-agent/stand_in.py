"""The script as a model of the OpenAI Agents SDK."""

from typing import Any, NoReturn

from agents import Model, ModelResponse, Usage
from agents.items import TResponseOutputItem
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText
from script import next_move


class StandIn(Model):
    async def get_response(self, system_instructions: Any, input: Any, *_: Any, **__: Any) -> ModelResponse:
        results = [item["output"] for item in input if item.get("type") == "function_call_output"]
        move, id = next_move(results), f"move-{len(results)}"
        item: TResponseOutputItem
        if isinstance(move, str):
            text = ResponseOutputText(type="output_text", text=move, annotations=[])
            item = ResponseOutputMessage(
                type="message", id=id, role="assistant", status="completed", content=[text]
            )
        else:
            item = ResponseFunctionToolCall(type="function_call", call_id=id, name=move[0], arguments=move[1])
        return ModelResponse([item], Usage(), None)

    def stream_response(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("the stand-in does not stream")
