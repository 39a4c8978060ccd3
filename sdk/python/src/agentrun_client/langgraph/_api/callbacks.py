"""LangChain callback handlers that report usage and protect effects while nodes run."""

import asyncio
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langgraph.errors import GraphBubbleUp

from agentrun_client import values
from agentrun_client._attempt.state import current, enclosing_operations
from agentrun_client._base.errors import Stop
from agentrun_client.langgraph._interrupts.questions import Questions

_COUNTERS = {"tokens": "total_tokens", "inputTokens": "input_tokens", "outputTokens": "output_tokens"}


class UsageMeter(BaseCallbackHandler):
    """Reports each model call's tokens as it ends, so that no crash of its node can lose them."""

    raise_error = True
    # A handler that does not run inline costs a task for each event of each node, even one that it ignores.
    run_inline = True

    @property
    def ignore_chain(self) -> bool:
        return True

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        """Raises `Stop` once the attempt is stopped.

        A node that calls a model in a loop reaches no checkpoint.
        """
        if (why := current().stopped) and not any(enclosing_operations()):
            raise Stop(why)

    async def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        usage = dict.fromkeys(_COUNTERS, 0)
        for candidates in response.generations:
            # Each candidate for one prompt carries the usage of the whole call.
            reports = (getattr(getattr(one, "message", None), "usage_metadata", None) for one in candidates)
            reported: dict[str, Any] = next(filter(None, reports), {})
            # LangChain marks an answer from its cache with a cost of nothing.
            if reported.get("total_cost") != 0:
                for counter, name in _COUNTERS.items():
                    usage[counter] += reported.get(name) or 0
        # The stop is noted but not raised: this answer is paid for, and its node should get to save it.
        if any(usage.values()) and await values.awrite(usage=usage):
            current().blocking.note_stop(None)

    async def on_llm_error(self, error: BaseException, **details: Any) -> None:
        """Reports the usage of a stream that broke, if the model gave any."""
        if isinstance(response := details.get("response"), LLMResult):
            await self.on_llm_end(response)


class EffectGuard(BaseCallbackHandler):
    """Holds a node's error back until its async siblings' effects have ended.

    LangGraph cancels the other nodes after an error, which would leave their effects in doubt.
    """

    run_inline = True

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    @property
    def ignore_llm(self) -> bool:
        return True

    @property
    def ignore_chat_model(self) -> bool:
        return True

    async def on_chain_error(self, error: BaseException, **_: Any) -> None:
        cancels_others = isinstance(error, Exception | Stop) and not isinstance(error, GraphBubbleUp)
        # On another loop, or inside a step, waiting could hold up the very effect that it waits for.
        if cancels_others and asyncio.get_running_loop() is self._loop and not any(enclosing_operations()):
            await await_effects()


async def await_effects() -> None:
    await current().asyncio.wait_for(
        lambda operation: operation.is_effect and operation.in_task and not operation.stopping
    )


class ReviewGuard(BaseCallbackHandler):
    """Keeps a tool from starting if its task has skipped a review that a person had answered."""

    raise_error = True
    run_inline = True
    ignore_chain = ignore_llm = ignore_chat_model = True

    def __init__(self, questions: Questions) -> None:
        self._questions = questions

    def on_tool_start(self, *_: Any, metadata: dict[str, Any] | None = None, **__: Any) -> None:
        self._questions.check_reviewed((metadata or {}).get("langgraph_checkpoint_ns", "").rpartition(":")[2])
