"""The verbs that steer a run."""

import shlex
from datetime import datetime

import pytest
import yaml
from support import cluster
from support.runs import side_by_side

from . import fleet
from .person import ERROR, REFUSED, USAGE, Person, at_a_terminal, execute, rows, suggestions

pytestmark = pytest.mark.cluster


def outputs(admin, ns, name):
    """A decision that has returned shows in the status, so `watch` does not see the escalation before it."""
    admin("watch", name)
    return ns.status(name).get("outputs")


def test_answers_reach_the_agent_with_their_authors_name(admin, ns):
    # Suspended, it needs no pod between the answers.
    assert admin("suspend", "asks").stdout == "asks: suspended, and is Suspended\n"
    assert 'name one of "pay", "wipe"' in admin("approve", "asks", code=ERROR).stderr
    approved = admin("approve", "asks", "pay", "--value", '{"limit": 50}', "--comment", "fine", "-o", "yaml")
    assert "Pay 42 EUR" in approved.stderr
    decision = yaml.safe_load(approved.stdout)
    assert (decision["spec"]["value"], decision["status"]["phase"]) == ({"limit": 50}, "Applied")
    assert 'no pending approval "pay"' in admin("reject", "asks", "pay", code=ERROR).stderr
    assert admin("reject", "asks").stdout == "asks: Reject applied\n"
    assert "is kept" not in admin("signal", "asks", "--value", "-7").stderr
    assert "The signal is kept" in admin("signal", "asks", "early", "--value", "true").stderr
    for key, reason in [("early", "AlreadySignalled"), ("late ", "a space at either end")]:
        refused = admin("signal", "asks", key, code=REFUSED).stderr
        assert reason in refused
        assert "The signal is kept" not in refused
    admin("resume", "asks")

    got, me = outputs(admin, ns, "asks"), cluster.administrator()
    assert [got["pay"][it] for it in ("approved", "by", "comment")] == [True, me, "fine"]
    assert got["wipe"]["approved"] is False
    assert [got[it]["value"] for it in ("pay", "build", "early")] == [{"limit": 50}, -7, True]
    decided = [it for it in admin.json("history", "asks")["entries"] if it["kind"] == "decision"]
    assert [(it["reason"], it["key"], it["by"]) for it in decided] == [
        ("Approve", "pay", me),
        ("Reject", "wipe", me),
        ("Signal", "build", me),
        ("Signal", "early", me),
    ]


def test_an_effect_in_doubt_is_resolved_by_the_suggested_command_and_not_by_retry(admin, ns):
    left = admin("retry", "-l", "team=mail")
    assert "mail: left out, as a Retry does not cure EffectOutcomeUnknown" in left.stderr
    assert "does not cure EffectOutcomeUnknown" in admin("retry", "mail").stderr
    admin("resolve", "mail", code=USAGE)
    [resolve] = [it for it in suggestions(admin("describe", "mail").stdout) if it.endswith(" --applied")]
    execute([*shlex.split(resolve), "--value", '"sent"'])
    assert outputs(admin, ns, "mail") == {"result": "sent"}


def test_rewind_first_lists_the_effects_that_it_crosses(admin, ns):
    def crossed(checkpoint):
        listing = admin("rewind", "undo", checkpoint, "--dry-run").stdout.partition("\n")[2]
        return [row["KEY"] for row in rows(listing)] if listing else []

    admin("suspend", "undo")
    # This lets the payment happen again, and does not undo the first.
    admin("resolve", "undo", "--not-applied")
    assert [crossed(checkpoint) for checkpoint in "012"] == [["book", "pay"], ["pay"], []]
    token = ns.status("undo")["decisionToken"]
    assert "never written" in admin("rewind", "undo", "7", "--yes", code=ERROR).stderr
    assert "--yes" in admin("rewind", "undo", "1", code=ERROR).stderr
    for answer, code in [("n", ERROR), ("y", 0)]:
        assert ns.status("undo")["decisionToken"] == token
        with at_a_terminal(admin.line("rewind", "undo", "--to", "1")) as terminal:
            terminal.expect("pay")
            terminal.expect("[y/N]")
            terminal.type(f"{answer}\n")
            assert terminal.wait() == code
    admin("resume", "undo")
    assert outputs(admin, ns, "undo") == {"paid": False}
    assert [it["key"] for it in admin.json("history", "undo")["entries"] if it.get("rewound")] == ["paid"]
    assert admin.json("state", "undo", "--at", "2") == {"paid": True}


def test_a_rewind_is_refused_if_the_run_pays_again_while_the_question_is_open():
    script = """echo {} | agentrun checkpoint begun
    for i in $(seq 600); do agentrun step pay/$i --effect idempotent -- true; sleep 1; done"""
    with cluster.namespace("rewinding") as ns:
        person = Person("-n", ns.name)
        ns.apply(fleet.run("pays", script))
        ns.wait_for_phase("pays", "Running")

        def history():
            return person.json("history", "pays")["entries"]

        def paid():
            return sum(it["kind"] == "effectApplied" for it in history())

        cluster.until("a payment", paid)
        with at_a_terminal(person.line("rewind", "pays", "1")) as terminal:
            terminal.expect("[y/N]")
            listed = terminal.screen.count("pay/")
            cluster.until("another payment", lambda: paid() > listed)
            terminal.type("y\n")
            terminal.expect("EffectsChanged")
            assert terminal.wait() == REFUSED
        assert "decision" not in [it["kind"] for it in history()]
        assert ns.status("pays")["attempt"] == 1
        assert "Rewind applied" in person("rewind", "pays", "1", "--yes").stdout


def test_a_cancels_comment_is_kept_for_a_run_that_never_started():
    with cluster.namespace("cancels") as ns:
        person = Person("-n", ns.name)
        ns.apply(fleet.run("parked", suspend=True), fleet.run("homeless", storeRef={"name": "absent"}))
        ns.wait_for_phase("parked", "Suspended")
        ns.wait_for("homeless", "StoreNotFound", lambda status: status.get("reason") == "StoreNotFound")
        person("cancel", "parked", "homeless", "--comment", "ordered twice")
        assert ns.wait_for_phase("homeless", "Cancelled")["cancelledBy"]["comment"] == "ordered twice"
        for name in ["parked", "homeless"]:
            ns.wait_for_phase(name, "Cancelled")
            assert "ordered twice" in person("describe", name).stdout


def test_one_retry_cures_the_runs_with_that_label_and_reason(admin, ns):
    which = ["retry", "-l", "batch=nightly", "--reason", "DeferralBudgetExhausted"]
    for dry in ["--dry-run", "--dry-run=server"]:
        assert sorted(it["name"] for it in admin.json(*which, dry)) == ["outage-1", "outage-2"]
    assert "outage" not in ns.kubectl("get", "agentrundecisions", "--output", "name")
    assert "Retry: 2 of 2 runs" in admin(*which).stderr
    for name in ["outage-1", "outage-2"]:
        admin("watch", name)
    assert [ns.status(name)["phase"] for name in ["outage-3", "broken"]] == ["Escalated"] * 2
    assert "No runs match" in admin(*which).stderr


def test_a_bulk_cancel_keeps_to_its_rate_while_watch_shows_it(admin, ns, tmp_path):
    with admin.meanwhile(tmp_path / "watch", "watch", "-l", "parked=true") as watch:
        watch.wait_until(lambda: watch.stdout.count("parked-") == 3, "the first rows")
        done = admin.json("cancel", "-l", "parked=true", "--rate", "60/m", "--comment", "not needed")
        watch.wait_until(lambda: len(watch.stdout.splitlines()) == 7, "a row for each change")
    assert [row["PHASE"] for row in rows(watch.stdout)] == ["Suspended"] * 3 + ["Cancelled"] * 3
    assert [it["ok"] for it in done] == [True] * 3
    decisions = yaml.safe_load(ns.kubectl("get", "agentrundecisions", "--output", "json"))["items"]
    sent = [it["metadata"] for it in decisions if it["spec"].get("comment") == "not needed"]
    times = [datetime.strptime(it["creationTimestamp"], "%Y-%m-%dT%H:%M:%S%z") for it in sent]
    assert (max(times) - min(times)).total_seconds() >= 1  # Two seconds, on a clock without fractions.
    assert ns.status("parked-3")["phase"] == "Suspended"


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (["cancel"], USAGE, "required"),
        (["cancel", "-A"], USAGE, "required"),
        # As from a shell variable that is not set.
        (["cancel", "-l", "", "--dry-run"], ERROR, "--all"),
        (["retry", "--all", "--rate", "0"], USAGE, "above 0"),
        (["retry", "story"], REFUSED, "NotEscalated"),
        (["cancel", "order"], REFUSED, "RunFinished"),
        (["suspend", "order"], ERROR, "has finished"),
        (["approve", "broken"], ERROR, "no pending approval"),
        (["approve", "story", "--value", "{"], USAGE, "not JSON"),
        (["approve", "story", "--value", str(2**63)], ERROR, "would be rounded"),
        (["approve", "story", "--value", '{"wei":12345678901234567891}'], ERROR, "would be rounded"),
        (["approve", "story", "--value", "0.12345678901234567890123"], USAGE, "would be rounded"),
        (["submit", "wide", "--image", "busybox", "--input", str(2**63)], ERROR, "would be rounded"),
    ],
)
def test_a_decision_that_does_not_fit_says_why(admin, words, code, cause):
    assert cause in admin(*words, code=code).stderr


def test_signals_that_are_sent_together_are_all_applied():
    script = (
        'agentrun complete "[$(for i in $(seq 0 49); do agentrun signal child/$i || exit; echo ,; done) 0]"'
    )
    with cluster.namespace("signals") as ns:
        person = Person("-n", ns.name)
        ns.apply(fleet.run("parent", "agentrun signal child/0; " + script))
        token, me = ns.wait_for_phase("parent", "Waiting")["decisionToken"], cluster.administrator()

        def decision(name, child):
            spec = {"runRef": {"name": "parent"}, "action": "Signal", "request": token, "by": me}
            kind = {"apiVersion": cluster.API_VERSION, "kind": "AgentRunDecision"}
            return {
                **kind,
                "metadata": {"name": name},
                "spec": {**spec, "key": f"child/{child}", "value": child},
            }

        ns.apply(*(decision(f"child-{child}", child) for child in range(11, 50)), decision("repeated", 11))
        side_by_side(lambda i: person("signal", "parent", f"child/{i}", "--value", i), range(1, 11))
        person("signal", "parent", "child/0", "--value", 0)
        *signals, _ = ns.wait_for_phase("parent", "Succeeded")["outputs"]
        assert [signal["value"] for signal in signals] == list(range(50))
        assert ns.get("agentrundecision", "repeated")["status"]["reason"] == "AlreadySignalled"
