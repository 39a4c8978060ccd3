"""Starts a peer, kills it, starts it again, and gathers what it reports."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import workload

RESUMES = 7
_ROOT = Path(__file__).parents[2]
_PATIENCE_SECONDS = 900


@dataclass(frozen=True)
class Measured:
    steps: list[float]
    stored_bytes: int
    # From just before the peer connects, after the imports, to its having the messages.
    resumes: list[float]
    # From the start of its process, with the imports and any wait to notice the crash.
    restarts: list[float]
    # When each resume ended, in seconds since the epoch.
    resumed_at: list[float]
    # Of ours only: the same resumes, from the launch of `agentrun local`.
    launches: list[float] | None = None


def report_of(peer: str, environment: dict[str, str]) -> tuple[dict[str, Any], float]:
    """The peer's report, and how many seconds after its start that came. Then it is killed."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", f"{__package__}.peers.{peer}"],
        env={**os.environ, **environment, "LANGSMITH_TRACING": "false"},
        cwd=_ROOT,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:

        def kill() -> None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        deadline = threading.Timer(_PATIENCE_SECONDS, kill)
        deadline.start()
        try:
            line = next((line for line in process.stdout or () if line.startswith(workload.REPORT)), None)
            seconds = time.perf_counter() - start
            if line is None:
                raise SystemExit(f"{peer} ended without a report")
            return json.loads(line.removeprefix(workload.REPORT)), seconds
        finally:
            deadline.cancel()
            kill()


def measure(
    peer: str,
    environment: dict[str, str],
    stored_bytes: Callable[[], int],
    while_stepping: dict[str, str] | None = None,
) -> Measured:
    """`while_stepping` has variables for the first start alone, which takes the steps."""
    print(f"Measuring {peer}", file=sys.stderr)
    expected = workload.digest(workload.texts())
    first, _ = report_of(peer, environment | (while_stepping or {}))
    if len(first["steps"]) != workload.STEPS or first["digest"] != expected:
        raise SystemExit(f"{peer} did not gather {workload.STEPS} messages in as many steps")
    later = [report_of(peer, {**environment, "BENCH_RESUMED": "1"}) for _ in range(RESUMES)]
    if any(report["steps"] or report["digest"] != expected for report, _ in later):
        raise SystemExit(f"{peer} did not resume with the messages that it had")
    return Measured(
        first["steps"],
        stored_bytes(),
        resumes=[report["seconds"] for report, _ in later],
        restarts=[seconds for _, seconds in later],
        resumed_at=[report["stopped_at"] for report, _ in later],
    )
