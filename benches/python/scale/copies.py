"""Copies of runs that the operator has brought to rest, written straight into etcd.

Through the API server, each run takes several writes, and 100,000 take over an hour.
"""

import json
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

from blake3 import blake3
from tests.python.support import cluster, local

from . import etcd
from .report import require
from .scene import Object, Scene

PATIENCE_SECONDS = 900


def _digest(*parts: bytes) -> str:
    """`D` of docs/journal.md."""
    return blake3(b"".join(len(part).to_bytes(8, "big") + part for part in parts)).hexdigest(16)


def _lease_name(uid: str) -> str:
    return f"agentrun-{_digest(uid.encode())[:24]}"


def _token(uid: str) -> str:
    """The `decisionToken` of a run that has had no decision."""
    digest = _digest(uid.encode(), bytes(8))
    return "abcd"[int(digest[-2:], 16) % 4] + digest[1:12]


def _stored(found: Object) -> str:
    metadata = {name: value for name, value in found["metadata"].items() if name != "resourceVersion"}
    return json.dumps(found | {"metadata": metadata}, separators=(",", ":"))


class _Original:
    def __init__(self, run: Object, leases: list[Object]) -> None:
        self.name, self.uid = run["metadata"]["name"], run["metadata"]["uid"]
        self.run = _stored(run)
        require(run["status"]["decisionToken"] == _token(self.uid), f"{self.name} has another token")
        kind = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
        own = (it for it in leases if it["metadata"]["name"] == _lease_name(self.uid))
        self.lease = next((_stored(kind | it) for it in own), None)
        require(self.lease or "journal" not in run["status"], f"found no Lease of {self.name}")


@dataclass(frozen=True)
class _Copy:
    of: _Original
    name: str
    uid: str

    def edit(self, text: str) -> str:
        for old, new in (
            (f'"{self.of.name}"', f'"{self.name}"'),
            (self.of.uid, self.uid),
            (_token(self.of.uid), _token(self.uid)),
            (_lease_name(self.of.uid), _lease_name(self.uid)),
        ):
            text = text.replace(old, new)
        return text


class Copies:
    """Each has its original's Lease, but no journal. Add and remove them while no operator runs."""

    def __init__(self, where: Scene, runs: list[Object], count: int) -> None:
        leases = where.items("leases")
        originals = [_Original(run, leases) for run in runs]
        self._where, self._namespace = where, where.name
        self._all = [
            _Copy(originals[number % len(originals)], f"copy-{number}", str(uuid.uuid4()))
            for number in range(count)
        ]

    def last_of(self, original: str) -> str:
        return next(copy.name for copy in reversed(self._all) if copy.of.name == original)

    def _objects(self) -> Iterator[tuple[str, _Copy, str]]:
        """The runs come first, or the garbage collector would take the Leases."""
        for copy in self._all:
            yield f"/registry/agentrun.dev/agentruns/{self._namespace}/{copy.name}", copy, copy.of.run
        for copy in self._all:
            if copy.of.lease:
                yield f"/registry/leases/{self._namespace}/{_lease_name(copy.uid)}", copy, copy.of.lease

    def add(self) -> None:
        etcd.put((key, copy.edit(text)) for key, copy, text in self._objects())
        self._await_caches(200)

    def remove(self) -> None:
        etcd.delete(reversed([key for key, _, _ in self._objects()]))
        self._await_caches(404)

    def _await_caches(self, code: int) -> None:
        """Until the API server's own caches answer so for the first and the last of each kind."""
        leases = [_lease_name(copy.uid) for copy in self._all if copy.of.lease]
        kinds = {"agentruns": [copy.name for copy in self._all], "leases": leases}
        paths = [f"{self._where.path(kind)}/{names[end]}" for kind, names in kinds.items() for end in (0, -1)]

        def agree() -> bool:
            replies = (cluster.connection().get(path, params={"resourceVersion": 0}) for path in paths)
            return all(reply.status_code == code for reply in replies)

        local.wait_until(agree, "the API server's caches", PATIENCE_SECONDS, pause=0.5)
