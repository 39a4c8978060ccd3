"""Asks an OpenAI-compatible endpoint for test cases."""

import json
import os
from dataclasses import asdict
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from cases import Case
from openapi import Operation

import agentrun_client as agentrun

URL = os.environ.get("OPENAI_BASE_URL", "").rstrip("/")
MAX_CASES, TRIES = 20, 2
INSTRUCTIONS = f"""Write up to {MAX_CASES} tests for this operation of an HTTP API: valid requests, edge
cases and invalid requests. Its `request` is the schema of a valid one. Answer with JSON only:
{{"cases": [{{"name": "...", "request": {{"path": {{}}, "query": {{}}, "body": {{}}}}, "status": 200}}]}}
`path` and `query` hold the parameters by name. Leave out `body` to send none."""


def propose(operation: Operation) -> list[Case]:
    """Gives no cases if the model's answer is still malformed after it was told why."""
    messages = [
        {"role": "system", "content": INSTRUCTIONS},
        {"role": "user", "content": json.dumps(asdict(operation))},
    ]
    for _ in range(TRIES):
        answer = chat(messages)
        try:
            return parse(answer, operation)
        except ValueError as error:
            print(f"The model's answer for {operation.name} is unusable: {error}")
            messages.append({"role": "assistant", "content": answer})
            messages.append({"role": "user", "content": f"That is unusable: {error}. Answer again."})
    return []


def chat(messages: list[dict[str, str]]) -> str:
    """Lets most HTTP errors through: agentrun.run defers on a 429 or 5xx, and escalates on a 401."""
    if not (name := os.environ.get("OPENAI_MODEL")):
        raise agentrun.Permanent("OPENAI_BASE_URL is set, so OPENAI_MODEL must name a model")
    body = json.dumps({"model": name, "messages": messages}).encode()
    request = Request(f"{URL}/chat/completions", body, {"Content-Type": "application/json"})
    if key := os.environ.get("OPENAI_API_KEY"):
        request.add_unredirected_header("Authorization", f"Bearer {key}")
    try:
        with urlopen(request, timeout=300) as response:
            reply = json.load(response)
        message = reply["choices"][0]["message"]
    except HTTPError as error:
        if error.code in (400, 404, 413):  # The same request would fail again.
            raise agentrun.Permanent(f"{URL} refused: {error.read(500).decode(errors='replace')}") from None
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise agentrun.Transient(f"{URL} did not answer with a chat completion: {error!r}") from None
    if tokens := (reply.get("usage") or {}).get("total_tokens"):
        agentrun.usage(tokens=tokens)
    return str(message.get("content") or "")


def parse(answer: str, operation: Operation) -> list[Case]:
    # Models like to wrap JSON in a code fence or a sentence.
    match json.loads(answer[answer.find("{") : answer.rfind("}") + 1], parse_constant=str):
        case {"cases": [_, *_] as proposed}:
            found = [case_of(each, operation) for each in proposed[:MAX_CASES]]
            return list({case.name: case for case in found}.values())  # A name is part of a step's key.
    raise ValueError("it has no list of `cases`")


def case_of(proposed: Any, operation: Operation) -> Case:
    match proposed:
        case {"name": str(name), "request": dict(given), "status": int(status)} if 200 <= status < 600:
            request = {"path": {}, "query": {}, **given}
            if not isinstance(request["path"], dict) or not isinstance(request["query"], dict):
                raise ValueError(f"`path` and `query` of {name!r} must be objects")
            if request["path"].keys() != (needed := set(operation.request["properties"]["path"]["required"])):
                raise ValueError(f"`path` of {name!r} must have exactly {sorted(needed)}")
            return Case("".join(filter(str.isprintable, name))[:80], request, [status])
    raise ValueError("each case needs a `name`, a `request` and an HTTP `status`")
