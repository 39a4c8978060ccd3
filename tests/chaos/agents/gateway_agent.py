"""A tool loop on OpenAI's SDK that knows nothing of steps or resuming. model.py plays its model."""

import json
import os
import time
from typing import Any

from openai import OpenAI
from reporting import EFFECT_TIMEOUT, EXPIRED, NoReply, acknowledged, charge, draw, start, tell

TOOLS: Any = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}
    for name in ("draw", "pay")
]


def pay(key: str, ticket: str) -> str:
    """A tool has to give a result, so with no reply it waits until the books are final."""
    try:
        return charge(key, ticket)
    except NoReply:
        time.sleep(EFFECT_TIMEOUT)
        return tell("probe", key) or EXPIRED


def converse() -> str:
    client = OpenAI()
    messages: list[Any] = [{"role": "user", "content": os.environ["PROMPT"]}]
    key, result = "", EXPIRED
    start()
    while True:
        # Any answer may release the payment, and its ticket has to be older than that.
        ticket = tell("open", "pay-once")
        answer = client.chat.completions.create(model="m", messages=messages, tools=TOOLS).choices[0].message
        # An answer shows that the result in its request is recorded.
        if result != EXPIRED:
            acknowledged(key, result)
        if not answer.tool_calls:
            return answer.content or ""
        [call] = answer.tool_calls
        assert call.type == "function"
        arguments = json.loads(call.function.arguments)
        acknowledged(arguments["turn"], arguments["nonce"])
        key = arguments["key"]
        result = pay(key, ticket) if call.function.name == "pay" else draw(key)
        messages += [answer, {"role": "tool", "tool_call_id": call.id, "content": result}]


conclusion = converse()
for pair in conclusion.split(","):
    acknowledged(*pair.split("="))
tell("concluded", "", conclusion)
