"""The shape of a run's trace, in local mode."""

from support.local import Local

from .collector import named, outline

WAITING, ESCALATED = 4, 3

ORDER = """
import time
import agentrun_client as agentrun

@agentrun.step("price")
def price():
    agentrun.usage(tokens=12)
    time.sleep(0.05)
    return "the result"

@agentrun.step("plan")
def plan(order):
    return price()

@agentrun.step("check")
def check():
    if agentrun.info().attempt == 1:
        raise agentrun.Transient("the shop is down")

@agentrun.effect("pay")
def pay():
    pass

def main():
    plan("the input")
    agentrun.sleep("pause", "200ms")
    check()
    agentrun.approval("go", "the subject")
    pay()

agentrun.run(main)
"""

OWN_SPAN = """
import os
from opentelemetry import propagate
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
parent = propagate.extract({"traceparent": os.environ["TRACEPARENT"]})
provider.get_tracer("agent").start_span("think", parent).end()
raise SystemExit(os.environ["AGENTRUN_ATTEMPT"] == "1")
"""


def test_a_run_is_one_trace_across_attempts_and_processes(traced, collector):
    assert traced.run(ORDER, "--no-wait").code == WAITING
    traced.decide("approve", "go")
    assert traced.run(ORDER).code == 0
    assert traced.run(ORDER).code == 0

    spans = collector.spans
    assert outline(spans) == [
        "run test",
        "run test > attempt 1",
        "run test > attempt 1 > step check",
        "run test > attempt 1 > step plan",
        "run test > attempt 1 > step plan > step price",
        "run test > attempt 2",
        "run test > attempt 2 > step check",
        "run test > attempt 3",
        "run test > attempt 3 > effect pay",
        "run test > wait go",
        "run test > wait pause",
    ]
    failed = {(span.name, span.attributes["agentrun.attempt"]): span.error for span in spans if span.error}
    assert failed.keys() == {("attempt 1", 1), ("step check", 1)}
    assert all("the shop is down" in error for error in failed.values())

    run, price, pause, go = (named(spans, it) for it in ("run test", "step price", "wait pause", "wait go"))
    assert run.attributes["agentrun.run.phase"] == "Succeeded"
    assert run.attributes["agentrun.usage.tokens"] == price.attributes["agentrun.usage.tokens"] == 12
    assert go.attributes["agentrun.decision.action"] == "Approve"
    assert [span.attributes["agentrun.wait.kind"] for span in (pause, go)] == ["sleep", "approval"]
    assert {span.attributes["service.name"] for span in spans} == {"agentrun"}
    assert not any(map(collector.has_seen, ("the input", "the result", "the subject")))

    # The journal's times are in whole milliseconds.
    assert price.end - price.start > 0.049
    assert pause.end - pause.start > 0.199
    by_id = {span.id: span for span in spans}
    for span in spans:
        parent = by_id.get(span.parent, span)
        assert parent.start - 0.002 < span.start <= span.end < parent.end + 0.002, (span, parent)


def test_a_span_that_the_agent_makes_from_traceparent_is_under_its_attempt(traced, collector):
    assert traced.run(OWN_SPAN).code == 0
    assert outline(collector.spans) == [
        "run test",
        "run test > attempt 1",
        "run test > attempt 1 > think",
        "run test > attempt 2",
        "run test > attempt 2 > think",
    ]


def test_a_cancel_ends_the_run_and_its_open_wait(traced, collector):
    asks = "import agentrun_client as agentrun\nagentrun.run(lambda: agentrun.signal('reply'))"
    assert traced.run(asks, "--no-wait").code == WAITING
    traced.decide("cancel")
    assert traced.run(asks).code == 1
    assert outline(collector.spans) == ["run test", "run test > attempt 1", "run test > wait reply"]
    assert named(collector.spans, "run test").attributes["agentrun.run.phase"] == "Cancelled"


def test_a_sleep_that_outlasts_its_attempt_has_one_span(traced, collector):
    sleeps = "import agentrun_client as agentrun\nagentrun.run(lambda: agentrun.sleep('nap', '6s'))"
    assert traced.run(sleeps).code == 0
    attempts = ["run test > attempt 1", "run test > attempt 2"]
    assert outline(collector.spans) == ["run test", *attempts, "run test > wait nap"]
    nap = named(collector.spans, "wait nap")
    assert nap.end - nap.start > 5.999


def test_the_errors_of_a_sensitive_run_are_left_out(traced, collector):
    agent = """
        import agentrun_client as agentrun

        @agentrun.step("read", sensitive=True)
        def read():
            print("card 4111")
            raise ValueError("card 4111")

        agentrun.run(read)
    """
    assert traced.run(agent, "--set", "budget.failures=0").code == ESCALATED
    assert {span.name for span in collector.spans if span.error} == {"attempt 1", "step read"}
    assert not collector.has_seen("card 4111")


def test_two_runs_with_one_name_are_two_traces(trace, collector, tmp_path):
    for folder in "ab":
        with Local(tmp_path / folder) as run:
            assert trace(run).run(["true"]).code == 0
    assert len({span.trace for span in collector.spans}) == 2
