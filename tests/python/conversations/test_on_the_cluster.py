"""Conversations on the cluster: many messages, lingering pods, and many answers for one pod."""

import json
import secrets
import threading

import pytest
from plugin import fleet
from plugin.person import Person
from stores.serving import Reply, serving
from support import cluster
from support.local import wait_until
from support.runs import shell_run, side_by_side

from .agents import chat, endings

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def ns():
    with cluster.namespace("conversations") as namespace:
        yield namespace


@pytest.fixture(scope="module")
def admin(ns):
    return Person("-n", ns.name)


def decide_at_once(ns, run, decisions):
    """Creates a decision with each of these specs, and returns once all are applied."""
    path, by = f"/apis/{cluster.API_VERSION}/namespaces/{ns.name}/agentrundecisions", cluster.administrator()
    batch = secrets.token_hex(3)

    def create(fields):
        decision = {
            "apiVersion": cluster.API_VERSION,
            "kind": "AgentRunDecision",
            "metadata": {"generateName": f"{run}-", "labels": {"batch": batch}},
            "spec": {"runRef": {"name": run}, "by": by, **fields},
        }
        cluster.connection().post(path, json=decision).raise_for_status()

    def count_applied():
        found = cluster.read(f"{path}?labelSelector=batch%3D{batch}")["items"]
        assert [it for it in found if it.get("status", {}).get("phase") == "Refused"] == []
        return sum(it.get("status", {}).get("phase") == "Applied" for it in found)

    side_by_side(create, decisions)
    for count in [*range(20, len(decisions), 20), len(decisions)]:
        wait_until(
            lambda count=count: count_applied() >= count, f"{count} verdicts", cluster.DEADLINE, pause=1
        )


def awaits_message(ns, run, taken):
    def holds(status):
        return status.get("reason") == "AwaitingMessage" and status["messages"][0]["taken"] == taken

    return ns.wait_for(run, f"the wait after message {taken}", holds)


def running_pods(ns, run):
    pods = cluster.read(f"/api/v1/namespaces/{ns.name}/pods?labelSelector=agentrun.dev/run%3D{run}")["items"]
    return [it["metadata"]["name"] for it in pods if it["status"]["phase"] in ("Pending", "Running")]


class Desk:
    """Notes what an agent reports, and has its pod deleted at each of `kills`, in place of an answer."""

    def __init__(self, ns, kills):
        self.ns, self.kills, self.handled = ns, dict(kills), []
        self.closed = threading.Event()

    def answer(self, request):
        pod, point, number, *work = request.path[1:].split("/")
        if point == "during":
            self.handled.append((int(number), *work))
        if flags := self.kills.pop((point, int(number)), None):
            self.ns.kubectl("delete", "pod", pod, "--wait=false", *flags)
            self.closed.wait()
        return Reply(200)


def test_100_messages_sent_at_once_are_handled_once_and_in_order_through_kills(ns, admin):
    soon, forced = ["--grace-period=1"], ["--grace-period=0", "--force"]
    desk = Desk(ns, {("before", 2): ["--grace-period=30"], ("during", 30): soon, ("after", 60): forced})
    texts = [f"m{number}" for number in range(100)]
    message = {"action": "Signal", "request": "message", "key": "chat"}
    with serving(desk.answer, cluster.setting("HOST")) as url:
        handle = f"""
        wget -qO- {url}/$HOSTNAME/before/$number & wait $!
        agentrun step "handle/$number" --effect idempotent --input "\\"$text\\"" -- \\
          sh -c "wget -qO- {url}/$HOSTNAME/during/$number/$text/\\$AGENTRUN_IDEMPOTENCY_KEY"
        wget -qO- {url}/$HOSTNAME/after/$number"""
        try:
            ns.apply(shell_run("busy", chat(handle), linger="10m", backoff=fleet.AT_ONCE))
            awaits_message(ns, "busy", 0)
            decide_at_once(ns, "busy", [{**message, "value": text} for text in texts])
            admin("send", "busy", "bye")
            for left in reversed(range(3)):
                ns.wait_for("busy", "the next kill", lambda _, left=left: len(desk.kills) <= left)
            status = ns.wait_for_phase("busy", "Succeeded")
        finally:
            desk.closed.set()

    assert (status["outputs"], endings(status).count("PodDeleted")) == (101, 3)
    assert status["messages"] == [{"key": "chat", "accepted": 101, "taken": 101}]
    said = [json.loads(it["json"]) for it in admin.json("messages", "busy")["messages"]]
    accepted = said[1:-1:2]
    assert sorted(accepted) == sorted(texts)
    assert said[::2] == ["hello", *(f"you said {text}" for text in accepted)]
    # Only the effect that was cut short is sent again, and with the same idempotency key.
    assert desk.handled.pop(30) == desk.handled[29]
    assert [(number, text) for number, text, _ in desk.handled] == list(enumerate(accepted, 1))


def test_one_lingering_pod_answers_each_message_and_its_eviction_costs_nothing(ns, admin):
    ns.apply(fleet.run("talks", chat(), linger="10m"))
    first = awaits_message(ns, "talks", 0)
    assert (first["phase"], first["pending"][0]["subject"]) == ("Waiting", "hello")
    for text in ("one", "one", "two"):
        assert admin("send", "talks", text, "--id", text, "--wait").stdout == f"you said {text}\n"
    later = awaits_message(ns, "talks", 2)
    assert (later["attempt"], later["decisionToken"]) == (1, first["decisionToken"])
    assert running_pods(ns, "talks") == [first["podName"]]

    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": first["podName"]}}
    path = f"/api/v1/namespaces/{ns.name}/pods/{first['podName']}/eviction"
    cluster.connection().post(path, json=eviction).raise_for_status()
    status = ns.wait_for("talks", "the attempt's end", endings)
    assert (endings(status), status["spent"]["failures"], status["spent"]["disruptions"]) == (
        ["Stopped"],
        0,
        0,
    )

    assert admin("send", "talks", "three", "--wait").stdout == "you said three\n"
    assert awaits_message(ns, "talks", 3)["attempt"] == 2
    assert "you said three" in admin("messages", "talks", "--tail", 1).stdout
    admin("cancel", "talks")
    cluster.until("the pod to go", lambda: not running_pods(ns, "talks"))


def test_a_pod_goes_after_its_linger_and_a_message_may_come_before_the_first_pod(ns, admin):
    ns.apply(fleet.run("brief", chat(), linger="2s"))
    assert admin("send", "brief", "early", "--key", "chat", "--wait").stdout == "you said early\n"
    ns.wait_for("brief", "the attempt's end", endings)
    cluster.until("the pod to go", lambda: not running_pods(ns, "brief"))
    status = awaits_message(ns, "brief", 1)
    assert (endings(status), status["attempt"]) == (["Stopped"], 1)
    assert "ended" in admin("send", "brief", "bye", "--wait").stderr
    assert endings(ns.wait_for_phase("brief", "Succeeded")) == ["Stopped", "Completed"]


def test_50_answers_start_one_pod_for_a_run_that_waits_for_all(ns):
    script = """
    open=0
    for number in $(seq 50); do agentrun approval "item/$number" || open=$((open + 1)); done
    [ "$open" != 0 ] || agentrun complete
    """
    ns.apply(fleet.run("many", script, waitFor="All"))
    pending = ns.wait_for_phase("many", "Waiting")["pending"]
    first, *others, last = [{"action": "Approve", "request": it["id"]} for it in pending]
    assert len(others) == 48
    for answers, left in [([first], 49), (others, 1)]:
        decide_at_once(ns, "many", answers)
        status = ns.status("many")
        assert (status["phase"], status["attempt"], len(status["pending"])) == ("Waiting", 1, left)
    decide_at_once(ns, "many", [last])
    assert endings(ns.wait_for_phase("many", "Succeeded")) == ["Stopped", "Completed"]
