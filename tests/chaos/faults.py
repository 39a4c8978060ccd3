"""Inflicts faults where agents are at work, and undoes them."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

from tests.python.support import cluster

from .aiming import aim, at_work
from .ledger import Hit
from .schedule import Fault
from .session import OPERATOR_NAMESPACE, OPERATOR_PODS, TROUBLE, Session, containerd, get, harness

LEADER_LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{OPERATOR_NAMESPACE}/leases/agentrun-operator"
CROWD_WAIT = 8
# While the next fault has nowhere to strike, so many of those that follow may go first.
HAND = 3
# The commands of hack/cluster that begin and end a fault, with what follows the target in the first.
VERBS = {
    "power cut": ("power-off", "power-on"),
    "freeze": ("freeze", "thaw"),
    "partition api": ("cut", "heal", "api"),
    "partition s3": ("cut", "heal", "s3"),
    "partition all": ("cut", "heal", "all"),
    "S3 outage": ("stop", "start"),
    "API outage": ("stop", "start"),
}


def last_renewal() -> str:
    return str(get(LEADER_LEASE).json()["spec"]["renewTime"])


class Faults:
    def __init__(self, session: Session, lease: int, crowd: int) -> None:
        self.crowd = crowd
        self.session, self.ledger, self.lease = session, session.ledger, lease
        # Of the operators that were killed, by pod and restart.
        self.operator_logs: dict[str, str] = {}
        self._threads: list[threading.Thread] = []
        self._cordoned: set[str] = set()

    def strike(self, waiting: list[Fault]) -> None:
        """Takes one of the first faults from `waiting`, and returns once it has begun."""
        self._await_crowd()
        fault, hit = self.session.until("runs for a fault to meet", lambda: self._choose(waiting), 0.2)
        waiting.remove(fault)
        self.ledger.hits.append(hit)
        self.session.say(
            f"fault {len(self.ledger.hits)}: {hit.kind} of {hit.target} for {fault.seconds:.0f} s, "
            f"meeting {len(hit.met)} runs; {len(self.ledger.orders)} runs submitted"
        )
        self._threads.append(self.session.spawn(self._inflict, fault, hit))

    def await_calm(self) -> None:
        while any(thread.is_alive() for thread in self._threads):
            self.session.pause(0.2)

    def repair(self) -> None:
        """Undoes whatever a stopped session has left broken."""
        for thread in self._threads:
            thread.join()
        harness("repair")
        for node in self._cordoned:
            cluster.command("kubectl", "--request-timeout=20s", "uncordon", node)

    def _await_crowd(self) -> None:
        """Otherwise each fault would strike the first agent that is back from the last."""
        limit = self.session.now() + CROWD_WAIT
        while self.session.now() < limit and len(at_work(self.session.provider)) < self.crowd:
            self.session.pause(0.2)

    def _choose(self, waiting: list[Fault]) -> tuple[Fault, Hit] | None:
        aimed = ((fault, aim(fault, self.session.provider)) for fault in waiting[: 1 + HAND])
        return next(((fault, hit) for fault, hit in aimed if hit), None)

    def _inflict(self, fault: Fault, hit: Hit) -> None:
        if fault.kind == "drain":
            self._cordoned.add(hit.target)
            self._kubectl(
                "drain", hit.target, "--delete-emptydir-data", "--ignore-daemonsets", "--timeout=60s"
            )
            self.session.pause(hit.began + fault.seconds - self.session.now())
            self._kubectl("uncordon", hit.target)
            self._cordoned.remove(hit.target)
        elif fault.kind == "operator kill":
            self._kill_leader(replace=fault.seconds > self.lease)
        else:
            begin, end, *rest = VERBS[fault.kind]
            harness(begin, hit.target, *rest)
            self.session.pause(fault.seconds)
            harness(end, hit.target)
            if fault.kind == "API outage":
                # In a real cluster these lose their elections, exit and start afresh. Here they hold
                # none, and their watches would back off for up to a minute.
                for service in ("controller-manager", "scheduler"):
                    harness("stop", service)
                    harness("start", service)
        hit.ended = self.session.now()

    def _kubectl(self, *words: str) -> None:
        """Tries again through an outage of the API server."""
        self._insist(
            f"kubectl {words[0]}", lambda: cluster.command("kubectl", "--request-timeout=20s", *words)
        )

    def _insist(self, what: str, work: Callable[[], object]) -> None:
        self.session.until(what, lambda: [work()], every=2)

    def _kill_leader(self, replace: bool) -> None:
        """Sends SIGKILL. Restarted in its pod, the operator leads again at once; replaced, the other
        replica has to wait for the leader's Lease to run out."""
        pod = self.session.until("a leader to kill", self._kill_if_leading)
        last = self.session.until("the leader's Lease", last_renewal)
        name, [container] = pod["metadata"]["name"], pod["status"]["containerStatuses"]
        # The kubelet would hold back each further restart for longer, up to five minutes.
        if replace or container["restartCount"]:
            self._kubectl(
                "delete", "pod", name, "-n", OPERATOR_NAMESPACE, "--wait=false", "--ignore-not-found"
            )
        self.session.until("an operator to lead", lambda: last_renewal() != last)

    def _kill_if_leading(self) -> Any:
        name = get(LEADER_LEASE).json()["spec"].get("holderIdentity")
        assert name, "no operator leads"
        pod = get(f"{OPERATOR_PODS}/{name}").json()
        [container] = pod["status"]["containerStatuses"]
        with contextlib.suppress(*TROUBLE):
            self.operator_logs[f"{name}.{container['restartCount']}"] = get(
                f"{OPERATOR_PODS}/{name}/log"
            ).text
        task = container["containerID"].removeprefix("containerd://")
        containerd(pod["spec"]["nodeName"], "tasks", "kill", "--signal", "SIGKILL", task)
        return pod
