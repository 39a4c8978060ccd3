"""How soon an agent's process runs, in turns with a bare pod's."""

import random
import time
from statistics import fmean, stdev

from tests.python.support import cluster

from . import bare
from .report import Report, seconds
from .scene import Object, Scene, on_nodes, scene

NODE = "n2"
AT_MOST_TIMES = 1.15
RELIST_SECONDS = 1
BARE, APPLIED, APPROVED = "A bare pod with one native sidecar", "From `kubectl apply`", "From an approval"
# The kubelet waits for a pod's volumes in steps of 0.3 s, and no run's pod can do without one.
MOUNTING = "The same with an empty volume"
_AGENT = "tell started; agentrun approval go; agentrun complete"


def _phases(rounds: int) -> list[float]:
    """One from each equal part of the kubelet's period, in random order."""
    return random.sample(
        [(part + random.random()) / rounds * RELIST_SECONDS for part in range(rounds)], rounds
    )


def _approval(where: Scene, run: str) -> Object:
    [request] = where.await_phase(run, "Waiting")["pending"]
    spec = {
        "runRef": {"name": run},
        "action": "Approve",
        "request": request["id"],
        "by": cluster.administrator(),
    }
    return {
        "apiVersion": cluster.API_VERSION,
        "kind": "AgentRunDecision",
        "metadata": {"name": run},
        "spec": spec,
    }


def _time(where: Scene, manifest: Object, phase: float) -> float:
    """Returns once the pod has ended, so that each start has the machine to itself."""
    name = manifest["metadata"]["name"]
    time.sleep(phase)
    start = time.monotonic()
    cluster.Namespace(where.name).apply(manifest)
    heard = where.witness.heard(name, "started", resumed=manifest["kind"] == "AgentRunDecision")
    where.await_no_live_pod()
    return heard.at - start


def measure(report: Report, rounds: int) -> None:
    taken: dict[str, list[float]] = {BARE: [], MOUNTING: [], APPLIED: [], APPROVED: []}
    # The first round fills kubectl's caches and the node's, and does not count.
    phases = {what: [0, *_phases(rounds)] for what in taken}
    with scene("start") as where:
        for number in range(rounds + 1):
            run, pod = f"run-{number}", f"bare-{number}"
            manifests = {
                BARE: bare.pod(on_nodes(where.run(pod, "tell started"), "In", NODE)),
                MOUNTING: bare.with_volume(
                    bare.pod(on_nodes(where.run(f"{pod}-v", "tell started"), "In", NODE))
                ),
                APPLIED: on_nodes(where.run(run, _AGENT), "In", NODE),
            }
            for what, times in taken.items():
                manifest = manifests.get(what) or _approval(where, run)
                times.append(_time(where, manifest, phases[what][number]))
    rows, floor = [], fmean(taken[BARE][1:])
    for what, (_, *times) in taken.items():
        figures = (fmean(times), stdev(times) / len(times) ** 0.5, min(times), max(times))
        rows.append([what, *map(seconds, figures)])
        if what in (APPLIED, APPROVED):
            title = f"{what} to the agent's process, over a bare pod"
            report.target(title, fmean(times) / floor, AT_MOST_TIMES, " times")
    report.table([f"To the agent's process, {rounds} times", "Mean", "Its error", "Least", "Most"], rows)
