"""A namespace with a bucket of its own, and runs of shell agents in it."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tests.python.support import cluster, runs

from .report import require
from .witness import Witness, serving

Object = dict[str, Any]

# The default, which the measured runs leave as it is.
LEASE_SECONDS = 15
RENEWAL_SECONDS = LEASE_SECONDS / 2
RUN_LABEL = "agentrun.dev/run"
OPERATOR_NAMESPACE = "agentrun-system"
OPERATOR_NODE = "n1"
OPERATOR_SELECTOR = "app.kubernetes.io/name=agentrun"
_GROUPS = {
    "agentrundecisions": f"apis/{cluster.API_VERSION}",
    "agentruns": f"apis/{cluster.API_VERSION}",
    "deployments": "apis/apps/v1",
    "jobs": "apis/batch/v1",
    "leases": "apis/coordination.k8s.io/v1",
    "rolebindings": "apis/rbac.authorization.k8s.io/v1",
    "roles": "apis/rbac.authorization.k8s.io/v1",
}


def path_of(namespace: str, resource: str) -> str:
    return f"/{_GROUPS.get(resource, 'api/v1')}/namespaces/{namespace}/{resource}"


def call(method: str, path: str, body: Object | None = None, **query: str | int) -> Object:
    """A request to the API server. Starting kubectl would count against what is timed."""
    headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
    reply = cluster.connection().request(method, path, json=body, params=query, headers=headers)
    require(reply.is_success, f"{method} {path}: {reply.status_code} {reply.text[:500]}")
    answer: Object = reply.json()
    return answer


def fault(*words: str) -> None:
    cluster.command(cluster.setting("CLUSTER"), *words)


def await_quiet_cluster() -> None:
    """The deletion of a namespace makes many requests, and frees much of etcd."""
    cluster.until(
        "earlier namespaces to go",
        lambda: all(it["status"]["phase"] == "Active" for it in call("GET", "/api/v1/namespaces")["items"]),
    )


def on_nodes(run: Object, operator: str, *nodes: str) -> Object:
    """`operator` is `In` or `NotIn`."""
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": operator, "values": nodes}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    run["spec"]["template"]["spec"]["affinity"] = {"nodeAffinity": required}
    return run


class Scene:
    def __init__(self, name: str, witness: Witness) -> None:
        self.name, self.witness = name, witness

    def path(self, resource: str) -> str:
        return path_of(self.name, resource)

    def run(self, name: str, script: str, **spec: Any) -> Object:
        manifest: Object = runs.shell_run(name, self.witness.preamble(name) + script, **spec)
        return manifest

    def create(self, run: Object) -> None:
        call("POST", self.path("agentruns"), run)

    def items(self, resource: str, run: str | None = None) -> list[Object]:
        selector = f"{RUN_LABEL}={run}" if run else ""
        found: list[Object] = call("GET", self.path(resource), labelSelector=selector)["items"]
        return found

    def status(self, run: str) -> Object:
        status: Object = cluster.Namespace(self.name).status(run)
        return status

    def await_phase(self, run: str, phase: str) -> Object:
        status: Object = cluster.Namespace(self.name).wait_for_phase(run, phase)
        return status

    def await_no_live_pod(self) -> None:
        live = "status.phase!=Succeeded,status.phase!=Failed"
        cluster.until(
            "the pods to end", lambda: not call("GET", self.path("pods"), fieldSelector=live)["items"]
        )

    def clear(self) -> None:
        """Deletes the runs while their store is still there, and waits, so that the next case has quiet."""
        call("DELETE", self.path("agentruns"))
        call("DELETE", self.path("pods"), labelSelector=f"!{RUN_LABEL}")
        for resource in ("agentruns", "pods"):
            cluster.until(
                f"the {resource} of {self.name} to go",
                lambda resource=resource: not call("GET", self.path(resource), limit=1)["items"],
            )


@contextmanager
def scene(purpose: str, *, tidy: bool = True) -> Iterator[Scene]:
    """Unless it is `tidy`, the namespace is still being deleted afterwards."""
    with serving() as witness, runs.empty_namespaces(f"scale-{purpose}-{secrets.token_hex(3)}") as [made]:
        made.add_store()
        cluster.until("the default ServiceAccount", lambda: made.get("serviceaccount", "default"))
        opened = Scene(made.name, witness)
        try:
            yield opened
        finally:
            if tidy:
                opened.clear()
