"""What a parent, and a person, learn of its children."""

import hashlib

import pytest
from local.agents import in_attempt
from plugin.person import Person, rows
from plugin.stores import sealed_store, stored
from support import cluster

from .agents import below, counts, ends
from .trees import IDLE, descendants, held, outputs, parent_run, phases, wait_for_phases, wait_for_reason

pytestmark = pytest.mark.cluster


def test_an_escalated_child_shows_in_its_parents_status_and_in_the_plugin(namespace):
    roles = {
        "good": "agentrun step work --usage tokens=2 -- true",
        "bad": "agentrun fail final 'out of ink'",
        "stuck": "agentrun step work --usage tokens=3 -- true; " + in_attempt(1, "agentrun fail permanent"),
    }
    script = """
        agentrun step own --usage tokens=1 -- true
        spawn good; spawn bad; spawn stuck; report good bad stuck
    """
    namespace.apply(parent_run("shown", script, roles))
    names = wait_for_phases(namespace, "shown", good="Succeeded", bad="Failed", stuck="Escalated")
    wanted = {"spawned": 3, "succeeded": 1, "failed": 1, "unfinished": 1, "escalated": 1}
    status = namespace.wait_for("shown", wanted, lambda it: it["phase"] == "Waiting" and counts(it) == wanted)
    assert (status["reason"], status["children"]["escalatedNames"]) == ("ChildEscalated", [names["stuck"]])
    assert names["stuck"] in status["message"]

    admin = Person("-n", namespace.name)
    tree = admin.json("tree", "shown")
    assert (tree["usage"], tree["total"]) == ({"tokens": 1}, {"tokens": 6})
    assert {key: run["name"] for key, run in below(tree).items()} == names
    table = [(row["KEY"], row["PHASE"]) for row in rows(admin("tree", "shown").stdout)]
    assert table == [("-", "Waiting"), ("good", "Succeeded"), ("bad", "Failed"), ("stuck", "Escalated")]
    described = admin("describe", "shown").stdout
    assert "3 spawned, 1 succeeded, 1 failed, 1 unfinished, 1 escalated" in described
    assert "tree shown" in described
    assert "shown, under the key stuck" in admin("describe", names["stuck"]).stdout

    admin("retry", names["stuck"])
    good, bad, stuck = outputs(namespace, "shown")
    assert [it["phase"] for it in (good, bad, stuck)] == ["Succeeded", "Failed", "Succeeded"]
    assert "out of ink" in bad["message"]


def test_first_leaves_the_others_running_and_a_race_cancels_them(namespace, provider):
    script = """
        spawn slow; spawn second; spawn first; spawn late --limit 1 --group g; spawn never --limit 1 --group g
        agentrun join --first slow second first | grep '"key":"first"'
        report --first --cancel slow second late never
    """
    roles = {"slow|late|never": IDLE, "first|second": held(provider)}
    namespace.apply(parent_run("race", script, roles))
    wait_for_reason(namespace, "race", "AwaitingChildren")
    provider.tell("first")
    namespace.wait_for("race", "its second wait", lambda it: (it["attempt"], it["phase"]) == (2, "Waiting"))
    wait_for_phases(namespace, "race", slow="Running", second="Running", first="Succeeded", late="Running")

    provider.tell("second", "agentrun complete 2")
    assert ends(outputs(namespace, "race")) == {"second": ("Succeeded", 2)}
    assert [phases(namespace, "race")[key] for key in ("slow", "late", "never")] == ["Cancelled"] * 3
    assert counts(namespace.status("race")) == {"spawned": 5, "succeeded": 2, "cancelled": 3}


def test_large_outputs_come_whole_through_an_encrypted_store_and_outlast_the_child(namespace):
    numbers = f"[{','.join(map(str, range(1, 200_001)))}]"
    script = """
        spawn big; agentrun join big >/tmp/end
        digest=$(grep -o '\\[1,2,3,.*,200000\\]' /tmp/end | sha256sum | cut -c-64)
        agentrun approval go; agentrun complete "\\"$digest\\""
    """
    roles = {"big": 'echo "[$(seq -s, 200000)]" | agentrun complete -'}
    spec = {"storeRef": {"name": "sealed"}, "retention": {"onDelete": "Delete"}}
    namespace.apply(
        *sealed_store(namespace.get("checkpointstore", "default")),
        parent_run("sealed", script, roles, runId="sealed", **spec),
    )
    wait_for_reason(namespace, "sealed", "AwaitingApproval")
    child = descendants(namespace, "sealed")["big"]["metadata"]["name"]
    contents = [it.get()["Body"].read() for run in ("sealed", child) for it in stored(namespace, run)]
    assert contents
    assert not [it for it in contents if b"1,2,3,4,5,6" in it or b"child:big" in it]

    namespace.kubectl("delete", "agentrun", child)
    namespace.decide("sealed", "Approve")
    assert outputs(namespace, "sealed") == hashlib.sha256(f"{numbers}\n".encode()).hexdigest()
    assert descendants(namespace, "sealed") == {}


def test_a_child_that_a_quota_refuses_shows_in_the_status_and_starts_once_there_is_room():
    def quota(runs):
        hard = {"count/agentruns.agentrun.dev": runs}
        return {
            "apiVersion": "v1",
            "kind": "ResourceQuota",
            "metadata": {"name": "runs"},
            "spec": {"hard": hard},
        }

    with cluster.namespace("children") as namespace:
        namespace.apply(quota(1))
        cluster.until(
            "the quota to count", lambda: namespace.get("resourcequota", "runs")["status"].get("used")
        )
        namespace.apply(parent_run("cramped", "spawn a; report a", {"a": "agentrun complete 1"}))
        status = wait_for_reason(namespace, "cramped", "ChildRefused")
        assert "exceeded quota" in status["message"]
        namespace.apply(quota(2))
        assert ends(outputs(namespace, "cramped")) == {"a": ("Succeeded", 1)}
        assert "blocked" not in namespace.status("cramped")["children"]
