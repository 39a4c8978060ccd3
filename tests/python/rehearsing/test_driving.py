"""Flags, waits and the runs' own folders."""

import re
import signal
from pathlib import Path

import pytest
from support.local import wait_until
from support.rehearsal import assert_passes, rehearse, runs, shell, started

ONE_STEP = shell("agentrun step one -- true")


def test_waits_are_answered_by_key_or_glob_and_the_closest_wins(local):
    agent = """
        import agentrun_client as agentrun

        def main(input):
            answers = agentrun.approvals({"read/a": 1, "drop/a": 2, "drop/b=c": 3})
            assert {key: (it.approved, it.value) for key, it in answers.items()} == {
                "read/a": (True, None), "drop/a": (False, "no"), "drop/b=c": (True, {"limit": 5}),
            }
            assert agentrun.signal("reply") == input

        agentrun.run(main)
    """
    flags = (
        "--approve",
        "--reject",
        'drop/*="no"',
        "--approve",
        'drop/b=c={"limit": 5}',
        "--signal",
        "reply=[1]",
    )
    ended = rehearse(local, agent, *flags, "--signal", "other", "--input", "[1]", "--sample", "2")
    assert_passes(ended)
    assert re.findall(r"nothing was answered by (.*)", ended.stderr) == ["--signal other"]


@pytest.mark.parametrize(
    ("agent", "flag"),
    [
        ("agentrun approval 'pay 1'", "--approve 'pay 1' or --reject 'pay 1'"),
        ("agentrun signal reply", "--signal reply=JSON"),
        ("agentrun step pay --effect once -- false", "--applied pay=JSON or --not-applied pay"),
    ],
)
def test_an_unanswered_request_is_an_error_that_names_the_flag(local, agent, flag):
    ended = rehearse(local, shell(agent), "--approve", "other")
    assert ended.code == 1
    assert f"Give {flag}" in ended.stderr


def test_sleeps_backoffs_and_the_timeouts_of_effects_are_skipped(local):
    agent = """
        agentrun sleep night 12h
        for nap in $(seq 20); do agentrun sleep nap/$nap 5s; done
        [ "$AGENTRUN_ATTEMPT" != 2 ] || { agentrun fail rateLimited --retry-after 3h; exit 1; }
        agentrun step ship --effect reconcile --timeout 1h --probe 'exit 66' -- true
    """
    assert_passes(rehearse(local, shell(agent), "--kill", "after-23", "--timeout", "99s"))


def test_an_agent_that_never_ends_is_stopped(local):
    ended = rehearse(local, shell("agentrun sleep pause/$$ 1h"), "--max-attempts", "3")
    assert ended.code == 1
    assert re.search(r'within 3 attempts .* the sleep "pause/\d+"', ended.stderr)


def test_a_first_run_that_fails_is_an_error(local):
    ended = rehearse(local, shell("echo broken; exit 7"))
    assert ended.code == 1
    assert re.search(r"the first run did not succeed: .*exit code 7.*\nLast output:\nbroken", ended.stderr)


def test_an_agent_that_cannot_run_twice_needs_a_reset(local):
    agent = shell("agentrun step make --effect once --not-applied-code 1 -- mkdir made")
    ended = rehearse(local, agent, "--kill", "end")
    assert ended.code == 1
    assert "undo that with --reset" in ended.stderr
    assert_passes(rehearse(local, agent, "--kill", "end", "--reset", "rm -rf made"))


def test_a_sample_prints_a_seed_that_repeats_it(local):
    agent = shell("for n in $(seq 20); do agentrun step n/$n -- true; done")
    first = rehearse(local, agent, "--sample", "3")
    seed = re.search(r"after 3 of 41 kills, chosen by --sample 3 --seed (\d+)", first.stdout)[1]
    again = rehearse(local, agent, "--sample", "3", "--seed", seed)
    tried, repeated = (re.findall(r"--kill (\S+)", ended.stderr) for ended in (first, again))
    assert tried == repeated
    assert (len(tried), runs(again)) == (3, 4)


@pytest.mark.parametrize(
    ("options", "code", "told"),
    [
        (("--kill", "after-2"), 1, "the first run has only 1 commits"),
        (("--kill", "during-1"), 2, "it is not before-N, after-N or end"),
        (("--approve", "a", "--reject", "a"), 1, "is answered twice"),
        (("--signal", "a={"), 2, "it is not JSON"),
        (("--ignore-file", "[a"), 1, "--ignore-file"),
        (("--reset", "false"), 1, "the command of --reset ended"),
    ],
)
def test_a_bad_flag_is_named(local, options, code, told):
    ended = rehearse(local, ONE_STEP, *options)
    assert (ended.code, told in ended.stderr) == (code, True), ended.stderr


def test_a_real_run_with_the_same_id_and_folder_is_left_alone(local):
    agent, home = shell("agentrun step one -- true; agentrun approval go"), local.directory / ".agentrun"
    assert local.run(agent, "--no-wait").code == 4
    before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    ended = rehearse(local, agent, "--run-id", local.run_id, "--dir", home, "--approve", "--kill", "end")
    assert_passes(ended)
    assert {path: path.read_bytes() for path in before} == before
    assert [run.name for run in (home / "runs").iterdir()] == [local.run_id]
    kept = re.search(r"the runs are kept in (.*)", ended.stderr)[1]
    assert len(list(Path(kept).glob("runs/*/run.json"))) == runs(ended)


def test_an_interrupt_leaves_no_agent_and_no_folder(local, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    local.env["TMPDIR"] = str(scratch)
    with started(local, shell("echo $$ >pid; exec sleep 3600")) as rehearsal:
        [pid] = rehearsal.wait_until(lambda: local.lines("pid"), "the agent's start")
        assert list(scratch.iterdir())
        assert rehearsal.kill(signal.SIGINT).code == 130
    wait_until(lambda: not Path("/proc", pid, "cwd").exists(), "the agent's end")
    assert not list(scratch.iterdir())
