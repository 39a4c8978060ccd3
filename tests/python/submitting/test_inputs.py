"""What is submitted reaches the agent unchanged, and a result belongs to its input."""

import json
import subprocess

import pytest
from chart.rendering import plugin
from kubernetes import client
from support.cluster import API_VERSION, DEADLINE

import agentrun_client as agentrun

from .conftest import RESTRICTED, idle, shell

pytestmark = pytest.mark.cluster
ECHO = 'agentrun complete "$(agentrun input)"'
DOLLARS = "pa$$word $(AGENTRUN_RUN_ID) $$(AGENTRUN_RUN_ID) $$$ $£5 $"


def with_agent(**fields):
    [agent] = RESTRICTED["spec"]["containers"]
    return {"spec": {**RESTRICTED["spec"], "containers": [{**agent, **fields}]}}


def test_a_command_and_variables_arrive_unchanged_and_a_template_is_expanded(submit, run_id):
    template = with_agent(env=[{"name": "URL", "value": "$(HOST)/$(AGENTRUN_RUN_ID)/$$"}])
    script = """/agentrun/bin/agentrun complete "$(printf '["%s", "%s", "%s"]' "$0" "$V" "$URL")" """
    run = submit(template=template, command=["sh", "-c", script, DOLLARS], env={"V": DOLLARS, "HOST": "h$$"})
    assert run.wait(120) == [DOLLARS, DOLLARS, f"h$$/{run_id}/$"]


def test_a_pod_template_is_run_by_its_name(submit, namespace, run_id):
    template = with_agent(command=shell(ECHO)["command"])
    namespace.apply(
        {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": run_id}, "template": template}
    )
    assert submit(spec={"templateRef": {"name": run_id}}, input=7).wait(120) == 7
    assert not submit(template_ref=run_id, input=7).created
    assert not submit(spec={"templateRef": client.V1LocalObjectReference(name=run_id)}, input=7).created
    assert "template" not in namespace.get("agentrun", run_id)["spec"]


def test_a_finished_run_id_is_a_conflict_for_another_input_however_it_comes(
    submit, namespace, run_id, kubeconfig
):
    def submit_with_plugin(input, name=run_id):
        line = [plugin(), "--kubeconfig", kubeconfig, "submit", name, "--run-id", run_id, "--image", "unused"]
        line += ["--input", json.dumps(input), "--wait"]
        return subprocess.run(line, capture_output=True, text=True, timeout=DEADLINE)

    def apply(input):
        spec = {"runId": run_id, "template": RESTRICTED, "input": input}
        namespace.apply(
            {"apiVersion": API_VERSION, "kind": "AgentRun", "metadata": {"name": run_id}, "spec": spec}
        )

    assert submit(**shell(ECHO), input={"order": 1}).wait(120) == {"order": 1}
    with pytest.raises(AssertionError, match="InputConflict: the run has finished with another input"):
        apply({"order": 2})
    assert "with another input" in submit_with_plugin({"order": 2}, name=f"other-{run_id}").stderr
    namespace.kubectl("delete", "agentrun", run_id)

    with pytest.raises(agentrun.RunConflict, match="has finished with another input"):
        submit(**shell(ECHO), input={"order": 2}).wait(120, through_escalation=True)
    with pytest.raises(agentrun.RunConflict, match="InputConflict"):
        submit(**shell(ECHO), input={"order": 2})
    # Each refused submission makes way for the next.
    refused = submit_with_plugin({"order": 3})
    assert (refused.returncode != 0, refused.stdout, "InputConflict" in refused.stderr) == (True, "", True)
    assert submit(**shell(ECHO), input={"order": 1}).wait(120) == {"order": 1}
    namespace.kubectl("delete", "agentrun", run_id)

    apply({"order": 2})
    status = namespace.wait_for_phase(run_id, "Escalated")
    assert (status["reason"], status.get("outputs")) == ("InputConflict", None)
    with pytest.raises(agentrun.RunConflict, match="another input"):
        submit(**idle(), input={"order": 1})
    apply({"order": 1})
    assert submit(**idle(), input={"order": 1}).wait(120) == {"order": 1}
