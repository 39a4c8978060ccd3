"""The agent that wrote this sample, with IS_NEW=1, up to its approval. Without that, no step may run."""

import asyncio
import contextlib
import os
import subprocess
from typing import TypedDict

from langgraph.func import task
from langgraph.graph import START, StateGraph

import agentrun_client as agentrun
from agentrun_client.langgraph import ainvoke


def only_once():
    if "IS_NEW" not in os.environ:
        os._exit(9)


@agentrun.effect("card")
def card():
    only_once()
    raise agentrun.NotApplied("declined")


@agentrun.effect("wallet")
def wallet(log):
    only_once()
    log.append("wallet")


@agentrun.step
async def offer(seconds):
    only_once()
    return await asyncio.sleep(seconds, seconds)


@task
async def look(seconds):
    only_once()
    return await asyncio.sleep(seconds, seconds)


class State(TypedDict):
    seen: list


async def ask(_):
    seen = [await it for it in asyncio.as_completed([look(0.4), look(0.1)])]
    await agentrun.aio.approval("go", seen)
    return {"seen": seen}


async def main():
    script = "agentrun step probe -- sh -c 'echo $IS_NEW >&2; exit 7' 2>&1 || agentrun step echo -- echo $?"
    log = (await asyncio.to_thread(subprocess.check_output, script, shell=True, text=True)).split()
    log += [await it for it in asyncio.as_completed([offer(0.4), offer(0.1)])]
    with contextlib.suppress(TimeoutError):
        log.append(await asyncio.wait_for(offer(600), 0.5))
    try:
        card()
    except agentrun.NotApplied as error:
        log.append(str(error))
        wallet(log)
    graph = StateGraph(State).add_node(ask).add_edge(START, "ask")
    return log + (await ainvoke(graph, {"seen": []}))["seen"]


agentrun.run(main)
