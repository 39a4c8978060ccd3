"""Turns plain answers into the decisions that LangChain's `HumanInTheLoopMiddleware` takes.

A review is one of its interrupts. In the mode `batched` it covers all gated tool calls of a model's turn,
and in the mode `per_call` just one.
"""

import sys
from types import FrameType
from typing import Any

from agentrun_client._api.calls import Answer
from agentrun_client._base.errors import Permanent
from agentrun_client.langgraph._base.versions import Interrupt

HELP = (
    "Approve to run the tool calls as shown, or reject to run none. To change one, approve with the value "
    '{"args": {...}}. For several calls, give a list with such an edit, true or false for each'
)
_MIDDLEWARE = "HumanInTheLoopMiddleware"
# The decisions under which a tool runs.
_RUNNING = ("approve", "edit")


def is_review(value: Any) -> bool:
    """Whether the middleware is the caller of `interrupt(value)`.

    The value's shape is not enough: a node that copies it may take any dict for a yes, a rejection too.
    """
    if not isinstance(value, dict) or not ("action_requests" in value or "tool_call_id" in value):
        return False
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("agentrun_client.", "langgraph.types")):
        frame = frame.f_back
    owner = frame.f_locals.get("self") if frame else None
    return any(kind.__name__ == _MIDDLEWARE for kind in type(owner).__mro__)


def _calls(request: dict[str, Any]) -> list[dict[str, Any]]:
    calls: list[dict[str, Any]] = request.get("action_requests", [request])
    return calls


def _items(request: dict[str, Any], answer: Any) -> list[Any]:
    """The answer's part for each tool call. Only a yes or a no stands for all of them."""
    if isinstance(answer, bool):
        return [answer] * len(_calls(request))
    items = answer.get("decisions", answer) if isinstance(answer, dict) else answer
    return list(items) if isinstance(items, list | tuple) else [items]


def decisions(request: dict[str, Any], answer: Any) -> Any:
    """What `interrupt()` returns to the middleware. Raises `ValueError` if the answer does not fit."""
    calls, items = _calls(request), _items(request, answer)
    if len(items) != len(calls):
        raise ValueError(f"the answer has {len(items)} decisions for {len(calls)} tool calls")
    made = [_decision(call, item) for call, item in zip(calls, items, strict=True)]
    if "action_requests" not in request:
        # The interrupt's `response_schema` checks the rest.
        return made[0]
    for call, decision, config in zip(calls, made, request["review_configs"], strict=True):
        if decision["type"] not in (allowed := config["allowed_decisions"]):
            raise ValueError(f"{call['name']} allows {', '.join(allowed)}, but not {decision['type']!r}")
    return {"decisions": made}


def _decision(call: dict[str, Any], item: Any) -> dict[str, Any]:
    match item:
        case bool():
            return {"type": "approve" if item else "reject"}
        case {"args": dict(changed), **rest} if not rest:
            edited = {"name": call["name"], "args": call["args"] | changed}
            return {"type": "edit", "edited_action": edited}
        case (
            {"type": "approve" | "reject"}
            | {"type": "respond", "message": str()}
            | {"type": "edit", "edited_action": {"name": str(), "args": dict()}}
        ):
            return dict(item)
    raise ValueError(f"{item!r} is no decision about {call['name']}")


def _kinds(request: dict[str, Any], answer: Any) -> list[Any]:
    """The type of each decision in an answer that has not been checked yet."""
    return [
        item.get("type", "edit") if isinstance(item, dict) else "approve" if item is True else "reject"
        for item in _items(request, answer)
    ]


def approves_all(request: dict[str, Any], answer: Any) -> bool:
    return all(kind == "approve" for kind in _kinds(request, answer))


def rejection(interrupt: Interrupt, answer: Answer) -> Any:
    """The answer that tells the model of a rejection. The decision's value has no say in it."""
    decision = {"type": "reject", **({"message": answer.comment} if answer.comment else {})}
    return [decision] * len(_calls(interrupt.value))


def check_rejection(interrupt: Interrupt, resumed: Any) -> None:
    if any(kind in _RUNNING for kind in _kinds(interrupt.value, resumed)):
        raise Permanent(
            f"interrupt/{interrupt.id} was rejected, but the `resume` of on_interrupt would run a tool. "
            "Leave `resume` out, and retry"
        )
