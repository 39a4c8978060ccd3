"""How long one run's takeover takes, with the operator at rest or just restarted."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from statistics import median

from tests.python.support import cluster, local

from .processes import Process, following
from .recovery import COMMITTED, POD_CREATED, STEADY, Recoveries, recoveries
from .report import Report, seconds
from .scene import (
    OPERATOR_NAMESPACE,
    OPERATOR_NODE,
    OPERATOR_SELECTOR,
    Object,
    Scene,
    call,
    fault,
    on_nodes,
    path_of,
)
from .watch import watching

# By how much a median may exceed the one with no other runs. The operator's part ends when the pod is
# created. The rest moves in steps of the kubelet's relist, which comes once a second.
TOLERANCES = {POD_CREATED: 0.2, COMMITTED: 1.0}
_OPERATOR_PODS = path_of(OPERATOR_NAMESPACE, "pods")

Stages = dict[str, float]
Takeovers = dict[str, list[Stages]]


class Operator:
    """The present replicas."""

    def __init__(self, followers: ExitStack) -> None:
        self._followers = followers
        self.replicas: list[Process] = []
        self._all: list[Process] = []
        self._follow(self._pods())

    def _pods(self) -> list[Object]:
        pods = call("GET", _OPERATOR_PODS, labelSelector=OPERATOR_SELECTOR)["items"]
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def _follow(self, pods: list[Object]) -> None:
        self.replicas = [self._followers.enter_context(following(pod, "operator")) for pod in pods]
        self._all += self.replicas

    @property
    def exits(self) -> int:
        """Not those of `restart`."""
        return sum(replica.exits for replica in self._all)

    @contextmanager
    def noting_peak(self, peaks: list[int]) -> Iterator[None]:
        """Adds the peak memory of the larger replica at the end, even after a failure."""
        try:
            yield
        finally:
            peaks.append(max(replica.peak for replica in self.replicas))

    def restart(self) -> None:
        """Replaces all replicas at once. Returns as a new one begins to lead, with all runs ahead of it."""
        count = len(self.replicas)
        self._followers.close()
        with watching(path_of(OPERATOR_NAMESPACE, "leases")) as leases:
            call("DELETE", _OPERATOR_PODS, labelSelector=OPERATOR_SELECTOR)
            pods = cluster.until("the new replicas", lambda: len(new := self._pods()) == count and new)
            self._follow(pods)
            names = [pod["metadata"]["name"] for pod in pods]
            leases.first("a new leader", lambda lease: lease.holder in names)

    def await_leader(self, patience: float) -> None:
        """Until one of the present replicas leads."""
        names = {pod["metadata"]["name"] for pod in self._pods()}

        def leads() -> bool:
            leases = call("GET", path_of(OPERATOR_NAMESPACE, "leases"))["items"]
            return any(lease["spec"].get("holderIdentity") in names for lease in leases)

        local.wait_until(leads, "a leader", patience, pause=0.2)

    def await_rest(self, patience: float = cluster.DEADLINE) -> None:
        """Until it uses less than a twentieth of a core for a second."""

        def is_ready(pod: Object) -> bool:
            return any(container["ready"] for container in pod["status"].get("containerStatuses", []))

        def rests() -> bool:
            before = self.processor_seconds()
            time.sleep(1)
            return self.processor_seconds() - before < 0.05

        local.wait_until(
            lambda: all(map(is_ready, self._pods())), "all replicas' caches", patience, pause=0.2
        )
        cluster.until("the replicas' processes", lambda: all(replica.is_found for replica in self.replicas))
        local.wait_until(rests, "the operator to come to rest", patience)

    def processor_seconds(self) -> float:
        return sum(replica.processor_seconds() for replica in self.replicas)


@contextmanager
def operator() -> Iterator[Operator]:
    with ExitStack() as followers:
        yield Operator(followers)


def _once(where: Scene, disrupt: Callable[[Recoveries, str, Object], Stages]) -> Stages:
    """With a new run each time, so that neither a backoff nor a longer journal comes into it."""
    run = f"probe-{secrets.token_hex(3)}"
    with recoveries(where) as seen:
        where.create(on_nodes(where.run(run, STEADY), "NotIn", OPERATOR_NODE))
        where.witness.heard(run, "saved")
        cluster.Namespace(where.name).wait_for_phase(run, "Running")
        [pod] = where.items("pods", run)
        stages = disrupt(seen, run, pod)
    where.clear()
    return stages


def _delete(seen: Recoveries, run: str, pod: Object) -> Stages:
    start = time.monotonic()
    call("DELETE", f"{seen.scene.path('pods')}/{pod['metadata']['name']}", gracePeriodSeconds=0)
    return seen.stages(run, start)


def _expire(seen: Recoveries, run: str, pod: Object) -> Stages:
    renewed = seen.next_renewal(run)
    try:
        fault("freeze", pod["spec"]["nodeName"])
        return seen.stages(run, renewed)
    finally:
        fault("thaw", pod["spec"]["nodeName"])


def at_rest(where: Scene, rounds: int) -> Takeovers:
    return {
        "A forced pod deletion": [_once(where, _delete) for _ in range(3 * rounds)],
        "An expired Lease": [_once(where, _expire) for _ in range(rounds)],
    }


def after_restarts(where: Scene, replicas: Operator, rounds: int, peaks: list[int]) -> Takeovers:
    """Adds the operator's peak memory in each round to `peaks`."""

    def disrupt(seen: Recoveries, run: str, pod: Object) -> Stages:
        replicas.restart()
        return _delete(seen, run, pod)

    samples = []
    for _ in range(rounds):
        with replicas.noting_peak(peaks):
            samples.append(_once(where, disrupt))
            replicas.await_rest()
    return {"A forced deletion as a restarted operator begins to lead": samples}


def compare(report: Report, alone: Takeovers, crowded: Takeovers, crowd: int) -> None:
    rows = []
    for kind in crowded:
        for stage, tolerance in TOLERANCES.items():
            without, among = ([stages[stage] for stages in side[kind]] for side in (alone, crowded))
            cells = (
                f"{seconds(median(side))} ({min(side):.2f} to {max(side):.2f})" for side in (without, among)
            )
            rows.append([kind, stage, str(len(among)), *cells])
            what = f"{kind}, among {crowd:,} runs: {stage.lower()}"
            report.target(what, median(among), median(without) + tolerance, " s")
    report.table(["Takeover, median and range", "Until", "Times", "Alone", f"Among {crowd:,} runs"], rows)
