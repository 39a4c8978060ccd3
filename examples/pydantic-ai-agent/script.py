"""What the stand-in for a model says. It ignores the task. Two examples share this file."""

import json
import os

ORDER = "order-17"


def real_model() -> str | None:
    """The name of the model to use in place of the stand-in, if there is one."""
    if os.environ.get("OPENAI_BASE_URL"):
        return os.environ["OPENAI_MODEL"]
    print("OPENAI_BASE_URL is not set, so a scripted stand-in plays the model.")
    return None


def next_move(results: list[str]) -> str | tuple[str, str]:
    """From the tools' results so far, either a tool with its arguments, or the answer."""
    match results:
        case []:
            return "get_quote", json.dumps({"order": ORDER})
        case [cents]:
            return "refund", json.dumps({"order": ORDER, "cents": int(cents)})
    return f"I asked for a refund of {ORDER}: {results[-1]}"
