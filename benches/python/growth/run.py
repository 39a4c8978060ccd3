"""A run in local mode whose agent is this process. Each attempt is a new `agentrun local`, with no cache."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.python.support.local import Local, Started

from .. import servers
from ..scale.report import require
from ..scale.scene import Object
from ..viewing.agents import Connection
from ..viewing.link import Link, link

RUN = "grown"
WORKSPACE = ("--set", "workspace.path=/workspace")
# It ends when the named pipe is opened.
_STAND_IN = 'echo "$AGENTRUN_URL"; exec cat "$0"'
_WAITING = 4


class Agent(Connection):
    def __init__(self, started: Started, pipe: Path) -> None:
        url = started.wait_until(
            lambda: started.stdout.endswith("\n") and started.stdout, "the agent's start"
        )
        super().__init__(url.strip())
        self._started, self._pipe = started, pipe

    def get(self, path: str) -> Any:
        self._socket.sendall(f"GET /v1/{path} HTTP/1.1\r\nHost: {self._host}\r\n\r\n".encode())
        return self.reply()

    def step(self, key: str, result: object) -> None:
        token = self.call("steps/begin", {"key": key})["token"]
        self.call("steps/complete", {"token": token, "result": result})

    def checkpoint(self, state: object) -> None:
        self.call("checkpoints", {"step": "saved", "state": state})

    def wait(self, wait: Object) -> None:
        """Ends the attempt with a wait that has no answer yet."""
        reply = self.call("waits", wait)
        require(reply["action"] == "stop", f"{wait} got {reply}")
        self.exit(_WAITING)

    def exit(self, expected: int = 0) -> None:
        """`expected` is the exit code of local mode."""
        self._pipe.write_text("")
        ended = self._started.wait()
        require(ended.code == expected, f"agentrun local exited with {ended.code}: {ended.stderr}")


class Run:
    def __init__(self, local: Local, options: list[str]) -> None:
        self.local, self._options = local, options
        self.workspace: Path = local.directory / ".agentrun/runs" / RUN / "workspace"
        self._pipe: Path = local.directory / "pipe"
        os.mkfifo(self._pipe)

    @contextmanager
    def attempt(self) -> Iterator[Agent]:
        """Leaving kills local mode, if the agent has not exited."""
        started = self.local.start(["sh", "-c", _STAND_IN, self._pipe], "--no-wait", *self._options)
        try:
            with closing(Agent(started, self._pipe)) as agent:
                yield agent
        finally:
            started.kill()


@contextmanager
def run_in(store: str, *options: str) -> Iterator[Run]:
    with tempfile.TemporaryDirectory(prefix="agentrun-bench-") as home, Local(home, RUN) as local:
        local.env = {"PATH": os.environ["PATH"], "HOME": home, **servers.s3_environment()}
        yield Run(local, ["--store", store, *options])


@contextmanager
def folder_in_memory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="agentrun-bench-", dir="/dev/shm") as folder:
        yield Path(folder)


@dataclass(frozen=True)
class Stored:
    run: Run
    bucket: servers.Bucket
    link: Link


@contextmanager
def stored_run(*options: str) -> Iterator[Stored]:
    """In a new bucket, behind a link that adds no time yet."""
    with (
        servers.bucket() as bucket,
        link(servers.setting("AGENTRUN_TEST_S3_ENDPOINT"), 0) as counted,
        run_in(f"s3://{bucket.name}", *options) as run,
    ):
        run.local.env["AWS_ENDPOINT_URL"] = counted.endpoint
        yield Stored(run, bucket, counted)
