"""How the Python agents talk to provider.py. It does what the functions of these names do in agent.sh."""

import http.client
import os
import time
import urllib.request
import uuid

URL = f"{os.environ['PROVIDER']}/{os.environ['AGENTRUN_ATTEMPT']}"
EFFECT_TIMEOUT = int(os.environ["EFFECT_TIMEOUT"].removesuffix("s"))
EXPIRED = "expired"
_acknowledged: set[tuple[str, str]] = set()


class NoReply(Exception):
    pass


def send(what: str, key: str, value: str, idempotency_key: str = "") -> str:
    request = urllib.request.Request(
        f"{URL}/{what}/{key}/{value}", None, {"Idempotency-Key": idempotency_key}
    )
    try:
        with urllib.request.urlopen(request, timeout=4) as reply:
            return str(reply.read().decode())
    except (OSError, http.client.HTTPException) as error:
        raise NoReply(str(error)) from None


def tell(what: str, key: str = "", value: str = "") -> str:
    while True:
        try:
            return send(what, key, value)
        except NoReply:
            time.sleep(0.5)


def start() -> None:
    tell("started", os.environ["NODE"], str(uuid.uuid4()))


def draw(key: str) -> str:
    tell("ran", key, result := str(uuid.uuid4()))
    time.sleep(0.2)
    return result


def charge(key: str, ticket: str, idempotency_key: str = "") -> str:
    """The receipt, or EXPIRED."""
    tell("ran", key, ticket)
    time.sleep(0.7)
    if (receipt := send("pay", key, ticket, idempotency_key)) != EXPIRED:
        time.sleep(1.3)
    return receipt


def acknowledged(key: str, result: str) -> None:
    if (key, result) not in _acknowledged:
        tell("acked", key, result)
        _acknowledged.add((key, result))
