"""The memory and processor time of a pod's process. The nodes share this machine's kernel."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .report import require
from .scene import Object

_SAMPLE_SECONDS = 0.02
_SEARCH_SECONDS = 0.1


class Process:
    """Follows `agentrun VERB` in a pod from its start, and through restarts."""

    def __init__(self, pod: Object, verb: str) -> None:
        self._uid, self._verb = pod["metadata"]["uid"], verb
        self._folder: Path | None = None
        self._peak = 0
        self.anonymous = 0
        self.exits = 0

    @property
    def peak(self) -> int:
        """Of its anonymous memory, in bytes."""
        require(self._peak, f"found no process `agentrun {self._verb}` of the pod {self._uid}")
        return self._peak

    @property
    def is_found(self) -> bool:
        return self._folder is not None

    def processor_seconds(self) -> float:
        require(self._folder, f"`agentrun {self._verb}` of the pod {self._uid} is not running")
        fields = Path(f"{self._folder}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def follow(self, stop: threading.Event) -> None:
        while not stop.wait(_SAMPLE_SECONDS if self._folder else _SEARCH_SECONDS):
            self._look()
        self._look()

    def _look(self) -> None:
        self._folder = self._folder or self._find()
        if self._folder:
            try:
                self._sample((self._folder / "status").read_text())
            except (OSError, KeyError):
                self._folder, self.exits = None, self.exits + 1

    def _find(self) -> Path | None:
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as command:
                is_verb = command.read().split(b"\0")[1:2] == [self._verb.encode()]
                if is_verb and self._uid in Path(f"/proc/{pid}/cgroup").read_text():
                    return Path("/proc", pid)
        return None

    def _sample(self, status: str) -> None:
        lines = (line.split() for line in status.splitlines() if line.endswith(" kB"))
        sizes = {name.rstrip(":"): int(kib) * 1024 for name, kib, _ in lines}
        self.anonymous = sizes["RssAnon"]
        # The kernel's high-water mark keeps a peak between two samples, but it includes mapped files.
        self._peak = max(self._peak, self.anonymous, sizes["VmHWM"] - sizes["RssFile"] - sizes["RssShmem"])


class MachineLoad:
    """The share of the processors' time that is used, from now on."""

    def __init__(self) -> None:
        self._idle, self._all = self._ticks()

    @staticmethod
    def _ticks() -> tuple[int, int]:
        ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
        return ticks[3] + ticks[4], sum(ticks)

    def share(self) -> float:
        idle, every = self._ticks()
        return 1 - (idle - self._idle) / (every - self._all)


@contextmanager
def following(pod: Object, verb: str) -> Iterator[Process]:
    process, stop = Process(pod, verb), threading.Event()
    follower = threading.Thread(target=process.follow, args=[stop], daemon=True)
    follower.start()
    try:
        yield process
    finally:
        stop.set()
        follower.join()
