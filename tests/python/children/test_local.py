"""Children in local mode, where they run in their parent's process."""

import json
import signal

import pytest
from local.agents import ESCALATED, HANG, WAITING, agentrun, expect, manifest, sh, step, wait_for_death
from support.local import Local

from .agents import below, counts, ends, family

CHILDREN = ("--set", "children={}")
NOTE = 'agentrun step note -- sh -c "echo $me >>ran"\n'
ASKS = sh(family("spawn asks; report asks", asks="agentrun approval go >/dev/null; agentrun complete 7"))


def tree(local):
    ended = agentrun(local, "tree", "--run-id", local.run_id, "-o", "json")
    expect(ended, 0)
    return json.loads(ended.stdout)


def child(local, key):
    return Local(local.directory, below(tree(local))[key]["name"])


def phases(local):
    return {key: run["phase"] for key, run in below(tree(local)).items()}


def test_a_parent_gets_each_childs_outputs_or_failure_and_the_tree_adds_up_their_usage(local):
    agent = family(
        "spawn good/1; spawn bad; spawn good/2; report good/2 bad good/1",
        good='agentrun step work --usage tokens=$n -- true; agentrun complete "{\\"n\\": $n}"',
        bad="agentrun fail final 'out of ink'",
    )
    results = local.run(sh(agent), *CHILDREN).outputs
    assert [(it["key"], it["phase"], it["outputs"], it["usage"]) for it in results] == [
        ("good/2", "Succeeded", {"n": 2}, {"tokens": 2}),
        ("bad", "Failed", None, {}),
        ("good/1", "Succeeded", {"n": 1}, {"tokens": 1}),
    ]
    assert "out of ink" in results[1]["message"]
    status = local.status()
    assert counts(status) == {"spawned": 3, "succeeded": 2, "failed": 1}
    assert "1 of its 3 children failed" in status["message"]
    shown = tree(local)
    assert (shown["usage"], shown["total"]) == ({}, {"tokens": 3})
    assert {key: run["name"] for key, run in below(shown).items()} == {
        it["key"]: it["runId"] for it in results
    }


@pytest.mark.parametrize(
    ("flags", "words", "told"),
    [
        ((), "spawn a", "give it spec.children"),
        (CHILDREN, "spawn a --template other", "not in spec.children.templates"),
        (CHILDREN, "spawn a --limit 0", "more than 0"),
        (CHILDREN, "join a", 'no child has been spawned with the key "a"'),
    ],
)
def test_a_mistaken_call_is_refused_with_its_cause(local, flags, words, told):
    expect(local.run(sh(f"! agentrun {words}"), *flags), 0, told)
    assert "children" not in local.status()


def test_a_child_waits_for_its_turn_in_its_own_group(local):
    agent = family(
        "spawn first --limit 1; spawn second --limit 1; spawn other --limit 1 --group b; report second",
        first=f"until [ -e go ]; do sleep 0.02; done; {NOTE}",
        second=NOTE,
        other=NOTE,
    )
    started = local.start(sh(agent), *CHILDREN)
    started.wait_until(lambda: local.status().get("children", {}).get("succeeded"))
    assert (set(phases(local)), tree(local)["unlisted"]) == ({"first", "other"}, 1)
    (local.directory / "go").touch()
    expect(started.wait(), 0)
    assert local.lines("ran") == ["other", "first", "second"]


def test_a_parent_that_finishes_early_succeeds_only_after_its_children(local):
    slow = f"until [ -e left ]; do sleep 0.02; done; {NOTE}"
    started = local.start(sh(family("spawn slow; agentrun complete 1", slow=slow)), *CHILDREN)
    local.wait_for(reason="AwaitingChildren")
    (local.directory / "left").touch()
    assert started.wait().outputs == 1
    assert phases(local) == {"slow": "Succeeded"}


@pytest.mark.parametrize(("number", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_whole_tree_stops_with_local_mode_and_resumes_with_nothing_repeated(local, number, code):
    agent = family(
        "spawn quick --limit 1; spawn middle --limit 1; report quick middle",
        quick=f"{NOTE} agentrun complete 1",
        middle=f"{NOTE} spawn leaf; agentrun join leaf >/dev/null; agentrun complete 2",
        leaf=f"{NOTE} [ -e enough ] || {{ {HANG}; }}",
    )
    flags = ("--set", "children.maxDepth=2", "--set", 'budget={"failures": 0, "disruptions": 0}')
    started = local.start(sh(agent), *flags)
    started.wait_until(lambda: local.lines("hanging"))
    assert started.kill(number).code == code
    wait_for_death(local.lines("hanging"))

    (local.directory / "enough").touch()
    assert ends(local.run(sh(agent), *flags).outputs) == {
        "quick": ("Succeeded", 1),
        "middle": ("Succeeded", 2),
    }
    assert local.lines("ran") == ["quick", "middle", "leaf"]


def test_a_childs_approval_comes_from_another_command_while_the_parent_runs(local):
    started = local.start(ASKS, *CHILDREN)
    local.wait_for(reason="AwaitingChildren")
    started.wait_until(lambda: phases(local) == {"asks": "Waiting"})
    child(local, "asks").decide("approve", "go")
    assert ends(started.wait().outputs) == {"asks": ("Succeeded", 7)}


def test_with_no_wait_a_childs_question_exits_with_4_and_names_the_child(local):
    ended = local.run(ASKS, *CHILDREN, "--no-wait")
    asks = child(local, "asks")
    expect(ended, WAITING, f"--run-id {asks.run_id}")
    asks.decide("approve", "go")
    assert ends(local.run(ASKS, *CHILDREN, "--no-wait").outputs) == {"asks": ("Succeeded", 7)}


def test_cancelling_a_parent_that_nothing_drives_cancels_the_runs_below_it(local):
    agent = family(
        "spawn middle; report middle", middle="spawn asks; report asks", asks="agentrun approval go"
    )
    flags = ("--set", "children.maxDepth=2", "--no-wait")
    expect(local.run(sh(agent), *flags), WAITING)
    local.decide("cancel")
    assert local.status()["phase"] == "Cancelled"
    assert phases(local) == {"middle": "Cancelled", "asks": "Cancelled"}


def test_a_child_that_has_spent_its_share_exits_with_3_and_goes_on_with_a_higher_budget(local):
    work = step("a", "--usage tokens=5") + step("b", "--usage tokens=5") + "agentrun complete 1"
    agent = sh(family("spawn dear --budget tokens=4; report dear", dear=work))
    flags = (*CHILDREN, "--set", "budget.usage.tokens=100")
    ended = local.run(agent, *flags)
    dear = child(local, "dear")
    expect(ended, ESCALATED, dear.run_id)
    assert (local.status()["reason"], dear.status()["reason"]) == (
        "ChildEscalated",
        "ResourceBudgetExhausted",
    )

    alone = ("--run-id", dear.run_id)
    expect(agentrun(local, *alone, "--", *agent), 1, "only its budget can be changed")
    expect(agentrun(local, *alone, "--set", "budget.usage.tokens=20", "--", *agent), WAITING, "is changed")
    assert local.lines("ran") == ["a"]
    assert ends(local.run(agent, *flags).outputs) == {"dear": ("Succeeded", 1)}
    assert local.lines("ran") == ["a", "b"]
    assert (local.status()["children"]["usage"], tree(local)["total"]) == ({"tokens": 10}, {"tokens": 10})


def test_a_spawn_of_more_than_is_left_escalates_until_the_budget_is_raised(local):
    parent = "spawn a/1 --budget tokens=8; spawn a/2 --budget tokens=8; report a/1 a/2"
    agent = sh(family(parent, a=step("work", "--usage tokens=8")))
    expect(local.run(agent, *CHILDREN, "--set", "budget.usage.tokens=10"), ESCALATED, "usage.tokens has 2")
    assert list(phases(local)) == ["a/1"]
    results = local.run(agent, *CHILDREN, "--set", "budget.usage.tokens=17").outputs
    assert [it["usage"] for it in results] == [{"tokens": 8}] * 2


def test_a_parent_that_fails_stops_and_cancels_its_children(local):
    parent = "spawn busy; until [ -s hanging ]; do sleep 0.02; done; agentrun fail final"
    expect(local.run(sh(family(parent, busy=HANG)), *CHILDREN), 1)
    wait_for_death(local.lines("hanging"))
    assert phases(local) == {"busy": "Cancelled"}


def test_fresh_deletes_the_runs_below_and_makes_new_ones(local):
    agent = sh(family("spawn middle; report middle", middle="spawn leaf; report leaf", leaf=NOTE))
    flags = ("--set", "children.maxDepth=2")
    expect(local.run(agent, *flags), 0)
    old = [child(local, key) for key in ("middle", "leaf")]
    expect(local.run(agent, *flags, "--fresh"), 0)
    assert local.lines("ran") == ["leaf", "leaf"]
    assert [run.status() for run in old] == [{}, {}]


def test_a_named_template_comes_from_the_file(local):
    parent = {"command": sh(family("spawn a --template worker; report a"))}
    flags = manifest(local, parent, children={"templates": [{"name": "worker"}]})
    expect(local.run(None, *flags), 1, "the PodTemplate worker is not in the file")

    container = {"name": "other", "image": "unused", "command": sh('agentrun complete "$(agentrun input)"')}
    worker = {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "worker"}}
    with (local.directory / "run.yaml").open("a") as file:
        file.write("\n---\n" + json.dumps({**worker, "template": {"spec": {"containers": [container]}}}))
    assert ends(local.run(None, *flags).outputs) == {"a": ("Succeeded", "a")}
