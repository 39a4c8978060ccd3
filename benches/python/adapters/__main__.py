"""Prints the adapters' figures and targets, and fails if one is missed. It needs target/bench-venv."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from .. import servers, workload
from ..gateway.parts import show
from ..gateway.systems import minio
from ..table import Target, spread

PARTS = ["time", "stored"]
ADAPTERS = {"Pydantic AI": "pydantic_agentrun", "the OpenAI Agents SDK": "openai_agentrun"}
_PATIENCE_SECONDS = 600
_QUIET = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "PYDANTIC_AI_NO_BANNER": "1", "DO_NOT_TRACK": "1"}


def converse(module: str, turns: int, under: Sequence[str] = (), **variables: str) -> list[float]:
    """Runs one of this package's programs, and returns how long each turn took."""
    done = subprocess.run(
        [*under, sys.executable, "-m", f"{__package__}.{module}"],
        env={**os.environ, **_QUIET, "BENCH_TURNS": str(turns), **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=_PATIENCE_SECONDS,
    )
    reports = [line for line in done.stdout.splitlines() if line.startswith(workload.REPORT)]
    if done.returncode or len(reports) != 1:
        raise SystemExit(f"{module} ended with {done.returncode}: {done.stderr[-3000:]}")
    return list(json.loads(reports[0].removeprefix(workload.REPORT))["turns"])


def converse_in_run(module: str, turns: int, bucket: servers.Bucket) -> list[float]:
    with tempfile.TemporaryDirectory(prefix="agentrun-bench-") as home:
        options = ["--dir", home, "--store", f"s3://{bucket.name}", "--set", "budget.failures=0", "--no-wait"]
        local = [servers.setting("AGENTRUN_BINARY"), "local", *options, "--"]
        return converse(module, turns, local, **servers.s3_environment())


def time_of_a_turn(turns: int) -> Iterator[Target]:
    """Few turns, as Temporal stores the whole conversation with each and refuses a history over 50 MB."""
    times = {"No engine": converse("pydantic_alone", turns)}
    with servers.bucket() as bucket:
        times["agentrun"] = converse_in_run("pydantic_agentrun", turns, bucket)
    with servers.temporal() as temporal:
        times["Temporal"] = converse("pydantic_temporal", turns, BENCH_TEMPORAL=temporal.address)
    with servers.postgres() as postgres:
        times["DBOS"] = converse("pydantic_dbos", turns, BENCH_POSTGRES=postgres.address)
    heading = [f"A Pydantic AI turn, of {turns}", "Median", "Mean", "99th percentile"]
    show(heading, [[engine, *spread(seconds)] for engine, seconds in times.items()])
    ratio = statistics.median(times["agentrun"]) / statistics.median(times["Temporal"])
    yield Target("A Pydantic AI turn, over one with Temporal", ratio, 1, " times")


def stored(turns: int) -> Iterator[Target]:
    """Both at once, since each framework takes long over a long conversation and no time is measured."""
    with servers.bucket() as one, servers.bucket() as other, ThreadPoolExecutor() as pool:
        list(pool.map(converse_in_run, ADAPTERS.values(), (turns, turns), (one, other)))
        for framework, bucket in zip(ADAPTERS, (one, other), strict=True):
            what = f"Stored by {turns:,} turns through {framework}"
            yield Target(what, bucket.stored_bytes() / 1e6, 5 * turns / 1000, " MB")


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--part", action="append", choices=PARTS, help="the default is all of them")
    parser.add_argument("--trial", action="store_true", help="a tiny run, which only tries the benchmark")
    options = parser.parse_args()
    chosen = options.part or PARTS
    with minio():
        targets = list(time_of_a_turn(10 if options.trial else 100)) if "time" in chosen else []
        targets += stored(50 if options.trial else workload.STEPS) if "stored" in chosen else []
    show(["Target", "Measured", "At most", "Met"], [target.cells() for target in targets])
    return 0 if all(target.is_met for target in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
