"""Waits for a run to ask, and answers it."""

import time

from tests.python.support import cluster

from ..scale.scene import Object, Scene, call


def request(it: Scene, run: str, **fields: str) -> Object:
    """The run's pending request with these fields, once its status has one."""

    def find(status: Object) -> Object | None:
        return next((asked for asked in status.get("pending", []) if fields.items() <= asked.items()), None)

    return find(cluster.Namespace(it.name).wait_for(run, f"a request with {fields}", find)) or {}


def decide(it: Scene, run: str, **spec: object) -> float:
    """Gives the time just before the decision was sent."""
    decision = {
        "apiVersion": cluster.API_VERSION,
        "kind": "AgentRunDecision",
        "metadata": {"generateName": "bench-"},
        "spec": {"runRef": {"name": run}, "by": cluster.administrator(), **spec},
    }
    start = time.monotonic()
    call("POST", it.path("agentrundecisions"), decision)
    return start
