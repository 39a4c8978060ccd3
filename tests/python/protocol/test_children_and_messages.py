"""Spawns and the waits for children and messages: what they refuse, `more`, and their in-pod verbs."""

import json

import pytest

from .conftest import LINGER, WITH_CHILDREN

STOPPED = 75
FOREVER = "exec sleep 3600"
MESSAGE = {"key": "chat", "kind": "message", "number": 1}
JOIN = {"key": "work", "kind": "children", "children": ["a"]}
SIGNAL = {"key": "go", "kind": "signal"}


@pytest.mark.parametrize(
    ("operation", "body", "words"),
    [
        ("waitFor", {"key": "chat", "kind": "message"}, "needs a number"),
        ("waitFor", {**MESSAGE, "number": 0}, "from 1"),
        ("waitFor", {**MESSAGE, "number": 2}, "none can be left out"),
        ("waitFor", {**MESSAGE, "subject": 1}, "no subject"),
        ("waitFor", {**MESSAGE, "duration": "1s"}, "no duration"),
        ("waitFor", {**SIGNAL, "number": 1}, "other waits take none"),
        ("waitFor", {**SIGNAL, "reply": 1}, "reply is for a message"),
        ("waitFor", {**SIGNAL, "children": ["a"]}, "other waits take none"),
        ("waitFor", {**SIGNAL, "until": "all"}, "until is for children"),
        ("waitFor", {**JOIN, "children": []}, "needs their keys"),
        ("waitFor", {**JOIN, "children": [""]}, "a key in children"),
        ("waitFor", {**JOIN, "timeout": "1s"}, "no timeout"),
        ("waitFor", JOIN, 'no child has been spawned with the key "a"'),
        ("spawnChild", {"key": "a\n"}, "key"),
        ("spawnChild", {"key": "a", "template": "other"}, "templates"),
        ("spawnChild", {"key": "a", "among": 0}, "more than 0"),
        ("spawnChild", {"key": "a", "limit": 0}, "more than 0"),
        ("spawnChild", {"key": "a", "group": "g"}, "needs a limit"),
        ("spawnChild", {"key": "a", "budget": {"usage": {"tokens": 0}}}, "more than 0"),
        ("spawnChild", {"key": "a", "budget": {"usage": {"tokens": -1}}}, "usage.tokens"),
        ("spawnChild", {"key": "a", "budget": {"activeTime": 0}}, "more than 0"),
        ("spawnChild", {"key": "a", "input": 1 << 64}, "input"),
    ],
)
def test_a_bad_request_is_refused_with_its_mistake(shared, operation, body, words):
    assert words in shared.refusal(operation, body)["message"]


def test_a_run_needs_spec_children_to_spawn(start):
    assert "spec.children" in start().refusal("spawnChild", {"key": "a"})["message"]


def test_a_spawn_and_an_effect_cannot_share_a_key(shared):
    begun = shared.call("beginStep", {"key": "child:mine", "effect": "once"})
    shared.call("completeStep", {"token": begun["token"]})
    assert "an effect of its own" in shared.refusal("spawnChild", {"key": "mine"})["message"]


def test_more_asks_without_stopping_the_attempt(start):
    runtime = start()
    waits = [
        {"key": "ok", "kind": "approval"},
        SIGNAL,
        MESSAGE,
        {"key": "nap", "kind": "sleep", "duration": "1h"},
    ]
    assert [runtime.call("waitFor", {**wait, "more": True})["action"] for wait in waits] == ["pending"] * 4
    assert runtime.call("beginStep", {"key": "meanwhile"})["action"] == "run"
    assert runtime.call("waitFor", {**SIGNAL, "more": False})["action"] == "stop"
    assert runtime.call("waitFor", {**MESSAGE, "more": True})["action"] == "stop"


def test_a_run_has_only_so_many_queues(start):
    runtime = start()
    for number in range(16):
        runtime.call("waitFor", {**MESSAGE, "key": f"queue/{number}", "more": True})
    assert "the limit is 16" in runtime.refusal("waitFor", MESSAGE)["message"]


def test_the_verbs_spawn_and_join(start):
    runtime = start(*WITH_CHILDREN, *LINGER)

    def join(*words):
        done = runtime.verb("join", *words)
        lines = map(json.loads, done.stdout.splitlines())
        return done.returncode, [(child["key"], child["phase"], child["outputs"]) for child in lines]

    spawn = ("spawn", "good", "--input", "-", "--budget", "tokens=5", "--active-time", "9m", "--among", "2")
    first, again = (runtime.verb(*spawn, stdin='"$AGENTRUN_BINARY complete [7]"') for _ in range(2))
    assert (first.returncode, first.stdout[:5], first.stdout) == (0, "good-", again.stdout)
    for key in ("slow", "queued"):
        runtime.verb("spawn", key, "--input", json.dumps(FOREVER), "--limit", "1", "--group", "g")

    good, slow, queued = (
        ("good", "Succeeded", [7]),
        ("slow", "Cancelled", None),
        ("queued", "Cancelled", None),
    )
    assert join("--first", "slow", "good") == (0, [good])
    assert join("--cancel", "queued", "good") == (0, [queued, good])
    assert join("--first", "--cancel", "slow", "good") == (0, [good])
    assert join("good", "slow") == (1, [good, slow])
    assert runtime.verb("spawn", "good", "--input", "2").returncode == STOPPED


def test_the_verb_receive(start):
    runtime = start()
    waiting = runtime.verb("receive", "chat", "1", "--reply", "- Hello")
    assert (waiting.returncode, waiting.stdout) == (STOPPED, "")
    runtime.next_attempt("send", "Hi")
    assert [json.loads(runtime.verb("receive", "chat", "1").stdout)["value"] for _ in range(2)] == ["Hi"] * 2


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("spawn a --input {", "--input"),
        ("spawn a --group g", "--limit"),
        ("spawn a --budget tokens", "NAME=NUMBER"),
        ("join", "KEY"),
        ("join unknown", "no child has been spawned"),
        ("receive chat", "NUMBER"),
        ("receive chat 0", "from 1"),
    ],
)
def test_a_verb_refuses_bad_words(shared, line, words):
    done = shared.verb(*line.split())
    assert (done.returncode in (0, STOPPED), done.stdout) == (False, "")
    assert words in done.stderr
