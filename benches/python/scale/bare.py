"""The floor for a run's pod: the same images, one native sidecar, and no probe, hook or volume."""

import functools

from .scene import OPERATOR_NAMESPACE, OPERATOR_SELECTOR, Object, call, path_of


@functools.cache
def _runtime_image() -> str:
    pods = call("GET", path_of(OPERATOR_NAMESPACE, "pods"), labelSelector=OPERATOR_SELECTOR)["items"]
    return str(pods[0]["spec"]["containers"][0]["image"])


def pod(run: Object) -> Object:
    """With the name and the template of `run`."""
    spec = run["spec"]["template"]["spec"]
    # The image has no shell. This verb waits for a runtime on the pod's loopback, where there is none.
    sidecar = {
        "name": "sidecar",
        "image": _runtime_image(),
        "args": ["heartbeat"],
        "env": [{"name": "AGENTRUN_URL", "value": "http://127.0.0.1:7420"}],
        "restartPolicy": "Always",
        "securityContext": spec["containers"][0]["securityContext"],
    }
    added = {
        "containers": [spec["containers"][0] | {"env": [{"name": "AGENTRUN_ATTEMPT", "value": "1"}]}],
        "initContainers": [sidecar],
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": run["metadata"], "spec": spec | added}


def with_volume(bare: Object) -> Object:
    spec = bare["spec"]
    agent = spec["containers"][0]
    mounts = [*agent.get("volumeMounts", []), {"name": "empty", "mountPath": "/empty"}]
    volumes = [*spec.get("volumes", []), {"name": "empty", "emptyDir": {}}]
    return bare | {"spec": spec | {"volumes": volumes, "containers": [agent | {"volumeMounts": mounts}]}}
