"""A large fan-out, through kills of the operator and the loss of a node."""

import json
import os
import threading
from collections import defaultdict

import pytest
from operating.looking import SYSTEM, PodCount, leader, replicas
from operating.servers import serving
from support import cluster

from .agents import counts
from .trees import active_pods, descendants, name_of, parent_run, wait_for_no_pod, wait_for_reason

pytestmark = [pytest.mark.cluster, pytest.mark.exclusive, pytest.mark.timeout(1200)]

# A dozen are enough to try a change of this test.
CHILDREN = int(os.environ.get("AGENTRUN_TEST_CHILDREN", "200"))
LIMIT = min(10, CHILDREN // 4)
VICTIM = CHILDREN // 4
OFF_THE_OPERATORS_NODE = {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["n1"]}]}


class Ledger:
    """Sells each child the square of its number, and notes what the parent hands in. The victim must wait."""

    def __init__(self):
        self.keys = defaultdict(set)
        self.handed_in = []
        self.victim_may_go = threading.Event()

    def answer(self, request):
        verb, number, value = request.path[1:].split("/")
        if verb == "use":
            self.handed_in.append((int(number), int(value)))
            return 200, ""
        self.keys[int(number)].add(value)
        if int(number) == VICTIM:
            self.victim_may_go.wait()
        return 200, str(int(number) ** 2)


class ChildCount(PodCount):
    """Follows the children's AgentRuns in place of pods. One counts from its creation to its end."""

    def __init__(self, namespace):
        self.uids, self.most_unfinished = defaultdict(set), 0
        path = f"/apis/{cluster.API_VERSION}/namespaces/{namespace.name}/agentruns"
        path += "?labelSelector=agentrun.dev/parent"
        self._path = f"{path}&watch=true&resourceVersion={cluster.read(path)['metadata']['resourceVersion']}"

    def _follow(self):
        unfinished = {}
        for run in (json.loads(line)["object"] for line in self._watch.stdout if line.endswith(b"\n")):
            unfinished[name_of(run)] = run.get("status", {}).get("phase") != "Succeeded"
            self.most_unfinished = max(self.most_unfinished, sum(unfinished.values()))
            self.uids[run["spec"]["input"]].add(run["metadata"]["uid"])


def fan_out(url):
    script = f"""
        keys=$(seq {CHILDREN} | sed 's,^,part/,')
        for key in $keys; do spawn $key --limit {LIMIT}; done
        agentrun join $keys >/tmp/ends
        for pair in $(sed 's,.*"key":"part/\\([0-9]*\\)".*"outputs":\\([0-9]*\\).*,\\1/\\2,' /tmp/ends); do
          agentrun step use/$pair --effect once -- wget -qO- {url}/use/$pair
        done
    """
    buy = f"wget -qO- {url}/buy/$0/$AGENTRUN_IDEMPOTENCY_KEY"
    part = f"square=$(agentrun step buy --effect idempotent -- sh -c '{buy}' $n); agentrun complete $square"
    run = parent_run("parent", script, {"part": part}, children={"max": CHILDREN})
    required = {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [OFF_THE_OPERATORS_NODE]}
    }
    run["spec"]["template"]["spec"]["affinity"] = {"nodeAffinity": required}
    return run


def kill_the_leader():
    cluster.until("a replica to take over", lambda: len(replicas()) == 2 and leader() in replicas())
    old = leader()
    SYSTEM.kubectl("delete", "pod", old, "--force", "--grace-period", "0")
    cluster.until("another leader", lambda: leader() not in (old, None, ""))


def lose_the_node_of(namespace, run):
    pod = namespace.get("pod", namespace.wait_for_phase(run, "Running")["podName"])
    cluster.command(cluster.setting("CLUSTER"), "power-off", pod["spec"]["nodeName"])
    namespace.wait_for(run, "its loss", lambda status: status["attempts"][0].get("reason") == "NodeLost")
    cluster.command(cluster.setting("CLUSTER"), "repair")


@pytest.fixture
def ledger():
    ledger = Ledger()
    with serving(ledger.answer) as ledger.url:
        yield ledger
        ledger.victim_may_go.set()
    cluster.command(cluster.setting("CLUSTER"), "repair")
    SYSTEM.kubectl("rollout", "status", "deployment/agentrun-operator")


def test_each_child_is_made_once_and_each_result_used_once_while_the_parent_has_no_pod(ledger):
    numbers = range(1, CHILDREN + 1)
    with (
        cluster.namespace("fan-out") as namespace,
        PodCount(namespace) as pods,
        ChildCount(namespace) as made,
    ):

        def wait_for_buyers(count):
            while (now := len(ledger.keys)) < count:
                namespace.wait_for("parent", f"more than {now} buyers", lambda _: len(ledger.keys) > now)

        namespace.apply(fan_out(ledger.url))
        cluster.until("the first child", lambda: made.uids)
        kill_the_leader()
        wait_for_reason(namespace, "parent", "AwaitingChildren")
        wait_for_no_pod(namespace, "parent")

        wait_for_buyers(VICTIM)
        cluster.until("the victim to buy", lambda: VICTIM in ledger.keys)
        lose_the_node_of(namespace, name_of(descendants(namespace, "parent")[f"part/{VICTIM}"]))
        wait_for_buyers(CHILDREN // 2)
        kill_the_leader()
        wait_for_buyers(CHILDREN * 3 // 4)
        kill_the_leader()
        wait_for_buyers(CHILDREN)
        assert (namespace.status("parent")["attempt"], active_pods(namespace, "parent")) == (1, [])

        ledger.victim_may_go.set()
        status = namespace.wait_for_phase("parent", "Succeeded")
        assert pods.most_at_once("parent", 2) == 1
        assert sum(name.startswith("parent-") for name in pods.seen) == status["attempt"] == 2

    assert counts(status) == {"spawned": CHILDREN, "succeeded": CHILDREN}
    assert {key: len(uids) for key, uids in made.uids.items()} == {f"part/{n}": 1 for n in numbers}
    assert made.most_unfinished == LIMIT
    assert {n: len(keys) for n, keys in ledger.keys.items()} == dict.fromkeys(numbers, 1)
    assert ledger.handed_in == [(n, n**2) for n in numbers]
