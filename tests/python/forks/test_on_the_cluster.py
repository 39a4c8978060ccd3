"""Forks on the cluster, whose payments a service outside it notes."""

import json

import pytest
import yaml
from plugin import fleet
from plugin.person import ERROR, Person, at_a_terminal
from plugin.stores import sealed_store, stored
from stores.serving import Reply, serving
from support import cluster

from .agents import BULKY, ORDER, paying, payments

pytestmark = pytest.mark.cluster

# The source stays at work between its two payments, until the test lets it go on.
AT_WORK = """
deposit=$(pay deposit); reach 1 deposited
if [ "$(agentrun input)" = null ]; then until [ -e /tmp/released ]; do sleep 0.2; done; fi
balance=$(pay balance)
agentrun complete "[\\"$deposit\\", \\"$balance\\"]"
"""
BRIEF = 'reach 1 begun; paid=$(pay balance); agentrun complete "\\"$paid\\""'


class Bank:
    def __init__(self):
        self.url = None
        self._lines = []

    def answer(self, request):
        self._lines.append(request.path[1:])
        return Reply(200)

    def run(self, name, script, **spec):
        return fleet.run(name, paying(script, f"wget -qO- {self.url}/{{}}"), runId=name, **spec)

    def paid_by(self, *runs):
        return [it for it in payments(self._lines) if it.run in runs]

    def count(self):
        return len(self._lines)


@pytest.fixture(scope="module")
def bank():
    bank = Bank()
    with serving(bank.answer, cluster.setting("HOST")) as bank.url:
        yield bank


@pytest.fixture(scope="module")
def ns(bank):
    with cluster.namespace("forks") as namespace:
        sealed = {"storeRef": {"name": "sealed"}, "retention": {"onDelete": "Delete"}}
        default = namespace.get("checkpointstore", "default")
        namespace.apply(
            *sealed_store(default, s3={**default["spec"]["s3"], "prefix": "sealed"}),
            bank.run("order", ORDER, children={}),
            bank.run("bulky", BULKY, workspace={"path": "/repo"}, **sealed),
            bank.run("busy", AT_WORK),
            bank.run("expired", BRIEF, ttlAfterFinished="1s"),
        )
        for name in ("order", "bulky"):
            namespace.wait_for_phase(name, "Succeeded")
        cluster.until("the first payment", lambda: bank.paid_by("busy"))
        cluster.until("the TTL", lambda: not namespace.get("agentrun", "expired"))
        yield namespace


@pytest.fixture(scope="module")
def admin(ns):
    return Person("-n", ns.name)


def outputs(ns, run):
    return ns.wait_for_phase(run, "Succeeded")["outputs"]


def wait_for_reason(ns, run, reason):
    return ns.wait_for(run, reason, lambda status: status.get("reason") == reason)


def contents(ns, *run_ids, prefix=""):
    return {it.key: it.get()["Body"].read() for run_id in run_ids for it in stored(ns, run_id, prefix)}


def delete_sealed(ns, run):
    """Deletes a run, and checks that its large objects have gone with it."""
    objects = b"".join(contents(ns, run, prefix="sealed/").values())
    assert (len(objects) > 2_000_000, b"scanned" in objects) == (True, False)
    ns.kubectl("delete", "agentrun", run)
    assert sum(it.size for it in stored(ns, run, "sealed/")) < 10_000


def test_the_plugin_shows_what_a_fork_crosses_and_then_no_payment_is_repeated(ns, admin, bank):
    source = outputs(ns, "order")
    family = ("order", source["child"]["outputs"])
    count, objects, object_ = bank.count(), contents(ns, *family), ns.get("agentrun", "order")
    image = "docker.io/library/busybox:1.37"
    words = ("fork", "order", 1, "--name", "variant", "--input", "7", "--image", image, "-e", "MODEL=new")

    assert "--yes" in admin(*words, code=ERROR).stderr
    assert yaml.safe_load(admin(*words, "--dry-run=client").stdout)["spec"]["forkFrom"] == {
        "runId": "order",
        "checkpoint": 1,
    }
    assert "dry run" in admin(*words, "--dry-run=server").stdout
    with at_a_terminal(admin.line(*words)) as terminal:
        for text in ("stay happened", "pay/balance", "child:ship", "Fork at checkpoint 1?"):
            terminal.expect(text)
        assert ns.get("agentrun", "variant") is None
        terminal.type("y\n")
        assert terminal.wait() == 0, terminal.screen

    status = ns.wait_for_phase("variant", "Succeeded")
    assert status["outputs"] == {**source, "quote": status["runId"], "input": 7, "model": "new"}
    assert status["spent"]["usage"] == {"tokens": 5}
    assert ns.get("pod", status["podName"])["spec"]["containers"][0]["image"] == image
    assert [it.what for it in bank.paid_by(*family)] == ["deposit", "balance", "shipping"]
    assert (bank.count(), ns.get("agentrun", "order")) == (count, object_)
    assert contents(ns, *family) == objects


def test_what_repeat_names_is_paid_again_under_a_new_key(ns, bank):
    fork_from = {"runId": "order", "checkpoint": 0, "repeat": ["pay/balance", "child:*"]}
    ns.apply(bank.run("again", ORDER, children={}, forkFrom=fork_from))
    source, again = outputs(ns, "order"), outputs(ns, "again")
    assert (again["deposit"], again["balance"]) == ("order", "again")
    first = bank.paid_by("order", source["child"]["outputs"])
    second = bank.paid_by("again", again["child"]["outputs"])
    assert [it.what for it in second] == ["balance", "shipping"]
    assert len({it.key for it in first + second}) == 5


def test_an_encrypted_fork_has_its_files_and_large_values_after_its_source_is_deleted(ns, admin, bank):
    source, count = outputs(ns, "bulky"), bank.count()
    admin("fork", "bulky", 1, "--name", "heir", "--set", "runId=heir", "--input", '"asks"', "--yes")
    ns.wait_for_phase("heir", "Waiting")
    delete_sealed(ns, "bulky")

    admin("approve", "heir", "go")
    assert outputs(ns, "heir") == {**source, "notes": "early heir"}
    assert (len({source[it] for it in ("scan", "file", "value")}), bank.count()) == (3, count)
    assert "+heir" in admin("files", "heir", "--diff", 1).stdout
    admin("verify", "heir")
    delete_sealed(ns, "heir")


def test_a_fork_waits_for_a_running_source_unless_it_may_go_ahead(ns, admin, bank):
    assert "running" in admin("fork", "busy", 1, "--yes", code=ERROR).stderr
    ns.apply(bank.run("patient", AT_WORK, input=1, forkFrom={"runId": "busy", "checkpoint": 1}))
    hasty = ("fork", "busy", 1, "--name", "hasty", "--set", "runId=hasty", "--input", 1)
    assert "made by both" in admin(*hasty, "--allow-running").stderr
    assert outputs(ns, "hasty") == ["busy", "hasty"]
    assert "podName" not in wait_for_reason(ns, "patient", "SourceRunning")

    ns.kubectl("exec", ns.status("busy")["podName"], "-c", "agent", "--", "touch", "/tmp/released")
    assert outputs(ns, "busy") == outputs(ns, "patient") == ["busy", "busy"]
    assert (ns.status("busy")["attempt"], bank.paid_by("patient")) == (1, [])


def test_a_run_whose_object_has_expired_is_forked_from_the_store(ns, admin, bank):
    template = bank.run("brief", BRIEF)["spec"]["template"]
    ns.apply({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "brief"}, "template": template})
    words = ("fork", "expired", 1, "--name", "revived", "--yes")
    assert "--past" in admin(*words, code=ERROR).stderr
    assert "templateRef" in admin(*words, "--past", code=ERROR).stderr
    admin(*words, "--past", "--set", "templateRef.name=brief")
    assert outputs(ns, "revived") == "expired"


def test_a_fork_that_cannot_be_made_escalates_and_never_starts_from_nothing(ns, admin, bank):
    order = {"runId": "order", "checkpoint": 1}
    cases = {
        "no-checkpoint": ({"forkFrom": {**order, "checkpoint": 9}}, "checkpoint 9"),
        "no-source": ({"forkFrom": {**order, "runId": "absent"}}, "no run with the id absent"),
        "no-effect": ({"forkFrom": {**order, "repeat": ["pay/deposit"]}}, "pay/balance"),
        "taken-id": ({"forkFrom": order, "runId": "expired"}, "another run"),
    }
    count, taken = bank.count(), contents(ns, "expired")
    for name, (fields, _) in cases.items():
        run = bank.run(name, ORDER, retention={"onDelete": "Delete"})
        ns.apply({**run, "spec": run["spec"] | fields})
    for name, (_, cause) in cases.items():
        status = wait_for_reason(ns, name, "ForkRefused")
        assert (status["phase"], cause in status["message"]) == ("Escalated", True), status
    assert "checkpoint 9" in admin("fork", "order", 9, "--yes", code=ERROR).stderr
    admin("cancel", "no-source")
    assert ns.status("no-source")["phase"] == "Cancelled"
    ns.kubectl("delete", "agentruns", *cases)
    assert (bank.count(), contents(ns, "expired")) == (count, taken)


def test_forking_needs_the_right_to_inspect(ns, bank):
    rights = ("--verb", "get,create,patch", "--resource", "agentruns,cronagentruns")
    ns.kubectl("create", "role", "author", *rights)
    ns.kubectl("create", "rolebinding", "eve", "--role", "author", "--user", "eve")
    ns.kubectl("create", "rolebinding", "ada", "--clusterrole", "agentrun-submitter", "--user", "ada")
    for user in ("eve", "ada"):
        cluster.until(
            "the role", lambda user=user: "cronag" in ns.kubectl("auth", "can-i", "--list", "--as", user)
        )
    fork_from = {"runId": "order", "checkpoint": 1}
    plain, fork = bank.run("plain", ORDER, suspend=True), bank.run("copy", ORDER, forkFrom=fork_from)

    def create(user, manifest, *flags):
        ns.kubectl("create", "--as", user, "--filename", "-", *flags, stdin=json.dumps(manifest))

    create("eve", plain)
    create("ada", fork, "--dry-run=server")
    with pytest.raises(AssertionError, match=r'needs the verb "inspect".* eve'):
        create("eve", fork)
    patch = json.dumps({"spec": {"forkFrom": fork_from}})
    with pytest.raises(AssertionError, match=r"forkFrom: .*immutable"):
        ns.kubectl("patch", "--as", "eve", "agentrun", "plain", "--type", "merge", "--patch", patch)
    tick = {"spec": {"template": fork["spec"]["template"], "forkFrom": fork_from}}
    with pytest.raises(AssertionError, match="may have no forkFrom"):
        create("eve", {**fork, "kind": "CronAgentRun", "spec": {"schedule": "@daily", "runTemplate": tick}})
