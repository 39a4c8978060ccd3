"""list and describe, and the habits that the plugin has from kubectl."""

import json
import os
import shlex
import subprocess

import pytest
import yaml
from support import cluster

from .person import ERROR, USAGE, Person, at_a_terminal, environment, execute, rows, suggestions

pytestmark = pytest.mark.cluster


def test_list_shows_the_runs_and_a_command_for_each_cause(admin, ns):
    listed = admin("list", "-l", "team=docs")
    assert [(row["NAME"], row["PHASE"], row["REASON"]) for row in rows(listed.stdout)] == [
        ("broken", "Escalated", "FailureBudgetExhausted"),
        ("order", "Succeeded", "Completed"),
        ("story", "Waiting", "AwaitingApproval"),
    ]
    assert suggestions(listed.stderr) == [
        f"kubectl agentrun -n {ns.name} retry --reason FailureBudgetExhausted -l team=docs",
        f"kubectl agentrun -n {ns.name} describe story",
    ]


def test_list_selects_by_phase_and_reason_in_every_namespace(ns):
    listed = Person()("list", "-A", "-l", "team=docs", "--phase", "waiting,escalated", "-o", "wide")
    ours = {row["NAME"]: row for row in rows(listed.stdout) if row["NAMESPACE"] == ns.name}
    assert list(ours) == ["broken", "story"]
    assert ours["story"]["USAGE"] == "tokens=800"
    named = Person()("list", "-n", ns.name, "-l", "team=docs", "--reason", "Completed", "-o", "name").stdout
    assert named == "agentrun.agentrun.dev/order\n"
    assert "Succeeded" in Person()("describe", named.strip(), "-n", ns.name).stdout


def test_json_and_yaml_are_the_objects_as_kubectl_has_them(admin, ns):
    [listed] = admin.json("list", "order")["items"]
    stored = ns.get("agentrun", "order")
    assert listed["status"]["outputs"] == stored["status"]["outputs"]
    assert listed["spec"]["template"] == stored["spec"]["template"]
    assert yaml.safe_load(admin("list", "order", "-oyaml").stdout)["items"] == [listed]
    assert yaml.safe_load(admin("watch", "order", "-o=yaml").stdout) == listed


def test_describe_tells_what_happened(admin):
    told = admin("describe", "story").stdout
    for fact in ["Waiting (AwaitingApproval)", "tokens 800 of 1000", "1 of 6 failures", "2 (drafted)"]:
        assert fact in told
    first, second = rows(told.split("Attempts\n")[1])
    assert (first["ENDED"], first["CHARGE"]) == ("Error", "failure")
    assert (second["ENDED"], second["FROM"]) == ("Stopped", "checkpoint 2")


def test_the_context_chooses_the_namespace_and_suggested_commands_keep_to_it(ns, tmp_path):
    config = json.loads(cluster.command("kubectl", "config", "view", "--raw", "--minify", "-o", "json"))
    [current] = config["contexts"]
    config["contexts"].append({"name": "on call", "context": {**current["context"], "namespace": ns.name}})
    (tmp_path / "config").write_text(json.dumps(config))
    nowhere = {"KUBECONFIG": os.devnull}
    person = Person("--kubeconfig", tmp_path / "config", "--context", "on call")
    suggested = person.json("describe", "order", env=nowhere)["next"]
    assert "effectApplied" in execute(shlex.split(suggested[0]), env=nowhere).stdout


def test_the_last_of_a_repeated_flag_counts(ns):
    assert "order" in Person()("list", "order", "-n", "default", "-n", ns.name).stdout


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (["describe", "absent"], ERROR, '"absent" not found'),
        (["describe", "../secrets"], USAGE, "a name has lower-case letters"),
        (["list", "--context", "absent"], ERROR, "absent"),
        (["list", "-l", "a b"], ERROR, "unable to parse"),
        (["list", "--phase", "Tired"], USAGE, "Tired"),
    ],
)
def test_a_mistake_is_named(admin, words, code, cause):
    ended = admin(*words, code=code)
    assert cause in ended.stderr
    assert ended.stdout == ""


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colour_unless_it_declines(admin, env, coloured):
    with at_a_terminal(admin.line("list", "broken"), env) as terminal:
        terminal.expect("Escalated")
        assert terminal.wait() == 0
        assert ("\x1b[31mEscalated\x1b[0m" in terminal.screen) == coloured
        assert ("\x1b" in terminal.screen) == coloured


@pytest.mark.parametrize("words", [["list"], ["history", "story"], ["logs", "story"], ["watch"]])
def test_a_closed_pipe_ends_a_command_quietly(admin, words):
    unread, written = os.pipe()
    os.close(unread)
    with os.fdopen(written) as pipe:
        options = {"stdout": pipe, "stderr": subprocess.PIPE, "timeout": cluster.DEADLINE}
        done = subprocess.run(admin.line(*words), env=environment(), text=True, **options)
    assert done.returncode == 0
    assert [line for line in done.stderr.splitlines() if not line.startswith("--- attempt")] == []


def test_kubectl_completes_verbs_flags_namespaces_and_runs(ns, tmp_path):
    script = tmp_path / "kubectl_complete-agentrun"
    script.write_text(Person()("completion").stdout)
    script.chmod(0o755)

    def offered(*words):
        path = {"PATH": f"{tmp_path}:{environment()['PATH']}"}
        lines = execute(["kubectl", "__complete", "agentrun", *words], env=path).stdout.splitlines()
        return [line.split("\t")[0] for line in lines[:-1]]

    assert offered("res") == ["resolve", "resume"]
    assert offered("retry", "--dry") == ["--dry-run"]
    assert offered("list", "-o", "y") == ["yaml"]
    assert offered("list", "-n", ns.name[:-1]) == [ns.name]
    assert offered("-n", ns.name, "describe", "outage") == ["outage-1", "outage-2", "outage-3"]
    other = tmp_path / "kubeconfig"
    other.write_text("contexts: [{name: elsewhere, context: {cluster: far, user: ada}}]")
    assert offered("list", "--kubeconfig", str(other), "--context", "") == ["elsewhere"]


def test_bash_takes_its_own_completion_script():
    script = Person()("completion", "bash").stdout + "\ncomplete -p kubectl-agentrun"
    assert execute(["bash"], stdin=script).stdout.startswith("complete ")
