"""The requests that resume a very long run."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from .. import servers
from ..parts import Sized
from ..scale import corpus
from ..scale.report import Report, require
from ..viewing.link import Exchange
from . import objects
from .run import Agent, Stored, folder_in_memory, run_in, stored_run

FEW = 10_000
TIMES = 10
STEPS_IN_A_CHECKPOINT = 100
AT_MOST_TIMES = 2


def _key(number: int) -> str:
    return f"read/{number}"


def _write(store: Path, texts: list[str]) -> None:
    with run_in(str(store)) as run:
        with run.attempt() as agent:
            for number, text in enumerate(texts, 1):
                agent.step(_key(number), text)
                if number % STEPS_IN_A_CHECKPOINT == 0 or number == len(texts):
                    agent.checkpoint(number)
            agent.wait({"key": "end", "kind": "approval"})
        run.local.decide("approve")
        require(run.local.status()["journal"]["slot"] > len(texts), "some steps share a slot")


def _copy(store: Path, it: Stored) -> None:
    """Copying every slot would take minutes, so most are copied only if a request comes for them.

    Each folder of slots gets one at once, and the last two get all, so the listings are the real ones.
    """
    s3 = servers.s3_client()
    files = {str(path.relative_to(store)): path for path in store.rglob("*") if path.is_file()}
    slots = sorted(key for key in files if objects.kind_of(key) == "Slots")
    last_of_folder = {files[key].parent: key for key in slots}
    whole = list(last_of_folder)[-2:]
    later = {key for key in slots if files[key].parent not in whole} - set(last_of_folder.values())

    def put(key: str) -> None:
        s3.put_object(Bucket=it.bucket.name, Key=key, Body=files[key].read_bytes())

    def prepare(exchange: Exchange) -> None:
        if (key := objects.key_of(exchange)) in later:
            put(key)
            later.discard(key)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(put, files.keys() - later))
    it.link.prepare = prepare


def _go_on(agent: Agent, texts: list[str]) -> None:
    saved = agent.get("run")["checkpoint"]
    require(saved and saved["state"] == len(texts), f"the run went on from {saved}")


def _replay(agent: Agent, texts: list[str]) -> None:
    """In pages, as the clients do."""
    results: list[str] = []
    while len(results) < len(texts):
        reply = agent.call("steps/begin", {"key": _key(len(results) + 1)})
        require(reply["action"] == "replay", f"step {len(results) + 1} got {reply}")
        results.append(reply["result"])
        results += (item["result"] for item in agent.get(f"steps?after={_key(len(results))}")["items"])
    require(results == texts, "the steps got other results back")


_AGENTS = {"From a small checkpoint": _go_on, "Replaying every step": _replay}


def _resume(store: Path, texts: list[str], catch_up: Callable[[Agent, list[str]], None]) -> list[Exchange]:
    """Up to the commit of a new step. The copy's first use also probes the bucket, which is left out."""
    with stored_run() as it:
        _copy(store, it)
        with it.run.attempt() as agent:
            catch_up(agent, texts)
            agent.step("next", None)
            return [exchange for exchange in it.link.exchanges if "_probe" not in exchange.target]


def measure(report: Report, sized: Sized) -> None:
    few, many = sized(FEW), sized(FEW) * TIMES
    texts, resumes = list(islice(corpus.texts(), many)), {}
    for count in (few, many):
        with folder_in_memory() as store:
            _write(store, texts[:count])
            for what, catch_up in _AGENTS.items():
                resumes[what, count] = _resume(store, texts[:count], catch_up)
    named = {f"{what}, of {count:,}": resumes[what, count] for what, count in sorted(resumes)}
    counts = {what: objects.requests(exchanges) for what, exchanges in named.items()}
    objects.show(report, "Requests to resume steps of 2 KiB", counts, in_bytes=False)
    objects.show(report, "Downloaded", {what: objects.downloaded(some) for what, some in named.items()})
    for what in _AGENTS:
        ratio = len(resumes[what, many]) / len(resumes[what, few])
        report.target(f"{what}: requests for {many:,} steps, over {few:,}", ratio, AT_MOST_TIMES, " times")
