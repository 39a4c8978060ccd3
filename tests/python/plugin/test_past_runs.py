"""Runs whose objects are gone: --past, usage and prune."""

import json

import pytest
from support import cluster

from . import fleet
from .person import ERROR, USAGE, Person, execute, rows
from .stores import sealed_store, stored

pytestmark = pytest.mark.cluster

PAYS = """
echo paying; cd "${AGENTRUN_WORKSPACE:-/tmp}"; echo kept >note
agentrun step pay --effect once --input 42 --usage tokens=100 --usage costUsd=0.1 -- echo receipt
echo '{"paid": true}' | agentrun checkpoint paid
agentrun complete '{"odd": 9007199254740993}'
"""
WAITS = "agentrun step think --usage tokens=7 -- true; agentrun approval go"


def pays(name, team, **spec):
    return fleet.run(name, PAYS, {"team": team}, runId=f"id-{name}", ttlAfterFinished="1s", **spec)


@pytest.fixture(scope="module")
def ns():
    """Of these runs, only `parent` has not finished. It alone still has its object."""
    with cluster.namespace("past") as namespace:
        default = namespace.get("checkpointstore", "default")
        namespace.apply(
            *sealed_store(default, s3={**default["spec"]["s3"], "prefix": "sealed"}),
            fleet.run("parent", WAITS, runId="id-parent"),
            pays("plain", "search"),
            pays("old", "ads"),
            pays("secret", "search", storeRef={"name": "sealed"}, workspace={"path": "/repo"}),
        )
        child, uid = pays("child", "search"), namespace.get("agentrun", "parent")["metadata"]["uid"]
        owner = {"apiVersion": cluster.API_VERSION, "kind": "AgentRun", "name": "parent", "uid": uid}
        child["metadata"]["ownerReferences"] = [owner]
        namespace.apply(child)
        namespace.wait_for_phase("parent", "Waiting")
        finishing = ["plain", "old", "secret", "child"]
        cluster.until("the TTL", lambda: not any(namespace.get("agentrun", name) for name in finishing))
        yield namespace


@pytest.fixture(scope="module")
def admin(ns):
    return Person("-n", ns.name)


def names(listing):
    return sorted(run["name"] for run in listing["runs"])


def test_a_run_is_listed_and_read_after_its_time_to_live(admin):
    table = rows(admin("list", "--past", "-l", "team!=ads").stdout)
    assert sorted((row["NAME"], row["RUN ID"], row["PHASE"], row["LABELS"]) for row in table) == [
        ("child", "id-child", "Succeeded", "team=search"),
        ("parent", "id-parent", "Unfinished", "-"),
        ("plain", "id-plain", "Succeeded", "team=search"),
        ("secret", "id-secret", "Succeeded", "team=search"),
    ]
    assert "--past reads it" in admin("history", "plain", code=ERROR).stderr
    for name in ["plain", "id-plain", "secret", "id-secret"]:
        assert admin("show", name, "pay", "--past", "--raw", "input").stdout == "42"
        assert admin("logs", name, "--past").stdout == "paying\nreceipt\n"
    assert names(admin.json("list", "--past", "--store", "sealed")) == ["secret"]
    assert "has a run with the name or the run id none" in admin("state", "none", "--past", code=ERROR).stderr


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("describe", "Succeeded"),
        ("describe -o yaml", "9007199254740993"),
        ("history", "effectApplied"),
        ("state", '"paid": true'),
        ("diff 0 1", '+  "paid": true'),
        ("outputs", "9007199254740993"),
        ("files", "note"),
        ("cp note -", "kept"),
        ("events", '"phase":"Succeeded"'),
        ("verify", "is whole"),
    ],
)
def test_every_reading_verb_takes_a_past_run_of_an_encrypted_store(admin, words, shown):
    verb, *more = words.split()
    assert shown in admin(verb, "secret", "--past", *more).stdout


def test_an_encrypted_store_has_no_name_label_or_log_in_the_clear(ns):
    objects = {it.key: it.get()["Body"].read() for it in stored(ns, "id-secret", "sealed/")}
    assert any(key.endswith("/summary") for key in objects)
    assert [key for key, body in objects.items() if b"search" in body or b"paying" in body] == []


def test_a_past_run_is_exported_and_replayed(admin, tmp_path):
    admin("export", "plain", "--past", cwd=tmp_path)
    script = 'agentrun complete "\\"$(agentrun step pay --effect once --input 42 -- false)\\""'
    line = ["agentrun", "local", "--replay", "plain", "--", "sh", "-euc", script]
    assert execute(line, cwd=tmp_path).outputs == "receipt"


def test_usage_adds_up_by_label_with_what_unfinished_runs_have_spent(admin):
    assert [list(row.values()) for row in rows(admin("usage", "--by", "team", "--since", "30d").stdout)] == [
        ["<none>", "1", "-", "7"],
        ["ads", "1", "0.1", "100"],
        ["search", "3", "0.3", "300"],
        ["<total>", "5", "0.4", "407"],
    ]
    assert admin.json("usage", "-l", "team=ads")["total"]["usage"] == {"costUsd": 0.1, "tokens": 100}
    assert admin.json("usage", "--since", "1ms")["total"]["runs"] == 0


def test_prune_keeps_what_is_young_or_unfinished_or_has_an_unfinished_parent(admin, ns):
    before = [it.key for it in stored(ns, "id-plain")]
    assert names(admin.json("prune", "--older-than", "1h")) == []
    dry = admin("prune", "--older-than", "1ms", "-l", "team!=ads", "--dry-run", "-o", "json")
    assert names(json.loads(dry.stdout)) == ["plain", "secret"]
    assert "id-child: kept, as its parent has not finished" in dry.stderr
    assert [it.key for it in stored(ns, "id-plain")] == before
    admin("prune", code=USAGE)
    admin("prune", "--older-than", "1ms", "-l", "", code=USAGE)


def test_a_pruned_run_keeps_its_usage_and_its_run_id_never_starts_again(admin, ns):
    usage, prune = admin.json("usage", "--by", "team"), ["prune", "--older-than", "1ms", "-l", "team=ads"]
    assert names(admin.json(*prune)) == ["old"]
    assert names(admin.json(*prune)) == []
    left = {it.key: it.size for it in stored(ns, "id-old")}
    assert [key.rpartition("/")[2] for key in left if "/slots/" not in key] == ["summary"]
    assert rows(admin("list", "--past", "-l", "team=ads").stdout)[0]["PHASE"] == "Succeeded,Pruned"
    assert admin.json("usage", "--by", "team") == usage
    assert "pruned" in admin("history", "old", "--past", code=ERROR).stderr

    ns.apply(pays("old", "ads", retention={"onDelete": "Delete"}))
    status = ns.wait_for_phase("old", "Escalated")
    assert (status["reason"], status.get("attempts", [])) == ("CheckpointMissing", [])
    assert "pruned" in status["message"]
    assert "another runId" in status["message"]
    assert "delete agentrun old" in admin("describe", "old").stdout
    assert "pruned" in admin("verify", "old", code=ERROR).stderr
    # Not even deleting the object, with its journal, frees the id.
    ns.kubectl("delete", "agentrun", "old")
    assert {it.key: it.size for it in stored(ns, "id-old")} == left


def test_a_child_is_pruned_once_its_parent_has_finished_and_so_is_an_encrypted_journal(admin):
    admin("cancel", "parent")
    pruned = admin.json("prune", "--older-than", "1ms")
    assert names(pruned) == ["child", "parent", "plain", "secret"]
    assert admin.json("usage")["total"] == {"runs": 5, "usage": {"costUsd": 0.4, "tokens": 407}}


def test_a_run_id_that_was_also_another_runs_name_is_read_with_a_warning(admin, ns):
    ns.apply(fleet.run("nightly", "agentrun complete 1", runId="monday"))
    ns.apply(fleet.run("other", "agentrun complete 2", runId="nightly"))
    for name in ["nightly", "other"]:
        ns.wait_for_phase(name, "Succeeded")
    cluster.until("the summaries", lambda: {"nightly", "other"} <= set(names(admin.json("list", "--past"))))
    read = admin("outputs", "nightly", "--past")
    assert read.stdout.strip() == "2"
    assert 'those with the ids "monday" had that name' in read.stderr
