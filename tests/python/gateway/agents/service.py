"""The tools of the test agents. Each is a call to a service that counts it."""

import json
import os
import urllib.request

PROMPT, SYSTEM = "Refund A-17", "You handle refunds."


def post(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=120) as reply:
        return json.load(reply)


def use(name, arguments):
    return post(f"{os.environ['TOOLS_URL']}/{name}", arguments)


def lookup(order: str) -> str:
    """Looks an order up."""
    return use("lookup", {"order": order})


def refund(order: str, cents: int) -> str:
    """Pays a refund."""
    return use("refund", {"order": order, "cents": cents})


def note(text: str) -> str:
    """Writes a note."""
    return use("note", {"text": text})


TOOLS = [lookup, refund, note]
SCHEMA = {"type": "object"}
