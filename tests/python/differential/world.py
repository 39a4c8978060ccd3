"""What a generated program acts on. It is copied beside the program, and keeps its state in files.

The world changes behind a program's back: once the program has gone past a step, running that step
again would give another result, and what failed would succeed. So only a faithful replay gets through.
"""

import asyncio
import os
import signal
import zlib
from pathlib import Path


class Outage(Exception):
    """Ends an attempt. It is over once it has."""


def _flag(name):
    return Path("flags", name.replace("/", "_"))


def went_past(op):
    _flag(op).touch()


def is_past(op):
    return _flag(op).exists()


def number(op):
    return zlib.crc32(op.encode()) % 100


def think(op):
    hazard()
    return number(op) + (1001 if is_past(op) else 0)


def payments():
    return Path("payments").read_text().splitlines()


def pay(op, *, remembers_keys):
    hazard()
    if not (remembers_keys and op in payments()):
        with Path("payments").open("a") as ledger:
            ledger.write(f"{op}\n")
    hazard()
    return f"paid {op}"


def check_outage(op):
    if not (is_past(op) or "AGENTRUN_URL" not in os.environ):
        raise Outage(op)


async def hang(op):
    if not is_past(op):
        await asyncio.Event().wait()


def hazard():
    """One of the places where the process may die. `KILL_AT` has the number of that place in each attempt."""
    if next(_hazards) == _kill_at:
        os.kill(os.getpid(), signal.SIGKILL)


def _arm():
    """Puts a hazard before and after each call to the runtime."""
    from agentrun_client._http.transport import Transport

    send = Transport.send_once

    async def send_in_peril(self, *arguments):
        hazard()
        reply = await send(self, *arguments)
        hazard()
        return reply

    Transport.send_once = send_in_peril
    kills = dict(enumerate(map(int, os.environ["KILL_AT"].split()), 1))
    return kills.get(int(os.environ["AGENTRUN_ATTEMPT"]))


_hazards = iter(range(1 << 62))
_kill_at = _arm() if "AGENTRUN_URL" in os.environ else None
