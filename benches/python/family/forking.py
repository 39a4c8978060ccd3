"""Forking a long run in a store that is far away."""

import time
from contextlib import closing
from itertools import islice
from statistics import median

from .. import servers
from ..parts import Sized
from ..scale import corpus
from ..scale.report import Report, require, seconds, size
from ..viewing.agents import Connection, LocalRun, local_run
from ..viewing.link import link

SOURCE = "source"
STEPS = 10_000
STEPS_IN_A_CHECKPOINT = 100
ROUNDS = 3
DELAY_SECONDS = 0.03


def write(run: LocalRun, steps: int) -> int:
    """Each step has a slot to itself. Gives the number of the checkpoint after the last."""
    with closing(Connection(run.url)) as runtime:
        for number, text in enumerate(islice(corpus.texts(), steps), 1):
            token = runtime.call("steps/begin", {"key": f"read/{number}"})["token"]
            runtime.call("steps/complete", {"token": token, "result": text})
            if number % STEPS_IN_A_CHECKPOINT == 0 or number == steps:
                saved = runtime.call("checkpoints", {"step": f"at-{number}", "state": number})
    run.finish()
    return int(saved["number"])


def measure(report: Report, sized: Sized) -> None:
    steps, forks = sized(STEPS), [f"fork-{number}" for number in range(ROUNDS)]
    taken, requests = [], []
    with (
        servers.bucket() as bucket,
        # A run keeps its store's endpoint, so the source is written through the link too.
        link(servers.setting("AGENTRUN_TEST_S3_ENDPOINT"), 0) as slow,
        local_run("default", SOURCE, f"s3://{bucket.name}", AWS_ENDPOINT_URL=slow.endpoint) as source,
    ):
        checkpoint = write(source, steps)
        slow.seconds = DELAY_SECONDS
        for fork in forks:
            before, start = slow.requests, time.perf_counter()
            source.home.verb(SOURCE, "fork", str(checkpoint), "--as", fork, "--yes")
            taken.append(time.perf_counter() - start)
            requests.append(slow.requests - before)
        slow.seconds = 0
        inherited = source.home.verb(forks[-1], "history").count("read/")
        stored = sum(count for key, count in bucket.sizes().items() if f"/{forks[-1]}/" in key)
    require(all(requests), "a fork went round the slow link")
    require(inherited >= steps, f"the fork has {inherited} of {steps} steps")
    what = f"Forking at step {steps:,}, at 30 ms a request"
    figures = [seconds(median(taken)), seconds(max(taken)), f"{max(requests):,}", size(stored)]
    report.table(["What", "Median", "Worst", "Requests", "Stored"], [[what, *figures]])
    report.target(what, max(taken), 5, " s")
