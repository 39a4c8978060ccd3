"""Measures the product at scale: `python -m benches.python.scale [CASE...]`, in the test cluster."""

import argparse
import functools
import sys
from collections.abc import Callable

from . import idle, life, memory, power, projection, quota, short_lease, start, traffic, waiting
from .report import Report

# The last leaves its runs behind.
CASES = (
    "short-run",
    "api-writes",
    "start",
    "short-lease",
    "power-cut",
    "job",
    "runtime-memory",
    "etcd",
    "waiting",
    "idle",
)
# It takes over an hour, so it runs only when it is named.
LONG_CASE = "short-lease"


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"{number} is not positive")
    return number


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benches.python.scale",
        description="The defaults are the sizes that the targets name. The options are for trials.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; always in this order")
    for flag, default, meaning in (
        ("--window", 60, "api-writes: seconds for which requests are counted"),
        ("--starts", 12, "start: rounds"),
        ("--cuts", 3, "short-lease: power cuts"),
        ("--busy-runs", 8, "short-lease: runs that make the load"),
        ("--node-runs", 30, "power-cut: runs on the node"),
        ("--job-toleration", None, "job: seconds for which its pod tolerates a lost node, in place of 300"),
        ("--steps", 5000, "runtime-memory: steps of the run with small state"),
        ("--etcd-runs", 500, "etcd: runs with stand-in runtimes"),
        ("--etcd-renewals", 4, "etcd: periods of renewal in each of its three windows"),
        ("--waiting-runs", 100_000, "waiting: queued and suspended runs"),
        ("--idle-runs", 10_000, "idle: queued and suspended runs"),
        ("--idle-window", 130, "idle: seconds for which requests are counted"),
        ("--rounds", 3, "idle: expired Leases and restarts, and a third of the forced deletions"),
    ):
        parser.add_argument(flag, type=positive, default=default, metavar="N", help=meaning)
    parser.add_argument(
        "--state-mib", type=positive, nargs="+", default=[16, 280], help="runtime-memory: large states"
    )
    parser.add_argument(
        "--minutes", type=int, default=60, help="short-lease: under load; 0 for only the cuts"
    )
    given = parser.parse_args()
    if given.minutes < 0 or given.starts < 2:
        parser.error("--minutes must be 0 or more, and --starts 2 or more")
    if unknown := set(given.cases) - set(CASES):
        parser.error(f"no case {', '.join(sorted(unknown))}; there are {', '.join(CASES)}")
    return given


def main() -> int:
    given, report = arguments(), Report()
    cases = given.cases or set(CASES) - {LONG_CASE}

    def run(case: str, measure: Callable[[], None]) -> None:
        if case in cases:
            with report.case(case):
                measure()

    @functools.cache
    def runtime_memory() -> None:
        run("runtime-memory", lambda: memory.measure(report, given.steps, given.state_mib))

    run("short-run", lambda: life.measure(report))
    run("api-writes", lambda: projection.show(report, traffic.measure(report, given.window)))
    run("start", lambda: start.measure(report, given.starts))
    run("short-lease", lambda: short_lease.measure(report, given.cuts, given.busy_runs, given.minutes))
    runs = given.node_runs if "power-cut" in cases else 0
    if "job" in cases:
        # Memory does not depend on the clock, so it is measured while the Job waits out its toleration.
        with report.case("power-cut and job"):
            power.measure(report, runs, power.Job(given.job_toleration, meanwhile=runtime_memory))
    elif runs:
        with report.case("power-cut"):
            power.measure(report, runs, None)
    runtime_memory()
    run("etcd", lambda: quota.measure(report, given.etcd_runs, given.etcd_renewals))
    run("waiting", lambda: waiting.measure(report, given.waiting_runs))
    run("idle", lambda: idle.measure(report, given.idle_runs, given.idle_window, given.rounds))
    return report.conclude()


if __name__ == "__main__":
    sys.exit(main())
