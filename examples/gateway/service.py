"""A shop that pays whatever it is asked to, so that a doubled refund shows, and a stand-in for a model.

GET  /orders/ORDER          the order's item, price and condition
POST /refunds               pays `cents` for `order`
GET  /refunds               the ledger
POST /v1/chat/completions   the stand-in, which follows a script, needs no key and does not stream
"""

import json
import re
import secrets
import time
from typing import Any

import json_server

ORDERS = {
    "order-17": {"item": "teapot", "cents": 4500, "condition": "damaged"},
    "order-18": {"item": "kettle", "cents": 12000, "condition": "intact"},
}
BYTES_IN_A_TOKEN = 4
ledger: list[dict[str, Any]] = []


def saying(text: str) -> dict[str, Any]:
    return {"role": "assistant", "content": text}


def calling(name: str, **arguments: Any) -> dict[str, Any]:
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{secrets.token_hex(8)}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def next_message(messages: list[Any]) -> dict[str, Any]:
    """Like a model, it knows only what the request tells it. Without a refund's result, it refunds again."""
    ticket = " ".join(message["content"] for message in messages if message["role"] == "user")
    order = next((word for word in re.findall(r"order-\d+", ticket) if word in ORDERS), None)
    match [json.loads(message["content"]) for message in messages if message["role"] == "tool"]:
        case [] if order:
            return calling("lookup", order=order)
        case [{"condition": "damaged", "cents": cents}]:
            return calling("refund", order=order, cents=cents)
        case [{"item": item}, {"id": receipt, "cents": cents}]:
            return saying(f"Sorry about the {item}. We have refunded ${cents / 100:.2f}, as {receipt}.")
    return saying("We have found no damaged order to refund.")


def complete(request: Any) -> dict[str, Any]:
    message = next_message(request["messages"])
    read, written = (len(json.dumps(part)) // BYTES_IN_A_TOKEN for part in (request, message))
    reason = "tool_calls" if "tool_calls" in message else "stop"
    return {
        "id": f"chatcmpl-{secrets.token_hex(8)}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }


def answer(method: str, path: list[str], query: dict[str, str], body: Any) -> tuple[int, Any]:
    match method, path:
        case "POST", ["v1", "chat", "completions"]:
            return 200, complete(body)
        case "GET", ["orders", order] if order in ORDERS:
            return 200, ORDERS[order]
        case "POST", ["refunds"] if body["order"] in ORDERS:
            ledger.append({"id": f"refund-{len(ledger) + 1}", "order": body["order"], "cents": body["cents"]})
            return 201, ledger[-1]
        case "GET", ["refunds"]:
            return 200, ledger
    return 404, {"error": "not found"}


if __name__ == "__main__":
    json_server.serve(answer, default_port=8083)
