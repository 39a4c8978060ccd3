import pytest

from .collector import collecting


@pytest.fixture
def collector():
    with collecting() as collector:
        yield collector


@pytest.fixture
def trace(collector):
    """Points a local run at the collector, and away from any that the environment names."""

    def point(run):
        theirs = [name for name in run.env if name.startswith("OTEL_") or name.upper().endswith("_PROXY")]
        run.env = {name: value for name, value in run.env.items() if name not in [*theirs, "TRACEPARENT"]}
        run.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url
        return run

    return point


@pytest.fixture
def traced(local, trace):
    return trace(local)
