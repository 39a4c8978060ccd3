"""OpenTelemetry's usual variables, and collectors that fail."""

import socket

import pytest
from support.local import binary

from .collector import outline

WHOLE = ["run test", "run test > attempt 1", "run test > attempt 1 > step one"]


def run_one_step(run, **variables):
    """Gives the agent's TRACEPARENT, and what local mode has said."""
    script = '"$0" step one -- true && printf %s "${TRACEPARENT-}" >parent'
    ended = run.run(["sh", "-c", script, binary()], env=variables)
    assert ended.code == 0, ended.stderr
    return (run.directory / "parent").read_text(), ended.stderr


def test_the_usual_variables_say_where_and_how_spans_are_sent(traced, collector):
    run_one_step(
        traced,
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{collector.url}/own/path",
        OTEL_EXPORTER_OTLP_HEADERS="authorization=Bearer%20key,x-team=shop",
        OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
        OTEL_SERVICE_NAME="refunds",
        OTEL_RESOURCE_ATTRIBUTES="team=shop",
    )
    assert outline(collector.spans) == WHOLE
    headers = {"authorization": "Bearer key", "x-team": "shop", "content-encoding": "gzip"}
    for export in collector.exports:
        assert export.path == "/own/path"
        assert export.headers.items() >= headers.items()
    for span in collector.spans:
        assert span.attributes.items() >= {"service.name": "refunds", "team": "shop"}.items()


@pytest.mark.parametrize(
    ("sampler", "share", "is_sampled"),
    [("always_off", "", False), ("parentbased_traceidratio", "0", False), ("traceidratio", "1", True)],
)
def test_the_sampler_decides_for_the_whole_run_and_tells_the_agent(
    traced, collector, sampler, share, is_sampled
):
    parent, _ = run_one_step(traced, OTEL_TRACES_SAMPLER=sampler, OTEL_TRACES_SAMPLER_ARG=share)
    assert parent.endswith("-01" if is_sampled else "-00")
    assert len(collector.spans) == (len(WHOLE) if is_sampled else 0)


@pytest.mark.parametrize(
    ("name", "value", "warning"),
    [
        ("OTEL_SDK_DISABLED", "true", None),
        ("OTEL_TRACES_EXPORTER", "none", None),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "", None),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "must be http/protobuf"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "absent.pem", "cannot read the collector's certificate"),
    ],
)
def test_tracing_that_is_off_or_set_wrongly_sends_nothing(traced, collector, name, value, warning):
    parent, said = run_one_step(traced, **{name: value})
    assert (parent, collector.exports) == ("", [])
    assert warning in said if warning else "traces" not in said


def test_a_collector_that_is_not_there_changes_no_result(traced):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        run_one_step(traced, OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert traced.status()["phase"] == "Succeeded"


@pytest.mark.parametrize("fault", ["hangs", "refuses"])
def test_a_run_goes_on_to_its_end_while_its_collector_fails(traced, collector, fault):
    collector.status = 503
    if fault == "hangs":
        collector.answers.clear()
    script = """
        "$0" step first -- true
        until [ -e sent ]; do sleep 0.05; done
        for n in 1 2 3 4 5 6 7 8; do "$0" step then/$n -- true; done
    """
    started = traced.start(["sh", "-ec", script, binary()], env={"OTEL_BSP_MAX_QUEUE_SIZE": "2"})
    started.wait_until(lambda: collector.exports, "the first export")
    (traced.directory / "sent").touch()
    assert started.wait().code == 0
    assert traced.status().items() >= {"phase": "Succeeded", "attempt": 1, "step": "then/8"}.items()
