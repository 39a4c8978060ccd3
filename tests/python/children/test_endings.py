"""What becomes of children when their parent is queued, suspended, cancelled or deleted."""

import pytest
from operating.looking import PodCount, edit, plugin
from support import cluster

from .agents import ends
from .trees import (
    IDLE,
    descendants,
    held,
    outputs,
    parent_run,
    wait_for_no_pod,
    wait_for_phases,
    wait_for_reason,
)

pytestmark = pytest.mark.cluster


def three_levels(namespace, name, leaf=IDLE, **spec):
    """Gives the run, and the names of those below it, once its grandchild runs."""
    roles = {"middle": "spawn leaf; report leaf", "leaf": leaf}
    run = parent_run(name, "spawn middle; report middle", roles, children={"maxDepth": 2}, **spec)
    namespace.apply(run)
    return run, wait_for_phases(namespace, name, middle="Waiting", leaf="Running")


def test_a_tree_under_one_key_with_a_limit_of_one_runs_a_pod_at_a_time():
    roles = {"one": 'if [ $n = 1 ]; then spawn one/3; agentrun join one/3; fi; agentrun complete "$n"'}
    spec = {"children": {"maxDepth": 2}, "concurrency": {"key": "one", "limit": 1}}
    with cluster.namespace("children") as namespace, PodCount(namespace) as pods:
        namespace.apply(parent_run("one", "spawn one/1; spawn one/2; report one/1 one/2", roles, **spec))
        assert ends(outputs(namespace, "one")) == {"one/1": ("Succeeded", 1), "one/2": ("Succeeded", 2)}
        assert pods.most_at_once("one", 6) == 1


def test_suspending_and_cancelling_a_parent_reach_its_grandchildren(namespace):
    _, names = three_levels(namespace, "stopped")
    edit(namespace, "stopped", suspend=True)
    wait_for_phases(namespace, "stopped", middle="Suspended", leaf="Suspended")
    wait_for_no_pod(namespace, *names.values())
    assert "its parent stopped is suspended" in namespace.status(names["middle"])["message"]

    edit(namespace, "stopped", suspend=False)
    wait_for_phases(namespace, "stopped", middle="Waiting", leaf="Running")
    assert namespace.status(names["leaf"])["spent"]["disruptions"] == 0

    plugin("--namespace", namespace.name, "cancel", "stopped")
    wait_for_phases(namespace, "stopped", middle="Cancelled", leaf="Cancelled")
    wait_for_no_pod(namespace, *names.values())


@pytest.mark.parametrize("cascade", ["background", "orphan"])
def test_a_deleted_parent_leaves_no_pod_and_finds_its_children_when_it_is_back(namespace, provider, cascade):
    provider.tell("paid")
    leaf = f"agentrun step pay --effect once -- wget -qO- {provider.url}/paid; {held(provider)}"
    run, names = three_levels(namespace, cascade, leaf, runId=cascade)
    provider.wait_for("leaf")

    namespace.kubectl("delete", "agentrun", cascade, f"--cascade={cascade}")
    wait_for_phases(namespace, cascade, **dict.fromkeys(names if cascade == "orphan" else [], "Suspended"))
    wait_for_no_pod(namespace, *names.values())

    provider.tell("leaf", "agentrun complete 7")
    namespace.apply(run)
    [middle] = outputs(namespace, cascade)
    [leaf] = middle["outputs"]
    assert (middle["runId"], leaf["runId"], leaf["outputs"]) == (names["middle"], names["leaf"], 7)
    assert provider.calls.count("paid") == 1


def test_a_deleted_child_comes_back_and_resumes(namespace, provider):
    provider.tell("paid")
    roles = {"lost": f"agentrun step pay --effect once -- wget -qO- {provider.url}/paid; {held(provider)}"}
    namespace.apply(parent_run("bereft", "spawn lost; report lost", roles))
    provider.wait_for("lost")
    wait_for_reason(namespace, "bereft", "AwaitingChildren")
    old = descendants(namespace, "bereft")["lost"]["metadata"]
    namespace.kubectl("delete", "agentrun", old["name"], "--wait=false")
    cluster.until("a second call", lambda: provider.calls.count("lost") == 2)
    provider.tell("lost", "agentrun complete 7")
    assert ends(outputs(namespace, "bereft")) == {"lost": ("Succeeded", 7)}
    assert descendants(namespace, "bereft")["lost"]["metadata"]["uid"] != old["uid"]
    assert provider.calls.count("paid") == 1
