"""Evaluates the run's input, a program of scenarios.yaml, with the Python client."""

import asyncio
import os
import signal
import sys
from pathlib import Path

import agentrun_client as agentrun
from agentrun_client import aio, values


def note(file, line):
    """Appends a line, and gives all lines."""
    with open(file, "a") as opened:
        print(line, file=opened)
    return Path(file).read_text().splitlines()


def define(it, kind):
    key = it[kind]

    async def body(given):
        return await evaluate(it["do"], note("ran", key).count(key))

    async def probe(given):
        return await evaluate(it["probe"], note("ran", f"{key}?").count(f"{key}?"))

    if kind == "step":
        return agentrun.step(key, ignore=["it"])(body)
    if kind == "observation":
        return agentrun.observation(key, max_age=it["maxAge"], ignore=["it"])(body)
    options = {name: it[name] for name in ("kind", "timeout", "uses") if name in it}
    effect = agentrun.effect(key, ignore=["it"], **options)(body)
    if "probe" in it:
        effect.probe(probe)
    return effect


async def attempt_catching(it, tries):
    try:
        return await evaluate(it["try"], tries)
    except Exception:
        value = await evaluate(it["catch"], tries)
        if it.get("rethrow"):
            raise
        return value


async def within(it, tries):
    try:
        return await asyncio.wait_for(evaluate(it["do"], tries), it["within"] / 1000)
    except TimeoutError:
        return await evaluate(it["otherwise"], tries)


async def side_by_side(verb, branches, tries):
    ended = []

    async def follow(index, branch):
        value = await evaluate(branch, tries)
        ended.append(index)
        return value

    running = (follow(*numbered) for numbered in enumerate(branches))
    results = await asyncio.gather(*running, return_exceptions=verb == "allSettled")
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return ended if verb == "order" else results


async def evaluate(it, tries=0):
    """`tries` is how often the enclosing step has been run, in all attempts."""
    if isinstance(it, list):
        return [await evaluate(item, tries) for item in it]
    if not isinstance(it, dict):
        return it
    verb, given = it["verb"], it[it["verb"]]
    match verb:
        case "step" | "effect" | "observation":
            return await define(it, verb)(await evaluate(it.get("input"), tries))
        case "tries":
            return await evaluate(given[tries - 1], tries)
        case "try":
            return await attempt_catching(it, tries)
        case "within":
            return await within(it, tries)
        case "all" | "allSettled" | "order":
            return await side_by_side(verb, given, tries)
        case "retryStale":
            return await agentrun.retry_stale(evaluate)(given, tries)
        case "throw":
            raise ValueError("scripted") if given == "Error" else getattr(agentrun, given)("scripted")
        case "charge":
            return len(set(note("charges", agentrun.idempotency_key())))
        case "approval":
            return (await aio.approval(given)).approved
        case "approvals":
            return {key: bool(it) for key, it in (await aio.approvals(dict.fromkeys(given))).items()}
        case "signal":
            return await aio.signal(given)
        case "attempt":
            return (await aio.info()).attempt
        case "state":
            return await aio.state()
        case "get":
            return (found := await values.aget(given)) and found.decode()
        case "put":
            await values.awrite({given: it["text"].encode()})
        case "checkpoint":
            await aio.checkpoint(given, it["state"])
        case "usage":
            await aio.usage(tokens=given)
        case "sleep":
            await aio.sleep(given, "10ms")
        case "mark":
            note("marks", given)
        case "after":
            while given not in note("marks", ""):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        case "pause":
            await asyncio.sleep(given / 1000)
        case "kill" | "terminate":
            os.kill(os.getpid(), signal.SIGKILL if verb == "kill" else signal.SIGTERM)
        case "exit":
            sys.exit(0)
        case _:
            raise agentrun.Final(f"there is no verb {verb}")
    return None


async def main(program):
    return {"value": await evaluate(program)}


agentrun.run(main)
