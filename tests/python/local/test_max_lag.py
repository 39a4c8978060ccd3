"""`durability.maxLag`: what a crash may lose, and what it may not."""

import threading
import time

import pytest
from stores.serving import in_front_of, xml_error
from support.local import PATIENCE

from .agents import HANG, WAITING, expect, hanging, sh, step
from .reading import data
from .test_s3 import bucket  # noqa: F401

DROPPED = xml_error(503, "ServiceUnavailable", "the test has dropped it")
UNITS = [str(number) for number in range(8)]
COMMITTED = 3
STEPS = "".join(map(step, UNITS))

# Does `work` for each unit. In the first attempt it flushes the first few, waits until the store is held,
# does the others and hangs.
PRELUDE = f"""
import os, pathlib, time
import agentrun_client as agentrun

UNITS, FIRST = {len(UNITS)}, os.environ["AGENTRUN_ATTEMPT"] == "1"

def note(name, line):
    with open(pathlib.Path(__file__).with_name(name), "a") as file:
        print(line, file=file)

def work(number):
    if FIRST and number == {COMMITTED}:
        agentrun.info()
        note("flushed", number)
        while not pathlib.Path(__file__).with_name("held").exists():
            time.sleep(0.01)
    note("ran", number)
    return str(number)

def end(done):
    if FIRST:
        note("hanging", os.getpid())
        time.sleep(600)
    return done
"""
AGENTS = {
    "steps": """
unit = agentrun.step("unit/{number}")(work)
agentrun.run(lambda: end([unit(number) for number in range(UNITS)]))
""",
    "checkpoints": """
def main():
    done = agentrun.state([])
    for number in range(len(done), UNITS):
        done.append(work(number))
        agentrun.checkpoint(f"unit-{number}", done)
    return end(done)

agentrun.run(main)
""",
    "workspace": """
log = pathlib.Path(os.environ["AGENTRUN_WORKSPACE"], "log")

@agentrun.step("unit/{number}")
def unit(number):
    with log.open("a") as file:
        print(work(number), file=file)

def main():
    for number in range(UNITS):
        unit(number)
    return end(log.read_text().split())

agentrun.run(main)
""",
    "langgraph": """
import operator
from typing import Annotated, TypedDict
from langgraph.graph import END, START, StateGraph
from agentrun_client.langgraph import invoke

class State(TypedDict):
    done: Annotated[list, operator.add]

graph = StateGraph(State).add_node("unit", lambda state: {"done": [work(len(state["done"]))]})
graph.add_node("end", lambda _: end(None)).add_edge(START, "unit").add_edge("end", END)
graph.add_conditional_edges("unit", lambda state: "unit" if len(state["done"]) < UNITS else "end")
agentrun.run(lambda: invoke(graph, {"done": []})["done"])
""",
}


@pytest.fixture
def front(local, bucket):  # noqa: F811
    """A proxy for the bucket. `flags` start a run whose lag no test outlasts, and `env` leads here."""
    with in_front_of(local.env["AWS_ENDPOINT_URL"]) as front:
        front.env = {"AWS_ENDPOINT_URL": front.url}
        front.flags = ("--store", f"s3://{bucket.name}", "--set", f"durability.maxLag={PATIENCE}s")
        yield front


def slow_until(front, is_over):
    """Delays each write, so that only a flush gets it stored before `is_over()`, and drops it after that."""

    def rule(request):
        if request.method != "PUT":
            return None
        time.sleep(0.1)
        return DROPPED if is_over() else None

    front.rule = rule


@pytest.mark.parametrize("name", AGENTS)
def test_a_kill_while_the_store_is_held_loses_only_a_suffix(local, front, name):
    (local.directory / "seed").mkdir()
    flags = (*front.flags, *(("--workspace", "seed") if name == "workspace" else ()))
    started, killed = local.start(PRELUDE + AGENTS[name], *flags, env=front.env), threading.Event()
    started.wait_until(lambda: local.lines("flushed"), "the flush")
    front.rule = lambda request: killed.wait(PATIENCE) and DROPPED if request.method == "PUT" else None
    (local.directory / "held").touch()
    started.wait_until(lambda: local.lines("hanging"), "all work to be acknowledged")
    started.kill()
    killed.set()

    assert local.run(PRELUDE + AGENTS[name], *flags).outputs == UNITS
    assert local.lines("ran") == UNITS + UNITS[COMMITTED:]


def test_an_effect_begins_only_once_the_steps_before_it_are_stored(local, front):
    pays = f"agentrun step pay --effect idempotent -- sh -c '[ $AGENTRUN_ATTEMPT != 1 ] || {{ {HANG}; }}'"
    slow_until(front, lambda: local.lines("hanging"))
    hanging(local, sh(STEPS + pays), *front.flags, env=front.env).kill()

    expect(local.run(sh(STEPS + pays), *front.flags), 0)
    assert local.lines("ran") == UNITS


def test_a_wait_stops_the_agent_only_once_the_steps_before_it_are_stored(local, front):
    asks = sh(f"{STEPS} agentrun approval pay || {{ {HANG}; }}")
    slow_until(front, lambda: local.lines("hanging"))
    hanging(local, asks, *front.flags, env=front.env).kill()

    expect(local.run(sh(f"{STEPS} agentrun approval pay"), *front.flags, "--no-wait"), WAITING)
    assert local.lines("ran") == UNITS


def test_an_exit_with_0_loses_nothing(local, front):
    slow_until(front, lambda: False)
    expect(local.run(sh(STEPS), *front.flags, env=front.env), 0)

    assert [it["key"] for it in data(local, "history")["entries"] if it["kind"] == "step"] == UNITS
