"""The requests that one run causes, to the API server and to the store."""

import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass

from tests.python.support import cluster

from .. import servers
from .counters import (
    ACCOUNTS,
    KUBELETS,
    OPERATOR,
    READS,
    WRITES,
    Requests,
    metering,
    s3_requests,
)
from .report import Report, require, size
from .scene import RENEWAL_SECONDS, Scene, scene

RUN = "run"
SELDOM_SECONDS = 10
STEP = "agentrun step step/$n -- wget -qO- $witness/text/$n >/dev/null"
FLAT_OUT, SELDOM, NOTHING = "Flat out", f"A step in {SELDOM_SECONDS} s", "No step"
NAMED = "No step, with a runId"
AGENTS = {
    FLAT_OUT: f"n=0; while true; do n=$((n + 1)); {STEP}; done",
    SELDOM: f"n=0; while true; do n=$((n + 1)); {STEP}; sleep {SELDOM_SECONDS} & wait; done",
    NOTHING: "rest",
    NAMED: "rest",
}
LEASE_WRITES, STATUS_WRITES, _OTHER_WRITES = "Lease writes", "Status writes", "Other writes"
OBJECTS = ("agentruns", "leases", "pods", "serviceaccounts", "secrets", "roles", "rolebindings")


@dataclass(frozen=True)
class Usage:
    """Of one run, in the window."""

    steps: int
    api: Counter[str]
    s3: Counter[str]


@dataclass(frozen=True)
class Costs:
    window: float
    usage: dict[str, Usage]
    s3_per_step: dict[str, float]
    stored_per_step: float
    # By resource, in bytes.
    objects: dict[str, int]


def _kinds(namespace: str) -> dict[str, Requests]:
    return {
        LEASE_WRITES: Requests(ACCOUNTS, WRITES, namespace, "leases"),
        STATUS_WRITES: Requests(ACCOUNTS, WRITES, namespace, "agentruns/status"),
        _OTHER_WRITES: Requests(ACCOUNTS, WRITES, namespace),
        "Reads of Secrets, for the store's check": Requests(OPERATOR, READS, namespace, "secrets"),
        "Other reads": Requests(ACCOUNTS, READS, namespace),
        "The kubelet's writes": Requests(KUBELETS, WRITES, namespace),
        "The kubelet's reads": Requests(KUBELETS, READS, namespace),
    }


def stored_size(where: Scene, resource: str, run: str) -> int:
    """In the encoding that etcd holds: protobuf, or JSON for a custom resource."""
    [name] = (
        [run] if resource == "agentruns" else [it["metadata"]["name"] for it in where.items(resource, run)]
    )
    reply = cluster.connection().get(
        f"{where.path(resource)}/{name}",
        headers={"Accept": "application/vnd.kubernetes.protobuf, application/json"},
    )
    return len(reply.raise_for_status().content)


def _running(window: int) -> Costs:
    with ExitStack() as stack:
        scenes = {agent: stack.enter_context(scene("writes")) for agent in AGENTS}
        kinds = {
            f"{agent}: {kind}": rule for agent in scenes for kind, rule in _kinds(scenes[agent].name).items()
        }
        meter = stack.enter_context(metering(kinds))
        for agent, where in scenes.items():
            where.create(where.run(RUN, AGENTS[agent], **({"runId": "named"} if agent == NAMED else {})))
        for where in scenes.values():
            cluster.Namespace(where.name).wait_for_phase(RUN, "Running")
        # The writes of a start, such as its Events, are counted with the short run.
        time.sleep(RENEWAL_SECONDS)

        def totals() -> dict[str, Usage]:
            api = meter.read()
            return {
                agent: Usage(
                    len(where.witness.notes(RUN, "text")),
                    Counter({kind: api[f"{agent}: {kind}"] for kind in _kinds("")}),
                    s3_requests(where.name),
                )
                for agent, where in scenes.items()
            }

        start, before = time.monotonic(), totals()
        time.sleep(max(0, start + window - time.monotonic()))
        usage = {
            agent: Usage(
                now.steps - before[agent].steps, now.api - before[agent].api, now.s3 - before[agent].s3
            )
            for agent, now in totals().items()
        }
        for agent, where in scenes.items():
            status = where.status(RUN)
            require((status["phase"], status["attempt"]) == ("Running", 1), f"a run was disturbed: {status}")
            require(usage[agent].api[LEASE_WRITES], f"no renewal was counted: {agent}")
        objects = {resource: stored_size(scenes[SELDOM], resource, RUN) for resource in OBJECTS}
        busy = scenes[FLAT_OUT]
        busy.clear()
        stored = servers.Bucket(servers.s3_client(), busy.name).stored_bytes()
        steps = usage[FLAT_OUT].steps
        require(steps and usage[FLAT_OUT].s3, "no step was counted")
        # The bucket of the run that does nothing shows what the store's check costs.
        per_step = {name: count / steps for name, count in (usage[FLAT_OUT].s3 - usage[NOTHING].s3).items()}
        return Costs(window, usage, per_step, stored / len(busy.witness.notes(RUN, "text")), objects)


def _report_running(report: Report, costs: Costs) -> None:
    usage = costs.usage.values()
    rows = [["Steps", *(f"{used.steps:,}" for used in usage)]]
    rows += [[kind, *(str(used.api[kind]) for used in usage)] for kind in _kinds("")]
    operations = sorted({name for used in usage for name in used.s3})
    rows += [[f"S3 {name}", *(f"{used.s3[name]:,}" for used in usage)] for name in operations]
    report.table([f"One running run, in {costs.window:.0f} s", *costs.usage], rows)

    hourly = {name: count * 3600 / costs.window for name, count in costs.usage[NOTHING].s3.items()}
    rows = [
        [name, f"{costs.s3_per_step.get(name, 0):.3f}", f"{hourly.get(name, 0):.0f}"] for name in operations
    ]
    rows.append(["Stored, with packs", size(costs.stored_per_step)])
    report.table(["S3", "For a step of 2 KiB", "For an idle hour, with the store's check"], rows)
    report.table(["A running run's objects", "Size"], [[name, size(n)] for name, n in costs.objects.items()])

    # Both ends of the window can hold a renewal.
    allowed = costs.window // RENEWAL_SECONDS + 1
    for kind, most in ((LEASE_WRITES, allowed), (STATUS_WRITES, allowed), (_OTHER_WRITES, 0)):
        figure = max(used.api[kind] for used in usage)
        report.target(f"{kind} for a running run in {costs.window:.0f} s, the most of four", figure, most)


def measure(report: Report, window: int) -> Costs:
    costs = _running(window)
    _report_running(report, costs)
    return costs
