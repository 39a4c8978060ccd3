"""Publishes the text of models' answers as progress events, in the form that the gateway uses."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langgraph.constants import TAG_NOSTREAM

from agentrun_client._api.blocking import publish

T = TypeVar("T")

# The most characters in one event. As JSON they stay within the limit on an event's data.
_LONGEST_TEXT = 8 << 10


@dataclass
class _Call:
    node: str | None
    has_text: bool = False


class TokenPublisher(BaseCallbackHandler):
    """A replayed node or step calls no model, so it publishes nothing."""

    # Otherwise tokens would go through a pool of threads.
    run_inline = True
    ignore_chain = True

    def __init__(self) -> None:
        self._calls: dict[UUID, _Call] = {}

    # LangChain has a model stream if a handler has these two methods.
    def tap_output_iter(self, run_id: UUID, output: Iterator[T]) -> Iterator[T]:
        return output

    def tap_output_aiter(self, run_id: UUID, output: AsyncIterator[T]) -> AsyncIterator[T]:
        return output

    def on_chat_model_start(
        self,
        *_: Any,
        run_id: UUID,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        **__: Any,
    ) -> None:
        if TAG_NOSTREAM not in (tags or ()):
            self._calls[run_id] = _Call((metadata or {}).get("langgraph_node"))

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        # A token may be a list of blocks, with reasoning or a tool's arguments.
        self._say(run_id, chunk.message.text if hasattr(chunk, "message") else token)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        """Publishes an answer whole if it did not stream."""
        if (call := self._calls.get(run_id)) and not call.has_text and any(response.generations):
            self._say(run_id, response.generations[0][0].text)
        self._calls.pop(run_id, None)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        # A node that stops reading a stream goes on with the text so far.
        if (call := self._calls.pop(run_id, None)) and call.has_text and not isinstance(error, GeneratorExit):
            publish("discard", {"call": run_id.hex})

    def _say(self, run_id: UUID, text: object) -> None:
        if (call := self._calls.get(run_id)) and isinstance(text, str):
            for start in range(0, len(text), _LONGEST_TEXT):
                piece = text[start : start + _LONGEST_TEXT].encode(errors="replace").decode()
                publish("token", {"call": run_id.hex, "text": piece, "node": call.node})
                call.has_text = True
