"""A resumed script takes the branch that it took before, and what ended an attempt is tried again."""

import pytest

ESCALATED = 3

PRELUDE = """
flaky() { agentrun step "$@" -- sh -c 'echo "$0" >>log; echo "said in $1"; [ "$1" != 1 ] || exit $2' \\
  "$1" "$AGENTRUN_ATTEMPT" "${CODE:-69}"; }
pay() { agentrun step "$1" --effect once -- sh -c 'echo "$0" >>log' "$1"; }
die_once() { [ "$AGENTRUN_ATTEMPT" != 1 ] || kill -9 $$; }
"""


def run(local, script, failures=1):
    return local.run(["sh", "-c", PRELUDE + script], "--no-wait", "--set", f"budget.failures={failures}")


@pytest.mark.parametrize("flags", ["", "--effect once --not-applied-code 69"])
def test_a_failure_that_the_script_went_past_gives_its_code_and_output_again(local, flags):
    script = f'said=$(flaky card {flags}) || {{ code=$?; pay wallet; }}; die_once; echo "$code $said" >>log'
    assert run(local, script).code == 0
    assert local.lines("log") == ["card", "wallet", "69 said in 1"]


def test_a_verb_that_timed_out_times_out_again(local):
    slow = """agentrun step slow -- sh -c 'touch begun; [ "$AGENTRUN_ATTEMPT" != 1 ] || sleep 600'"""
    script = f"timeout 3 {slow} || {{ code=$?; pay wallet; }}; die_once; echo $code >>log"
    assert run(local, script).code == 0
    assert (local.directory / "begun").exists()
    assert local.lines("log") == ["wallet", "124"]


@pytest.mark.parametrize(
    ("script", "failures"),
    [
        ("set -e; flaky build", 1),
        ("set -e; trap 'agentrun step tidy -- true' EXIT; flaky build", 1),
        ("for i in 1 2; do flaky build && exit; agentrun sleep pause/$i 10ms; done; exit 1", 1),
        ("CODE=1; flaky build || { agentrun step report -- true; exit 1; }", 2),
    ],
)
def test_what_ended_the_script_runs_again(local, script, failures):
    ended = run(local, script, failures)
    assert ended.code == 0, ended.stderr
    assert local.lines("log")[-2:] == ["build", "build"]


def test_a_script_that_compensated_and_then_failed_is_put_to_a_person(local):
    ended = run(local, "pay flight; flaky hotel || { code=$?; pay cancel; exit $code; }", 6)
    assert (ended.code, local.status()["reason"]) == (ESCALATED, "ReplayDiverged")
    assert local.lines("log") == ["flight", "hotel", "cancel"]


def test_a_failure_inside_a_recorded_step_does_not_reach_a_later_call(local):
    (local.directory / "inner.sh").write_text(PRELUDE + "flaky fetch || pay wallet")
    assert run(local, "set -e; agentrun step outer -- sh inner.sh; die_once; flaky fetch").code == 0
    assert local.lines("log") == ["fetch", "wallet", "fetch"]
