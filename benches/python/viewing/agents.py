"""Runs in local mode whose agent is this process. They write real journals, and cost no pod."""

import json
import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tests.python.support import runs

from .. import servers
from ..gateway.client import PATIENCE_SECONDS
from ..scale.report import require
from ..scale.scene import Object

# It ends when the named pipe is opened.
_STAND_IN = 'echo "$AGENTRUN_URL"; exec cat "$0"'


class Connection:
    """Calls to a runtime. Python's HTTP clients take longer over one than the runtime does."""

    def __init__(self, url: str) -> None:
        self._host = urlsplit(url).netloc
        self._socket = socket.create_connection(("127.0.0.1", urlsplit(url).port), PATIENCE_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._socket.makefile("rb")

    def close(self) -> None:
        self._replies.close()
        self._socket.close()

    def send(self, path: str, body: Object) -> None:
        text = json.dumps(body)
        head = f"POST /v1/{path} HTTP/1.1\r\nHost: {self._host}\r\nContent-Length: {len(text)}"
        self._socket.sendall(f"{head}\r\n\r\n{text}".encode())

    def reply(self) -> Any:
        status, length = self._replies.readline(), 0
        while line := self._replies.readline().strip().lower():
            if line.startswith(b"content-length:"):
                length = int(line.partition(b":")[2])
        body = self._replies.read(length)
        require(b" 200 " in status, f"the runtime answered {status!r}: {body[:500]!r}")
        return json.loads(body)

    def call(self, path: str, body: Object) -> Any:
        self.send(path, body)
        return self.reply()


class Home:
    """Where `agentrun local` is called, and keeps its runs."""

    def __init__(self, path: Path, variables: dict[str, str]) -> None:
        self.path = path
        self._command = [servers.setting("AGENTRUN_BINARY"), "local"]
        self._env = {"PATH": os.environ["PATH"], "HOME": str(path), **servers.s3_environment(), **variables}

    def log(self) -> str:
        return (self.path / "log").read_text()

    def verb(self, run: str, *words: str) -> str:
        command = [*self._command, "--run-id", run, *words]
        done = subprocess.run(
            command, cwd=self.path, env=self._env, capture_output=True, text=True, timeout=PATIENCE_SECONDS
        )
        require(done.returncode == 0, f"agentrun local {words[0]}: {done.stderr}")
        return done.stdout

    def status(self, run: str) -> Object:
        status: Object = json.loads(self.verb(run, "status", "--json"))
        return status

    @contextmanager
    def start(self, manifest: Object, store: str, *agent: str | Path) -> Iterator["subprocess.Popen[str]"]:
        """`store` is a folder, or s3://BUCKET in the test cluster."""
        (self.path / "run.json").write_text(json.dumps(manifest))
        with (
            (self.path / "log").open("w") as log,
            subprocess.Popen(
                [*self._command, "-f", "run.json", "--store", store, "--", *agent],
                cwd=self.path,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            ) as process,
        ):
            try:
                yield process
            finally:
                process.kill()


@contextmanager
def new_home(**variables: str) -> Iterator[Home]:
    with tempfile.TemporaryDirectory(prefix="agentrun-bench-") as folder:
        yield Home(Path(folder), variables)


class LocalRun:
    def __init__(self, name: str, home: Home, process: "subprocess.Popen[str]") -> None:
        self.name, self.home, self._process = name, home, process
        self.url = process.stdout.readline().strip() if process.stdout else ""
        require(self.url, f"agentrun local did not start the agent: {home.log()}")

    def status(self) -> Object:
        return self.home.status(self.name)

    def finish(self) -> None:
        (self.home.path / "pipe").write_text("")
        require(self._process.wait(PATIENCE_SECONDS) == 0, self.home.log())


@contextmanager
def local_run(namespace: str, name: str, store: str, **variables: str) -> Iterator[LocalRun]:
    manifest = runs.shell_run(name)
    manifest["metadata"] |= {"namespace": namespace, "labels": {"team": "bench"}}
    with new_home(**variables) as home:
        os.mkfifo(home.path / "pipe")
        with home.start(manifest, store, "sh", "-c", _STAND_IN, home.path / "pipe") as process:
            yield LocalRun(name, home, process)
