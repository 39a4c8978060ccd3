"""The work that every system does. In each turn the model asks for a tool, which returns 2 KiB of new text.

The model is a function in the agent's process, so a turn's time is that of the framework and the engine.
"""

import os
import secrets
import time
from itertools import pairwise

from .. import workload

TURNS = int(os.environ["BENCH_TURNS"])
ANSWER = "done"
# About what a provider reports, so that no framework estimates it.
INPUT_TOKENS, OUTPUT_TOKENS = 1000, 20

_texts = workload.texts()
_starts: list[float] = []


def begin_turn() -> int | None:
    """Called by the model. Returns the number of the text to ask for, or None if it is time to answer."""
    _starts.append(time.perf_counter())
    return len(_starts) - 1 if len(_starts) <= TURNS else None


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(12)}"


async def read(number: int) -> str:
    return _texts[number]


def report(answer: str, results: list[object]) -> None:
    if (answer, results) != (ANSWER, _texts[:TURNS]):
        raise SystemExit("the agent's conversation is not the one that was asked for")
    workload.report(turns=[end - start for start, end in pairwise(_starts)])
