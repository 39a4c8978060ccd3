"""Prints the TypeScript client's figures and targets, and fails if one is missed.

It needs Node 22 on PATH, and `hack/typescript frameworks`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import agentrun_client as agentrun

from . import servers, workload
from .gateway.client import PATIENCE_SECONDS, require
from .gateway.parts import show
from .gateway.systems import minio
from .table import Target, spread

_AGENT = Path(__file__).resolve().parents[1] / "typescript/agent.mjs"


def _take_turns(file: str) -> dict[str, list[float]]:
    """The agent. It shares its attempt with one in Node, so that both meet the same runtime and journal."""
    texts = json.loads(Path(file).read_text())

    @agentrun.step("python/{number}")
    def speak(number: int) -> str:
        return str(texts[number])

    def from_python(number: int) -> float:
        start = time.perf_counter()
        speak(number)
        return time.perf_counter() - start

    with subprocess.Popen(
        ["node", _AGENT, "steps", file], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:

        def from_typescript(number: int) -> float:
            assert node.stdout
            print(number, file=node.stdin, flush=True)
            return float(node.stdout.readline())

        turns = [("Python", from_python), ("TypeScript", from_typescript)]
        seconds: dict[str, list[float]] = {name: [] for name, _ in turns}
        for number in range(len(texts)):
            for name, take in turns if number % 2 else reversed(turns):
                seconds[name].append(take(number))
        # Left to end by itself, it would complete the run.
        node.kill()
    return seconds


def _run(bucket: servers.Bucket, home: str, *command: str | Path) -> str:
    """Runs an agent in local mode, and gives its outputs as JSON."""
    options = ["--run-id", bucket.name, "--dir", home, "--store", f"s3://{bucket.name}"]
    done = subprocess.run(
        [servers.setting("AGENTRUN_BINARY"), "local", *options, "--set", "budget.failures=0", "--", *command],
        env=os.environ | servers.s3_environment(),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    require(done.returncode == 0, f"the agent failed: {done.stderr}")
    return done.stdout.splitlines()[-1]


def measure(texts: list[str], home: str) -> list[Target]:
    file = Path(home, "texts.json")
    file.write_text(json.dumps(texts))
    with servers.bucket() as bucket:
        seconds = json.loads(_run(bucket, home, sys.executable, "-m", __spec__.name, "--agent", file))
    show(["A step from", "Median", "Mean", "99th percentile"], [[it, *spread(seconds[it])] for it in seconds])
    ratio = statistics.median(seconds["TypeScript"]) / statistics.median(seconds["Python"])
    with servers.bucket() as bucket:
        turns = int(_run(bucket, home, "node", _AGENT, "conversation", file))
        require(turns == len(texts), f"the conversation had {turns} turns")
        megabytes = bucket.stored_bytes() / 1e6
    return [
        Target("A step from TypeScript, over one from Python", ratio, 1.1, " times"),
        Target(f"Stored by {turns:,} turns through the Vercel AI SDK", megabytes, 5 * turns / 1000, " MB"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--trial", action="store_true", help="a tiny run, which only tries the benchmark")
    parser.add_argument("--agent", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.agent:
        agentrun.run(lambda: _take_turns(options.agent))
        return 0
    with minio(), tempfile.TemporaryDirectory(prefix="agentrun-bench-") as home:
        targets = measure(workload.texts()[: 50 if options.trial else None], home)
    show(["Target", "Measured", "At most", "Met"], [target.cells() for target in targets])
    return 0 if all(target.is_met for target in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
