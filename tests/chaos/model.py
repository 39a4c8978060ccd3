"""The gateway agent's model, as a script for the provider of tests/python/gateway."""

import secrets
import time
from typing import Any

from tests.python.gateway.world import Say, results_in

from .provider import Provider

THINKING = 1.2


def answer(provider: Provider, moves: list[Any]) -> Say:
    """Calls a tool for each key of the order in turn, and then quotes the results that it has been shown.

    The prompt is the run's name. No two answers are alike, so one that is asked for again shows.
    """
    time.sleep(THINKING)
    run = moves[0][1]
    keys = [arguments["key"] for kind, calls in moves if kind == "calls" for _, arguments in calls]
    done = [pair for pair in zip(keys, results_in(moves), strict=True) if pair[1] != "expired"]
    for key in provider.ledger.orders[run].keys:
        if key not in dict(done):
            turn, nonce = f"turn-{len(keys) + 1}", secrets.token_hex(8)
            provider.note(run, 0, "said", turn, nonce)
            tool = "pay" if key.startswith("pay-") else "draw"
            return Say("", [(tool, {"key": key, "turn": turn, "nonce": nonce})])
    return Say(",".join(f"{key}={result}" for key, result in done))
