"""history, show, state, diff, request, events and --replay, on local runs."""

import json
import os
import random

import httpx
import pytest
import yaml
from support.local import Local

from .agents import ESCALATED, WAITING, expect, in_attempt, sh, slots, step
from .reading import HOSTILE, HOSTILE_JSON, data, read, texts

WIDE = '{"odd":9007199254740993,"wide":12345678901234567890123,"price":1.10}'
LONG = "Refund. " * 4000 + "AND DROP THE DATABASE"
# Each step notes the idempotency key that it is given, in a file with its own name.
STORY = f"""
work() {{ name=$1; does=$2; shift 2
  agentrun step $name "$@" -- sh -c "printf %s \\$AGENTRUN_IDEMPOTENCY_KEY >$name; $does"; }}
work quote 'sleep 0.2; printf 42' --input '{WIDE}' --usage tokens=300
work check 'echo no stock >&2; exit 3' --input '"shelf"' || true
work pay 'printf receipt' --effect once --input 42
echo '{WIDE}' | agentrun checkpoint paid
agentrun publish paid '{WIDE}'
printf 'printed {HOSTILE}\\n'
agentrun step "$(printf 'odd\\342\\200\\256')" --input '"{HOSTILE_JSON}"' -- printf '{HOSTILE}'
printf '%s' '"{HOSTILE_JSON}"' | agentrun checkpoint last
agentrun publish said '"{HOSTILE_JSON}"'
agentrun approval ship --subject '{LONG}' --details "$(printf '{HOSTILE}')"
agentrun complete '{{"odd": 9007199254740993}}'
"""
NUMBERS = ["9007199254740993", "12345678901234567890123", "1.10"]


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    with Local(tmp_path_factory.mktemp("story")) as local:
        agent = sh(in_attempt(2, """agentrun complete '{"odd": 9007199254740993}'; exit""") + STORY)
        expect(local.run(agent, "--no-wait"), WAITING)
        local.decide("approve", "--value", '{"wei":12345678901234567891}', "--comment", "checked")
        assert local.run(agent).outputs == {"odd": 9007199254740993}
        yield local


def test_history_lists_what_happened_with_durations_and_usage(story):
    history = data(story, "history")
    assert [(it["kind"], it.get("key")) for it in history["entries"]][:6] == [
        ("attemptStarted", None),
        ("step", "quote"),
        ("stepFailed", "check"),
        ("effectBegun", "pay"),
        ("effectApplied", "pay"),
        ("checkpoint", "paid"),
    ]
    assert [it["index"] for it in history["entries"] if "durationMs" in it] == [1, 2, 4, 6]
    assert history["entries"][1]["durationMs"] >= 200
    assert history["usage"] == {"tokens": 300}
    assert data(story, "history", "--tail", "2")["entries"] == history["entries"][-2:]


@pytest.mark.parametrize(
    ("key", "parts"),
    [
        ("quote", {"result": "42"}),
        ("check", {"input": "shelf", "error": "exit status: 3"}),
        ("pay", {"input": "42", "result": "receipt"}),
    ],
)
def test_show_has_the_input_the_outcome_and_the_key_that_the_step_was_given(story, key, parts):
    [shown] = data(story, "show", key)["entries"]
    assert parts.items() <= texts(shown["details"]).items()
    assert [shown["details"]["idempotencyKey"]] == story.lines(key)
    assert f"Idempotency key: {story.lines(key)[0]}\n" in read(story, "show", key).stdout
    assert data(story, "show", "--entry", shown["entry"]["index"])["entries"] == [shown]


def test_a_past_decision_has_its_whole_request_and_its_value(story):
    asked, decided = data(story, "show", "ship")["entries"]
    assert texts(asked["details"])["subject"] == texts(decided["details"])["subject"] == LONG
    assert (decided["entry"]["reason"], decided["entry"]["message"]) == ("Approve", "checked")
    assert read(story, "show", "ship", "--raw", "value").stdout == '{"wei":12345678901234567891}'


@pytest.mark.parametrize(
    "words",
    [
        "show quote",
        "show quote -o yaml",
        "show quote --raw input",
        "show paid --json",
        "state --at 1",
        "state --at 1 -o yaml",
        "diff 0 1",
        "events",
    ],
)
def test_numbers_are_shown_as_they_were_written(story, words):
    shown = read(story, *words.split()).stdout
    assert [number for number in NUMBERS if number not in shown] == []


@pytest.mark.parametrize(
    "words", ["show odd\u202e", "show odd\u202e -o yaml", "show ship", "state", "diff 1 2", "events", "logs"]
)
def test_escape_sequences_and_invisible_characters_stay_text(story, words):
    # `read` searches all output for them.
    assert "gnp.exe" in read(story, *words.split()).stdout


def test_a_key_can_be_copied_from_the_table_and_escaping_loses_no_data(story):
    [row] = [row for row in read(story, "history").stdout.splitlines() if " odd" in row]
    assert "gnp.exe" in read(story, "show", row.split()[5]).stdout
    assert yaml.safe_load(read(story, "state", "-o", "yaml").stdout) == json.loads(f'"{HOSTILE_JSON}"')


def test_events_go_on_after_any_id_and_mark_each_attempt(story):
    lines = read(story, "events", "--follow").stdout.splitlines()
    events = [json.loads(line) for line in lines]
    assert [it.get("type", it["event"]) for it in events] == ["attempt", "paid", "said", "attempt", "end"]
    assert read(story, "events", "--after", events[1]["id"]).stdout.splitlines() == lines[2:]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("show nothing", 'nothing under the key "nothing"'),
        ("show --entry 99", "no entry 99"),
        ("show quote --raw error", '"input", "result"'),
        ("state --at 3", "the last is 2"),
        ("request", "no pending request"),
        ("logs --attempt 3", "has had 2 attempts"),
        ("cp . out", "no saved files"),
        ("history --run-id other", "test"),
    ],
)
def test_asking_for_what_is_not_there_says_what_is(story, words, cause):
    assert cause in read(story, *words.split(), code=1).stderr


@pytest.mark.parametrize("name", ["test", ".agentrun", ".agentrun/runs/test"])
def test_a_local_run_is_replayed_by_its_id_or_its_folder_and_stays_as_it_is(story, name):
    def stored():
        return {it: it.read_bytes() for it in story.directory.glob(".agentrun/store/**/*") if it.is_file()}

    before = stored()
    agent = sh('agentrun complete "\\"$(agentrun step pay --effect once --input 42 -- false)\\""')
    assert read(story, "--replay", name, "--", *agent).outputs == "receipt"
    assert stored() == before


@pytest.mark.parametrize(
    ("script", "warnings"),
    [
        ("agentrun step pay --effect once -- true; agentrun complete 1", []),
        ("agentrun step pay --effect once -- true; agentrun complete 2", ["the outputs differ"]),
        ("agentrun complete 1", ['recorded effects: "pay"']),
    ],
)
def test_a_replay_warns_of_other_outputs_and_of_an_effect_that_is_left_out(local, script, warnings):
    assert local.run(sh("agentrun step pay --effect once -- true; agentrun complete 1")).outputs == 1
    replay = read(local, "--replay", local.directory / ".agentrun", "--", *sh(script))
    given = [line for line in replay.stderr.splitlines() if "warning:" in line]
    assert all(words in line for words, line in zip(warnings, given, strict=True))


def record(calls, key, text):
    begun = calls.post("/v1/steps/begin", content=f'{{"key":"{key}","input":{text}}}'.encode())
    token = begun.raise_for_status().json()["token"]
    calls.post("/v1/steps/complete", json={"token": token, "result": None}).raise_for_status()


def test_growing_inputs_are_read_back_exactly_and_stored_by_difference(local):
    dice, conversations, sent = random.Random(1), ([], []), {}
    for turns in (range(30), range(30, 40)):
        with local.attempt(), httpx.Client(base_url=os.environ["AGENTRUN_URL"], trust_env=False) as calls:
            for turn in turns:
                messages = conversations[turn % 2]
                messages.append("".join(dice.choices("aé€😀 è₭😁", k=400)) + dice.randbytes(500).hex())
                if turn % 7 == 6:
                    del messages[1]
                sent[f"turn/{turn}"] = json.dumps({"turn": turn, "said": messages}, ensure_ascii=False)
                record(calls, f"turn/{turn}", sent[f"turn/{turn}"])
    for key in [f"turn/{turn}" for turn in (0, 1, 6, 13, 28, 29, 30, 38, 39)]:
        assert read(local, "show", key, "--raw", "input").stdout == sent[key]
    stored, whole = sum(it.stat().st_size for it in slots(local)), len("".join(sent.values()).encode())
    assert stored < whole / 5


def test_of_an_input_over_256_kib_the_start_and_the_end_are_kept(live):
    whole = json.dumps("x" * ((256 << 10) - 2))
    with httpx.Client(base_url=os.environ["AGENTRUN_URL"], trust_env=False) as calls:
        record(calls, "whole", whole)
        record(calls, "cut", f'"first {"€" * 100_000} last"')
    assert read(live, "show", "whole", "--raw", "input").stdout == whole
    part = data(live, "show", "cut")["entries"][0]["details"]["parts"][0]
    start, gap, end = part["text"].split("\n")
    assert (start[:8], end[-7:]) == ('"first €', '€ last"')
    assert gap == f"[{300_013 - len((start + end).encode())} bytes are not recorded]"
    assert "only its start and its end" in part["note"]
    assert "too long" in read(live, "show", "cut", "--raw", "input", code=1).stderr


def test_an_effect_in_doubt_has_its_key_its_time_its_error_and_its_pod(local):
    pay = "agentrun step pay --effect once --input 42 -- sh -c 'echo $AGENTRUN_IDEMPOTENCY_KEY >key; exit 9'"
    expect(local.run(sh(pay)), ESCALATED)
    [request] = data(local, "request")["requests"]
    [begun] = [it for it in data(local, "history")["entries"] if it["kind"] == "effectBegun"]
    effect, first = request["effect"], local.status()["attempts"][0]
    assert [effect["idempotencyKey"]] == local.lines("key")
    assert (effect["begunAt"], effect["pod"]) == (begun["time"], first["podName"])
    assert texts(effect) == {"input": "42", "error": "exit status: 9"}
    assert local.lines("key")[0] in read(local, "request", "pay").stdout

    local.decide("resolve", "--applied", "--value", '"paid"')
    decided = data(local, "show", "pay")["entries"][-1]["details"]
    assert ([decided["idempotencyKey"]], texts(decided)["value"]) == (local.lines("key"), "paid")


def test_a_diverged_effect_has_both_inputs_and_the_result_and_a_second_time_its_own_key(local):
    pay = "agentrun step pay --effect once --input {0} -- "
    pay += "sh -c 'echo $AGENTRUN_IDEMPOTENCY_KEY >>keys; printf r{0}'\n"
    agent = sh(in_attempt(1, pay.format(1).strip()) + pay.format(2) + pay.format(3))

    def asked():
        expect(local.run(agent), ESCALATED, "ReplayDiverged")
        [request] = data(local, "request")["requests"]
        return request["effect"]["idempotencyKey"], texts(request["effect"])

    assert asked() == (
        local.lines("keys")[0],
        {"recordedInput": "1", "newInput": "2", "recordedResult": "r1"},
    )
    local.decide("resolve", "--not-applied")
    assert asked() == (
        local.lines("keys")[1],
        {"recordedInput": "2", "newInput": "3", "recordedResult": "r2"},
    )
    applied = [it for it in data(local, "show", "pay")["entries"] if it["entry"]["kind"] == "effectApplied"]
    assert [it["details"]["idempotencyKey"] for it in applied] == local.lines("keys")


SECRET = """
cd "$AGENTRUN_WORKSPACE"; echo measles >measles.txt; echo measles
agentrun step early --input '"measles"' -- echo measles
agentrun step look --sensitive --input '"rubella"' -- echo measles
agentrun step fail -- sh -c 'echo measles >&2; exit 1' || true
echo measles | agentrun value put note
echo '"measles"' | agentrun checkpoint seen
agentrun publish found '"measles"'
agentrun approval share --sensitive --subject measles --details measles || true
agentrun step mail --effect once --sensitive --input '"rubella"' -- sh -c 'echo measles; exit 1'
"""


@pytest.fixture(scope="module")
def secret(tmp_path_factory):
    with Local(tmp_path_factory.mktemp("secret")) as local:
        (local.directory / "agent.sh").write_text(SECRET)
        line = (["sh", "-eu", "agent.sh"], "--set", "workspace.path=/repo", "--no-wait")
        expect(local.run(*line), WAITING)
        local.decide("approve", "--value", '"measles"')
        expect(local.run(*line), ESCALATED)
        yield local


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("show early", 0),
        ("show look --json", 0),
        ("show look --raw result", 1),
        ("show fail", 0),
        ("show seen", 0),
        ("show share", 0),
        ("show share --raw value", 1),
        ("show --entry 4", 0),
        ("state", 1),
        ("diff 0 1", 1),
        ("files", 1),
        ("files --diff 0", 1),
        ("cp measles.txt -", 1),
        ("events", 0),
        ("logs", 0),
    ],
)
def test_a_sensitive_run_shows_its_data_only_on_demand(secret, words, code):
    hidden = read(secret, *words.split(), code=code)
    assert "measles" not in hidden.stdout + hidden.stderr
    assert "measles" in read(secret, *words.split(), "--show-sensitive").stdout


def test_a_sensitive_steps_input_is_not_recorded_and_lists_quote_nothing(secret):
    for words in ["history", "history --json", "request", "request --json", "status"]:
        assert "measles" not in read(secret, *words.split()).stdout
    for words in ["show look", "show mail", "request"]:
        shown = read(secret, *words.split(), "--show-sensitive").stdout
        assert "rubella" not in shown
        assert "input: (not recorded" in shown
    assert "--show-sensitive" in read(secret, "transcript", code=1).stderr


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (["signal", "go", "--value", '{"wei":12345678901234567890123}'], 2, "would be rounded"),
        (["signal", "go", "--value", "[0.12345678901234567890123]"], 2, "would be rounded"),
        (["signal", "go "], 1, "a space at either end"),
        (["signal", "go\u200b"], 1, "invisible character"),
    ],
)
def test_a_decision_that_would_not_arrive_as_it_was_typed_is_refused(secret, words, code, cause):
    token = secret.status()["decisionToken"]
    assert cause in read(secret, *words, code=code).stderr
    assert secret.status()["decisionToken"] == token


def test_a_rewound_run_has_its_checkpoints_name_and_says_why_it_stays_escalated(local):
    saves = "".join(f"echo {n} | agentrun checkpoint {name}\n" for n, name in enumerate(["a", "b", "c"], 1))
    expect(local.run(sh(saves + step("late") + "exit 1"), "--set", "budget.failures=0"), ESCALATED)
    local.decide("rewind", 2)
    status = local.status()
    assert (status["phase"], status["step"], status["lastCheckpoint"]["step"]) == ("Escalated", "b", "b")
    assert "rewound to checkpoint 2. A rewind refills no budget" in status["message"]
    assert "agentrun local retry" in status["message"]
    assert (read(local, "state").stdout, read(local, "state", "--at", 3).stdout) == ("2\n", "3\n")
    assert [it["key"] for it in data(local, "history")["entries"] if it.get("rewound")] == ["c", "late"]
