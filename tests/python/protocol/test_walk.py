"""One run that uses all of the protocol. `Runtime.call` holds each request and reply to the description."""

import base64
import hashlib
import random

from .description import JSON, OPERATIONS, fields, resolve

LIMITS = ("budget.activeTime=1h", "budget.deadline=1d", "budget.usage.tokens=1000", "backoff.initial=1ms")


def test_a_walk_meets_every_operation_field_and_action_as_described(start):
    runtime = start("--input", '{"items": 2}', *(word for limit in LIMITS for word in ("--set", limit)))
    for stage in (steps, effects, values, failure, waits, doubt, caught, completion):
        stage(runtime)

    for operation in OPERATIONS.values():
        calls = [call for call in runtime.calls if call.operation is operation]
        assert calls, f"the walk never called {operation.id}"
        assert {name for call in calls for name in call.parameters} == operation.parameters.keys()
        if schema := operation.body_schema:
            assert_all_fields_met(schema, [call.body for call in calls])
        if described := operation.replies[200].get(JSON):
            assert_all_fields_met(described["schema"], [call.reply for call in calls])
    for operation, field in (("beginStep", "effect"), ("failStep", "outcome"), ("waitFor", "kind")):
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
