import json

import pytest
from support import cluster

from . import provider
from .example import deploy_service, fetch, manifests

EXAMPLE = "langgraph-agent"
ANSWER = {"answer": "I asked for a rollback. checkout runs v41 after rollback-1."}
OVERFLOW = provider.refusal(
    400,
    "context_length_exceeded",
    "This model's maximum context length is 4097 tokens. However, your messages resulted in 4612 tokens. "
    "Please reduce the length of the messages.",
    param="messages",
)
# The example, except that the reply to its rollback never arrives. So the pod is lost inside the effect.
HANGS_AFTER_ROLLBACK = """
import runpy, sys, time
sys.path.insert(0, "examples/langgraph-agent")
import tools
call = tools.call
tools.call = lambda path, body=None: [call(path, body), body and time.sleep(3600)][0]
runpy.run_path("examples/langgraph-agent/agent.py", run_name="__main__")
"""


@pytest.fixture
def run(run, service):
    run.env["DEPLOYMENTS_URL"] = service.url
    return run


def rollbacks(url):
    return [(each["application"], each["version"]) for each in fetch(f"{url}/rollbacks")]


def test_it_shortens_its_context_and_pauses_before_the_rollback(run, service):
    output, subject = run.until_asked()
    assert "a scripted stand-in plays the model" in output
    assert "Roll checkout back to v41" in subject
    assert rollbacks(service.direct) == []
    assert run.approve_and_finish() == ANSWER
    assert run.endings() == ["ContextOverflow", "Stopped", "Completed"]
    assert [call for call in service.calls if "/logs/" in call] == ["GET /logs/catalog", "GET /logs/checkout"]
    assert rollbacks(service.direct) == [("checkout", "v41")]


def test_a_refusal_goes_back_to_the_model_and_nothing_is_rolled_back(run, service):
    run.until_asked()
    run.decide("reject")
    assert "refused" in run.go().outputs["answer"]
    assert rollbacks(service.direct) == []


def calling(*calls):
    return provider.completion(
        tool_calls=[
            {
                "id": f"{name}-{number}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(args)},
            }
            for number, (name, args) in enumerate(calls)
        ]
    )


def small_model(messages):
    if len(json.dumps(messages)) > 12_000:
        return OVERFLOW
    if len(messages) == 1:
        return calling(*(("read_log", {"application": name}) for name in ("catalog", "made-up", "checkout")))
    if "ERROR checkout" in messages[-1]["content"]:
        return calling(("roll_back", {"application": "checkout", "version": "v41"}))
    return provider.completion(content=f"Done: {messages[-1]['content']}")


def test_a_providers_400_for_a_long_context_leads_to_a_shorter_one(run, service):
    with provider.model(run, small_model) as requests:
        output, _ = run.until_asked()
        assert run.approve_and_finish() == {"answer": "Done: checkout runs v41 after rollback-1."}
    assert "stand-in" not in output
    assert run.endings() == ["ContextOverflow", "Stopped", "Completed"]
    first, refused, shortened, _ = requests
    assert [tool["function"]["name"] for tool in first["tools"]] == ["list_releases", "read_log", "roll_back"]
    # A provider refuses a tool call that has lost its result.
    ids = [[message.get("tool_call_id") for message in each["messages"]] for each in (refused, shortened)]
    assert ids[0] == ids[1]
    assert run.status()["spent"]["usage"]["tokens"] == 3 * provider.TOKENS
    assert rollbacks(service.direct) == [("checkout", "v41")]


def test_an_agent_that_is_lost_inside_the_rollback_finds_it_and_does_not_repeat_it(run, service):
    run.until_asked()
    run.decide("approve")
    hanging = run.launch(command=["python", "-c", HANGS_AFTER_ROLLBACK])
    hanging.wait_until(lambda: rollbacks(service.direct), "the rollback")
    hanging.kill()
    assert (run.go().outputs, rollbacks(service.direct)) == (ANSWER, [("checkout", "v41")])


@pytest.mark.cluster
def test_on_the_cluster_it_overflows_pauses_and_rolls_back_once(namespace):
    url = deploy_service(namespace, EXAMPLE)
    namespace.kubectl("apply", "--filename", "examples/langgraph-agent/run.yaml")
    namespace.wait_for_phase(EXAMPLE, "Waiting")
    assert rollbacks(url) == []
    namespace.decide(EXAMPLE, "Approve")
    status = namespace.wait_for_phase(EXAMPLE, "Succeeded")
    assert status["outputs"] == ANSWER
    assert [attempt["reason"] for attempt in status["attempts"]] == [
        "ContextOverflow",
        "Stopped",
        "Completed",
    ]
    assert rollbacks(url) == [("checkout", "v41")]


@pytest.mark.cluster
def test_on_the_cluster_it_survives_an_approval_and_a_pod_lost_after_the_rollback(namespace):
    url = deploy_service(namespace, EXAMPLE)
    [manifest] = manifests(f"{EXAMPLE}/run.yaml")
    manifest["spec"]["template"]["spec"]["containers"][0]["command"] = ["python", "-c", HANGS_AFTER_ROLLBACK]
    namespace.apply(manifest)
    namespace.wait_for_phase(EXAMPLE, "Waiting")
    assert rollbacks(url) == []
    namespace.decide(EXAMPLE, "Approve")
    cluster.until("the rollback", lambda: rollbacks(url))
    pod = namespace.wait_for_phase(EXAMPLE, "Running")["podName"]
    namespace.kubectl("delete", "pod", pod, "--force", "--grace-period=0")
    status = namespace.wait_for_phase(EXAMPLE, "Succeeded")
    assert (status["outputs"], rollbacks(url)) == (ANSWER, [("checkout", "v41")])
    assert status["attempt"] >= 4
