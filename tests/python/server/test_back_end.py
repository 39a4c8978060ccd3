"""A program with a Kubernetes token, which submits runs, decides about them and follows them."""

import contextlib
import itertools
import json

import httpx
import pytest
from support.runs import release, shell_run

from .deployment import binding
from .description import PATH, named, validate

pytestmark = pytest.mark.cluster

SCHEMAS = {"attempt": "AttemptEvent", "event": "ProgressEvent", "end": "EndEvent"}
TICKS = """
if [ "$AGENTRUN_ATTEMPT" = 1 ]; then
  i=0
  until [ -e /tmp/released ]; do i=$((i + 1)); agentrun publish tick $i; sleep 0.3; done
  echo $i | agentrun checkpoint counted
  sleep 1
  exit 1
fi
agentrun publish tick 1
agentrun complete "{\\"ticks\\": $(agentrun state)}"
"""


@pytest.fixture(scope="module")
def backend(site, red):
    with site.client(red.kubectl("create", "token", "backend").strip()) as client:
        yield client


def events(client, run, seen):
    """Yields the events of one connection, from after the last in `seen`, and adds them to it."""
    headers = {"last-event-id": seen[-1]["id"]} if seen else {}
    with client.stream("GET", f"{run}/events", headers=headers) as reply:
        fields = {}
        for line in reply.raise_for_status().iter_lines():
            if line:
                name, _, value = line.partition(": ")
                fields[name] = value
            elif "data" in fields:
                seen.append(
                    {"id": fields["id"], "event": fields["event"], "data": json.loads(fields["data"])}
                )
                validate(seen[-1]["data"], named(SCHEMAS[fields["event"]]))
                fields = {}
                yield seen[-1]


def test_a_run_is_submitted_read_and_approved_once_however_often_each_is_sent(backend, red):
    account, runs = f"system:serviceaccount:{red.name}:backend", f"/api/runs/{red.name}"
    script = 'answer=$(agentrun approval pay --subject "42 EUR"); agentrun complete "$answer"'
    manifest = shell_run("order", script, runId="order", input={"wei": 2**53 + 1})
    first, again = (backend.post(runs, json=manifest) for _ in range(2))
    assert (first.status_code, again.status_code) == (201, 200)
    assert first.json()["metadata"]["uid"] == again.json()["metadata"]["uid"]
    assert first.json()["metadata"]["annotations"]["agentrun.dev/submitted-by"] == account
    assert backend.post(runs, json=shell_run("order", script, runId="order", input=1)).status_code == 409

    red.wait_for_phase("order", "Waiting")
    assert backend.get(f"{runs}/order/input", params={"raw": True}).json() == {"wei": 2**53 + 1}
    assert backend.post(f"{runs}/order/budget", json={"failures": 9}).status_code == 200
    [request] = backend.get(f"{runs}/order/requests").json()["requests"]
    assert "42 EUR" in request["subject"]
    decision = {"action": "Approve", "request": request["id"], "value": 7, "id": "click-1"}
    bodies = (decision, decision, {**decision, "id": "click-2"})
    outcomes = [backend.post(f"{runs}/order/decisions", json=body).json()["phase"] for body in bodies]
    assert outcomes == ["Applied", "Applied", "Refused"]
    assert backend.post(f"{runs}/order/decisions", json={**decision, "by": "ada"}).status_code == 400

    red.wait_for_phase("order", "Succeeded")
    run = backend.get(f"{runs}/order").json()
    assert run["status"]["outputs"].items() >= {"approved": True, "by": account, "value": 7}.items()
    assert run["spec"]["budget"]["failures"] == 9
    entries = backend.get(f"{runs}/order/history").json()["entries"]
    assert [entry["by"] for entry in entries if entry["kind"] == "decision"] == [account]
    for entry in entries:
        assert backend.get(f"{runs}/order/history/{entry['index']}").json()["entry"] == entry


def test_a_follower_misses_no_event_and_gets_none_twice_across_a_reconnect_and_a_restart(site, backend, red):
    run, seen = f"/api/runs/{red.name}/ticks", []
    backend.post(f"/api/runs/{red.name}", json=shell_run("ticks", TICKS)).raise_for_status()
    with contextlib.closing(events(backend, run, seen)) as dropped:
        assert len(list(itertools.islice(dropped, 4))) == 4

    broken = events(backend, run, seen)
    next(broken)
    site.restart()
    with pytest.raises(httpx.TransportError):
        list(broken)
    site.wait_until_ready()

    resumed = events(backend, run, seen)
    next(resumed)
    release(red, "ticks")
    list(resumed)

    ticks = red.wait_for_phase("ticks", "Succeeded")["outputs"]["ticks"]
    assert [(it["event"], it["data"].get("attempt"), it["data"].get("data")) for it in seen] == [
        ("attempt", 1, None),
        *(("event", 1, tick + 1) for tick in range(ticks)),
        ("attempt", 2, None),
        ("event", 2, 1),
        ("end", None, None),
    ]
    assert list(events(backend, run, [])) == seen
    assert backend.get(f"{run}/events", headers={"last-event-id": seen[-1]["id"]}).status_code == 204


@pytest.mark.usefixtures("stories")
def test_a_token_and_its_open_stream_stop_working_with_their_account(site, red):
    red.kubectl("create", "serviceaccount", "brief")
    red.apply(binding("agentrun-on-call", "brief", "ServiceAccount"))
    client = site.client(red.kubectl("create", "token", "brief").strip())
    stream = events(client, f"/api/runs/{red.name}/waits", [])
    assert next(stream)["event"] == "attempt"
    red.kubectl("delete", "serviceaccount", "brief")
    assert [event["event"] for event in stream] == ["event"]
    assert client.get("/api/session").status_code == 401


def test_the_description_is_served(site):
    assert site.client().get("/openapi.yaml").text == PATH.read_text()
