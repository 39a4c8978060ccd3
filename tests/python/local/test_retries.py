"""How attempts end, what that costs, and what moves an escalated run on."""

import json
import re
import time
from itertools import pairwise

import pytest

from .agents import ESCALATED, HANG, agentrun, expect, follow_advice, in_attempt, sh, step, wait_for_death

SUCCEEDS_THIRD = sh(step("a") + 'echo "try $AGENTRUN_ATTEMPT" >&2; [ "$AGENTRUN_ATTEMPT" -ge 3 ]')


def charges(local):
    return [attempt.get("charge") for attempt in local.status()["attempts"]]


def test_a_failed_agent_is_retried_and_its_steps_replay(local):
    expect(local.run(SUCCEEDS_THIRD), 0, "exit code 1", 'attempt 3, resuming after "a"')
    assert local.lines("ran") == ["a"]
    assert local.status()["spent"]["failures"] == 2


def test_the_backoff_grows_by_its_factor(local):
    backoff = json.dumps({"initial": "100ms", "max": "10s", "factor": 4})
    agent = sh('date +%s.%N >>times; [ "$AGENTRUN_ATTEMPT" = 3 ]')
    expect(local.run(agent, "--set", f"backoff={backoff}"), 0)
    first, second = (later - earlier for earlier, later in pairwise(map(float, local.lines("times"))))
    assert first >= 0.075  # Jitter takes up to a fifth off.
    assert second >= 0.315


def test_retry_cuts_a_backoff_short(local):
    started = local.start(sh(in_attempt(1, "exit 1")), "--set", 'backoff={"initial": "1h", "max": "1h"}')
    local.wait_for(reason="Backoff")
    local.decide("retry")
    expect(started.wait(), 0)


def test_a_spent_budget_escalates_until_the_advised_retry(local):
    budget = ("--set", "budget.failures=1")
    expect(local.run(SUCCEEDS_THIRD, *budget), ESCALATED, "FailureBudgetExhausted")
    again = local.run(SUCCEEDS_THIRD, *budget)
    expect(again, ESCALATED, "Last output:\ntry 2")
    assert local.status()["attempt"] == 2
    follow_advice(local, again)
    expect(local.run(SUCCEEDS_THIRD, *budget), 0)


def test_the_advised_larger_budget_resumes_the_run(local):
    ended = local.run(SUCCEEDS_THIRD, "--set", "budget.failures=1")
    advised = re.search(r"add (--set \S+)", ended.stderr)[1].split()
    expect(local.run(SUCCEEDS_THIRD, "--set", "budget.failures=1", *advised), 0)


def test_a_usage_budget_stops_before_the_next_step_until_it_is_raised(local):
    agent = sh(step("a", "--usage tokens=10") + step("b"))
    expect(local.run(agent, "--set", "budget.usage.tokens=10"), ESCALATED, "budget.usage.tokens (10)")
    assert local.lines("ran") == ["a"]
    expect(local.run(agent, "--set", "budget.usage.tokens=11"), 0)
    assert local.lines("ran") == ["a", "b"]


@pytest.mark.parametrize(
    ("action", "code", "reason"),
    [("Retry", 0, "Completed"), ("Escalate", ESCALATED, "PermanentFailure"), ("Fail", 1, "FailureRule")],
)
def test_the_first_failure_rule_that_matches_decides(local, action, code, reason):
    rules = [([8], "Fail"), ([7], action), ([7], "Fail")]
    rules = json.dumps([{"exitCodes": codes, "action": action} for codes, action in rules])
    expect(local.run(sh(in_attempt(1, "exit 7")), "--set", f"failureRules={rules}"), code)
    assert local.status()["reason"] == reason


@pytest.mark.parametrize(
    ("failure", "code", "reason", "charged"),
    [
        ("transient", 0, "Completed", ["failure", None]),
        ("rateLimited --retry-after 20ms", 0, "Completed", ["deferral", None]),
        ("unavailable", 0, "Completed", ["deferral", None]),
        ("contextOverflow", 0, "Completed", ["deferral", None]),
        ("permission", ESCALATED, "PermissionMissing", [None]),
        ("permanent", ESCALATED, "PermanentFailure", [None]),
        ("final", 1, "AgentFailed", [None]),
    ],
)
def test_a_failure_class_has_its_consequence(local, failure, code, reason, charged):
    expect(local.run(sh(in_attempt(1, f"agentrun fail {failure} 'for a cause'"))), code, "for a cause")
    assert local.status()["reason"] == reason
    assert charges(local) == charged


def test_an_agent_that_is_killed_has_failed(local):
    expect(local.run(sh(in_attempt(1, "kill -9 $$"))), 0, "killed by signal 9")
    assert charges(local) == ["failure", None]


def test_missing_outputs_escalate_until_another_command_gives_them(local):
    required = ("--set", 'outputs.required=["url"]')
    ended = local.run(sh("agentrun complete '{\"other\": 1}'"), *required)
    expect(ended, ESCALATED, "required outputs url")
    assert ended.stdout == ""
    assert local.run(sh("agentrun complete '{\"url\": 1}'"), *required).outputs == {"url": 1}


def test_outputs_are_one_line_of_their_own_after_the_agents_output(local):
    ended = local.run(sh("cat; printf unfinished; echo aside >&2; agentrun complete '{\n\"a\": 1\n}'"))
    expect(ended, 0, "aside")
    assert ended.stdout == 'unfinished\n{"a":1}\n'


def test_a_finished_run_prints_its_outputs_without_running(local):
    agent = sh('echo once >>ran; agentrun complete "$(agentrun input)"')
    assert local.run(agent, "--input", '{"n": 1}').outputs == {"n": 1}
    same, other = local.run(agent, "--input", '{"n": 1}'), local.run(agent, "--input", '{"n": 2}')
    assert (same.outputs, other.stdout) == ({"n": 1}, "")
    expect(same, 0, "had already finished")
    expect(other, 1, "has finished with another input")
    assert local.lines("ran") == ["once"]


def test_a_silent_agent_is_hung_after_the_progress_timeout(local):
    expect(local.run(sh(in_attempt(1, HANG)), "--set", "progressTimeout=1s"), 0, "spec.progressTimeout")
    assert local.status()["attempts"][0]["reason"] == "Hung"
    wait_for_death(local.lines("hanging"))


def test_an_agent_that_lingers_after_completing_is_stopped_and_has_succeeded(local):
    assert local.run(sh("agentrun complete '{\"a\": 1}'; " + HANG)).outputs == {"a": 1}
    wait_for_death(local.lines("hanging"))


def test_a_long_sleep_ends_the_attempt_and_is_waited_out_even_with_no_wait(local):
    began = time.time()
    expect(local.run(sh("agentrun sleep nap 7s; date +%s.%N >woke"), "--no-wait"), 0, 'the sleep "nap"')
    assert float(local.lines("woke")[0]) >= began + 7
    assert charges(local) == [None, None]


def test_a_sensitive_runs_output_and_messages_are_not_kept_in_its_status(local):
    agent = sh("agentrun step a --sensitive -- true; echo $WORD; agentrun fail permanent $WORD")
    ended = local.run(agent, "-e", "WORD=hunter2")
    expect(ended, ESCALATED)
    record = (local.directory / ".agentrun/runs/test/run.json").read_text()
    assert "hunter2" not in ended.stderr + record + agentrun(local, "status").stdout


@pytest.mark.parametrize(
    ("command", "phrase"), [("no-such-agent", "on PATH"), ("./no-such-agent", "not an executable file")]
)
def test_a_command_that_is_not_there_starts_no_run(local, command, phrase):
    expect(local.run([command]), 1, "no-such-agent", phrase)
    assert not (local.directory / ".agentrun").exists()


def test_a_command_that_cannot_start_costs_nothing(local):
    agent = local.directory / "agent"
    agent.write_text("#!/no/such/interpreter\n")
    agent.chmod(0o755)
    expect(local.run([agent], "--set", "budget.failures=0"), 1, "cannot run")
    agent.write_text("#!/bin/sh\n")
    expect(local.run([agent], "--set", "budget.failures=0"), 0)
