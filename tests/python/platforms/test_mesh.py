"""Runs in a namespace that has Istio's injection and OpenShift's users, both as stand-ins."""

import contextlib

import pytest
from support import cluster
from support.runs import UNTIL_RELEASED, release, shell_run

from . import istio, openshift
from .pods import container, containers, endings, let_go, patch, pod_of
from .webhook import mutating

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    mutations = (openshift.assign_user, istio.injector())
    with cluster.namespace("mesh") as created, mutating(created, tmp_path_factory.mktemp("mesh"), *mutations):
        yield created


def userless_run(name, script="agentrun complete", **spec):
    run = shell_run(name, script, **spec)
    del run["spec"]["template"]["spec"]["securityContext"]["runAsUser"]
    return run


def kill_runtime(pod):
    [runtime] = [each for each in pod["status"]["initContainerStatuses"] if each["name"] == "agentrun"]
    if "running" in runtime["state"]:
        kill = ("ctr", "--namespace", "k8s.io", "tasks", "kill", "--signal", "SIGKILL")
        on_node = (cluster.setting("CLUSTER"), "on", pod["spec"]["nodeName"])
        with contextlib.suppress(AssertionError):  # The status lags, so it may be dead already.
            cluster.command(*on_node, *kill, runtime["containerID"].removeprefix("containerd://"))


def test_a_run_with_a_workspace_outlives_its_pod_behind_a_proxy_and_as_an_assigned_user(mesh):
    script = f"""
        agentrun step draft -- sh -c 'echo "$AGENTRUN_ATTEMPT" >>/work/draft'
        {UNTIL_RELEASED}
        echo "$(cat /work/draft) $(stat -c %u /work/draft) $(id -u):$(id -g)"
    """
    mesh.apply(userless_run("files", script, workspace={"path": "/work"}))
    mesh.wait_for("files", "a tick", lambda status: status.get("step", "").startswith("tick/"))
    first = pod_of(mesh, "files")
    assert [each["name"] for each in containers(first)][:3] == ["istio-init", "istio-proxy", "agentrun"]
    assert container(first, "agentrun")["lifecycle"]["preStop"]["httpGet"]["port"] == istio.STATUS_PORT

    mesh.kubectl("delete", "pod", first["metadata"]["name"], "--grace-period", "0", "--force")
    mesh.wait_for(
        "files", "a second pod", lambda status: status.get("podName") not in (None, first["metadata"]["name"])
    )
    release(mesh, "files")
    status = mesh.wait_for_phase("files", "Succeeded")

    assert len(status["attempts"]) == 2
    assert mesh.logs("files").splitlines()[-1] == f"1 {openshift.USER} {openshift.USER}:0"
    proxied = mesh.kubectl("logs", status["podName"], "--container", "istio-proxy")
    assert f"relayed to {cluster.setting('S3_ENDPOINT').removeprefix('http://')}" in proxied
    assert '"GET /app-health/agentrun-files/startupz HTTP/1.1" 200' in proxied


def test_an_agent_that_exits_0_when_a_rewritten_probe_stops_it_has_not_succeeded(mesh):
    script = """
        [ "$AGENTRUN_ATTEMPT" = 1 ] || exit 0
        trap 'exit 0' TERM
        agentrun step draft -- true
        while :; do sleep 0.2; done
    """
    # The Lease outlasts the probe's 15 failures, so it is the kubelet that stops the agent.
    mesh.apply(userless_run("stopped", script, leaseDuration="40s"))
    mesh.wait_for_phase("stopped", "Running")
    pod = pod_of(mesh, "stopped")
    assert container(pod, "agent")["livenessProbe"]["httpGet"]["path"] == "/app-health/agent/livez"

    name = pod["metadata"]["name"]
    patch(mesh, "pod", name, {"metadata": {"finalizers": ["agentrun.test/keep-status"]}})

    def agents_end():
        """Each crash keeps the runtime down for longer."""
        now = mesh.get("pod", name)
        kill_runtime(now)
        return now["status"]["containerStatuses"][0]["state"].get("terminated")

    try:
        assert cluster.until("the kubelet to stop the agent", agents_end)["exitCode"] == 0
    finally:
        let_go(mesh, name)
    assert endings(mesh.wait_for_phase("stopped", "Succeeded")) == ["RuntimeStopped", "Completed"]


def test_a_pod_whose_proxy_cannot_start_before_the_runtime_says_so(mesh):
    run = userless_run("classic")
    run["spec"]["template"]["metadata"] = {"annotations": {istio.NATIVE: "false"}}
    # A hook can pass before the mesh's init container has captured the traffic. A pod after one that
    # never started has a probe, which the mesh sends to the proxy.
    run["spec"]["template"]["spec"]["nodeSelector"] = {"absent": "label"}
    mesh.apply(run)
    mesh.wait_for("classic", "a pod with no node", lambda it: it.get("reason") == "Unschedulable")
    del run["spec"]["template"]["spec"]["nodeSelector"]
    mesh.apply(run)
    status = mesh.wait_for("classic", "a word on the mesh", lambda it: "istio-proxy" in it.get("message", ""))
    assert status["phase"] == "Pending"
    assert "native sidecar" in status["message"]
    assert containers(pod_of(mesh, "classic"))[-1]["name"] == "istio-proxy"
    mesh.kubectl("delete", "agentrun", "classic", "--wait=false")
