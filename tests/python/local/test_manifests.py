"""What `-f`, `--set` and `--input` take, and what they refuse."""

import json

import pytest
import yaml
from support.local import ROOT, Local

from .agents import WAITING, agentrun, expect, manifest, sh, step

RUN = """\
apiVersion: agentrun.dev/v1alpha1
kind: AgentRun
metadata: {name: from.file}
spec:
  input: {word: grüß}
  agentContainer: agent
  template:
    spec:
      containers:
        - {name: proxy, image: unused, command: ["false"]}
        - name: agent
          image: unused
          command: [sh, -c]
          args: ['/agentrun/bin/agentrun complete "$(agentrun input)"']
"""
OTHER = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: other}\n"


def test_the_agent_container_of_the_one_agentrun_among_several_documents_runs(local):
    (local.directory / "run.yaml").write_text(f"---\n{OTHER}---\n# Nothing.\n---\n{RUN}---\n")
    ended = agentrun(local, "-f", "run.yaml")
    assert ended.outputs == {"word": "grüß"}
    expect(ended, 0, "the run from-file-", "only a cluster can give it the container proxy")
    assert "Succeeded" in agentrun(local, "-f", "run.yaml", "status").stdout


def test_a_manifest_comes_from_standard_input_and_flags_win_over_it(local):
    assert agentrun(local, "-f", "-", "--input", "[1]", input=RUN).outputs == [1]
    other = agentrun(local, "-f", "-", "--run-id", "b", "--", "agentrun", "complete", "[2]", input=RUN)
    assert other.outputs == [2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them_are_read(local, encoding):
    (local.directory / "run.yaml").write_text(RUN, encoding=encoding, newline="\r\n")
    (local.directory / "input.json").write_text('{\n"a": "é"\n}\n', encoding=encoding, newline="\r\n")
    assert local.run(None, "-f", "run.yaml", "--input", "@input.json").outputs == {"a": "é"}


def test_yaml_means_what_it_does_to_kubectl(local):
    text = RUN.replace("{word: grüß}", "[0644, 0, 0.5, no, &a {k: 1}, {<<: *a}]")
    assert agentrun(local, "-f", "-", input=text).outputs == [0o644, 0, 0.5, False, {"k": 1}, {"k": 1}]


def test_variables_are_expanded_as_by_a_kubelet_and_flags_win(local):
    values = {"A": "written", "B": "$(A)+$(C)", "C": "written", "D": "$$(A) $(LATER)", "LATER": "x"}
    container = {
        "command": [*sh('printenv A B C D INHERITED >seen; echo "$0" >>seen'), "$(A) $(AGENTRUN_RUN_ID)"],
        "env": [{"name": name, "value": value} for name, value in values.items()],
    }
    inherited = dict.fromkeys(["A", "C", "INHERITED"], "inherited")
    expect(local.run(None, *manifest(local, container), "-e", "C=a=flag", env=inherited), 0)
    wanted = ["written", "written+a=flag", "a=flag", "$(A) $(LATER)", "inherited", "written test"]
    assert local.lines("seen") == wanted


def test_what_the_cluster_would_give_comes_from_the_environment(local):
    sources = {
        "KEY": {"secretKeyRef": {"name": "model", "key": "key"}},
        "MAYBE": {"configMapKeyRef": {"name": "model", "key": "url", "optional": True}},
        "POD": {"fieldRef": {"fieldPath": "metadata.name"}},
    }
    container = {
        "command": sh('echo "$KEY ${MAYBE-unset} ${POD-unset}" >seen'),
        "env": [{"name": name, "valueFrom": source} for name, source in sources.items()],
        "envFrom": [{"secretRef": {"name": "needed"}}, {"secretRef": {"name": "spare", "optional": True}}],
    }
    flags = manifest(local, container)
    expect(local.run(None, *flags), 1, "takes KEY from the cluster", "-e KEY=")
    ended = local.run(None, *flags, env={"KEY": "hunter2"})
    expect(ended, 0, "can give it the variables of needed, the variable POD\n")
    assert local.lines("seen") == ["hunter2 unset unset"]
    assert "hunter2" not in (local.directory / ".agentrun/runs/test/run.json").read_text()


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("", "no object of kind AgentRun"),
        (OTHER, "no object of kind AgentRun"),
        (f"{RUN}---\n{RUN}", "2 AgentRuns"),
        ("a: [", "is not YAML"),
        (RUN.replace("v1alpha1", "v2"), "apiVersion must be"),
        (RUN.replace("{name: from.file}", "{}"), "has no metadata.name; give --run-id"),
        (RUN + "  input: 2\n", "is not YAML"),
        (RUN + "  budgets: {}\n", "spec.budgets: there is no such field"),
        (RUN.replace("args:", "arg:"), "spec.template.spec.containers[1].arg: there is no such field"),
        (RUN.replace("agentContainer: agent", "agentContainer: x"), "spec.agentContainer names none"),
        (RUN.replace("command: [sh, -c]", ""), "has no command"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_cause(local, text, phrase):
    expect(agentrun(local, "-f", "-", input=text), 1, phrase)
    assert list(local.directory.iterdir()) == []


@pytest.mark.parametrize(
    ("setting", "phrase"),
    [
        ("budget.failure=1", "spec.budget.failure: there is no such field"),
        ("budget.failures=-1", "spec.budget.failures"),
        ("budget=[1]", "spec.budget: must have fields"),
        ("backoff.factor=0.5", "must be at least 1"),
        ("backoff.initial=soon", 'spec.backoff.initial: "soon" must be a duration'),
        ("backoff.initial=5", 'spec.backoff.initial: "5" must be a duration'),
        ("progressTimeout=0s", "must be at least 1s"),
        ("progressTimeout=0d0s", "must be at least 1s"),
        (f"input.id={2**64}", "would be rounded"),
        ("workspace.path=/a/..", "must be an absolute path"),
        ("workspace.path=/agentrun", "must be an absolute path"),
        ("template.spec.containers.3.name=a", "the list has no item"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(local, setting, phrase):
    expect(local.run(["true"], "--set", setting), 1, phrase)


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ([], "CMD"),
        (["--input", "{a: 1}", "--", "true"], "it is not JSON"),
        (["--input", f"[{2**64}]", "--", "true"], "would be rounded"),
        (["--input", "@absent.json", "--", "true"], "cannot read absent.json"),
        (["-e", "NAME", "--", "true"], "needs a name, an = and a value"),
        (["resolve"], "--applied"),
    ],
)
def test_wrong_usage_exits_with_2(local, words, phrase):
    expect(agentrun(local, *words), 2, phrase)


@pytest.mark.parametrize(
    "setting",
    [
        "progressTimeout=0d12h",
        "startTimeout=0w 0.0d 1m",
        "template.spec.containers.0.name=agentrun-demo",
    ],
)
def test_an_unusual_setting_is_taken(local, setting):
    expect(local.run(["true"], "--set", setting), 0)


def test_an_unsigned_integer_stays_exact_from_input_to_outputs(local):
    ended = local.run(sh('agentrun complete "$(agentrun input)"'), "--input", f'{{"id": {2**64 - 1}}}')
    assert ended.outputs == {"id": 2**64 - 1}


@pytest.mark.parametrize("number", [10**29 + 1, -(2**63) - 1])
@pytest.mark.parametrize("as_json", [False, True])
def test_an_integer_in_a_manifest_is_refused_and_not_rounded(local, number, as_json):
    def given(word):
        text = RUN.replace("grüß", word)
        return agentrun(local, "-f", "-", input=json.dumps(yaml.safe_load(text)) if as_json else text)

    expect(given(f"[{number}]"), 1, f"spec.input: {number} does not fit")
    assert json.loads(given(f'["{number}", 1.5e+30]').stdout) == {"word": [str(number), 1.5e30]}


def test_outputs_that_would_be_rounded_escalate_at_once(local):
    ended = local.run("""
        import agentrun_client as agentrun

        agentrun.run(lambda: {"id": 2**64})
    """)
    expect(ended, 3, "send it as a string")
    assert local.status()["attempt"] == 1


def test_a_suspended_run_starts_no_agent(local):
    expect(local.run(sh(step("a")), "--set", "suspend=true"), WAITING, "Suspended")
    assert local.lines("ran") == []
    expect(local.run(sh(step("a"))), 0)


def test_a_path_is_not_moved_to_where_a_shell_would_split_it(tmp_path):
    mine = tmp_path / "my"
    mine.write_text("precious")
    with Local(tmp_path / "my project") as local:
        flags = manifest(local, {"command": sh("rm -f /repo/old")}, workspace={"path": "/repo"})
        expect(local.run(None, *flags), 1, "choose a --dir")
        expect(agentrun(local, *flags, "--dir", tmp_path / "plain"), 0)
        expect(local.run(sh(step("a"))), 0)
    assert mine.exists()


def test_the_shipped_counter_runs(local):
    ended = local.run(None, "-f", ROOT / "examples/counter.yaml", "--input", json.dumps({"items": 1}))
    assert ended.outputs == {"sum": 1}


def test_the_shipped_refund_runs(local):
    flags = ("-f", ROOT / "examples/refund.yaml", "--no-wait")
    expect(agentrun(local, *flags), WAITING, "Refund 42 EUR for order 17")
    expect(agentrun(local, "approve", "--run-id", "refund"), 0)
    assert agentrun(local, *flags).outputs == {"refunded": 42}
