"""A resumed script takes the branch that it took before, and what ended an attempt is tried again."""

import sys

import pytest

ESCALATED = 3

PRELUDE = """
flaky() { agentrun step "$@" -- sh -c 'echo "$0" >>log; echo "said in $1"; [ "$1" != 1 ] || exit $2' \\
  "$1" "$AGENTRUN_ATTEMPT" "${CODE:-69}"; }
pay() { agentrun step "$1" --effect once -- sh -c 'echo "$0" >>log' "$1"; }
die_once() { [ "$AGENTRUN_ATTEMPT" != 1 ] || kill -9 $$; }
"""

WORKER = """
import multiprocessing, os, time
import agentrun_client as agentrun

first = os.environ["AGENTRUN_ATTEMPT"] == "1"

@agentrun.step("search")
def search():
    print("search", file=open("log", "a"), flush=True)
    time.sleep(600 if first else 0)

@agentrun.effect("pay/{method}")
def pay(method):
    print(method, file=open("log", "a"), flush=True)

def main():
    worker = multiprocessing.Process(target=search)
    worker.start()
    worker.join(3)
    worker.terminate()
    worker.join()
    pay("wallet" if worker.exitcode else "card")
    if first:
        os.kill(os.getpid(), 9)

agentrun.run(main)
"""


def run(local, script, failures=1):
    return local.run(["sh", "-c", PRELUDE + script], "--no-wait", "--set", f"budget.failures={failures}")


@pytest.mark.parametrize("flags", ["", "--effect once --not-applied-code 69"])
def test_a_failure_that_the_script_went_past_gives_its_code_and_output_again(local, flags):
    script = f'said=$(flaky card {flags}) || {{ code=$?; pay wallet; }}; die_once; echo "$code $said" >>log'
    assert run(local, script).code == 0
    assert local.lines("log") == ["card", "wallet", "69 said in 1"]


@pytest.mark.parametrize(("signal", "code"), [("TERM", "124"), ("KILL", "137")])
@pytest.mark.parametrize("flags", ["", "--effect idempotent"])
def test_a_verb_that_timed_out_times_out_again(local, flags, signal, code):
    work = 'echo slow >>log; [ "$AGENTRUN_ATTEMPT" != 1 ] || sleep 600'
    slow = f"agentrun step slow {flags} -- sh -c '{work}'"
    script = f"timeout -s {signal} 3 {slow} || {{ code=$?; pay wallet; }}; die_once; echo $code >>log"
    # An effect that was cut short stays in doubt.
    assert run(local, script).code == (ESCALATED if flags else 0)
    assert local.lines("log") == ["slow", "wallet", code]


def test_a_step_that_is_not_killed_again_and_succeeds_is_put_to_a_person(local):
    killed = """agentrun step big -- sh -c '[ "$AGENTRUN_ATTEMPT" != 1 ] || kill -9 $PPID'"""
    ended = run(local, f"if {killed}; then pay card; else pay wallet; fi; die_once")
    assert (ended.code, local.status()["reason"]) == (ESCALATED, "ReplayDiverged")
    assert local.lines("log") == ["wallet"]


def test_a_python_worker_that_its_parent_gave_up_on_is_given_up_on_again(local):
    (local.directory / "agent.py").write_text(WORKER)
    assert local.run([sys.executable, "agent.py"], "--set", "budget.failures=1").code == 0
    assert local.lines("log") == ["search", "wallet"]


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


@pytest.mark.parametrize("code", [0, 69])
def test_a_script_that_reads_standard_error_reads_the_same_again(local, code):
    tool = f"""agentrun step tool -- sh -c 'echo "warned in $AGENTRUN_ATTEMPT" >&2; echo out; exit {code}'"""
    assert run(local, f'said=$({tool} 2>&1); pay wallet; die_once; echo "$said" >>log').code == 0
    assert local.lines("log") == ["wallet", "warned in 1", "out"]


def test_a_loop_that_tries_more_often_than_before_its_fallback_is_put_to_a_person(local):
    script = 'for _ in $(seq "$AGENTRUN_ATTEMPT"); do flaky card && exit; done; pay wallet; die_once'
    ended = run(local, script)
    assert (ended.code, local.status()["reason"]) == (ESCALATED, "ReplayDiverged")
    assert local.lines("log").count("wallet") == 1
