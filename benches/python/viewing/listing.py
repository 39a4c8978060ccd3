"""Listing the past runs of a store that is far away."""

import json
import secrets
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import zstandard
from blake3 import blake3
from tests.python.web import viewer

from .. import servers
from ..gateway.client import PATIENCE_SECONDS
from ..parts import Sized
from ..scale.report import Report, require, seconds
from .agents import local_run
from .link import link
from .stage import stage

RUNS = 10_000
ROUNDS = 3
DELAY_SECONDS = 0.03
# The layout of an object is in docs/journal.md.
HEADER, JOURNAL_ID, CHECKSUM = 72, slice(8, 24), 16


def summaries(namespace: str, count: int) -> Iterator[tuple[str, bytes]]:
    """Copies of a real run's summary, each with a name and a journal id of its own."""
    with tempfile.TemporaryDirectory(prefix="agentrun-bench-") as store:
        with local_run(namespace, "model", store) as run:
            run.finish()
        model = Path(store, namespace, "model/summary").read_bytes()
    header, fields = bytearray(model[:HEADER]), json.loads(zstandard.decompress(model[HEADER:-CHECKSUM]))
    for number in range(count):
        name, header[JOURNAL_ID] = f"past-{number}", secrets.token_bytes(16)
        content = json.dumps(fields | {"name": name, "journal": header[JOURNAL_ID].hex()}).encode()
        covered = bytes(header) + zstandard.compress(content)
        yield f"{namespace}/{name}/summary", covered + blake3(covered).digest(CHECKSUM)


def listing_seconds(namespace: str, endpoint: str, count: int) -> float:
    command = [str(viewer.plugin()), "list", "--past", "--namespace", namespace, "--s3-endpoint", endpoint]
    start = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=PATIENCE_SECONDS)
    taken = time.perf_counter() - start
    listed = sum(line.startswith("past-") for line in done.stdout.splitlines())
    require(listed == count, f"the plugin listed {listed} of {count} runs")
    return taken


def measure(report: Report, sized: Sized) -> None:
    count = sized(RUNS)
    with stage("listing") as it, link(servers.setting("AGENTRUN_TEST_S3_ENDPOINT"), DELAY_SECONDS) as slow:
        it.put(summaries(it.name, count))
        it.namespace.add_store()
        taken = [listing_seconds(it.name, slow.endpoint, count) for _ in range(ROUNDS)]
    require(slow.requests, "the plugin went round the slow link")
    what = f"Listing {count:,} past runs, at 30 ms a request"
    figures = [seconds(median(taken)), seconds(max(taken)), f"{slow.requests // ROUNDS:,}"]
    report.table(["What", "Median", "Worst", "Requests"], [[what, *figures]])
    report.target(what, max(taken), 10, " s")
