"""What the store keeps of each attempt's log."""

import pytest
from support import cluster

from . import fleet
from .person import Person
from .stores import stored

pytestmark = pytest.mark.cluster

SAYS = 'echo "attempt $AGENTRUN_ATTEMPT"\n'
# The first attempt works until it is stopped, and the second asks.
WORKS = (
    SAYS
    + """
[ "$AGENTRUN_ATTEMPT" = 1 ] || agentrun approval go 2>/dev/null
trap 'echo stopping; exit 143' TERM
agentrun step begun -- true
sleep 600 & wait
"""
)
FAILS = SAYS + '[ "$AGENTRUN_ATTEMPT" != 1 ] || { seq 100; exit 3; }; agentrun approval go 2>/dev/null'
LINES = [f"{number:099}\n" for number in range(15000)]
FLOODS = (
    """awk 'BEGIN { for (i = 0; i < 15000; i++) printf "%099d\\n", i }'; agentrun approval go 2>/dev/null"""
)


@pytest.fixture(scope="module")
def ns():
    with cluster.namespace("logs") as namespace:
        namespace.apply(
            fleet.run("fails", FAILS, backoff=fleet.AT_ONCE),
            fleet.run("floods", FLOODS),
            fleet.run("deleted", WORKS),
            fleet.run("cancelled", WORKS),
            fleet.run("purged", WORKS, retention={"onDelete": "Delete"}),
        )
        yield namespace


def at_work(ns, name):
    """The run's pod, once its agent is in the middle of `WORKS`."""
    pod = ns.wait_for_phase(name, "Running")["podName"]
    cluster.until("its step", lambda: "begun" in Person("-n", ns.name)("history", name).stdout)
    return pod


def kept(ns, name, phase="Waiting"):
    """The run's logs, once it is in this phase and has no pod."""
    pods = [attempt["podName"] for attempt in ns.wait_for_phase(name, phase)["attempts"]]
    if phase == "Cancelled":
        ns.kubectl("delete", "pod", *pods, "--ignore-not-found")
    cluster.until("its pods to go", lambda: not any(ns.get("pod", pod) for pod in pods))
    return Person("-n", ns.name)("logs", name)


def test_the_whole_log_outlasts_a_failure_and_a_wait(ns):
    assert kept(ns, "fails").stdout.splitlines() == ["attempt 1", *map(str, range(1, 101)), "attempt 2"]


def test_the_last_mebibyte_of_a_longer_log_is_kept(ns):
    logs = kept(ns, "floods")
    assert logs.stdout == "".join(LINES)[-(1 << 20) :]
    assert "only the end of this log" in logs.stderr


def test_a_deleted_pod_leaves_its_log_up_to_its_last_words(ns):
    ns.kubectl("delete", "pod", at_work(ns, "deleted"), "--wait=false")
    assert kept(ns, "deleted").stdout == "attempt 1\nstopping\nattempt 2\n"


def test_a_cancelled_run_leaves_its_log(ns):
    at_work(ns, "cancelled")
    Person("-n", ns.name)("cancel", "cancelled")
    assert kept(ns, "cancelled", "Cancelled").stdout.startswith("attempt 1\n")


def test_a_journal_that_is_deleted_with_its_run_leaves_no_log_and_no_summary(ns):
    pod, run_id = at_work(ns, "purged"), ns.status("purged")["runId"]
    ns.kubectl("delete", "agentrun", "purged")
    cluster.until("its pod to go", lambda: not ns.get("pod", pod))
    # The slots that stay fence a stalled writer, and hold no data.
    left = stored(ns, run_id)
    assert [it.key for it in left if "/slots/" not in it.key] == []
    assert run_id not in Person("-n", ns.name)("list", "--past").stdout


@pytest.mark.exclusive
def test_a_lost_node_leaves_the_log_as_the_runtime_last_copied_it():
    with cluster.namespace("lost") as ns:
        run = fleet.run("lost", WORKS, runId="lost")
        run["spec"]["leaseDuration"] = "10s"
        ns.apply(run)
        node, person = ns.get("pod", at_work(ns, "lost"))["spec"]["nodeName"], Person("-n", ns.name)
        cluster.until("a copy of the log", lambda: person("logs", "lost", "--past").stdout)
        try:
            cluster.command(cluster.setting("CLUSTER"), "power-off", node)
            assert ns.wait_for_phase("lost", "Waiting")["attempts"][0]["reason"] == "NodeLost"
            assert person("logs", "lost").stdout == "attempt 1\nattempt 2\n"
        finally:
            cluster.command(cluster.setting("CLUSTER"), "repair")
