"""Runs outlast an upgrade from the release, and a rollback to it. `make compat` prepares the cluster."""

import contextlib
import os
from pathlib import Path

import pytest
from support import cluster
from support.local import ROOT
from support.runs import UNTIL_RELEASED, release, shell_run

RELEASE = Path(os.environ["AGENTRUN_RELEASE_SOURCE"])
OLD, NEW = f"agentrun.local/agentrun:{RELEASE.name}", "agentrun.local/agentrun:dev"
SYSTEM = cluster.Namespace("agentrun-system")
HELM = ("--namespace", SYSTEM.name, "--force-conflicts", "--wait", "--timeout", "3m")

# Each piece of work records the attempt that did it, so a repeated one would show in the outputs.
WORK = """
now() { echo "$AGENTRUN_ATTEMPT"; }
step=$(agentrun step draft -- echo "$(now)")
paid=$(agentrun step pay --effect once -- echo "$(now)")
[ -n "$(agentrun state)" ] || now | agentrun checkpoint saved
agentrun value get kept >/dev/null || now | agentrun value put kept
"""
REPORT = 'agentrun complete "[$step, $paid, $(agentrun state), $(agentrun value get kept), $(now)]"'
ASK = "agentrun approval go --subject yes"
# Only the first attempt stays until it is released.
HOLD = f'if [ "$(now)" = 1 ]; then {UNTIL_RELEASED}; fi'


def agent(name, *middle, **spec):
    run = shell_run(name, "\n".join([WORK, *middle, REPORT]), leaseDuration="6s", **spec)
    # The operator is on n1, and a takeover needs two other nodes.
    elsewhere = {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["n1"]}
    required = {"nodeSelectorTerms": [{"matchExpressions": [elsewhere]}]}
    run["spec"]["template"]["spec"] |= {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}},
        "terminationGracePeriodSeconds": 3,
    }
    return run


def wait_for_operator(image):
    """Waits until no replica of the other version is left."""

    def images():
        return set(SYSTEM.kubectl("get", "pods", "-o", "jsonpath={..containers[*].image}").split())

    cluster.until(f"only {image} to run", lambda: images() == {image})


def install(source, image):
    values = ("--values", source / "hack/manifests/operator-values.yaml")
    tag = ("--set-string", f"image.tag={image.rpartition(':')[2]}")
    cluster.command(
        "helm", "upgrade", "--install", "agentrun", source / "charts/agentrun", *values, *tag, *HELM
    )
    wait_for_operator(image)


def runtime_of(ns, run):
    return ns.get("pod", ns.status(run)["podName"])["spec"]["initContainers"][0]["image"]


def wait_until_ticking(ns, run):
    ns.wait_for(run, "its loop", lambda status: status.get("step", "").startswith("tick/"))


@contextlib.contextmanager
def frozen_node_of(ns, run):
    node = ns.status(run)["attempts"][-1]["node"]
    cluster.command(cluster.setting("CLUSTER"), "freeze", node)
    try:
        yield
    finally:
        cluster.command(cluster.setting("CLUSTER"), "repair")


def assert_finishes(ns, run, endings):
    """All the work was done once, by the first attempt, and the last one has reported it."""
    status = ns.wait_for_phase(run, "Succeeded")
    assert [attempt["reason"] for attempt in status["attempts"]] == [*endings, "Completed"]
    assert status["outputs"] == [1, 1, 1, 1, len(endings) + 1]


@pytest.fixture
def ns():
    cluster.command("kubectl", "apply", "--filename", "hack/manifests/operator-namespace.yaml")
    install(RELEASE, OLD)
    with cluster.namespace("compat") as namespace:
        yield namespace


def test_runs_that_the_release_began_finish_under_the_new_operator(ns):
    ns.apply(agent("signalled", HOLD, "agentrun signal early"), agent("waiting", ASK))
    wait_until_ticking(ns, "signalled")
    ns.wait_for_phase("waiting", "Waiting")
    ns.apply(agent("asking", HOLD, ASK), agent("lost", HOLD))
    wait_until_ticking(ns, "asking")
    wait_until_ticking(ns, "lost")

    install(ROOT, NEW)
    assert [runtime_of(ns, run) for run in ("signalled", "asking", "lost")] == [OLD] * 3

    # The new operator writes a decision, and the release's runtime reads it and finishes the run.
    ns.decide("signalled", "Signal", ns.status("signalled")["decisionToken"], key="early")
    release(ns, "signalled")
    assert_finishes(ns, "signalled", [])

    release(ns, "asking")
    for run in ("asking", "waiting"):
        ns.wait_for_phase(run, "Waiting")
        ns.decide(run, "Approve")
        assert_finishes(ns, run, ["Stopped"])

    with frozen_node_of(ns, "lost"):
        assert_finishes(ns, "lost", ["NodeLost"])


def test_after_a_rollback_the_release_resumes_runs_that_the_new_code_began(ns):
    install(ROOT, NEW)
    caught = "agentrun step card -- false || agentrun step wallet --effect once -- true"
    edit = 'agentrun step edit -- sh -c "echo once >>/work/notes"'
    ns.apply(
        agent("waiting", ASK, input={"order": 17}),
        agent("fallback", caught, ASK),
        agent("files", edit, ASK, '[ "$(cat /work/notes)" = once ]', workspace={"path": "/work"}),
        agent("running", HOLD),
        agent("lost", HOLD),
    )
    for run in ("waiting", "fallback", "files"):
        ns.wait_for_phase(run, "Waiting")
    for run in ("running", "lost"):
        wait_until_ticking(ns, run)

    cluster.command("helm", "rollback", "agentrun", *HELM)
    wait_for_operator(OLD)

    assert runtime_of(ns, "running") == NEW
    release(ns, "running")
    assert_finishes(ns, "running", [])
    for run in ("waiting", "fallback", "files"):
        ns.decide(run, "Approve")
        assert_finishes(ns, run, ["Stopped"])
        assert runtime_of(ns, run) == OLD

    with frozen_node_of(ns, "lost"):
        assert_finishes(ns, "lost", ["NodeLost"])
        assert runtime_of(ns, "lost") == OLD
