"""Starts MinIO, the gateway and LiteLLM's proxy, all on loopback."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import servers
from .client import KEY, PATIENCE_SECONDS, PAY, READ, require
from .provider import MODEL, Provider

_ROOT = Path(__file__).resolve().parents[3]
_STAND_IN = 'echo "$OPENAI_BASE_URL"; exec sleep 86400'
# Its telemetry, and each of the files that it would otherwise download.
_LITELLM_OFFLINE = (
    "LITELLM_TELEMETRY_DISABLED",
    "LITELLM_LOCAL_MODEL_COST_MAP",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS",
    "LITELLM_LOCAL_BLOG_POSTS",
    "LITELLM_LOCAL_POLICY_TEMPLATES",
    "HF_HUB_OFFLINE",
)


@dataclass(frozen=True)
class Proxy:
    url: str
    pid: int


@contextmanager
def minio() -> Iterator[None]:
    """Points `servers` at a new MinIO. Call it on the main thread, before other servers start."""
    # An exit by exception stops the servers.
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    access, secret = "bench", secrets.token_hex(16)
    with subprocess.Popen(
        [_ROOT / "hack/s3-server", "minio"],
        env={**os.environ, "AWS_ACCESS_KEY_ID": access, "AWS_SECRET_ACCESS_KEY": secret},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        endpoint = server.stdout.readline().strip() if server.stdout else ""
        require(endpoint, "MinIO did not start")
        os.environ.update(
            AGENTRUN_TEST_S3_ENDPOINT=endpoint,
            AGENTRUN_TEST_S3_ACCESS_KEY=access,
            AGENTRUN_TEST_S3_SECRET_KEY=secret,
            no_proxy="*",
        )
        yield


@contextmanager
def _running(command: list[str], home: str, variables: dict[str, str], **streams: Any) -> Iterator[Any]:
    """It inherits none of the caller's keys, addresses or proxies, and ends by SIGKILL."""
    environment = {"PATH": os.environ["PATH"], "HOME": home, "AWS_EC2_METADATA_DISABLED": "true", **variables}
    with subprocess.Popen(
        command, cwd=home, env=environment, stdin=subprocess.DEVNULL, start_new_session=True, **streams
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class Run:
    """A run in local mode, with prices, a budget and `resume`. This process makes its agent's calls."""

    def __init__(self, provider: Provider, bucket: servers.Bucket, home: str) -> None:
        self.bucket, self._home = bucket, home
        tools = [{"match": READ, "kind": "repeatable"}, {"match": PAY, "kind": "once"}]
        agent = {"name": "agent", "image": "none", "command": ["sh", "-c", _STAND_IN]}
        specs = {
            "ModelProvider": {
                "api": "OpenAI",
                "url": provider.url,
                "prices": {MODEL: {"input": 1, "output": 8}},
            },
            "AgentRun": {
                "gateway": {"providers": [{"name": "bench"}], "resume": True, "tools": tools},
                "budget": {"usage": {"costUsd": 1_000_000}},
                "template": {"spec": {"containers": [agent]}},
            },
        }
        common = {"apiVersion": "agentrun.dev/v1alpha1", "metadata": {"name": "bench"}}
        items = [{**common, "kind": kind, "spec": spec} for kind, spec in specs.items()]
        Path(home, "run.json").write_text(json.dumps({"kind": "List", "items": items}))

    @contextmanager
    def attempt(self) -> Iterator[Proxy]:
        binary, log = servers.setting("AGENTRUN_BINARY"), Path(self._home, "log")
        command = [binary, "local", "-f", "run.json", "--store", f"s3://{self.bucket.name}", "--no-wait"]
        # The operator sets this for the runtime's container.
        variables = servers.s3_environment() | {"MALLOC_ARENA_MAX": "1"}
        with (
            log.open("w") as errors,
            _running(command, self._home, variables, stdout=subprocess.PIPE, stderr=errors) as it,
        ):
            if not (url := it.stdout.readline().decode().strip()):
                raise SystemExit(f"agentrun local did not start the agent: {log.read_text()}")
            yield Proxy(url, it.pid)


@contextmanager
def run(provider: Provider) -> Iterator[Run]:
    with servers.bucket() as bucket, tempfile.TemporaryDirectory(prefix="agentrun-bench-") as home:
        yield Run(provider, bucket, home)


def _is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def litellm(provider: Provider) -> Iterator[Proxy]:
    """One worker, with no database and no callbacks."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    model = {"model": f"openai/{MODEL}", "api_base": provider.url, "api_key": KEY}
    prices = {"input_cost_per_token": 1 / 1024, "output_cost_per_token": 8 / 1024}
    settings = {"model_list": [{"model_name": MODEL, "litellm_params": model | prices}]}
    variables = dict.fromkeys(_LITELLM_OFFLINE, "True")
    variables |= {"LITELLM_MASTER_KEY": KEY, "LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR"}
    options = ["--config=config.yaml", "--host=127.0.0.1", f"--port={port}", "--keepalive_timeout=3600"]
    with tempfile.TemporaryDirectory(prefix="agentrun-bench-") as home:
        Path(home, "config.yaml").write_text(json.dumps(settings))
        command, log = [servers.setting("BENCH_LITELLM"), *options], Path(home, "log")
        with log.open("w") as output, _running(command, home, variables, stdout=output, stderr=output) as it:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not _is_open(port):
                if it.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"LiteLLM did not start: {log.read_text()[-3000:]}")
                time.sleep(0.2)
            yield Proxy(f"http://127.0.0.1:{port}/v1", it.pid)
