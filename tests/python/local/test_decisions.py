"""Decisions that come from a second command."""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from .agents import (
    ASKS,
    ESCALATED,
    HANG,
    PAYS_AND_DIES,
    WAITING,
    agentrun,
    expect,
    follow_advice,
    hanging,
    in_attempt,
    sh,
    step,
    wait_for_death,
)


@pytest.mark.parametrize("verb", ["approve", "reject"])
@pytest.mark.parametrize("driven", [True, False], ids=["driven", "undriven"])
def test_an_answer_reaches_the_agent(local, verb, driven):
    started = local.start(ASKS, *([] if driven else ["--no-wait"]))
    if not driven:
        expect(started.wait(), WAITING)
    local.wait_for(reason="AwaitingApproval")
    decided = agentrun(local, verb, "--value", "-3", "--comment", "seen", env={**local.env, "USER": "me"})
    expect(decided, 0, "applied")
    assert ("nothing drives the run" in decided.stderr) != driven
    answer = (started.wait() if driven else local.run(ASKS)).outputs
    wanted = {"approved": verb == "approve", "value": -3, "comment": "seen", "by": "me"}
    assert {name: answer[name] for name in wanted} == wanted
    assert local.lines("ran") == ["a"]


def test_a_decision_starts_no_agent(local):
    agent = sh("echo started >>ran; agentrun approval pay")
    expect(local.run(agent, "--no-wait"), WAITING)
    local.decide("approve")
    assert local.lines("ran") == ["started"]
    assert "Nothing drives it" in agentrun(local, "status").stdout


@pytest.mark.parametrize("wait", ["approval", "signal"])
def test_the_advised_command_answers_a_key_that_needs_quoting(local, wait):
    key = shlex.quote("it's $HOME & more")
    agent = sh(f"agentrun {wait} {key}")
    follow_advice(local, local.run(agent, "--no-wait"))
    expect(local.run(agent, "--no-wait"), 0)


def test_of_two_answers_at_once_one_counts(local):
    expect(local.run(ASKS, "--no-wait"), WAITING)
    with ThreadPoolExecutor() as pool:
        approve, reject = pool.map(lambda verb: agentrun(local, verb).code, ["approve", "reject"])
    assert {approve, reject} == {0, 1}
    assert local.run(ASKS).outputs["approved"] == (approve == 0)


def test_an_answer_must_say_which_of_two_requests_it_means(local):
    expect(local.run(sh("agentrun approval a || true; agentrun approval b"), "--no-wait"), WAITING)
    expect(agentrun(local, "approve"), 1, 'name one of "a", "b"')
    expect(agentrun(local, "approve", "c"), 1, 'no pending approval "c"')
    expect(agentrun(local, "resolve", "--applied"), 1, "no pending effect")
    expect(agentrun(local, "retry"), 1, "NotEscalated")
    local.decide("approve", local.pending()["b"]["id"])
    assert list(local.pending()) == ["a"]


def test_an_approval_that_timed_out_can_still_be_given(local):
    agent = sh("agentrun approval pay --timeout 300ms")
    ended = local.run(agent)
    expect(ended, ESCALATED, "ApprovalTimedOut")
    follow_advice(local, ended)
    expect(local.run(agent), 0)


def test_early_signals_that_are_sent_at_once_are_all_kept(local):
    keys = list("abcde")
    waits = f"for key in {' '.join(keys)}; do agentrun signal $key >>signals; echo >>signals; done"
    started = hanging(local, sh(f"echo $$ >hanging; until [ -e go ]; do sleep 0.05; done; {waits}"))
    with ThreadPoolExecutor(len(keys)) as pool:
        for sent in pool.map(lambda key: agentrun(local, "signal", key, "--value", f'"{key}"'), keys):
            expect(sent, 0, "was not waiting for the signal")
    expect(agentrun(local, "signal", "a"), 1, "AlreadySignalled")
    (local.directory / "go").touch()
    expect(started.wait(), 0)
    assert [json.loads(line)["value"] for line in local.lines("signals") if line] == keys
    assert local.status()["attempt"] == 1


@pytest.mark.parametrize(
    ("flags", "paid", "payments"), [(["--applied", "--value", "5"], 5, 1), (["--not-applied"], 7, 2)]
)
def test_an_effect_in_doubt_waits_for_the_advised_resolve(local, flags, paid, payments):
    expect(local.run(PAYS_AND_DIES), ESCALATED, "EffectOutcomeUnknown")
    local.decide("retry")
    ended = local.run(PAYS_AND_DIES)
    expect(ended, ESCALATED, "EffectOutcomeUnknown")
    follow_advice(local, ended, *flags)
    assert local.run(PAYS_AND_DIES).outputs == {"paid": paid}
    assert len(local.lines("ran")) == payments


def test_status_shows_a_sensitive_subject_only_when_asked(local):
    ended = local.run(
        sh("agentrun approval pay --sensitive --subject $WORD"), "--no-wait", "-e", "WORD=hunter2"
    )
    expect(ended, WAITING, "(sensitive)")
    assert "hunter2" not in ended.stderr + agentrun(local, "status").stdout + json.dumps(local.status())
    assert "hunter2" in agentrun(local, "status", "--show-sensitive").stdout


def test_rewinding_a_running_agent_redoes_later_steps_and_keeps_effects(local):
    work = step("a") + "echo 1 | agentrun checkpoint one\n" + step("b") + step("pay", "--effect once")
    started = hanging(local, sh(work + in_attempt(1, HANG)))
    expect(agentrun(local, "rewind", "9"), 1, "NoSuchCheckpoint")
    local.decide("rewind", 1)
    expect(started.wait(), 0)
    assert local.lines("ran") == ["a", "b", "pay", "b"]
    wait_for_death(local.lines("hanging"))


def test_cancel_stops_a_running_agent_for_good(local):
    started = hanging(local, sh(HANG))
    local.decide("cancel")
    expect(started.wait(), 1, "Cancelled")
    wait_for_death(local.lines("hanging"))
    expect(local.run(sh(HANG)), 1, "had already finished")
    expect(agentrun(local, "retry"), 1, "RunFinished")
    assert len(local.lines("hanging")) == 1


def test_cancel_works_on_a_run_whose_driver_was_killed(local):
    hanging(local, sh(HANG)).kill()
    local.decide("cancel")
    assert local.status()["phase"] == "Cancelled"


def test_many_approvals_and_signals_at_once_are_all_applied(local):
    numbers = range(25)
    agent = sh(
        "stop=0; for i in $(seq 0 24); do agentrun approval ask/$i >/dev/null || stop=$?; done\n"
        "[ $stop = 0 ] || exit $stop\n"
        'agentrun complete "[$(for i in $(seq 0 24); do agentrun signal child/$i; echo ,; done) null]"'
    )
    expect(local.run(agent, "--no-wait"), WAITING)
    decisions = [("approve", f"ask/{i}") for i in numbers]
    decisions += [("signal", f"child/{i}", "--value", i) for i in numbers]
    with ThreadPoolExecutor(len(decisions)) as pool:
        list(pool.map(lambda words: local.decide(*words), decisions))
    assert [signal["value"] for signal in local.run(agent, "--no-wait").outputs[:-1]] == list(numbers)


def test_invisible_characters_are_spelled_out_wherever_a_person_reads_them(local):
    hidden, shown = "a\u200b\u3164\ufe0f\u2028\U000e0041b", "a[U+200B][U+3164][U+FE0F][U+2028][U+E0041]b"
    agent = sh(
        f"agentrun step '{hidden}' -- true\n"
        f"agentrun approval '{hidden}' --subject '{hidden}' --details '{hidden}' >/dev/null\n"
        f"agentrun approval '{hidden}2' >/dev/null; agentrun complete '\"{hidden}\"'"
    )
    asked, status = local.run(agent, "--no-wait"), agentrun(local, "status").stdout
    for label in ("Last step: ", 'Pending approval "', "subject: ", "details: "):
        assert label + shown in status
    assert local.pending()[shown]["subject"] == shown
    follow_advice(local, asked)
    expect(local.run(agent, "--no-wait"), WAITING)
    local.decide("approve", hidden + "2")
    ended = local.run(agent)
    assert ended.outputs == hidden
    later = [agentrun(local, "status", *flags).stdout for flags in ([], ["--json"])]
    assert "".join([asked.stderr, status, ended.stdout, *later]).isascii()
