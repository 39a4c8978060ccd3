"""Converts a model's answers and stream events to JSON and back."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from agents import ModelResponse
from agents.items import TResponseStreamEvent, _StreamResponseControl
from agents.usage import deserialize_usage, serialize_usage
from openai._models import construct_type
from openai.types.responses import Response

# A response repeats these parts of its request, which would be stored again for each turn.
_ECHOED: dict[str, Any] = {"instructions": None, "tools": [], "text": None}


def _dump(model: Any) -> dict[str, Any]:
    if isinstance(model, dict):
        return model
    dumped: dict[str, Any] = model.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    return dumped


def dump_response(response: ModelResponse) -> dict[str, Any]:
    fields = ("response_id", "request_id", "raw_usage", "checkpoint_reason", "end_turn")
    return {
        "output": [_dump(item) for item in response._ordered_output()],
        "usage": serialize_usage(response.usage),
        **{name: getattr(response, name) for name in fields},
    }


def load_response(stored: dict[str, Any]) -> ModelResponse:
    parts: dict[str, Any] = {
        "output": Response.construct(output=stored["output"]).output,
        "usage": deserialize_usage(stored["usage"]),
    }
    return ModelResponse._from_provider_output(**stored | parts)


def dump_event(event: TResponseStreamEvent) -> dict[str, Any]:
    stored = _dump(event)
    if "response" in stored:
        stored["response"] |= _ECHOED
    if control := getattr(event, "_agents_control", None):
        stored["$control"] = dataclasses.asdict(control)
    return stored


def load_event(stored: dict[str, Any]) -> TResponseStreamEvent:
    fields = {name: value for name, value in stored.items() if name != "$control"}
    event: Any = construct_type(type_=TResponseStreamEvent, value=fields)
    if "$control" in stored:
        object.__setattr__(event, "_agents_control", _StreamResponseControl(**stored["$control"]))
    return event  # type: ignore[no-any-return]


def events_before(last: dict[str, Any], pieces: list[int]) -> Iterator[TResponseStreamEvent]:
    """Rebuilds a stream from its last event, and the lengths of the pieces in which its text came."""
    for number, (kind, fields) in enumerate(_outline(last["response"], iter(pieces))):
        yield load_event({"type": f"response.{kind}", "sequence_number": number, **fields})


def _outline(response: dict[str, Any], pieces: Iterator[int]) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "created", {"response": response | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item.get("id")}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        yield "output_item.added", {"output_index": index, "item": item | empty}
        for at, part in enumerate(item["content"] if item["type"] == "message" else ()):
            yield from _part_outline(part, place | {"content_index": at}, pieces)
        if item["type"] == "function_call":
            yield "function_call_arguments.delta", place | {"delta": item["arguments"]}
            yield "function_call_arguments.done", place | {name: item[name] for name in ("name", "arguments")}
        yield "output_item.done", {"output_index": index, "item": item}


def _part_outline(
    part: dict[str, Any], place: dict[str, Any], pieces: Iterator[int]
) -> Iterator[tuple[str, dict[str, Any]]]:
    if part["type"] != "output_text":
        yield "content_part.added", place | {"part": part}
    else:
        yield "content_part.added", place | {"part": part | {"text": ""}}
        text, start = part["text"], 0
        while start < len(text):
            end = start + next(pieces, len(text))
            yield "output_text.delta", place | {"delta": text[start:end], "logprobs": []}
            start = end
        yield "output_text.done", place | {"text": text, "logprobs": []}
    yield "content_part.done", place | {"part": part}
