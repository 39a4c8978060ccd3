"""Asks an OpenAI-compatible endpoint, or stands in for one."""

import json
import os
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import agentrun_client as agentrun

URL = os.environ.get("OPENAI_BASE_URL", "").rstrip("/")


def complete(messages: list[dict[str, str]]) -> str:
    """Lets most HTTP errors through: agentrun.run defers on a 429 or 5xx, and escalates on a 401."""
    if not URL:
        said = [message["content"] for message in messages if message["role"] == "user"]
        return f"I have no model. You said {said[-1]!r}" + (
            f", and before that {said[-2]!r}." if said[1:] else "."
        )
    if not (name := os.environ.get("OPENAI_MODEL")):
        raise agentrun.Permanent("OPENAI_BASE_URL is set, so OPENAI_MODEL must name a model")
    body = json.dumps({"model": name, "messages": messages}).encode()
    request = Request(f"{URL}/chat/completions", body, {"Content-Type": "application/json"})
    if key := os.environ.get("OPENAI_API_KEY"):
        request.add_unredirected_header("Authorization", f"Bearer {key}")
    try:
        with urlopen(request, timeout=300) as response:
            reply = json.load(response)
    except HTTPError as error:
        # The same request would fail again, and every later message would wait behind it.
        if error.code in (400, 413):
            return f"The model refused that: {error.read(500).decode(errors='replace')}"
        raise
    agentrun.usage(tokens=(reply.get("usage") or {}).get("total_tokens") or 0)
    return str(reply["choices"][0]["message"].get("content") or "")
