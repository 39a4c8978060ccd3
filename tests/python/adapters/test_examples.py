import pytest
from examples.example import deploy_service, fetch, manifests
from support import cluster

from .rehearsals import EXAMPLES, SERVICE, assert_rehearsal_pays_once_in_each_run

pytestmark = pytest.mark.parametrize("example", EXAMPLES)


def test_it_passes_a_rehearsal_of_its_whole_replay(tmp_path, example):
    assert_rehearsal_pays_once_in_each_run(tmp_path, example, "--sample", "1")


@pytest.mark.cluster
def test_on_the_cluster_it_pays_once_through_an_approval_and_a_lost_pod(example):
    [manifest] = manifests(f"{example}/run.yaml")
    # Only a try that pays pauses, so a second payment would also keep the run from ending.
    manifest["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "PAUSE", "value": "3600"}]
    manifest["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 1
    with cluster.namespace(example) as namespace:
        ledger = f"{deploy_service(namespace, SERVICE)}/refunds"
        namespace.apply(manifest)
        assert '"cents":4050' in namespace.wait_for_phase(example, "Waiting")["pending"][0]["subject"]
        assert fetch(ledger) == []
        namespace.decide(example, "Approve")
        cluster.until("the payment", lambda: fetch(ledger))
        namespace.kubectl("delete", "pod", namespace.status(example)["podName"])
        status = namespace.wait_for_phase(example, "Succeeded")
        assert status["outputs"] == {"answer": "I asked for a refund of order-17: refund-1"}
        assert [attempt["reason"] for attempt in status["attempts"]] == ["Stopped", "PodDeleted", "Completed"]
        assert [paid["cents"] for paid in fetch(ledger)] == [4050]
