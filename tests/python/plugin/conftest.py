import json

import pytest
from support import cluster

from . import fleet
from .person import Person
from .stores import sealed_store, store_like


def relay():
    """The Service `relay`, with a pod behind it that passes connections on to the cluster's S3 server."""
    host, port = cluster.setting("S3_ENDPOINT").removeprefix("http://").split(":")
    pod = fleet.run("relay")["spec"]["template"]["spec"]
    pod["containers"][0] |= {
        "command": ["nc", "-ll", "-p", "7000", "-e", "nc", host, port],
        "ports": [{"name": "s3", "containerPort": 7000}],
    }
    pod["terminationGracePeriodSeconds"] = 0
    common = {"apiVersion": "v1", "metadata": {"name": "relay", "labels": {"app": "relay"}}}
    service = {"selector": {"app": "relay"}, "ports": [{"port": 9000, "targetPort": "s3"}]}
    return {**common, "kind": "Pod", "spec": pod}, {**common, "kind": "Service", "spec": service}


@pytest.fixture(scope="package")
def ns():
    with cluster.namespace("plugin") as namespace:
        default, runs = namespace.get("checkpointstore", "default"), list(fleet.runs())
        namespace.apply(
            *sealed_store(default),
            store_like(default, "relayed"),
            *relay(),
            *(run for _, run in runs),
        )
        wanted = {run["metadata"]["name"]: phase for phase, run in runs}

        def are_at_rest():
            found = json.loads(namespace.kubectl("get", "agentruns", "--output", "json"))["items"]
            return wanted == {run["metadata"]["name"]: run.get("status", {}).get("phase") for run in found}

        cluster.until("the runs to come to rest", are_at_rest)
        yield namespace


@pytest.fixture(scope="package")
def admin(ns):
    return Person("-n", ns.name)
