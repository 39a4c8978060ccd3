"""Tracing that is set in the chart, with the operator and the runtimes sending to a real receiver."""

import pytest
from chart.test_reinstalling import change, install
from support import cluster
from support.runs import shell_run

from .collector import named, outline
from .phoenix import running_phoenix

pytestmark = [pytest.mark.cluster, pytest.mark.exclusive]

AGENT = """
echo "$TRACEPARENT"
agentrun step before -- true
if [ "$AGENTRUN_ATTEMPT" = 1 ]; then sleep 3600 & wait; fi
agentrun step after -- true
"""


@pytest.fixture
def phoenix(tmp_path):
    with running_phoenix(tmp_path) as phoenix:
        try:
            change(install, "--set", f"tracing.endpoint={phoenix.url}")
            yield phoenix
        finally:
            install()


def off_the_operators_node(run):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["n1"]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    run["spec"]["template"]["spec"]["affinity"] = {"nodeAffinity": required}
    return run


def test_a_real_receiver_shows_one_trace_for_a_run_that_lost_its_node(phoenix):
    def wait_for_spans(*names):
        cluster.until(f"the spans {names}", lambda: {span.name for span in phoenix.spans} >= set(names))

    with cluster.namespace("tracing") as namespace:
        namespace.apply(off_the_operators_node(shell_run("traced", AGENT)))
        pod = namespace.wait_for_phase("traced", "Running")["podName"]
        node = namespace.get("pod", pod)["spec"]["nodeName"]
        wait_for_spans("step before")
        try:
            cluster.command(cluster.setting("CLUSTER"), "power-off", node)
            namespace.wait_for_phase("traced", "Succeeded")
        finally:
            cluster.command(cluster.setting("CLUSTER"), "repair")
        traceparent = namespace.logs("traced").splitlines()[0]

    wait_for_spans("run traced", "attempt 1", "attempt 2", "step after")
    # Runs that other tests have left behind may end meanwhile, in traces of their own.
    spans = [span for span in phoenix.spans if span.trace in traceparent]
    assert outline(spans) == [
        "run traced",
        "run traced > attempt 1",
        "run traced > attempt 1 > step before",
        "run traced > attempt 2",
        "run traced > attempt 2 > step after",
    ]
    lost, second = named(spans, "attempt 1"), named(spans, "attempt 2")
    assert lost.attributes.items() >= {"agentrun.attempt.reason": "NodeLost", "k8s.node.name": node}.items()
    assert [span.name for span in spans if span.error] == ["attempt 1"]
    assert traceparent == f"00-{second.trace}-{second.id}-01"
