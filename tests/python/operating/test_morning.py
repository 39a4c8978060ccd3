"""The morning after a night's batch with a provider outage in it."""

import time
from collections import Counter

import pytest
from standardwebhooks import Webhook
from support import cluster

from .looking import Metrics, PodCount, named_namespace, plugin, statuses, wait_for_reason

pytestmark = pytest.mark.cluster

RUNS = [f"night-{number:02}" for number in range(50)]
LIMIT = 5
# The provider's calls, by number, that fall in its outage.
OUTAGE = range(20, 28)
EXHAUSTED = "DeferralBudgetExhausted"


def wait_until_settled(namespace, *phases):
    """Patient for as long as runs keep arriving, since the whole batch takes many times one run."""
    settled, deadline = -1, None
    while True:
        now = statuses(namespace)
        count = sum(status.get("phase") in phases for status in now.values())
        if count == len(RUNS):
            return now
        if count > settled:
            settled, deadline = count, time.monotonic() + 120
        assert time.monotonic() < deadline, Counter(status.get("reason") for status in now.values())
        time.sleep(1)


def test_one_bulk_retry_finishes_a_batch_that_an_outage_has_escalated(provider, receiver):
    answered, refused = [], []

    def answer(run):
        answered.append(run)
        if len(answered) - 1 in OUTAGE:
            refused.append(run)
            return "agentrun fail unavailable 'the provider answered 503'"
        return "agentrun complete"

    spec = {"concurrency": {"key": "provider", "limit": LIMIT}, "budget": {"deferrals": 0}}
    batch = [provider.run(run, **spec) for run in RUNS]
    for run in batch:
        run["metadata"]["labels"] = {"batch": "nightly"}

    with named_namespace("morning") as morning, PodCount(morning) as pods:
        morning.apply(*batch)
        provider.wait_for(*RUNS[:LIMIT])
        wait_for_reason(morning, "Queued", *RUNS[LIMIT:])
        queued = len(RUNS) - LIMIT
        cluster.until("the metric", lambda: Metrics()("runs", phase="Pending", reason="Queued") >= queued)
        provider.tell_all(answer)

        night = wait_until_settled(morning, "Succeeded", "Escalated")
        escalated = {run: status["reason"] for run, status in night.items() if status["phase"] == "Escalated"}
        assert len(refused) == len(OUTAGE)
        assert escalated == dict.fromkeys(refused, EXHAUSTED)
        for run in escalated:
            delivery = receiver.wait_for("events", run)
            event = Webhook(receiver.key).verify(delivery.body, delivery.headers)
            assert (event["type"], event["data"]["reason"]) == ("dev.agentrun.run.escalated", EXHAUSTED)
            assert "the provider answered 503" in event["data"]["message"]

        plugin("retry", "--namespace", morning.name, "--selector", "batch=nightly", "--reason", EXHAUSTED)
        wait_until_settled(morning, "Succeeded")
        assert pods.most_at_once("night", len(RUNS) + len(OUTAGE)) == provider.most_at_work == LIMIT
        assert sorted(provider.calls) == sorted(RUNS + refused)

        def told():
            ids = {it.id: it for run in RUNS for it in receiver.taken("events", run)}
            return Counter((it.run, it.json["type"].rpartition(".")[2]) for it in ids.values())

        cluster.until("news of every success", lambda: all(told()[run, "succeeded"] for run in RUNS))
        assert told() == Counter(
            [(run, "succeeded") for run in RUNS] + [(run, "escalated") for run in refused]
        )
