"""The requests in the whole life of a short run, beside those of a bare pod."""

import time
from collections import Counter
from collections.abc import Callable

from tests.python.support import cluster

from . import bare
from .counters import (
    ACCOUNTS,
    KUBELETS,
    OPERATOR,
    READS,
    WRITES,
    Meter,
    Requests,
    api_requests,
    metering,
    s3_requests,
)
from .report import Report, require
from .scene import Scene, await_quiet_cluster, call, scene
from .traffic import STEP
from .watch import watching

STEPS = 10
AT_MOST_WRITES = 25
# The last Events, the pod's last status and the collection of the run's token come after the end.
_AFTERMATH_SECONDS = 5
# What the control plane asks for whether or not there is a run, and what is counted by namespace instead.
_BACKGROUND = ("nodes", "endpoints", "endpointslices", "services", "namespaces", "flowschemas", "leases")
_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "APPLY": "patch", "DELETE": "delete"}
_OF_THE_OPERATOR = (
    *("agentruns", "agentruns/status", "events", "leases", "pods"),
    *("rolebindings", "roles", "secrets", "serviceaccounts"),
)
_OF_A_KUBELET = ("events", "pods", "pods/status", "serviceaccounts/token")
# In the test cluster they are all administrators, whom the API server's metrics cannot tell apart.
_THE_REST = "The client, the scheduler and the controllers"
_LEASE_READS = "Lease reads"

# By verb, resource and writer.
Writes = Counter[tuple[str, str, str]]


def _kinds(namespace: str) -> dict[str, Requests]:
    writers = {
        "The operator": (OPERATOR, _OF_THE_OPERATOR),
        "The runtime": (f"{ACCOUNTS}:{namespace}", ("leases",)),
        "The kubelet": (KUBELETS, _OF_A_KUBELET),
    }
    kinds = {
        f"{verb},{resource},{writer}": Requests(group, [verb], namespace, resource)
        for writer, (group, resources) in writers.items()
        for resource in resources
        for verb in WRITES
        if verb != "deletecollection"
    }
    return kinds | {_LEASE_READS: Requests(ACCOUNTS, READS, namespace, "leases")}


def _count(meter: Meter, live: Callable[[], None]) -> tuple[Writes, int]:
    """The writes, and the number of reads. Nothing else may run on the cluster meanwhile."""
    known, everyone = meter.read(), api_requests()
    live()
    time.sleep(_AFTERMATH_SECONDS)
    known, everyone = meter.read() - known, api_requests() - everyone
    writes: Writes = Counter()
    reads = known.pop(_LEASE_READS, 0)
    for (resource, method), count in everyone.items():
        if resource.split("/")[0] in _BACKGROUND:
            continue
        if method in ("GET", "LIST", "CONNECT"):
            reads += count
        else:
            writes[_VERBS.get(method, method.lower()), resource, _THE_REST] += count
    for kind, count in known.items():
        verb, resource, writer = kind.split(",")
        writes[verb, resource, writer] += count
        writes[verb, resource, _THE_REST] -= count
    require(known, "no write was put down to its writer")
    return +writes, reads


def _live(where: Scene, resource: str, script: str) -> None:
    run = where.run(resource, script)
    with watching(where.path(resource)) as changes:
        call("POST", where.path(resource), run if resource == "agentruns" else bare.pod(run))
        end = changes.first(
            "its end", lambda it: it.object.get("status", {}).get("phase") in cluster.DEAD_ENDS
        )
    require(end.object["status"]["phase"] == "Succeeded", f"it did not succeed: {end.object['status']}")


def measure(report: Report) -> None:
    await_quiet_cluster()
    with scene("short") as where, metering(_kinds(where.name)) as meter:
        floor, floor_reads = _count(meter, lambda: _live(where, "pods", "sleep 1"))
        s3, script = s3_requests(where.name), f"for n in $(seq {STEPS}); do {STEP}; done; agentrun complete"
        writes, reads = _count(meter, lambda: _live(where, "agentruns", script))
        s3 = s3_requests(where.name) - s3
    keys = sorted(writes + floor, key=lambda key: key[::-1])
    rows = [[*key[::-1], str(writes[key] or ""), str(floor[key] or "")] for key in keys]
    rows.append(["All writes", "", "", str(writes.total()), str(floor.total())])
    rows.append(["All reads", "", "", str(reads), str(floor_reads)])
    report.table(["Writer", "Resource", "Verb", f"A whole run of {STEPS} steps", "A bare pod"], rows)
    report.table(["The same run: S3", "Requests"], [[name, str(count)] for name, count in sorted(s3.items())])
    report.target("API writes in the life of a short run", writes.total(), AT_MOST_WRITES)
