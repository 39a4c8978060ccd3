"""The script as a model of Pydantic AI."""

from pydantic_ai import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel
from script import next_move


def respond(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    results = [str(part.content) for it in messages for part in it.parts if isinstance(part, ToolReturnPart)]
    move = next_move(results)
    return ModelResponse([TextPart(move) if isinstance(move, str) else ToolCallPart(*move)])


STAND_IN = FunctionModel(respond)
