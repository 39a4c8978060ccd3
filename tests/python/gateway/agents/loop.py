"""A tool loop on the standard library alone, which starts at once. Tests build their agents from it."""

import json
import os

from service import PROMPT, SCHEMA, SYSTEM, TOOLS, post, use

OFFERED = [{"type": "function", "function": {"name": tool.__name__, "parameters": SCHEMA}} for tool in TOOLS]


def user(text):
    return {"role": "user", "content": text}


def ask(messages, model="m", system=SYSTEM):
    body = {"model": model, "messages": [{"role": "system", "content": system}, *messages], "tools": OFFERED}
    return post(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body)["choices"][0]["message"]


def converse(prompt=PROMPT, messages=None, use=use, ask=ask):
    """Returns the final answer. The conversation is added to `messages`."""
    messages = [] if messages is None else messages
    messages.append(user(prompt))
    while True:
        messages.append(answer := ask(messages))
        if not answer.get("tool_calls"):
            return answer["content"]
        for call in answer["tool_calls"]:
            result = use(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
