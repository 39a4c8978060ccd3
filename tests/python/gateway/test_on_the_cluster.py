"""An unchanged agent in a pod, with the provider and the tools outside the cluster."""

import json
import threading

import pytest
from plugin.person import Person
from support import cluster
from support.runs import shell_run

from .run import AGENTS, RULES
from .world import KEY, LOOKUP, REFUND, REFUNDING, RESULT, Fail, HangUp, running_world

pytestmark = pytest.mark.cluster

SOURCE = (AGENTS / "service.py").read_text() + (AGENTS / "loop.py").read_text().replace("from service", "#")
# Prints every variable and file of the agent's container that has the key, which it is given backwards.
SEARCH = """
import os, sys
key = sys.argv[1][::-1].encode()
paths = [f"/proc/{process}/environ" for process in os.listdir("/proc") if process.isdigit()]
for folder, folders, files in os.walk("/"):
    folders[:] = [name for name in folders if folder + name not in ("/proc", "/sys", "/dev", "/usr")]
    paths += [os.path.join(folder, name) for name in files]
readable = [path for path in paths if os.path.isfile(path) and os.access(path, os.R_OK)]
print(len(readable) > 3, [path for path in readable if key in open(path, "rb").read()])
"""


@pytest.fixture
def world():
    with running_world(cluster.setting("HOST")) as world:
        yield world


@pytest.fixture
def namespace():
    with cluster.namespace("gateway") as created:
        yield created


def provider(url, name="main", **spec):
    spec = {"api": "OpenAI", "url": url, "keySecretRef": {"name": "key", "key": "apiKey"}, **spec}
    return {
        "apiVersion": cluster.API_VERSION,
        "kind": "ModelProvider",
        "metadata": {"name": name},
        "spec": spec,
    }


def secret(key=KEY):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"apiKey": key}}


def agent_run(world, program="print(converse())", tools=RULES, **spec):
    run = shell_run(
        "agent", gateway={"providers": [{"name": "main"}], "resume": True, "tools": tools}, **spec
    )
    run["spec"]["template"]["spec"]["containers"][0] |= {
        "image": cluster.examples_image(),
        "command": ["python", "-c", SOURCE + program],
        "env": [{"name": "TOOLS_URL", "value": f"{world.url}/tools"}],
    }
    return run


def hold(world, event, count):
    """Holds the `count`th such event. Returns what tells of its arrival, and what lets it go on."""
    arrived, released, seen = threading.Event(), threading.Event(), []

    def hook(happened):
        seen.extend([happened] if happened == event else [])
        if happened == event and len(seen) == count:
            arrived.set()
            if not released.wait(cluster.DEADLINE):
                raise HangUp

    world.hook = hook
    return arrived, released


def wait_for_reason(namespace, reason):
    return namespace.wait_for("agent", reason, lambda status: status.get("reason") == reason)


def wait_for_no_pod(namespace):
    running = ("get", "pods", "--field-selector", "status.phase=Running", "--output", "json")

    def are_gone():
        pods = json.loads(namespace.kubectl(*running))["items"]
        return all("deletionTimestamp" in pod["metadata"] for pod in pods)

    cluster.until("the pod to end", are_gone)


@pytest.mark.exclusive
def test_an_agent_loses_its_node_after_a_refund_and_waits_for_an_approval_with_no_pod(namespace, world):
    thinking, go_on = hold(world, "model", 3)
    tools = [{"match": "note", "kind": "repeatable", "approval": True}, *RULES]
    prices = {"m": {"input": 1, "output": 2}}
    namespace.apply(secret(), provider(f"{world.url}/v1", prices=prices), agent_run(world, tools=tools))
    cluster.until("the third call", thinking.is_set)
    pod = namespace.get("pod", namespace.wait_for_phase("agent", "Running")["podName"])
    search = ("exec", pod["metadata"]["name"], "--container", "agent", "--", "python", "-c", SEARCH)
    assert namespace.kubectl(*search, KEY[::-1]) == "True []\n"
    assert "/environ" in namespace.kubectl(*search, world.url[::-1])
    runtime_log = namespace.kubectl("logs", pod["metadata"]["name"], "--all-containers")

    try:
        cluster.command(cluster.setting("CLUSTER"), "power-off", pod["spec"]["nodeName"])
        go_on.set()
        [request] = wait_for_reason(namespace, "AwaitingApproval")["pending"]
        assert json.loads(request["subject"]) == {"tool": "note", "arguments": {"text": "paid"}}
        wait_for_no_pod(namespace)
        assert world.performed == [LOOKUP, REFUND]
        namespace.decide("agent", "Approve")
        status = namespace.wait_for_phase("agent", "Succeeded")
    finally:
        cluster.command(cluster.setting("CLUSTER"), "repair")

    assert namespace.logs("agent").splitlines()[-1] == RESULT
    assert world.did("refund") == [REFUND[1]]
    assert status["attempts"][0]["reason"] == "NodeLost"
    transcript = Person("--namespace", namespace.name).json("transcript", "agent")
    assert len(transcript["calls"]) == 4
    assert KEY not in json.dumps([status, pod, transcript, runtime_log, namespace.kubectl("get", "events")])


def test_a_run_waits_for_its_provider_and_its_key_and_takes_up_a_rotated_one(namespace, world):
    namespace.apply(agent_run(world))
    assert (
        wait_for_reason(namespace, "ProviderNotFound")["message"] == "the ModelProvider main does not exist"
    )
    namespace.apply(provider(f"{world.url}/v1"))
    assert "the ModelProvider main is not ready" in wait_for_reason(namespace, "SecretNotFound")["message"]

    refunding, go_on = hold(world, "did refund", 1)
    namespace.apply(secret())
    namespace.kubectl("wait", "modelprovider/main", "--for", "condition=Ready", "--timeout", "2m")
    cluster.until("the refund", refunding.is_set)
    namespace.apply(secret("sk-rotated"))
    pod = namespace.get("pod", namespace.wait_for_phase("agent", "Running")["podName"])
    mounted = (
        f"/var/lib/kubelet/pods/{pod['metadata']['uid']}/volumes/kubernetes.io~secret/agentrun-provider-0"
    )
    on_node = (cluster.setting("CLUSTER"), "on", pod["spec"]["nodeName"], "sh", "-c", f"cat {mounted}/*")
    # Any change of the pod makes the kubelet refresh its volumes, which it otherwise does once a minute.
    namespace.kubectl("annotate", "pod", pod["metadata"]["name"], "refresh=now")
    cluster.until("the kubelet to mount the new key", lambda: cluster.command(*on_node) == "sk-rotated")
    world.key = "sk-rotated"
    go_on.set()

    assert len(namespace.wait_for_phase("agent", "Succeeded")["attempts"]) == 1
    assert namespace.logs("agent").splitlines()[-1] == RESULT


def test_a_long_retry_after_is_waited_out_with_no_pod_and_a_spent_budget_can_be_raised(namespace, world):
    world.script = lambda _: Fail(429, headers={"Retry-After": 3600})
    catching = "while True:\n try: print(converse()); break\n except Exception: pass"
    namespace.apply(
        secret(), provider(f"{world.url}/v1"), agent_run(world, catching, budget={"usage": {"tokens": 200}})
    )
    status = namespace.wait_for(
        "agent", "a backoff", lambda status: status.get("phase") in ("Waiting", "Recovering")
    )
    wait_for_no_pod(namespace)
    assert (len(world.seen), status["attempts"][0]["reason"]) == (1, "RateLimited")

    world.script = REFUNDING
    namespace.decide("agent", "Retry", namespace.status("agent")["decisionToken"])
    assert namespace.wait_for_phase("agent", "Escalated")["spent"]["usage"]["tokens"] == world.tokens
    assert len(world.answered) == 2
    raised = json.dumps({"spec": {"budget": {"usage": {"tokens": 100_000}}}})
    namespace.kubectl("patch", "agentrun", "agent", "--type", "merge", "--patch", raised)
    cluster.until("the run to go on", lambda: namespace.status("agent")["phase"] != "Escalated")
    assert namespace.wait_for_phase("agent", "Succeeded")["spent"]["usage"]["tokens"] == world.tokens
    assert (len(world.answered), world.did("refund")) == (4, [REFUND[1]])


def test_a_bad_provider_or_gateway_is_refused_with_its_field(namespace):
    url = "http://models.example/v1"
    unresumed = {"providers": [{"name": "main"}], "tools": [{"match": "refund", "kind": "once"}]}
    for field, refused in {
        "spec.url": provider("http://me:secret@models.example"),
        "spec.api": provider(url, api="Gemini"),
        "spec.keyHeader": provider(url, keyHeader="a: b"),
        "spec.unmeteredRoutes": provider(url, unmeteredRoutes=["/models"]),
        "spec.prices.m.input": provider(url, prices={"m": {"input": -1, "output": 1}}),
        "spec.gateway.providers": shell_run("none", gateway={"providers": []}),
        "resumeCommand": shell_run("unresumed", gateway=unresumed),
    }.items():
        with pytest.raises(AssertionError, match=field):
            namespace.apply(refused)
