"""Agents whose steps and effects fail in their first attempt."""

import textwrap

ESCALATED, WAITING = 3, 4


PRELUDE = """
import asyncio, os, sys, time
from concurrent.futures import ThreadPoolExecutor
import agentrun_client as agentrun

ATTEMPT = int(os.environ["AGENTRUN_ATTEMPT"])

def note(line):
    with open("log", "a") as log:
        log.write(f"{line}\\n")
    return line

def flaky(name, until=1):
    note(name)
    if ATTEMPT <= until:
        raise ValueError(f"{name} is down")
    return name

def die_once():
    if ATTEMPT == 1:
        os.kill(os.getpid(), 9)

@agentrun.effect("card")
def card():
    if ATTEMPT == 1:
        raise agentrun.NotApplied("declined")
    return note("card")

@agentrun.effect("do/{name}")
def do(name):
    return note(name)

def pay():
    try:
        return card()
    except agentrun.NotApplied:
        return do("wallet")
"""


def agent(body):
    return PRELUDE + textwrap.dedent(body) + "\nagentrun.run(main)\n"


def run(local, body, failures=1):
    return local.run(agent(body), "--no-wait", "--set", f"budget.failures={failures}")


def assert_diverged(local, ended, *words):
    status = local.status()
    assert (ended.code, status["reason"]) == (ESCALATED, "ReplayDiverged"), ended.stderr
    assert all(word in status["message"] for word in words), status["message"]
