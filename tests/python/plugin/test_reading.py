"""history, show, state, diff, request, files, cp, events and logs."""

import json

import pytest
import yaml
from local.reading import texts

from . import fleet
from .person import ERROR, rows

pytestmark = pytest.mark.cluster


def test_history_has_every_step_effect_and_attempt_with_times_and_usage(admin):
    history = admin.json("history", "story")
    entries = history["entries"]
    assert [(it["attempt"], it["kind"], it.get("key")) for it in entries] == [
        (1, "attemptStarted", None),
        (1, "step", "plan"),
        (1, "checkpoint", "planned"),
        (1, "effectBegun", "pay/17"),
        (1, "effectApplied", "pay/17"),
        (1, "step", "scan"),
        *((1, "step", f"read/{number}") for number in range(1, 31)),
        (1, "checkpoint", "drafted"),
        (1, "attemptEnded", None),
        (2, "attemptStarted", "drafted"),
        (2, "step", "proofread"),
        (2, "asked", "publish"),
        (2, "stopped", None),
        (2, "attemptEnded", None),
    ]
    assert [it["usage"]["tokens"] for it in entries if "usage" in it] == [300, 500]
    assert history["usage"] == {"tokens": 800}
    assert entries[0]["time"] < entries[-1]["time"]


def test_the_table_shows_where_a_run_fell_and_resumed(admin):
    table = admin("history", "story", "--tail", "6").stdout
    fell, resumed, step, *rest = rows(table)
    assert "charged as a failure" in fell["DETAIL"]
    assert "from checkpoint 2" in resumed["DETAIL"]
    assert (step["KEY"], step["USAGE"], len(rest)) == ("proofread", "tokens=500", 3)
    assert table.endswith("Used in all: tokens=800\n")


def test_state_is_the_last_or_any_checkpoint_with_its_numbers_whole(admin):
    assert json.loads(admin("state", "story").stdout) == {"stage": "drafted", "id": 12345678901234567890123}
    assert yaml.safe_load(admin("state", "story", "--at", "1", "-o", "yaml").stdout)["stage"] == "planned"
    assert "the last is 2" in admin("state", "story", "--at", "9", code=ERROR).stderr
    assert "no checkpoint" in admin("state", "mail", code=ERROR).stderr


def test_diff_shows_only_what_changed(admin):
    lines = admin("diff", "story", "1", "2").stdout.splitlines()
    assert [line for line in lines if line[0] in "+-"] == [
        "--- checkpoint 1",
        "+++ checkpoint 2",
        '-  "stage": "planned",',
        '+  "stage": "drafted",',
    ]
    assert admin("diff", "story", "2", "2").stdout == ""
    assert '+  "stage": "planned",' in admin("diff", "story", "0", "1").stdout


def test_request_has_the_text_that_the_status_cuts(admin):
    assert "delete the drafts" not in admin("describe", "story").stdout
    whole = admin("request", "story").stdout
    assert fleet.LONG_SUBJECT in whole
    assert "to all" in whole
    assert admin.json("request", "story", "publish")["requests"][0]["subject"] == fleet.LONG_SUBJECT
    assert 'no pending request "other"' in admin("request", "story", "other", code=ERROR).stderr


def test_show_has_an_effects_input_its_pod_and_the_key_that_it_was_given(admin, ns):
    [shown] = admin.json("show", "edits", "pay")["entries"]
    details, [attempt] = shown["details"], ns.status("edits")["attempts"]
    assert texts(details)["result"].strip() == details["idempotencyKey"]
    assert (details["pod"], details["node"]) == (attempt["podName"], attempt["node"])
    assert admin("show", "edits", "pay", "--raw", "input").stdout == '{"wei":12345678901234567890123}'
    events = [json.loads(line) for line in admin("events", "edits", "--follow").stdout.splitlines()]
    assert [it.get("data", it["event"]) for it in events] == ["attempt", 9007199254740993, "end"]


def test_files_are_listed_compared_and_copied_out_of_an_encrypted_store(admin, tmp_path):
    assert [row["PATH"] for row in rows(admin("files", "edits").stdout)] == ["note", "result"]
    assert admin("files", "edits", "--at", "2", "--diff", "1").stdout.endswith(" one\n+two\n")
    admin("cp", "edits", ".", tmp_path, "--at", "1")
    assert {it.name: it.read_text() for it in tmp_path.iterdir()} == {"note": "one\n"}


def test_sensitive_text_is_shown_only_on_demand(admin):
    for words in [["request"], ["request", "-ojson"], ["history"], ["history", "-ojson"], ["describe"]]:
        shown = admin(*words, "secret").stdout
        assert "share" in shown
        # The template in the object holds the word too, and none of these prints that.
        assert "measles" not in shown
    for words in [["state", "secret"], ["diff", "secret", "0", "1"]]:
        assert "--show-sensitive" in admin(*words, code=ERROR).stderr
        assert "measles" in admin(*words, "--show-sensitive").stdout
    assert admin("request", "secret", "--show-sensitive").stdout.count("measles") == 2


def test_logs_has_an_attempt_whose_pod_is_gone(admin, ns):
    assert ns.get("pod", ns.status("story")["attempts"][0]["podName"]) is None
    logs = admin("logs", "story")
    assert logs.stdout.startswith("writing\nthe disk is full\n")
    assert "--- attempt 1" in logs.stderr
    assert "--- attempt 2" in logs.stderr
    assert admin("logs", "story", "--attempt", "1", "--tail", "1").stdout == "the disk is full\n"
    assert "has had 2 attempts" in admin("logs", "story", "--attempt", "3", code=ERROR).stderr
    assert "no attempt yet" in admin("logs", "parked-3", code=ERROR).stderr


@pytest.mark.parametrize(
    "words",
    [
        "describe broken",
        "list broken -o wide",
        "logs broken",
        "history broken",
        "history broken -o yaml",
        "state broken",
        "state broken -o yaml",
        "diff broken 0 1",
        "request story",
    ],
)
def test_an_agents_escape_sequences_are_shown_and_not_obeyed(admin, words):
    # Every command's output is searched for them.
    assert "gnp.exe" in admin(*words.split()).stdout


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_escaping_loses_nothing_of_data(admin, form):
    state = (json.loads if form == "json" else yaml.safe_load)(admin("state", "broken", "-o", form).stdout)
    assert state == {"note": json.loads(f'"{fleet.HOSTILE_JSON}"')}
