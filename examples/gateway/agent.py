"""A support agent: a tool loop on OpenAI's chat completions. It saves nothing, and asks nobody."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

MODEL_URL = os.environ["OPENAI_BASE_URL"]
MODEL = os.environ.get("OPENAI_MODEL", "stand-in")
SHOP_URL = os.environ.get("SHOP_URL", "http://127.0.0.1:8083")
SYSTEM = "You work for a shop. Look an order up, and refund it in full if it arrived damaged."
TICKET = os.environ.get("TICKET", "The teapot of order-17 arrived in pieces. Can I have my money back?")


def fetch(url: str, body: Any = None, **headers: str) -> Any:
    content = None if body is None else json.dumps(body).encode()
    with urlopen(
        Request(url, content, {"Content-Type": "application/json", **headers}), timeout=120
    ) as reply:
        return json.load(reply)


def lookup(order: str) -> Any:
    return fetch(f"{SHOP_URL}/orders/{order}")


def refund(order: str, cents: int) -> Any:
    return fetch(f"{SHOP_URL}/refunds", {"order": order, "cents": cents})


def describe(name: str, description: str, **types: str) -> dict[str, Any]:
    properties = {argument: {"type": kind} for argument, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": list(types)}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


FUNCTIONS: dict[str, Callable[..., Any]] = {"lookup": lookup, "refund": refund}
TOOLS = [
    describe("lookup", "Gives an order's item, price and condition.", order="string"),
    describe("refund", "Pays money back to the customer.", order="string", cents="integer"),
]


def ask(messages: list[Any]) -> Any:
    request = {"model": MODEL, "messages": messages, "tools": TOOLS}
    key = os.environ.get("OPENAI_API_KEY", "none")
    try:
        reply = fetch(f"{MODEL_URL}/chat/completions", request, Authorization=f"Bearer {key}")
    except HTTPError as error:
        sys.exit(f"The model's API answered {error.code}: {error.read().decode()}")
    return reply["choices"][0]["message"]


def main() -> None:
    messages: list[Any] = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": TICKET}]
    while (answer := ask(messages)).get("tool_calls"):
        messages.append(answer)
        for call in answer["tool_calls"]:
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            print(f"Calling {name} {arguments}")
            result = FUNCTIONS[name](**json.loads(arguments))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
    print(answer["content"])


if __name__ == "__main__":
    main()
