"""The Pydantic AI agent that each engine runs."""

from collections.abc import Awaitable, Callable

from pydantic_ai import (
    Agent,
    ModelMessage,
    ModelResponse,
    RequestUsage,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.usage import UsageLimits

from . import turns


async def _respond(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    number = turns.begin_turn()
    call = ToolCallPart("read", f'{{"number":{number}}}', turns.new_id("call"))
    usage = RequestUsage(input_tokens=turns.INPUT_TOKENS, output_tokens=turns.OUTPUT_TOKENS)
    parts = [TextPart(turns.ANSWER) if number is None else call]
    return ModelResponse(parts, usage=usage, provider_response_id=turns.new_id("resp"))


def build(
    *engine: AbstractCapability[None], read: Callable[[int], Awaitable[str]] = turns.read
) -> Agent[None, str]:
    return Agent(
        FunctionModel(_respond), name="bench", deps_type=type(None), tools=[read], capabilities=engine
    )


async def converse(agent: Agent[None, str]) -> None:
    result = await agent.run("Read everything.", usage_limits=UsageLimits(request_limit=None))
    parts = (part for message in result.all_messages() for part in message.parts)
    turns.report(result.output, [part.content for part in parts if isinstance(part, ToolReturnPart)])
