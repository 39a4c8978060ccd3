"""A child gets nothing that its parent was not given."""

import json

import pytest
from gateway.test_on_the_cluster import provider as model_provider
from gateway.test_on_the_cluster import secret
from operating.looking import edit, statuses
from support import cluster
from support.runs import shell_run

from .agents import counts, ends
from .trees import descendants, outputs, parent_run, wait_for_reason

pytestmark = pytest.mark.cluster


def pod_template(name, script, **container):
    template = shell_run(name, script)["spec"]["template"]
    template["spec"]["containers"][0] |= container
    return {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": name}, "template": template}


def test_a_spawn_chooses_only_a_listed_template_and_the_rest_is_the_parents(namespace):
    key = {"env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "key", "key": "apiKey"}}}]}
    wishes = [
        {"template": "unlisted"},
        {"template": {"spec": {"containers": [key]}}},
        {"templateRef": {"name": "unlisted"}},
        {"spec": {"templateRef": {"name": "unlisted"}}},
        key,
        {"gateway": {"providers": [{"name": "other"}]}},
        {"storeRef": {"name": "other"}},
        {"children": {"max": 1000}},
        {"budget": {"deadline": "9d"}},
        {"budget": {"usage": {"tokens": -100}}},
    ]
    post = "wget -qO- --header 'Content-Type: application/json' \"$AGENTRUN_URL/v1/children\" --post-data"
    tries = "".join(f"{post} '{json.dumps({'key': 'a', **it})}' 2>&1 || true\n" for it in wishes)
    spec = {
        "children": {"templates": [{"name": "listed"}], "max": 3},
        "budget": {"usage": {"tokens": 100}, "activeTime": "4h", "deadline": "1h"},
        "gateway": {
            "providers": [{"name": "main"}],
            "resume": True,
            "tools": [{"match": "pay", "kind": "once"}],
        },
    }
    script = f"{tries} spawn own; spawn other --template listed --budget tokens=7; report own other"
    namespace.apply(
        secret(),
        *(model_provider("http://127.0.0.1:9/v1", name) for name in ("main", "other")),
        pod_template("listed", "agentrun complete '\"listed\"'"),
        pod_template("unlisted", "true", **key),
        parent_run("given", script, {"own": "agentrun info | agentrun complete -"}, **spec),
    )
    own, other = outputs(namespace, "given")
    assert other["outputs"] == "listed"
    parent = namespace.get("agentrun", "given")
    assert own["outputs"]["parent"] == {"runId": parent["metadata"]["uid"], "key": "own", "depth": 1}
    assert namespace.logs("given").count("400 Bad Request") == len(wishes)
    assert counts(parent["status"]) == {"spawned": 2, "succeeded": 2}

    specs = {key: run["spec"] for key, run in descendants(namespace, "given").items()}
    assert specs["own"]["template"] == parent["spec"]["template"]
    assert (specs["other"].get("template"), specs["other"]["templateRef"]) == (None, {"name": "listed"})
    assert [specs[key]["budget"]["usage"] for key in ("own", "other")] == [{"tokens": 25}, {"tokens": 7}]
    for child in specs.values():
        assert (child["gateway"], child["storeRef"]) == (
            parent["spec"]["gateway"],
            parent["spec"]["storeRef"],
        )
        assert child["children"]["maxDepth"] == 0
        assert all(0 < float(child["budget"][it].rstrip("s")) <= 3600 for it in ("activeTime", "deadline"))


def at_rest(namespace, root):
    """The statuses of a tree's runs, once none can go on without a person."""

    def look():
        now = statuses(namespace)
        tree = [
            now[root],
            *(now.get(it["metadata"]["name"], {}) for it in descendants(namespace, root).values()),
        ]
        spawned = sum(status.get("children", {}).get("spawned", 0) for status in tree)
        stuck = all(it.get("reason") in ("ResourceBudgetExhausted", "ChildEscalated") for it in tree)
        return stuck and spawned == len(tree) - 1 and tree

    return cluster.until(f"the tree of {root} to stop", look)


def test_a_fork_bomb_stops_at_max_and_at_max_depth(namespace):
    wide = "spawn bomb/$n-a; spawn bomb/$n-b; report bomb/$n-a bomb/$n-b"
    deep = "spawn bomb/$n-a; report bomb/$n-a"
    namespace.apply(
        parent_run("wide", wide, {"bomb": wide}, children={"max": 5, "maxDepth": 8}),
        parent_run("deep", deep, {"bomb": deep}, children={"maxDepth": 2}),
    )
    tree = at_rest(namespace, "wide")
    # Spawns that race for the last places may all be refused.
    assert 2 <= len(tree) - 1 <= 5
    assert all("children.max (5)" in it["message"] for it in tree if it["phase"] == "Escalated")

    root, *others = at_rest(namespace, "deep")
    assert set(descendants(namespace, "deep")) == {"bomb/null-a", "bomb/null-a-a"}
    assert ["maxDepth" in it["message"] for it in others if it["phase"] == "Escalated"] == [True]
    assert root["children"]["escalatedNames"] == [
        descendants(namespace, "deep")["bomb/null-a-a"]["metadata"]["name"]
    ]


def test_childrens_overshoots_do_not_add_up(namespace, provider):
    """Each child's one call costs 7 for a share of 2, and they run one at a time: 28 in all, of 10."""
    provider.tell_all()
    keys = [f"dear/{n}" for n in range(4)]
    script = (
        "".join(f"spawn {key} --budget tokens=2 --limit 1; " for key in keys) + f"report {' '.join(keys)}"
    )
    roles = {"dear": f"agentrun step work --usage tokens=7 -- wget -qO- {provider.url}/$me"}
    namespace.apply(parent_run("over", script, roles, budget={"usage": {"tokens": 10}}))
    status = wait_for_reason(namespace, "over", "ResourceBudgetExhausted")
    assert (provider.calls, status["children"]["usage"]) == (keys[:1], {"tokens": 7})

    edit(namespace, "over", budget={"usage": {"tokens": 30}})
    cluster.until("the run to go on", lambda: namespace.status("over")["phase"] != "Escalated")
    assert ends(outputs(namespace, "over")) == dict.fromkeys(keys, ("Succeeded", None))
    assert provider.calls == keys
