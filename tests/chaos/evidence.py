"""What is kept of a session that failed."""

import contextlib
import dataclasses
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tests.python.support import cluster

from .session import OPERATOR_PODS, OPERATOR_SELECTOR, TROUBLE, Session, get, harness, items


class Evidence:
    def __init__(self, session: Session, folder: Path) -> None:
        self.session, self.folder = session, folder
        self._pods: list[str] = []

    def watch_pods(self) -> None:
        """Notes each status of each pod, since the pod that explains a finding is soon deleted."""
        last: dict[str, object] = {}
        while True:
            watch = cluster.connection().stream("GET", self.session.path("pods"), params={"watch": "true"})
            with contextlib.suppress(*TROUBLE, ValueError), watch as reply:
                for line in reply.raise_for_status().iter_lines():
                    pod = json.loads(line)["object"]
                    name, deleted = (pod["metadata"].get(field) for field in ("name", "deletionTimestamp"))
                    seen = {"pod": name, "deletionTimestamp": deleted, "status": pod.get("status")}
                    if last.get(name) != seen:
                        last[name] = seen
                        self._pods.append(json.dumps({"at": round(self.session.now(), 1), **seen}))
            self.session.pause(1)

    def keep(self, summary: str, operator_logs: dict[str, str], suspects: set[str]) -> None:
        """What needs no cluster is written first."""
        self.folder.mkdir(parents=True, exist_ok=True)
        ledger = dataclasses.asdict(self.session.ledger)
        self._write("summary.md", lambda: summary)
        for name, rows in (("ledger.jsonl", ledger.pop("notes")), ("faults.jsonl", ledger.pop("hits"))):
            self._write(name, partial("\n".join, map(json.dumps, rows)))
        self._write("runs.json", lambda: json.dumps(ledger, indent=1))
        self._write("pods.jsonl", lambda: "\n".join(self._pods))
        for name, log in operator_logs.items():
            self._write(f"logs/{name}.killed.log", partial(str, log))

        self._write("logs/cluster.log", lambda: harness("logs", "5000"))
        for plural in ("agentruns", "agentrundecisions", "events"):
            self._write(f"{plural}.json", partial(text_at, self.session.path(plural)))
        with contextlib.suppress(*TROUBLE):
            self._write_logs(OPERATOR_PODS, OPERATOR_SELECTOR)
            for run in sorted(suspects)[:20]:
                name = self.session.ledger.outcomes[run].name or run
                self._write_logs(self.session.path("pods"), f"agentrun.dev/run={name}")

    def _write_logs(self, pods: str, selector: str) -> None:
        for pod in items(pods, selector):
            name = pod["metadata"]["name"]
            for container in (*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]):
                log = partial(text_at, f"{pods}/{name}/log", container=container["name"])
                self._write(f"logs/{name}.{container['name']}.log", log)

    def _write(self, name: str, read: Callable[[], str]) -> None:
        try:
            text = read()
        except TROUBLE as error:
            text = f"It could not be read: {error}"
        (path := self.folder / name).parent.mkdir(exist_ok=True)
        path.write_text(text + "\n")


def text_at(path: str, **parameters: str) -> str:
    return get(path, **parameters).text
