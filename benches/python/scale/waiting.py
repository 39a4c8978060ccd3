"""The operator's memory with ten times as many waiting runs as `idle` makes."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tests.python.support import cluster

from . import idle, takeover
from .copies import PATIENCE_SECONDS, Copies
from .report import MIB, Report, require, seconds, size
from .scene import OPERATOR_NAMESPACE, OPERATOR_SELECTOR, call, path_of, scene
from .watch import watching

AT_MOST_MIB = 500
# The fewest that have the mix of `idle`.
ORIGINALS = 2 * idle.JOURNAL_EVERY
# It is suspended, and has no journal.
_RESUMABLE = "run-3"


@contextmanager
def _no_operator() -> Iterator[None]:
    deployments, pods = (path_of(OPERATOR_NAMESPACE, resource) for resource in ("deployments", "pods"))
    [deployment] = call("GET", deployments, labelSelector=OPERATOR_SELECTOR)["items"]
    scale, replicas = f"{deployments}/{deployment['metadata']['name']}/scale", deployment["spec"]["replicas"]

    def await_pods(count: int) -> None:
        cluster.until(
            f"{count} replicas",
            lambda: len(call("GET", pods, labelSelector=OPERATOR_SELECTOR)["items"]) == count,
        )

    call("PATCH", scale, {"spec": {"replicas": 0}})
    try:
        await_pods(0)
        yield
    finally:
        call("PATCH", scale, {"spec": {"replicas": replicas}})
        await_pods(replicas)


def _remove(copies: Copies) -> None:
    with _no_operator():
        copies.remove()


def measure(report: Report, count: int) -> None:
    require(count >= 2 * ORIGINALS, f"it takes {2 * ORIGINALS} runs or more")
    with scene("waiting") as crowd, ExitStack() as stack:
        idle.populate(crowd, ORIGINALS)
        with takeover.operator() as operator:
            operator.await_rest()
            few = max(replica.anonymous for replica in operator.replicas)
        copies = Copies(crowd, list(idle.runs_of(crowd)), count - ORIGINALS)
        stack.callback(_remove, copies)
        with _no_operator():
            start = time.monotonic()
            copies.add()
            made = time.monotonic()
            watch = stack.enter_context(watching(crowd.path("agentruns")))
        with takeover.operator() as operator:
            operator.await_leader(PATIENCE_SECONDS)
            operator.await_rest(PATIENCE_SECONDS)
            rested = time.monotonic()
            written = {change.object["metadata"]["name"] for change in watch.changes} - {idle.HOLDER}
            resumed = copies.last_of(_RESUMABLE)
            call("PATCH", f"{crowd.path('agentruns')}/{resumed}", {"spec": {"suspend": False}})
            crowd.await_phase(resumed, "Succeeded")
            watch.first("a write to the resumed run", lambda it: it.object["metadata"]["name"] == resumed)
            peak = max(replica.peak for replica in operator.replicas)
            held, exits = max(replica.anonymous for replica in operator.replicas), operator.exits
        report.table(
            [f"{count:,} waiting runs", ""],
            [
                ["Written to etcd in", seconds(made - start)],
                ["From the operator's start until it rests", seconds(rested - made)],
                [f"Its larger replica's anonymous memory, with {ORIGINALS} runs", size(few)],
                ["With all, at its peak", size(peak)],
                ["With all, at the end", size(held)],
            ],
        )
        require(not written, f"{len(written)} runs were not at rest, such as {sorted(written)[:3]}")
        report.target(f"The operator's memory with {count:,} waiting runs", peak / MIB, AT_MOST_MIB, " MiB")
        report.target("Exits of the operator meanwhile", exits, 0)
