"""submit, and following a run with --wait, watch and logs -f."""

import json

import pytest
import yaml
from support import cluster

from . import fleet
from .person import ERROR, ESCALATED, FAILED, TIMED_OUT, suggestions

pytestmark = pytest.mark.cluster

# An attempt goes on only once its first line has been seen, which proves that the line came live.
FLAKY = """
echo "attempt $AGENTRUN_ATTEMPT begins"
until [ -e /tmp/seen ]; do sleep 0.1; done; sleep 1
[ "$AGENTRUN_ATTEMPT" != 1 ] || exit 9
agentrun step finish -- true
agentrun complete "$(agentrun input)"
"""


def test_a_submitted_run_is_followed_live_across_its_attempts(admin, ns, tmp_path):
    manifest = tmp_path / "run.yaml"
    manifest.write_text(yaml.safe_dump(fleet.run("flaky", FLAKY, backoff=fleet.AT_ONCE)))
    words = ["submit", "-f", str(manifest), "--input", '{"n": 1}', "--wait"]
    with admin.meanwhile(tmp_path / "submit", *words) as submit:
        submit.wait_until(lambda: "flaky created" in submit.stderr)
        with admin.meanwhile(tmp_path / "logs", "logs", "flaky", "-f") as logs:
            for attempt in (1, 2):
                logs.wait_until(lambda attempt=attempt: f"attempt {attempt} begins" in logs.stdout)
                ns.kubectl("exec", ns.status("flaky")["podName"], "--", "touch", "/tmp/seen")
            followed = logs.wait()
        ended = submit.wait()
    assert (followed.code, followed.stdout) == (0, "attempt 1 begins\nattempt 2 begins\n")
    assert (ended.code, json.loads(ended.stdout)) == (0, {"n": 1})
    assert ended.stderr.index("Running") < ended.stderr.index("code 9") < ended.stderr.index("Succeeded")

    again = admin(*words)
    assert "flaky exists" in again.stderr
    assert (again.stdout, ns.status("flaky")["attempt"]) == (ended.stdout, 2)
    assert "another spec" in admin("submit", "-f", manifest, "--input", '{"n": 2}', code=ERROR).stderr


def test_a_command_reaches_the_agent_as_it_was_typed(admin):
    pod = fleet.run("any")["spec"]["template"]["spec"]
    [agent] = pod["containers"]
    ended = admin(
        *("submit", "--image", agent["image"], "--wait", "-e", "WHY=costs $$5"),
        *("--set", f"template.spec.securityContext={json.dumps(pod['securityContext'])}"),
        *("--set", f"template.spec.containers.0.securityContext={json.dumps(agent['securityContext'])}"),
        *("--", "sh", "-c", '/agentrun/bin/agentrun fail final "$WHY, $0"', "$(WHY) $$(WHY) $£"),
        code=FAILED,
    )
    assert "costs $$5, $(WHY) $$(WHY) $£" in ended.stderr


def test_a_run_that_the_first_release_submitted_is_joined(admin, ns):
    agent = {"name": "agent", "image": "agent", "command": ["echo", "$HOME $$$$ $$(A) $$$$$(A)"]}
    stored = fleet.run("released", suspend=True)
    stored["spec"]["template"] = {"spec": {"containers": [agent]}}
    ns.apply(stored)
    words = ["submit", "released", "--image", "agent", "--", "echo"]
    assert "released exists" in admin(*words, "$HOME $$ $(A) $$(A)").stdout
    assert "another spec" in admin(*words, "$HOME", code=ERROR).stderr
    ns.kubectl("delete", "agentrun", "released")


def test_waiting_for_an_escalated_run_ends_with_what_to_type(admin, ns):
    manifest = next(run for _, run in fleet.runs() if run["metadata"]["name"] == "broken")
    joined = admin("submit", "-f", "-", "--wait", stdin=yaml.safe_dump(manifest), code=ESCALATED)
    assert f"kubectl agentrun -n {ns.name} retry broken" in suggestions(joined.stderr)
    assert "FailureBudgetExhausted" in admin("watch", "broken", code=ESCALATED).stdout


def test_a_wait_that_times_out_leaves_the_run_and_one_for_a_deleted_run_ends(admin, ns, tmp_path):
    words = ["submit", "--run-id", "later", "--template-ref", "none", "--set", "resumeOnly=false"]
    admin(*words, "-l", "a=b,c=d", "--wait", "--timeout", "1s", code=TIMED_OUT)
    assert ns.get("agentrun", "later")["metadata"]["labels"] == {"a": "b", "c": "d"}
    assert "later exists" in admin(*words).stdout
    with admin.meanwhile(tmp_path / "watch", "watch", "later") as watch:
        watch.wait_until(lambda: "TemplateNotFound" in watch.stdout)
        ns.kubectl("delete", "agentrun", "later", "--wait=false")
        ended = watch.wait(cluster.DEADLINE)
    assert (ended.code, ended.stderr) == (ERROR, "error: the AgentRun later has been deleted\n")


@pytest.mark.parametrize("dry", ["--dry-run", "--dry-run=server"])
def test_a_dry_run_prints_the_object_and_creates_nothing(admin, ns, dry):
    printed = admin("submit", "draft", "--image", "agent", "--input", "[1]", dry, "-o", "yaml").stdout
    spec = yaml.safe_load(printed)["spec"]
    assert (spec["input"], spec["template"]["spec"]["containers"][0]["image"]) == ([1], "agent")
    assert ns.get("agentrun", "draft") is None


@pytest.mark.parametrize(
    ("words", "manifest", "cause"),
    [
        (["--image", "agent", "--set", "budget.failurs=2"], None, "failurs"),
        (["--image", "agent", "--set", "leaseDuration=soon"], None, "leaseDuration"),
        (["-f", "-"], fleet.run("typo", bugdet={}), "bugdet"),
        (["-f", "-"], {"kind": "Job"}, "no object of kind AgentRun"),
        (["-f", "-"], {**fleet.run("typo"), "metadata": {"namespace": "other"}}, "namespace is other"),
        (["-f", "absent.yaml"], None, "absent.yaml"),
    ],
)
def test_a_mistake_creates_nothing(admin, ns, words, manifest, cause):
    assert cause in admin("submit", "typo", *words, stdin=yaml.safe_dump(manifest), code=ERROR).stderr
    assert ns.get("agentrun", "typo") is None
