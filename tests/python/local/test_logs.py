"""What is kept of each attempt's output."""

from .agents import HANG, WAITING, agentrun, expect, hanging, in_attempt, sh
from .reading import read


def test_each_attempts_log_outlasts_a_failure_and_a_wait(local):
    agent = sh(in_attempt(1, "seq 100; exit 3") + "echo asking >&2; agentrun approval go 2>/dev/null")
    expect(local.run(agent, "--no-wait"), WAITING)
    logs = read(local, "logs")
    assert logs.stdout.split() == [*map(str, range(1, 101)), "asking"]
    assert logs.stderr == "--- attempt 1\n--- attempt 2\n"
    assert read(local, "logs", "--attempt", 1, "--tail", 2).stdout == "99\n100\n"


def test_a_log_is_stored_while_its_agent_runs_and_so_outlasts_kill_9(local):
    agent = sh('echo "attempt $AGENTRUN_ATTEMPT"\n' + in_attempt(1, HANG))
    started = hanging(local, agent)
    started.wait_until(lambda: agentrun(local, "logs").stdout, "the log to be stored")
    started.kill()
    assert read(local, "logs").stdout == "attempt 1\n"
    expect(local.run(agent), 0)
    assert read(local, "logs").stdout == "attempt 1\nattempt 2\n"


def test_the_last_mebibyte_of_a_longer_log_is_kept(local):
    printed = local.run(["seq", "-f", "%099.0f", "15000"]).stdout.removesuffix("null\n")
    logs = read(local, "logs")
    assert logs.stdout == printed[-(1 << 20) :]
    assert "only the end of this log" in logs.stderr
