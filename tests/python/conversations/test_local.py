"""Conversations in local mode, in rehearsals and in tests."""

import contextlib
import json
import signal
import subprocess

import pytest
from local.agents import ESCALATED, WAITING, expect, sh, step
from local.reading import HOSTILE_JSON, data, read
from local.terminal import Terminal
from support.local import FAST_RETRIES, PATIENCE, binary
from support.rehearsal import assert_passes, differences, rehearse
from support.runs import side_by_side

from .agents import HEAR, chat, endings

NOTES = chat('agentrun step "note/$number" --effect idempotent -- sh -c "echo $text >>notes"')
LINGER = ("--set", "linger=10m")


def said(local, *flags):
    return [(it["kind"], json.loads(it["json"])) for it in data(local, "messages", *flags)["messages"]]


def waiting(local, script, *flags):
    started = local.start(sh(script), *flags)
    local.wait_for(reason="AwaitingMessage")
    return started


@pytest.mark.parametrize(("flags", "attempts"), [((), 4), (LINGER, 1)])
def test_send_waits_for_each_reply_and_a_lingering_agent_is_not_restarted(local, flags, attempts):
    started = waiting(local, NOTES, *flags)
    assert read(local, "send", "one", "--wait").stdout == "you said one\n"
    assert read(local, "send", "--value", '"two"', "--wait").stdout == "you said two\n"
    assert "ended" in read(local, "send", "bye", "--wait").stderr
    assert (started.wait().outputs, local.status()["attempt"]) == (3, attempts)
    assert said(local, "--tail", 2) == [
        ("reply", "you said one"),
        ("message", "two"),
        ("reply", "you said two"),
        ("message", "bye"),
    ]
    assert "finished" in read(local, "send", "late", code=1).stderr


def test_messages_that_are_sent_at_once_are_handled_in_the_order_that_is_shown(local):
    started, texts = waiting(local, NOTES, *LINGER), [f"m{number}" for number in range(12)]
    side_by_side(lambda text: read(local, "send", text), texts)
    read(local, "send", "bye")
    expect(started.wait(), 0)
    assert [*local.lines("notes"), "bye"] == [text for kind, text in said(local) if kind == "message"]
    assert sorted(local.lines("notes")) == sorted(texts)


def test_messages_are_kept_while_nothing_runs_and_one_with_an_id_only_once(local):
    expect(local.run(sh(NOTES), "--no-wait", *LINGER), WAITING)
    for words in [("one", "--id", "a"), ("one", "--id", "a"), ("one", "--id", "b"), ("bye",)]:
        read(local, "send", *words)
    assert local.status()["messages"] == [{"key": "chat", "accepted": 3, "taken": 0}]
    assert read(local, "messages").stdout.count("not taken yet") == 3
    assert (local.run(sh(NOTES)).outputs, local.lines("notes")) == (3, ["one", "one"])


def test_what_cannot_be_a_message_is_refused(local):
    expect(local.run(sh("agentrun signal go || true; agentrun receive chat 1"), "--no-wait"), WAITING)
    (local.directory / "large").write_text(json.dumps("x" * (256 << 10)))
    assert "single signal" in read(local, "send", "one", "--key", "go", code=1).stderr
    assert "space" in read(local, "send", "one", "--key", "chat ", code=1).stderr
    assert "256 KiB" in read(local, "send", "--value", "@large", code=1).stderr
    assert "warning" in read(local, "send", "--value", f'"{HOSTILE_JSON}"', "--key", "caht").stderr
    assert "several queues" in read(local, "send", "one", code=1).stderr
    assert "gnp.exe" in read(local, "messages").stdout


def test_an_agent_may_not_leave_a_message_out(local):
    ended = local.run(sh("agentrun receive chat 2"), "--set", "budget.failures=0")
    expect(ended, ESCALATED, 'message 1 of "chat" has not been taken')


def test_a_lingering_agent_is_stopped_at_no_cost_once_that_is_over(local):
    started = local.start(sh(NOTES), "--set", "linger=2s", "--set", "progressTimeout=1s")
    assert started.wait_until(lambda: endings(local.status())) == ["Stopped"]
    assert local.wait_for(reason="AwaitingMessage")["attempt"] == 1
    read(local, "send", "bye")
    assert (started.wait().outputs, local.status()["attempt"]) == (1, 2)


def test_a_wait_that_lingers_is_ended_by_its_timeout_and_by_an_interrupt(local):
    expect(local.run(sh(chat(flags="--timeout 1s")), *LINGER), ESCALATED, "ApprovalTimedOut")
    read(local, "send", "one")
    started = local.start(sh(NOTES), *LINGER)
    local.wait_for(reason="AwaitingMessage", attempt=2)
    assert started.kill(signal.SIGINT).code == 130
    assert not local.status()["spent"].get("failures")


def test_send_does_not_wait_for_a_reply_from_an_escalated_run(local):
    waiting(local, chat("agentrun fail permanent broken; exit"), *LINGER)
    assert "escalated" in read(local, "send", "one", "--wait", code=1).stderr


@pytest.mark.parametrize("flags", [(), LINGER], ids=["stopping", "lingering"])
def test_a_line_at_the_terminal_is_a_message(local, flags):
    line = [binary(), "local", "--run-id", local.run_id, *FAST_RETRIES, *flags, "--", *sh(NOTES)]
    with contextlib.closing(Terminal(line, cwd=local.directory, env=local.env)) as at:
        for reply, typed in [("hello", "s"), ("you said s", "two words"), ("you said two words", "bye")]:
            at.expect(reply)
            at.expect("chat>")
            at.type(f"{typed}\n")
        assert at.wait() == 0, at.screen
    assert local.lines("notes") == ["s", "two words"]


def test_a_sensitive_conversation_is_shown_only_on_request(local):
    started = waiting(local, chat(flags="--sensitive"), *LINGER)
    hidden = read(local, "send", "measles", "--wait", code=1)
    assert "--show-sensitive" in hidden.stderr
    assert "--show-sensitive" in read(local, "messages", code=1).stderr
    assert read(local, "send", "mumps", "--wait", "--show-sensitive").stdout == "you said mumps\n"
    local.wait_for(reason="AwaitingMessage", messages=[{"key": "chat", "accepted": 2, "taken": 2}])
    shown = [read(local, *verb).stdout for verb in (["status", "--json"], ["history"], ["history", "--json"])]
    assert [it for it in [*shown, hidden.stdout, started.stderr] if "measles" in it or "mumps" in it] == []
    assert ("message", "measles") in said(local, "--show-sensitive")


MESSAGES = ("--message", 'chat="one"', "--message", 'chat="bye"')


def test_a_rehearsal_sends_the_messages_in_order(local):
    assert_passes(rehearse(local, sh(chat()), *MESSAGES))


def test_a_rehearsal_finds_an_agent_that_forgets_a_message(local):
    forgetful = f"""{HEAR}text=nothing
    if [ -z "$(agentrun state)" ]; then hear 1; echo 1 | agentrun checkpoint heard; fi
    {step("think")}agentrun complete "\\"$text\\""
    """
    assert differences(rehearse(local, sh(forgetful), *MESSAGES[:2]))


def test_a_test_sends_the_messages_through_a_crash_and_names_one_that_is_left(local):
    flags = [*MESSAGES, "--message", "chat=3", "--crash-after", "note/1"]
    line = [binary(), "test", "--report", "report.json", *flags, "--", *sh(NOTES)]
    subprocess.run(line, check=True, cwd=local.directory, env=local.env, timeout=PATIENCE)
    report = json.loads((local.directory / "report.json").read_text())
    assert (report["outputs"], report["unused"], local.lines("notes")) == (2, ["--message chat"], ["one"])
