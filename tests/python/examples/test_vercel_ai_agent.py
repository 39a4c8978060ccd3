import json
import threading

import pytest
from support import cluster
from support.local import ROOT
from support.rehearsal import assert_passes, rehearse, runs
from typescript.client import built

from . import provider
from .example import LocalExample, deploy_service, fetch, manifests, service_of
from .relay import serving

EXAMPLE = "vercel-ai-agent"
ANSWER = {"answer": "I paid refund-1."}


@pytest.fixture
def service():
    with service_of("refund-agent") as service:
        yield service


@pytest.fixture
def run(tmp_path, service):
    built("frameworks")
    with LocalExample(tmp_path, EXAMPLE) as run:
        run.env["PAYMENTS_URL"] = service.url
        yield run


def paid(url):
    return [refund["cents"] for refund in fetch(f"{url}/refunds")]


def test_it_asks_before_it_pays(run, service):
    _, subject = run.until_asked()
    assert json.loads(subject) == {"tool": "refund", "input": {"order": "order-17", "cents": 4050}}
    assert paid(service.direct) == []
    assert run.approve_and_finish() == ANSWER
    assert service.calls == ["GET /quotes/order-17", "POST /refunds"]
    assert run.status()["spent"]["usage"]["tokens"] == 360


def test_a_refusal_goes_back_to_the_model(run, service):
    run.until_asked()
    run.decide("reject")
    assert run.go().outputs == {"answer": "The refund was refused."}
    assert paid(service.direct) == []


def test_it_uses_the_model_that_is_named(run):
    with provider.model(run, lambda _: provider.completion(content="Nothing to do.")) as requests:
        assert run.go().outputs == {"answer": "Nothing to do."}
    assert [tool["function"]["name"] for tool in requests[0]["tools"]] == ["quote", "refund"]


def test_it_passes_a_rehearsal_and_pays_once_in_each_run(run, service):
    ended = rehearse(run, None, "-f", f"examples/{EXAMPLE}/run.yaml", "--approve", "--sample", "4")
    assert_passes(ended)
    assert len(paid(service.direct)) == runs(ended)


@pytest.mark.cluster
def test_on_the_cluster_it_loses_its_pod_during_the_approved_refund_and_pays_once():
    cluster.load_image(cluster.command(ROOT / "hack/node-image").strip())
    with cluster.namespace(EXAMPLE) as namespace:
        url = deploy_service(namespace, "refund-agent")
        has_paid, pod_is_gone = threading.Event(), threading.Event()

        def lose_the_receipt(call):
            reply = call.forward(url)
            if str(call) != "POST /refunds" or has_paid.is_set():
                return reply
            has_paid.set()
            pod_is_gone.wait(cluster.DEADLINE)
            return None

        with serving(lose_the_receipt, cluster.setting("HOST")) as relay:
            [manifest] = manifests(f"{EXAMPLE}/run.yaml")
            manifest["spec"]["template"]["spec"]["containers"][0]["env"] = [
                {"name": "PAYMENTS_URL", "value": relay}
            ]
            namespace.apply(manifest)
            assert "4050" in namespace.wait_for_phase(EXAMPLE, "Waiting")["pending"][0]["subject"]
            assert paid(url) == []
            namespace.decide(EXAMPLE, "Approve")
            cluster.until("the payment", has_paid.is_set)
            pod = namespace.wait_for_phase(EXAMPLE, "Running")["podName"]
            namespace.kubectl("delete", "pod", pod, "--force", "--grace-period", "0")
            # The agent outlives its pod's object for a moment, and would report the hang-up.
            cluster.until("the next attempt", lambda: namespace.status(EXAMPLE)["podName"] != pod)
            pod_is_gone.set()
            status = namespace.wait_for_phase(EXAMPLE, "Succeeded")
        assert (status["outputs"], paid(url)) == (ANSWER, [4050])
        assert "PodDeleted" in [attempt["reason"] for attempt in status["attempts"]]
        assert status["spent"]["usage"]["tokens"] == 360
