"""The operator's memory with ten times as many waiting runs as `idle` makes."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tests.python.support import cluster, local

from . import etcd, idle, takeover
from .copies import Copies
from .counters import OPERATOR, WRITES, Requests, metering
from .report import MIB, Report, require, seconds, size
from .scene import OPERATOR_NAMESPACE, OPERATOR_SELECTOR, Scene, call, path_of, scene

AT_MOST_MIB = 500
# The fewest that have the mix of `idle`.
ORIGINALS = 2 * idle.JOURNAL_EVERY
# It is suspended, and has no journal.
_RESUMABLE = "run-3"
_PATIENCE_SECONDS = 900


def _await_caches(crowd: Scene) -> None:
    """Until the API server's own caches have caught up with etcd."""
    fresh = {"resourceVersion": etcd.revision(), "resourceVersionMatch": "NotOlderThan"}

    def has_caught_up(resource: str) -> bool:
        query = fresh | {"fieldSelector": "metadata.name=none"}
        return bool(cluster.connection().get(crowd.path(resource), params=query).is_success)

    local.wait_until(
        lambda: has_caught_up("agentruns") and has_caught_up("leases"),
        "the API server's caches",
        _PATIENCE_SECONDS,
        pause=1,
    )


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


def _remove(crowd: Scene, copies: Copies) -> None:
    with _no_operator():
        copies.remove()
        _await_caches(crowd)


def measure(report: Report, count: int) -> None:
    require(count >= 2 * ORIGINALS, f"it takes {2 * ORIGINALS} runs or more")
    with scene("waiting") as crowd, ExitStack() as stack:
        idle.populate(crowd, ORIGINALS)
        with takeover.operator() as operator:
            operator.await_rest()
            few = max(replica.anonymous for replica in operator.replicas)
        copies = Copies(crowd, list(idle.runs_of(crowd)), count - ORIGINALS)
        meter = stack.enter_context(
            metering({"writes": Requests(OPERATOR, WRITES, crowd.name, "agentruns/status")})
        )
        stack.callback(_remove, crowd, copies)
        with _no_operator():
            start = time.monotonic()
            copies.add()
            _await_caches(crowd)
            made = time.monotonic()
        with takeover.operator() as operator:
            operator.await_leader(_PATIENCE_SECONDS)
            operator.await_rest(_PATIENCE_SECONDS)
            rested, writes = time.monotonic(), meter.read()["writes"]
            resumed = copies.last_of(_RESUMABLE)
            call("PATCH", f"{crowd.path('agentruns')}/{resumed}", {"spec": {"suspend": False}})
            crowd.await_phase(resumed, "Succeeded")
            require(meter.read()["writes"] > writes, "the status writes of a resumed run were not counted")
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
        require(not writes, f"the operator wrote {writes} statuses, so the copies are not runs at rest")
        report.target(f"The operator's memory with {count:,} waiting runs", peak / MIB, AT_MOST_MIB, " MiB")
        report.target("Exits of the operator meanwhile", exits, 0)
