"""A namespace, its bucket and a server that shows them."""

import json
import secrets
import socket
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
from tests.python.support import cluster, runs
from tests.python.support.local import wait_until

from .. import servers
from ..gateway.client import PATIENCE_SECONDS
from ..scale.report import require
from ..scale.scene import Object, call, path_of

_WATCHER = {
    "metadata": {"name": "watcher"},
    "rules": [
        {"apiGroups": ["agentrun.dev"], "resources": ["agentruns"], "verbs": ["get", "list", "inspect"]}
    ],
}


@dataclass(frozen=True)
class Server:
    url: str
    pid: int
    headers: dict[str, str]


class Stage:
    def __init__(self, namespace: str) -> None:
        self.name, self.namespace = namespace, cluster.Namespace(namespace)
        self.store = f"s3://{namespace}"
        self._s3 = servers.s3_client()
        self._s3.create_bucket(Bucket=namespace)

    def put(self, objects: Iterable[tuple[str, bytes]]) -> None:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda it: self._s3.put_object(Bucket=self.name, Key=it[0], Body=it[1]), objects))

    def add_stand_ins(self, statuses: dict[str, Object]) -> None:
        """AgentRuns that name the journals of local runs, and then the store.

        Until there is a store they get no pod, and with a final phase the operator leaves them alone.
        """
        path = path_of(self.name, "agentruns")
        for name in statuses:
            call("POST", path, runs.shell_run(name, runId=name))
        cluster.until("the runs' phases", lambda: all("status" in it for it in call("GET", path)["items"]))
        for name, status in statuses.items():
            final = {"phase": "Succeeded", "reason": "Completed", "message": "it stands in for a local run"}
            call("PATCH", f"{path}/{name}/status", {"status": status | final})
        self.namespace.add_store()

    @contextmanager
    def server(self) -> Iterator[Server]:
        """A new one, outside a pod. Its client is a ServiceAccount that may inspect the runs."""
        token = self.namespace.kubectl("create", "token", "watcher").strip()
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        url = f"http://127.0.0.1:{port}"
        settings = json.dumps({"url": url, "namespaces": [self.name]})
        command = [servers.setting("AGENTRUN_BINARY"), "server", f"--port={port}", f"--settings={settings}"]
        variables = {"KUBECONFIG": servers.setting("KUBECONFIG"), "AWS_EC2_METADATA_DISABLED": "true"}
        with (
            tempfile.NamedTemporaryFile() as log,
            subprocess.Popen(command, env=variables, stdout=log, stderr=log) as process,
        ):

            def is_ready() -> bool:
                require(process.poll() is None, f"the server has ended: {Path(log.name).read_text()}")
                with suppress(httpx.TransportError):
                    return httpx.get(f"{url}/readyz", trust_env=False, timeout=PATIENCE_SECONDS).is_success
                return False

            try:
                wait_until(is_ready, "the server")
                yield Server(url, process.pid, {"Authorization": f"Bearer {token}"})
            finally:
                process.kill()


@contextmanager
def stage(purpose: str) -> Iterator[Stage]:
    """The namespace has no store yet. Its bucket is left to go with the cluster."""
    with runs.empty_namespaces(f"viewing-{purpose}-{secrets.token_hex(3)}") as [made]:
        made.kubectl("create", "serviceaccount", "watcher")
        made.apply({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", **_WATCHER})
        binding = ["--role=watcher", f"--serviceaccount={made.name}:watcher"]
        made.kubectl("create", "rolebinding", "watcher", *binding)
        yield Stage(made.name)
