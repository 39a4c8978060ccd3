"""Stands in for a node and for the runtimes of its pods, by writing what one real pod was seen to write."""

import json
import os
import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import pairwise
from statistics import median

import zstandard
from blake3 import blake3
from tests.python.support import cluster, local

from .. import servers
from .scene import RUN_LABEL, Object, Scene, call, on_nodes, path_of
from .traffic import AGENTS, SELDOM
from .watch import watching

NODE = "stand-in"
_REPORT = "agentrun.dev/report"
_NODE_RENEWAL_SECONDS = 10
_STARTING_AT_ONCE = 8
_HEADER_BYTES, _CHECKSUM_BYTES = 72, 16
_CLAIM_SLOT, _BIND_SLOT = 1, 2


def _now() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _slot_key(pod: Object, number: int) -> str:
    return f"{pod['metadata']['namespace']}/{_owner(pod)}/slots/00000000/{number:012}"


def _owner(pod: Object) -> str:
    return str(pod["metadata"]["ownerReferences"][0]["uid"])


def _manifest(where: Scene, name: str, placement: str) -> Object:
    run = on_nodes(where.run(name, AGENTS[SELDOM]), placement, NODE)
    run["spec"]["template"]["spec"]["tolerations"] = [{"key": NODE, "operator": "Exists"}]
    return run


@dataclass(frozen=True)
class Model:
    """What a real run wrote."""

    name: str
    pod: Object
    lease: Object
    renewal_seconds: float


def observe_a_real_run(where: Scene) -> Model:
    name = "real-0000"
    where.create(_manifest(where, name, "NotIn"))
    where.await_phase(name, "Running")
    with watching(where.path("leases")) as leases:
        cluster.until("three renewals", lambda: leases.changes[2:])
    period = median(later.at - earlier.at for earlier, later in pairwise(leases.changes))
    [pod] = where.items("pods", name)
    return Model(name, pod, leases.changes[-1].object, period)


class Crowd:
    def __init__(self, where: Scene, model: Model) -> None:
        self._where, self._model, self._s3 = where, model, servers.s3_client()
        self._binding = self._slot(model.pod, _BIND_SLOT)
        self._stop, self._threads = threading.Event(), list[threading.Thread]()
        self._failures: list[Exception] = []
        # With None, the agents take no step.
        self.step_seconds: float | None = None
        # For each renewal so far, whether it told of a new step.
        self.renewals: list[bool] = []

    def check(self) -> None:
        if self._failures:
            raise self._failures[0]

    def stop(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def start(self, count: int) -> list[str]:
        names = [f"load-{number:04}" for number in range(count)]
        with ThreadPoolExecutor(_STARTING_AT_ONCE) as pool:
            list(pool.map(self._start, names))
        return names

    def _start(self, name: str) -> None:
        self.check()
        where = self._where
        with watching(where.path("pods"), labelSelector=f"{RUN_LABEL}={name}") as pods:
            where.create(_manifest(where, name, "In"))
            pod = pods.first(f"the pod of {name}", lambda it: "nodeName" in it.object["spec"]).object
        self._bind(pod)
        lease = call("GET", f"{where.path('leases')}/{pod['metadata']['labels']['agentrun.dev/lease']}")
        thread = threading.Thread(target=self._keep_renewing, args=[self._renew(lease, 0)], daemon=True)
        self._threads.append(thread)
        thread.start()
        status = {"status": self._model.pod["status"]}
        call(
            "PATCH", f"{where.path('pods')}/{pod['metadata']['name']}/status", status, fieldManager="kubelet"
        )

    def _slot(self, pod: Object, number: int) -> bytes:
        return self._s3.get_object(Bucket=self._where.name, Key=_slot_key(pod, number))["Body"].read()

    def _bind(self, pod: Object) -> None:
        """Writes the real run's binding with this pod's names, in the format of docs/journal.md."""
        real, claim = self._model.pod, self._slot(pod, _CLAIM_SLOT)
        text = zstandard.decompress(self._binding[_HEADER_BYTES:-_CHECKSUM_BYTES])[4:].decode()
        for field in ("name", "uid"):
            text = text.replace(real["metadata"][field], pod["metadata"][field])
        text = text.replace(_owner(real), _owner(pod)).replace(f'"{real["spec"]["nodeName"]}"', f'"{NODE}"')
        slot = json.loads(text)
        slot["ledger"]["bound"]["at"] = _now()
        content = json.dumps(slot).encode()
        # Its own journal, write id and previous write id.
        header = claim[:24] + self._binding[24:32] + os.urandom(16) + claim[32:48] + self._binding[64:72]
        body = header + zstandard.compress(len(content).to_bytes(4, "big") + content)
        body += blake3(body).digest(_CHECKSUM_BYTES)
        self._s3.put_object(
            Bucket=self._where.name, Key=_slot_key(pod, _BIND_SLOT), Body=body, IfNoneMatch="*"
        )

    def _renew(self, lease: Object, steps: int) -> Object:
        """The steps are not in the journal, so the report stays at the slot of the binding."""
        real = self._model.lease["metadata"]
        report = json.loads(real["annotations"][_REPORT])
        report["slot"] = _BIND_SLOT
        report["progress"] |= {"steps": steps + 1, "step": f"step/{steps + 1}"}
        lease["metadata"]["annotations"][_REPORT] = json.dumps(report, separators=(",", ":"))
        lease["spec"]["renewTime"] = _now()
        if "managedFields" not in real:
            lease["metadata"]["managedFields"] = [{}]
        manager = real.get("managedFields", [{}])[-1].get("manager", "")
        return call(
            "PUT", f"{self._where.path('leases')}/{lease['metadata']['name']}", lease, fieldManager=manager
        )

    def _keep_renewing(self, lease: Object) -> None:
        period, steps = self._model.renewal_seconds, random.random()
        due = time.monotonic() + random.uniform(0, period)
        try:
            while not self._stop.wait(due - time.monotonic()):
                due, before, pace = time.monotonic() + period, int(steps), self.step_seconds
                steps += period / pace if pace else 0
                lease = self._renew(lease, int(steps))
                self.renewals.append(int(steps) > before)
        except Exception as failure:
            self._failures.append(failure)


@contextmanager
def _node(pods: int) -> Iterator[None]:
    """It is Ready for as long as its Lease is renewed, and takes only pods that tolerate it."""
    room = {"pods": str(pods), "cpu": str(pods), "memory": f"{pods}Gi", "ephemeral-storage": f"{pods}Ti"}
    node: Object = {
        "metadata": {"name": NODE, "labels": {"kubernetes.io/hostname": NODE}},
        "spec": {"taints": [{"key": NODE, "effect": "NoSchedule"}]},
        "status": {"capacity": room, "conditions": [{"type": "Ready", "status": "True"}]},
    }
    leases, stop = path_of("kube-node-lease", "leases"), threading.Event()

    def renew() -> None:
        while not stop.wait(_NODE_RENEWAL_SECONDS):
            call("PATCH", f"{leases}/{NODE}", {"spec": {"renewTime": _now()}})

    def is_open() -> bool:
        return bool(call("GET", f"/api/v1/nodes/{NODE}")["spec"]["taints"] == node["spec"]["taints"])

    with ExitStack() as stack:
        call("POST", "/api/v1/nodes", node)
        stack.callback(call, "DELETE", f"/api/v1/nodes/{NODE}")
        call("POST", leases, {"metadata": {"name": NODE}, "spec": {"renewTime": _now()}})
        stack.callback(call, "DELETE", f"{leases}/{NODE}")
        renewer = threading.Thread(target=renew, daemon=True)
        renewer.start()
        stack.callback(renewer.join)
        stack.callback(stop.set)
        cluster.until("the stand-in node to take pods", is_open)
        yield


@contextmanager
def crowd(where: Scene, model: Model, most: int) -> Iterator[Crowd]:
    made = Crowd(where, model)

    def remove_pods() -> bool:
        """No kubelet confirms their deletion."""
        on_it = f"spec.nodeName={NODE}"
        return not call("DELETE", where.path("pods"), fieldSelector=on_it, gracePeriodSeconds=0).get("items")

    with _node(most):
        try:
            yield made
        finally:
            try:
                call("DELETE", where.path("agentruns"))
            finally:
                made.stop()
            local.wait_until(remove_pods, "the stand-in pods to go", pause=1)
