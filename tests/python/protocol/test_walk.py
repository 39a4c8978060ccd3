"""One run that uses all of the protocol. `Runtime.call` holds each request and reply to the description."""

import base64
import hashlib
import random

import yaml

from .conftest import LINGER, STAND_IN
from .description import JSON, OPERATIONS, fields, resolve

LIMITS = ("budget.activeTime=1h", "budget.deadline=1d", "budget.usage.tokens=1000", "backoff.initial=1ms")
CHILDREN = 'children={"templates": [{"name": "helper"}]}'


def test_a_walk_meets_every_operation_field_and_action_as_described(start, tmp_path):
    manifest = tmp_path / "run.yaml"
    template = {"spec": {"containers": [{"name": "agent", "image": "agent", "command": STAND_IN}]}}
    documents = [
        {
            "apiVersion": "agentrun.dev/v1alpha1",
            "kind": "AgentRun",
            "metadata": {"name": "test"},
            "spec": {"template": template},
        },
        {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "helper"}, "template": template},
    ]
    manifest.write_text(yaml.safe_dump_all(documents))
    spec = (word for field in (*LIMITS, CHILDREN) for word in ("--set", field))
    runtime = start("-f", manifest, "--input", '{"items": 2}', *spec)
    for stage in (
        steps,
        effects,
        values,
        failure,
        waits,
        doubt,
        caught,
        rewind,
        messages,
        children,
        completion,
    ):
        stage(runtime)

    for operation in OPERATIONS.values():
        calls = [call for call in runtime.calls if call.operation is operation]
        assert calls, f"the walk never called {operation.id}"
        assert {name for call in calls for name in call.parameters} == operation.parameters.keys()
        if schema := operation.body_schema:
            assert_all_fields_met(schema, [call.body for call in calls])
        if described := operation.replies[200].get(JSON):
            assert_all_fields_met(described["schema"], [call.reply for call in calls])
    choices = (("beginStep", "effect"), ("failStep", "outcome"), ("waitFor", "kind"), ("waitFor", "until"))
    for operation, field in choices:
        sent = {call.body.get(field) for call in runtime.calls if call.operation.id == operation}
        described = resolve(resolve(OPERATIONS[operation].body_schema)["properties"][field])["enum"]
        assert sent - {None} == set(described)


def assert_all_fields_met(schema, values):
    """Each variant has its own `action` field, so this covers the variants too."""
    met = {field for value in values for field in fields(schema, value)}
    assert met == set(fields(schema, everything=True))


def begin(runtime, action, **body):
    reply = runtime.call("beginStep", body)
    assert reply["action"] == action
    return reply.get("token")


def steps(runtime):
    run = runtime.call("getRun")
    assert (run["input"], run["checkpoint"], run["resume"]) == ({"items": 2}, None, None)
    assert runtime.call("heartbeat") == {"draining": False}
    events = {"events": [{"type": "progress", "data": {"done": 1}}, {"type": "tick"}], "sensitive": False}
    for _ in range(2):
        assert runtime.call("publishEvents", events, resend_as="f") == {}

    checkpoint = {"step": "read", "state": {"page": 1}, "usage": {"tokens": 10}}
    for _ in range(2):
        assert runtime.call("saveCheckpoint", checkpoint, resend_as="a") == {"number": 1}

    assert runtime.call("getRun", state=False)["checkpoint"] == {"number": 1, "step": "read", "state": None}

    winner, loser, failing = (begin(runtime, "run", key="sum", input=[1, 2]) for _ in range(3))
    assert runtime.call("failStep", {"token": failing, "message": "oops", "usage": {"tokens": 0.5}}) == {}
    assert runtime.call("completeStep", {"token": winner, "result": 3, "usage": {"tokens": 1}})["recorded"]
    assert not runtime.call("completeStep", {"token": loser, "result": 4})["recorded"]
    assert runtime.call("beginStep", {"key": "sum", "input": [1, 2]}) == {"action": "replay", "result": 3}
    following = begin(runtime, "run", key="next", shown="for people")
    runtime.call("completeStep", {"token": following, "result": 4, "note": 5})
    (item,) = runtime.call("listSteps", after="sum")["items"]
    assert item == {"key": "next", "sent": hashlib.sha256(b"null").hexdigest()[:32], "result": 4, "note": 5}


def effects(runtime):
    runtime.call("completeStep", {"token": begin(runtime, "run", key="price", maxAge=0), "result": 5})
    stale = runtime.call("beginStep", {"key": "buy", "effect": "once", "uses": ["price"]})
    assert stale == {"action": "stale", "keys": ["price"]}

    pay = {"key": "pay", "effect": "idempotent", "idempotentFor": "24h", "sensitive": True}
    first, again = (runtime.call("beginStep", pay, resend_as="b") for _ in range(2))
    assert first == again
    runtime.call("completeStep", {"token": first["token"]})

    rivals = {"keys": ["ship"], "within": 0.5}
    hurried = begin(runtime, "run", key="hurry", effect="once", outruns=rivals)
    runtime.call("completeStep", {"token": hurried, "note": {"n": 1}})
    assert runtime.call("beginStep", {"key": "hurry"})["note"] == {"n": 1}

    ship = {"key": "ship", "effect": "reconcile", "timeout": "1ms", "watch": True}
    runtime.call("failStep", {"token": begin(runtime, "run", **ship), "outcome": "unknown"})
    runtime.call("failStep", {"token": begin(runtime, "reconcile", **ship), "outcome": "notApplied"})
    runtime.call("completeStep", {"token": begin(runtime, "run", **ship)})


def values(runtime):
    raw = bytes(range(256))
    assert runtime.call("putValue", raw, key="a/é ?1", resend_as="c") == {}
    assert runtime.call("getValue", key="a/é ?1") == raw
    puts = [{"key": "a/2", "value": [1]}, {"key": "a/3", "base64": base64.b64encode(raw).decode()}]
    batch = {"puts": puts, "deletes": ["b"], "usage": {"tokens": 1}}
    assert runtime.call("changeValues", batch, resend_as="d") == {}
    page = runtime.call("listValues", prefix="a/", after="a/é ?1", limit=1, reverse=True, values=True)
    assert page == {"items": [{**puts[1], "size": 256}], "more": True}
    assert runtime.call("deleteValue", key="a/3", resend_as="e") == {}
    assert runtime.refusal("getValue", key="a/3")["code"] == "notFound"


def failure(runtime):
    assert runtime.call("failAttempt", {"class": "rateLimited", "message": "429", "retryAfter": 0.01}) == {}
    assert runtime.call("beginStep", {"key": "late"}) == {"action": "stop"}
    assert runtime.refusal("failAttempt", {"class": "final"})["code"] == "stopped"
    runtime.next_attempt()
    run = runtime.call("getRun")
    assert (run["resume"]["reason"], run["checkpoint"]["state"]) == ("RateLimited", {"page": 1})


def waits(runtime):
    assert runtime.call("waitFor", {"key": "nap", "kind": "sleep", "duration": "1ms"}) == {
        "action": "resolved"
    }
    approval = {
        "key": "ok",
        "kind": "approval",
        "subject": 1,
        "details": {},
        "timeout": "1h",
        "sensitive": False,
    }
    signal = {"key": "go", "kind": "signal"}
    assert [runtime.call("waitFor", wait)["action"] for wait in (approval, signal)] == ["stop", "stop"]

    begin(runtime, "stop", key="late")
    assert runtime.call("saveCheckpoint", {"step": "asked", "state": None}) == {"number": 2, "action": "stop"}
    marked = {"deletes": ["a/2"], "checkpoint": {"step": "tidied", "state": 1}}
    assert runtime.call("changeValues", marked) == {"number": 3, "action": "stop"}
    assert runtime.call("putValue", b"", key="empty") == {"action": "stop"}
    assert runtime.call("deleteValue", key="empty") == {"action": "stop"}
    assert runtime.refusal("completeRun", {})["code"] == "stopped"

    runtime.next_attempt("signal", "go", "--value", '{"n": 1}')
    assert runtime.call("waitFor", approval)["action"] == "stop"
    runtime.next_attempt("reject", "ok", "--comment", "too much")
    answer, signalled = (runtime.call("waitFor", wait) for wait in (approval, signal))
    assert (answer["approved"], answer["comment"], answer["value"]) == (False, "too much", None)
    assert (signalled["approved"], signalled["comment"], signalled["value"]) == (True, None, {"n": 1})


def doubt(runtime):
    mail = {"key": "mail", "effect": "reconcile", "timeout": 0}
    runtime.call("failStep", {"token": begin(runtime, "run", **mail)})
    assert runtime.call("failStep", {"token": begin(runtime, "reconcile", **mail)})["action"] == "stop"
    runtime.next_attempt("resolve", "mail", "--applied", "--value", '"sent"')
    assert runtime.call("beginStep", mail) == {"action": "replay", "result": "sent"}


def caught(runtime):
    card = {"key": "card", "effect": "once", "task": "checkout", "within": "0" * 32}
    assert runtime.call("beginStep", {**card, "peek": True}) == {"action": "absent"}
    declined, down = runtime.call("beginStep", card), runtime.call("beginStep", {"key": "fetch"})
    failure = {"outcome": "notApplied", "error": {"code": 51}, "exitCode": 7, "interrupted": False}
    runtime.call("failStep", {"token": declined["token"], **failure})
    runtime.call("failStep", {"token": down["token"], "error": {}, "exitCode": 2})
    wallet = begin(
        runtime, "run", key="wallet", effect="once", answers=[declined["id"]], follows=[declined["id"]]
    )
    runtime.call("completeStep", {"token": wallet, "note": {}})
    causes = {"retry": [down["id"]], "compensated": [], "revisits": ["wallet"]}
    runtime.call("failAttempt", {"class": "transient", **causes})
    runtime.next_attempt()

    runtime.call("completeStep", {"token": begin(runtime, "run", key="fetch")})
    failed = runtime.call("beginStep", card)
    assert (failed["action"], failed["id"], failed["error"]) == ("failed", declined["id"], {"code": 51})
    begin(runtime, "stop", **card, cannotReplay=failed["id"])
    begin(runtime, "stop", **card, diverged=failed["id"])
    runtime.next_attempt("resolve", "card", "--applied")
    assert runtime.call("beginStep", card)["upheld"]
    begin(runtime, "replay", key="wallet", effect="once")


def rewind(runtime):
    number = runtime.call("saveCheckpoint", {"step": "before", "state": None})["number"]
    runtime.call("completeStep", {"token": begin(runtime, "run", key="crossed", effect="once")})
    runtime.call("failAttempt", {"class": "permanent"})
    runtime.next_attempt("rewind", str(number))
    assert runtime.call("getRun")["crossedEffects"] == ["crossed"]


def messages(runtime):
    first = {"key": "chat", "kind": "message", "number": 1, "reply": "Hello"}
    assert runtime.call("waitFor", {**first, "more": True}) == {"action": "pending"}
    assert runtime.call("waitFor", first)["action"] == "stop"
    assert runtime.call("spawnChild", {"key": "late"})["action"] == "stop"
    runtime.options += LINGER
    runtime.next_attempt("send", "Hi")
    assert runtime.call("getRun")["lingerSeconds"] == 3600
    assert [runtime.call("waitFor", first)["value"] for _ in range(2)] == ["Hi", "Hi"]


def children(runtime):
    def ends(until, *keys):
        reply = runtime.call(
            "waitFor", {"key": "work", "kind": "children", "children": list(keys), "until": until}
        )
        return [(child["key"], child["phase"], child["outputs"]) for child in reply["children"]]

    failed = runtime.call("beginStep", {"key": "alone"})
    runtime.call("failStep", {"token": failed["token"]})
    history = {"answers": [failed["id"]], "follows": [failed["id"]], "outruns": {"keys": ["a"], "within": 1}}
    share = {"budget": {"usage": {"tokens": 7}, "activeTime": "10m"}, "among": 2, "limit": 2, "group": "all"}
    slow = {"key": "slow", "input": "echo $AGENTRUN_URL >new && mv new child && exec sleep 3600"}
    request = {**slow, **share, **history, "within": "0" * 32, "task": "hiring", "template": "helper"}
    assert runtime.call("spawnChild", request) == runtime.call("spawnChild", request)

    [url] = runtime.started.wait_until(lambda: runtime.local.lines("child"), "the child's start")
    url, runtime.url = runtime.url, url
    run = runtime.call("getRun")
    runtime.url = url
    assert run["parent"] == {"runId": "test", "key": "slow", "depth": 1}
    assert run["budget"]["usage"] == {"tokens": 7}

    runtime.call("spawnChild", {"key": "quick", "input": "$AGENTRUN_BINARY complete [7]"})
    quick, cancelled = ("quick", "Succeeded", [7]), ("slow", "Cancelled", None)
    assert ends("first", "slow", "quick") == ends("race", "slow", "quick") == [quick]
    assert ends("all", "slow", "quick") == ends("cancelled", "slow", "quick") == [cancelled, quick]


def completion(runtime):
    assert runtime.call("saveFinalFiles") == {}
    assert runtime.call("completeRun", {"outputs": {"sum": 3}}) == {}
    assert runtime.finish() == {"sum": 3}


def test_a_lost_blob_is_refused_as_described(start):
    runtime = start()
    runtime.call("putValue", random.Random(1).randbytes(1 << 20), key="large")
    [blob] = [path for path in runtime.local.directory.rglob("blobs/*") if path.stat().st_size > 1 << 19]
    blob.unlink()
    assert runtime.refusal("getValue", key="large")["code"] == "journalDamaged"
