"""The agent's tools, for the payment service of examples/refund-agent. Two examples share this file."""

import json
import os
import time
from typing import Any
from urllib.parse import quote
from urllib.request import Request, urlopen

import agentrun_client as agentrun

PAYMENTS = os.environ.get("PAYMENTS_URL", "http://127.0.0.1:8081")


def call(path: str, body: Any = None) -> Any:
    request = Request(
        PAYMENTS + path, body and json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    with urlopen(request, timeout=3) as reply:
        return json.load(reply)


def get_quote(order: str) -> int:
    """Gives what a refund of the order comes to, in euro cents."""
    return int(call(f"/quotes/{quote(order)}")["cents"])


def refund(order: str, cents: int) -> str:
    """Pays a refund, and gives its id."""
    paid = call("/refunds", {"order": order, "cents": cents, "reference": agentrun.idempotency_key()})
    print(f"Paid {cents} cents for {order}", flush=True)
    time.sleep(float(os.environ.get("PAUSE", "0")))  # Time to kill the agent before the payment is recorded.
    return str(paid["id"])


def find_refund(order: str, cents: int) -> str:
    """Runs in place of `refund` after a crash that left it unknown whether the money went out."""
    for paid in call(f"/refunds?reference={agentrun.idempotency_key()}"):
        return str(paid["id"])
    raise agentrun.NotApplied
