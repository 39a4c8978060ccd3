"""Sending a message to a run, as an AgentRunDecision."""

from __future__ import annotations

import uuid

from agentrun_client._base.validation import check_key

from .cluster import GROUP, VERSION, Cluster, Object
from .deadline import Deadline
from .errors import MessageRefused, RunDeleted, WaitTimeout
from .identity import MAX_LABEL, check_input, digest, to_json
from .status import RunStatus, status_of

FIRST_PAUSE, MAX_PAUSE = 0.02, 1.0


def send(
    cluster: Cluster, run: Object, value: object, key: str | None, id: str | None, deadline: Deadline
) -> None:
    """Returns once the run's journal has the message."""
    status, title = status_of(run), f"the AgentRun {cluster.namespace}/{run['metadata']['name']}"
    if not isinstance(id, str | None):
        raise TypeError(f"id must be a str, not {type(id).__name__}")
    spec = {
        "runRef": {"name": run["metadata"]["name"]},
        "action": "Signal",
        "request": "message",
        "key": _only_queue(status, title) if key is None else check_key(key),
        "value": to_json(value, "the message", "value"),
    }
    check_input(spec["value"], "value")
    spec["by"] = cluster.user(deadline)
    # Without an id it gets a random one, so that a try whose reply was lost is not accepted twice.
    wanted = _decision(run, spec, str(uuid.uuid4()) if id is None else id)
    name, pause = wanted["metadata"]["name"], FIRST_PAUSE
    decision = cluster.create(wanted, deadline) or cluster.decision(name, deadline)
    while decision is not None:
        outcome = decision.get("status") or {}
        if outcome.get("phase") == "Applied":
            return
        if outcome.get("phase") == "Refused":
            raise MessageRefused(
                f"{title} refused the message ({outcome['reason']}): {outcome['message']}", status
            )
        if not deadline.left():
            raise WaitTimeout(
                f"{title} did not accept the message within {deadline.seconds:g} s, and may still do so: "
                f"it is the AgentRunDecision {name}",
                status,
            )
        deadline.sleep(pause)
        decision, pause = cluster.decision(name, deadline), min(pause * 1.5, MAX_PAUSE)
    raise RunDeleted(
        f"{title} or its AgentRunDecision {name} was deleted before it was seen to be accepted", status
    )


def _only_queue(status: RunStatus, title: str) -> str:
    keys = list(status.messages)
    if len(keys) != 1:
        has = f"has the queues {keys}" if keys else "has not waited for a message yet"
        raise ValueError(f"{title} {has}; name the queue with key=...")
    return keys[0]


def _decision(run: Object, spec: Object, id: str) -> Object:
    """The object, whose name is the same for the same run, message and id."""
    name, uid, api_version = run["metadata"]["name"], run["metadata"]["uid"], f"{GROUP}/{VERSION}"
    metadata = {
        "name": f"{name[:40].rstrip('-.')}-signal-{digest([uid, id, spec])[:20]}",
        "labels": {f"{GROUP}/run": name} if len(name) <= MAX_LABEL else {},
        "ownerReferences": [{"apiVersion": api_version, "kind": "AgentRun", "name": name, "uid": uid}],
    }
    return {"apiVersion": api_version, "kind": "AgentRunDecision", "metadata": metadata, "spec": spec}
