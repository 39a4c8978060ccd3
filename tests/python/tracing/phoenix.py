"""Arize Phoenix, a real OTLP receiver that stores traces and serves them again."""

import contextlib
import os
import socket
import subprocess
from datetime import datetime

import httpx
from support import cluster
from support.local import ROOT

from .collector import Span

PROGRAM = ROOT / "target/phoenix-venv/bin/phoenix"
STAYS_OFFLINE = {
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_AGENTS_DISABLE_BASH": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def _span(stored):
    ids = (stored["context"]["trace_id"], stored["context"]["span_id"], stored["parent_id"] or "")
    times = (datetime.fromisoformat(stored[name]).timestamp() for name in ("start_time", "end_time"))
    error = stored["status_message"] if stored["status_code"] == "ERROR" else None
    return Span(stored["name"], *ids, *times, stored["attributes"], error)


class Phoenix:
    def __init__(self, url):
        self.url = url

    def _get(self, path):
        return httpx.get(self.url + path, trust_env=False, timeout=cluster.DEADLINE).raise_for_status()

    def is_ready(self):
        with contextlib.suppress(httpx.HTTPError):
            return self._get("/readyz")
        return None

    @property
    def spans(self):
        return list(map(_span, self._get("/v1/projects/default/spans?limit=1000").json()["data"]))


@contextlib.contextmanager
def running_phoenix(folder):
    """It listens where pods reach it."""
    assert PROGRAM.exists(), "Phoenix is not installed: run `hack/tools phoenix`"
    host = cluster.setting("HOST")
    with socket.create_server((host, 0)) as free:
        port = free.getsockname()[1]
    place = {"PHOENIX_HOST": host, "PHOENIX_PORT": str(port), "PHOENIX_GRPC_PORT": "0"}
    files = {"PATH": os.environ["PATH"], "HOME": str(folder), "PHOENIX_WORKING_DIR": str(folder)}
    with subprocess.Popen([PROGRAM, "serve"], cwd=folder, env=STAYS_OFFLINE | place | files) as process:
        try:
            phoenix = Phoenix(f"http://{host}:{port}")
            cluster.until("Phoenix", lambda: process.poll() is not None or phoenix.is_ready())
            assert process.poll() is None, "Phoenix has ended"
            yield phoenix
        finally:
            process.kill()
