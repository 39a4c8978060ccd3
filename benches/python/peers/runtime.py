"""Makes this process the agent of a run in local mode.

Local mode reads the journal and then starts the agent, so a clock inside a real agent would miss the
reading, and one outside would count the interpreter's start. Here the agent that it starts is a shell
that only hands its variables over to this process, whose imports are done.
"""

import os
import subprocess

import agentrun_client as agentrun

from .. import workload

_NAMES = ("AGENTRUN_URL", "AGENTRUN_RUN_ID", "AGENTRUN_ATTEMPT")
_STAND_IN = f"echo {' '.join(f'${name}' for name in _NAMES)}; exec sleep 3600"
# Kept, as local mode needs its standard output to stay open. The driver kills it with this process.
_started: list[subprocess.Popen[str]] = []


def start() -> None:
    options = ["--run-id", "bench", "--store", f"s3://{os.environ['BENCH_BUCKET']}"]
    if max_lag := os.environ.get("BENCH_MAX_LAG"):
        options += ["--set", f"durability.maxLag={max_lag}"]
    local = subprocess.Popen(
        [os.environ["AGENTRUN_BINARY"], "local", *options, "--", "sh", "-c", _STAND_IN],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
    )
    _started.append(local)
    if not (line := local.stdout and local.stdout.readline()):
        raise SystemExit(f"agentrun local ended with {local.wait()} before it started the agent")
    os.environ.update(zip(_NAMES, line.split(), strict=True))


def flush() -> None:
    """Under `maxLag`, waits until all steps are committed, as any read does. The last step pays for it."""
    if os.environ.get("BENCH_MAX_LAG") and not workload.is_resumed():
        agentrun.info()
