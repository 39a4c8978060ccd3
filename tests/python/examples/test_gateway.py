import pytest

from .example import deploy_service, fetch

EXAMPLE = "gateway"


@pytest.mark.cluster
def test_on_the_cluster_the_unchanged_agent_pays_once_it_is_approved(namespace):
    ledger = f"{deploy_service(namespace, 'gateway')}/refunds"
    namespace.kubectl("apply", "--filename", "examples/gateway/run.yaml")
    assert '"refund"' in namespace.wait_for_phase("gateway", "Waiting")["pending"][0]["subject"]
    assert fetch(ledger) == []
    namespace.decide("gateway", "Approve")
    assert namespace.wait_for_phase("gateway", "Succeeded")["spent"]["usage"]["costUsd"] > 0
    assert [refund["cents"] for refund in fetch(ledger)] == [4500]
