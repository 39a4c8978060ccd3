"""Local mode is killed or interrupted, and run again."""

import os
import shutil
import signal

import pytest
from support.local import binary

from .agents import ESCALATED, HANG, expect, hanging, in_attempt, is_running, sh, step, wait_for_death

NO_BUDGET = ("--set", 'budget={"failures": 0, "disruptions": 0, "deferrals": 0}')
# Runs a script when it is told to stop, and otherwise goes on.
ON_TERM = "trap '{}' TERM; echo $$ >>hanging; while :; do sleep 0.05 || true; done"
# Leaves the agent's group and its session, and loses its parent.
DAEMON = "(setsid sh -c 'echo $$ >daemon; exec sleep 600' &); until [ -s daemon ]; do sleep 0.02; done; "
SIGNALS = [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 143)]


@pytest.mark.parametrize(("number", "code"), SIGNALS)
def test_all_of_the_agents_processes_end_and_the_run_resumes_at_no_cost(local, number, code):
    deaf_child = "(trap '' TERM; exec sleep 600) & echo $! >child; "
    agent = sh(step("a") + in_attempt(1, deaf_child + DAEMON + HANG) + step("b"))
    assert hanging(local, agent, *NO_BUDGET).kill(number).code == code
    wait_for_death(local.lines("hanging") + local.lines("child") + local.lines("daemon"))
    expect(local.run(agent, *NO_BUDGET), 0, "resuming the run")
    assert local.lines("ran") == ["a", "b"]


@pytest.mark.parametrize(("number", "code"), SIGNALS)
def test_an_agent_that_leads_a_process_group_of_its_own_ends_too(local, number, code):
    assert hanging(local, ["timeout", "60", *sh(HANG)]).kill(number).code == code
    wait_for_death(local.lines("hanging"))


def test_what_a_finished_agent_leaves_running_is_killed(local):
    expect(local.run(sh("sleep 600 & echo $! >child; " + DAEMON)), 0)
    wait_for_death(local.lines("child") + local.lines("daemon"))


def test_more_kills_than_the_default_budget_has_disruptions_cost_nothing(local):
    agent = sh(step("a") + f"[ -e enough ] || {{ {HANG}; }}")
    for _ in range(22):
        hanging(local, agent).kill()
    (local.directory / "enough").touch()
    expect(local.run(agent), 0)
    status = local.status()
    assert (status["attempt"], status["spent"]["failures"], status["spent"]["disruptions"]) == (23, 0, 0)
    assert local.lines("ran") == ["a"]


def test_an_interrupted_agent_may_save_its_work_and_has_not_succeeded_by_exiting_with_0(local):
    agent = sh(
        in_attempt(1, ON_TERM.format("echo 42 | agentrun checkpoint last; exit 0")) + "agentrun state >state"
    )
    expect(hanging(local, agent).kill(signal.SIGINT), 130, "run the same command again")
    expect(local.run(agent), 0)
    assert local.lines("state") == ["42"]


def test_a_sigterm_to_every_process_is_no_success_though_the_agent_exits_with_0_first(local):
    agent = sh(in_attempt(1, ON_TERM.format("exit 0")) + step("a"))
    started = hanging(local, agent, *NO_BUDGET)
    # Local mode finds the agent's exit and its own signal waiting together.
    started.process.send_signal(signal.SIGSTOP)
    os.kill(int(local.lines("hanging")[0]), signal.SIGTERM)
    wait_for_death(local.lines("hanging"))
    started.process.send_signal(signal.SIGTERM)
    expect(started.kill(signal.SIGCONT), 143, "run the same command again")
    expect(local.run(agent, *NO_BUDGET), 0)
    assert local.lines("ran") == ["a"]


def test_a_second_ctrl_c_kills_an_agent_that_will_not_stop(local):
    agent = sh(in_attempt(1, ON_TERM.format("echo told >told")))
    grace = ("--set", "template.spec.terminationGracePeriodSeconds=3600")
    started = hanging(local, agent, *grace)
    started.process.send_signal(signal.SIGINT)
    started.wait_until(lambda: local.lines("told"))
    assert is_running(local.lines("hanging")[0])
    expect(started.kill(signal.SIGINT), 130, "a second Ctrl-C")
    wait_for_death(local.lines("hanging"))
    expect(local.run(agent, *NO_BUDGET), 0)


def test_an_agent_that_will_not_stop_is_killed_after_its_grace_period(local):
    grace = ("--set", "template.spec.terminationGracePeriodSeconds=0")
    expect(hanging(local, sh(ON_TERM.format("")), *grace).kill(signal.SIGTERM), 143)
    wait_for_death(local.lines("hanging"))


def test_an_effect_that_a_kill_cuts_short_is_not_repeated(local):
    agent = sh(f"agentrun step pay --effect once -- sh -c '{HANG}'")
    hanging(local, agent).kill()
    expect(local.run(agent), ESCALATED, "EffectOutcomeUnknown")
    assert len(local.lines("hanging")) == 1


def test_a_run_that_was_completed_before_a_kill_does_not_run_again(local):
    agent = sh("agentrun complete '{\"a\": 1}'; " + HANG)
    hanging(local, agent).kill()
    assert local.run(agent).outputs == {"a": 1}
    assert len(local.lines("hanging")) == 1


def test_a_waiting_run_outlasts_an_upgrade_of_the_binary(local, monkeypatch):
    original, installed = binary(), local.directory / "installed"
    shutil.copy(original, installed)
    monkeypatch.setenv("AGENTRUN_BINARY", str(installed))
    started = local.start(sh('"$(readlink .agentrun/runs/test/bin/agentrun)" approval pay'), *NO_BUDGET)
    local.wait_for(reason="AwaitingApproval")
    installed.unlink()
    installed.symlink_to(shutil.which(original))
    local.decide("approve")
    expect(started.wait(), 0)


def test_a_fallback_that_only_the_interruption_led_to_does_not_complete_the_run(local):
    best = (
        "[ $AGENTRUN_ATTEMPT != 1 ] || { echo $$ >>hanging; until [ -e told ]; do sleep 0.02; done; exit 9; }"
    )
    agent = sh(f"""
        (trap 'touch told; exit' TERM; touch listening; while :; do sleep 0.02 || true; done) &
        trap '' TERM; until [ -e listening ]; do sleep 0.02; done
        agentrun complete $(agentrun step best -- sh -c '{best}; echo 1' || agentrun step cheap -- echo 2)
    """)
    expect(
        hanging(local, agent, *NO_BUDGET).kill(signal.SIGTERM), 143, "while this attempt was being stopped"
    )
    assert local.run(agent, *NO_BUDGET).outputs == 1
