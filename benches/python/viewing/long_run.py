"""Opening the page of a very long run."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser
from tests.python.web import viewer

from ..parts import Sized
from ..scale.report import Report, require, seconds
from ..scale.scene import Object
from .agents import Connection, local_run
from .page import new_page, open_run, when_painted
from .stage import Stage, stage

RUN = "long"
STEPS = 100_000
ROUNDS = 5


def key(number: int) -> str:
    return f"read/{number}/"


def write(namespace: str, store: str, steps: int) -> Object:
    """Gives the run's status. A step begins while the one before is committed, and has a slot to itself."""
    with local_run(namespace, RUN, store) as run:
        with closing(Connection(run.url)) as begins, closing(Connection(run.url)) as ends:
            for number in range(1, steps + 1):
                token = begins.call("steps/begin", {"key": key(number), "input": {"document": number}})[
                    "token"
                ]
                if number > 1:
                    ends.reply()
                result = f"the summary of document {number}"
                ends.send("steps/complete", {"token": token, "result": result, "usage": {"tokens": 120}})
            ends.reply()
        run.finish()
        status = run.status()
    require(status["journal"]["slot"] > steps, f"some steps share a slot: {status}")
    return status


def needed(store: Path) -> Iterator[tuple[str, bytes]]:
    """The journal without most of the slots that a pack holds, which nobody reads.

    Each folder of slots keeps one, and the last keeps all, so the listings are as long as the real ones.
    """
    files = sorted(path for path in store.rglob("*") if path.is_file())
    packs = [map(int, path.name.split("-")) for path in files if path.match("packs/*-*")]
    packed = {slot for first, last in packs for slot in range(first, last + 1)}
    slots = [path for path in files if path.parent.parent.name == "slots"]
    kept = {*{path.parent: path for path in slots}.values(), *slots[-256:]}
    left_out = {path for path in slots if int(path.name) in packed} - kept
    return ((str(path.relative_to(store)), path.read_bytes()) for path in files if path not in left_out)


def page_seconds(browser: Browser, it: Stage, steps: int) -> float:
    """It waits for the last step but one, since the page also has the last from the run's status."""
    with it.server() as server, new_page(browser, server) as page:
        start = time.time()
        open_run(page, server, it.name, RUN)
        return when_painted(page, key(steps - 1))[0] - start


def measure(report: Report, sized: Sized) -> None:
    steps = sized(STEPS)
    with stage("opening") as it:
        with tempfile.TemporaryDirectory(prefix="agentrun-bench-", dir="/dev/shm") as store:
            status = write(it.name, store, steps)
            it.put(needed(Path(store)))
        it.add_stand_ins({RUN: status})
        with viewer.chromium() as browser:
            taken = [page_seconds(browser, it, steps) for _ in range(sized(ROUNDS))]
    what = f"Opening a run of {steps:,} steps"
    report.table(["What", "Median", "Worst"], [[what, seconds(median(taken)), seconds(max(taken))]])
    report.target(what, max(taken), 3, " s")
