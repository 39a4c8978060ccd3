"""Every example passes `agentrun rehearse`. $AGENTRUN_TEST_SAMPLE is how many kills each gets."""

import contextlib
import os
import shlex
import sys

import pytest
from support.rehearsal import assert_passes, rehearse, runs

from .example import EXAMPLES, LocalExample, fetch, service_of
from .relay import serving

SAMPLE = ("--sample", os.environ.get("AGENTRUN_TEST_SAMPLE", "2"))


@pytest.fixture
def checkout(tmp_path):
    with LocalExample(tmp_path, None) as checkout:
        yield checkout


def rehearse_example(checkout, manifest, *options):
    ended = rehearse(checkout, None, "-f", f"examples/{manifest}", *SAMPLE, *options)
    assert_passes(ended)
    return ended


@pytest.mark.parametrize(
    ("manifest", "options"),
    [
        ("counter.yaml", ("--input", '{"items": 2}')),
        ("refund.yaml", ("--approve",)),
        ("gitops/runs/report.yaml", ()),
        ("coding-agent/run.yaml", ("-e", "PAUSE=0")),
        ("api-tests/run.yaml", ("--approve",)),
    ],
)
def test_an_example_with_no_service_passes(checkout, manifest, options):
    rehearse_example(checkout, manifest, *options)


def test_the_celery_agent_passes(checkout):
    pages = [(EXAMPLES / name).as_uri() for name in ("README.md", "Dockerfile")]
    rehearse_example(checkout, "celery/run.yaml", "--set", f'input={{"urls": ["{pages[0]}", "{pages[1]}"]}}')


def test_the_refund_agent_passes_and_pays_once_in_each_run(checkout):
    with service_of("refund-agent") as service:
        ended = rehearse_example(
            checkout, "refund-agent/run.yaml", "--approve", "-e", f"PAYMENTS_URL={service.url}"
        )
        assert len(fetch(f"{service.url}/refunds")) == runs(ended)


def test_the_gateways_agent_passes_and_pays_once_in_each_run(checkout):
    with service_of("gateway") as service:
        checkout.env["OPENAI_BASE_URL"] = f"{service.url}/v1"
        options = ("--approve", "--provider", "openai", "-e", f"SHOP_URL={service.url}")
        ended = rehearse_example(checkout, "gateway/run.yaml", *options)
        assert len(fetch(f"{service.url}/refunds")) == runs(ended)


def test_the_langgraph_agent_passes_and_rolls_back_once_in_each_run(checkout):
    """A rollback mends the service, so each run gets a new one."""
    with contextlib.ExitStack() as stack:
        services = []

        def respond(call):
            if call.path != "/reset":
                return services[-1].respond(call)
            services.append(stack.enter_context(service_of("langgraph-agent")))
            return 200, {}, b""

        url = stack.enter_context(serving(respond))
        reset = shlex.join([sys.executable, "-c", f"import urllib.request as it; it.urlopen('{url}/reset')"])
        options = ("--approve", "-e", f"DEPLOYMENTS_URL={url}", "--reset", reset)
        ended = rehearse_example(checkout, "langgraph-agent/run.yaml", *options)
        assert [service.calls.count("POST /rollbacks") for service in services] == [1] * runs(ended)
