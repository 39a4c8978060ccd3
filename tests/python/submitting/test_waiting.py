"""Waiting for a run's end, with the operator and real pods."""

import asyncio
import json
import pickle
import re
import threading

import pytest
from plugin.person import Person, execute
from pydantic import BaseModel, RootModel
from support.cluster import until
from support.runs import shell_run

import agentrun_client as agentrun

from .conftest import idle, shell
from .gateway import HANG_UP, SILENCE, status

pytestmark = pytest.mark.cluster
WATCH = "watch=[tT]rue"


class Receipt(BaseModel):
    order: int
    pod: str


def cancel(namespace, run_id):
    namespace.decide(run_id, "Cancel", namespace.wait_for_phase(run_id, "Suspended")["decisionToken"])


def test_outputs_come_back_and_outlive_the_object(submit, namespace, run_id):
    job = shell('agentrun complete "{\\"order\\": $(agentrun input), \\"pod\\": \\"$(hostname)\\"}"')
    run = submit(**job, input=17)
    outputs = run.wait(120)
    assert outputs == {"order": 17, "pod": namespace.status(run_id)["podName"]}
    assert run.wait(outputs=Receipt) == Receipt(**outputs)
    with pytest.raises(agentrun.UnreadableValue, match=f"outputs of the AgentRun .*{run_id}"):
        run.wait(outputs=RootModel[int])

    namespace.kubectl("delete", "agentrun", run_id)
    assert (run.status().phase, run.status().attempt, run.status().outputs) == ("Succeeded", 1, outputs)
    again = submit(**job, input=17)
    assert (again.created, again.wait(120)) == (True, outputs)


def test_a_failed_run_raises_with_its_status(submit):
    run = submit(**shell("agentrun fail final 'no such order'"), spec={"ttlAfterFinished": "0s"})
    with pytest.raises(agentrun.RunFailed, match=r"Failed \(AgentFailed\).*no such order") as raised:
        run.wait(120)
    carried = pickle.loads(pickle.dumps(raised.value))
    assert (str(carried), carried.status.reason) == (str(raised.value), "AgentFailed")


def test_an_escalation_raises_unless_the_caller_waits_through_it(
    submit, namespace, run_id, gateway, background
):
    job = shell(
        '[ "$AGENTRUN_ATTEMPT" = 1 ] && agentrun fail permission "key expired" || agentrun complete 7'
    )
    run = submit(**job, kubeconfig=gateway.kubeconfig)
    with pytest.raises(agentrun.RunEscalated, match=r"PermissionMissing.*key expired") as raised:
        run.wait(120)
    gateway.requests.clear()
    patient = background(run.wait, 120, through_escalation=True)
    until("a watch", lambda: gateway.seen(WATCH))
    namespace.decide(run_id, "Retry", raised.value.status.raw["decisionToken"])
    assert patient.result() == 7


def test_an_escalation_from_before_an_edit_does_not_count(submit, namespace, run_id, gateway):
    run = submit(**idle(), kubeconfig=gateway.kubeconfig)
    stale = namespace.get("agentrun", run_id)
    stale["metadata"]["generation"], stale["status"] = 2, {"phase": "Escalated", "observedGeneration": 1}
    gateway.once("metadata.name", (200, {"items": [stale], "metadata": stale["metadata"]}))
    with pytest.raises(agentrun.WaitTimeout, match="it is Escalated"):
        run.wait(0)


@pytest.mark.parametrize("timeout", [0, 0.3])
def test_a_timeout_says_where_the_run_stands(submit, namespace, run_id, timeout):
    run = submit(**idle())
    namespace.wait_for_phase(run_id, "Suspended")
    with pytest.raises(TimeoutError, match=f"within {timeout} s; it is Suspended") as raised:
        run.wait(timeout)
    assert raised.value.status.phase == "Suspended"


def test_a_deletion_ends_the_wait(submit, namespace, run_id, gateway, background):
    waiting = background(submit(**idle(), kubeconfig=gateway.kubeconfig).wait, 120)
    until("a watch", lambda: gateway.seen(WATCH))
    namespace.kubectl("delete", "agentrun", run_id, "--wait=false")
    assert isinstance(waiting.exception(), agentrun.RunDeleted)


def test_a_wait_resumes_after_an_outage_with_what_it_missed(submit, namespace, run_id, gateway, background):
    waiting = background(submit(**idle(), kubeconfig=gateway.kubeconfig).wait, 120)
    until("a watch", lambda: gateway.seen(WATCH))
    gateway.fault = lambda line: HANG_UP
    gateway.hang_up()
    cancel(namespace, run_id)
    until("a second watch", lambda: len(gateway.seen(WATCH)) > 1)
    gateway.fault = lambda line: None
    assert isinstance(waiting.exception(), agentrun.RunCancelled)
    assert all("resourceVersion=" in line for line in gateway.seen(WATCH))
    assert len(gateway.seen("metadata.name")) - len(gateway.seen(WATCH)) == 1


@pytest.mark.parametrize(
    "expiry", [status(410, "too old"), (200, {"type": "ERROR", "object": status(410, "too old")[1]})]
)
def test_a_watch_whose_version_has_expired_reads_the_run_again(
    submit, namespace, run_id, gateway, background, expiry
):
    run = submit(**idle(), kubeconfig=gateway.kubeconfig)
    gateway.fault = lambda line: expiry if "watch=" in line else None
    waiting = background(run.wait, 120)
    until("a watch", lambda: gateway.seen(WATCH))
    cancel(namespace, run_id)
    assert isinstance(waiting.exception(), agentrun.RunCancelled)


def test_the_refusals_of_an_api_server_that_is_starting_are_outlasted(submit, gateway):
    faults = [status(403, "roles are not loaded"), status(429, "slow down"), status(503, "starting")]
    gateway.fault = lambda line: faults.pop() if faults else None
    assert submit(**idle(), kubeconfig=gateway.kubeconfig).created
    assert not faults


def test_a_silent_api_server_holds_no_call_for_good(submit, gateway, background):
    run = submit(**idle(), kubeconfig=gateway.kubeconfig)
    gateway.fault = lambda line: SILENCE
    calls = {
        agentrun.WaitTimeout: background(run.wait, 0),
        agentrun.ClusterUnavailable: background(submit, **idle(), kubeconfig=gateway.kubeconfig, timeout=0),
    }
    for kind, call in calls.items():
        with pytest.raises(kind, match=f"{gateway.url} was unavailable.*timed out"):
            call.result(60)


async def test_coroutines_submit_and_wait_side_by_side(kubeconfig, run_id):
    job = shell("agentrun complete $(agentrun input)")

    async def submit_and_wait():
        run = await agentrun.submit_async(run_id, **job, input=5, kubeconfig=kubeconfig)
        return run.created, await run.wait_async(120), (await run.status_async()).phase

    results = await asyncio.gather(submit_and_wait(), submit_and_wait())
    assert sorted(results) == [(False, 5, "Succeeded"), (True, 5, "Succeeded")]


async def test_a_cancelled_task_ends_its_watch_and_leaves_the_run(gateway, run_id, monkeypatch):
    monkeypatch.setattr("agentrun_client._submit.cluster.WATCH_SECONDS", 3600)
    run = await agentrun.submit_async(run_id, **idle(), kubeconfig=gateway.kubeconfig)
    waiting = asyncio.create_task(run.wait_async())
    await asyncio.to_thread(until, "a watch", lambda: gateway.seen(WATCH))
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting
    until("the thread to end", lambda: all(one.name != "agentrun-submit" for one in threading.enumerate()))
    assert not (await run.status_async()).finished


def test_outputs_over_64_kib_come_from_the_plugin_and_wait_says_so(submit, namespace, run_id, tmp_path):
    script = """printf '{"report": "%s"}' "$(seq -s , 200000)" | agentrun complete -"""
    outputs = {"report": ",".join(map(str, range(1, 200_001)))}
    run = submit(**shell(script), spec={"outputs": {"required": ["report"]}})
    with pytest.raises(agentrun.OutputsNotInStatus, match="has succeeded") as raised:
        run.wait(120)
    [command] = re.findall("kubectl agentrun outputs .*", str(raised.value))
    assert execute(command.split()).outputs == outputs

    admin = Person("--namespace", namespace.name)
    assert f"outputs {run_id}" in admin("describe", run_id).stdout
    admin("export", run_id, cwd=tmp_path)
    assert (
        execute(["agentrun", "local", "--replay", tmp_path / run_id, "--", "sh", "-c", script]).outputs
        == outputs
    )
    manifest = tmp_path / "run.json"
    manifest.write_text(json.dumps(shell_run(f"{run_id}-2", script)))
    assert admin("submit", "-f", manifest, "--wait").outputs == outputs
