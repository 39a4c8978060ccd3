"""Rehearses an adapter's example against the payment service."""

from examples.example import LocalExample, fetch, service_of
from gateway.run import NO_TELEMETRY
from support.rehearsal import assert_passes, runs, started

EXAMPLES = ["pydantic-ai-agent", "openai-agents-agent"]
SERVICE = "refund-agent"
# A whole rehearsal imports a framework about sixty times.
REHEARSAL_SECONDS = 1200


def assert_rehearsal_pays_once_in_each_run(directory, example, *options):
    with LocalExample(directory, example) as checkout, service_of(SERVICE) as service:
        checkout.env |= NO_TELEMETRY | {"PAYMENTS_URL": service.url}
        with started(checkout, None, "-f", f"examples/{example}/run.yaml", "--approve", *options) as it:
            ended = it.wait(REHEARSAL_SECONDS)
        assert_passes(ended)
        assert [paid["cents"] for paid in fetch(f"{service.url}/refunds")] == [4050] * runs(ended)
