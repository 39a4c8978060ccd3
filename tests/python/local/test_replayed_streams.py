"""A replayed command leaves the script's input and files as the command itself did."""

import sys

import pytest

from .agents import ESCALATED

# Returns when the pipe on standard input has no writer left, and reads nothing.
AWAIT_WRITER = f"{sys.executable} -c 'import select; p = select.poll(); p.register(0, 0); p.poll()'"
DIE_ONCE = '[ "$AGENTRUN_ATTEMPT" != 1 ] || kill -9 $$'


def run(local, script, *options):
    return local.run(["bash", "-c", script], "--set", "budget.failures=1", *options)


def test_only_input_that_the_command_read_is_skipped(local):
    (local.directory / "list").write_text("a\nb\nc\n")
    loop = """while read -r x; do
        agentrun step "$x" -- sh -c '[ "$0" = a ] || cat; echo "$0" >>log' "$x"
    done <list"""
    assert run(local, f"{loop}; {DIE_ONCE}").code == 0
    assert local.lines("log") == ["a", "b"]


def test_output_that_was_appended_to_the_workspace_is_there_once(local):
    (local.directory / "files").mkdir()
    notes = '"$AGENTRUN_WORKSPACE/notes"'
    appends = f"for x in a b c; do agentrun step $x -- echo same >>{notes}; done"
    assert run(local, f"{appends}; {DIE_ONCE}; cp {notes} log", "--workspace", "files").code == 0
    assert local.lines("log") == ["same"] * 3


def test_another_command_under_a_used_key_is_warned_of(local):
    steps = "agentrun step same -- echo a; agentrun step same -- echo a; agentrun step other -- echo a"
    ended = run(local, f"{steps}; agentrun step other -- echo b")
    assert '"other" has the result of another command' in ended.stderr
    assert '"same" has' not in ended.stderr


def test_a_writer_that_is_slower_than_the_step_gets_no_broken_pipe_from_a_replay(local):
    # The first attempt's writer waits for the command. It writes more than a pipe holds.
    writer = "{ until [ -e begun ]; do sleep 0.02; done; seq 100000; }"
    count = f"set -eo pipefail; {writer} | agentrun step count -- sh -c 'touch begun; wc -l' >>log"
    assert run(local, f"{count}; {DIE_ONCE}").code == 0
    assert local.lines("log") == ["100000"] * 2


@pytest.mark.parametrize("feed", ["{} <list", "cat list | {}"])
@pytest.mark.parametrize("code", [0, 3])
def test_input_that_the_command_read_in_part_is_skipped_in_part(local, feed, code):
    (local.directory / "list").write_text("name\nalice\nbob\n")
    loop = f"""{{
        [ ! -p /dev/stdin ] || {AWAIT_WRITER}
        agentrun step header -- sh -c 'read -r _; exit {code}'
        while read -r x; do agentrun step "$x" -- sh -c 'echo $0 >>log' "$x" </dev/null; done
    }}"""
    assert run(local, f"{feed.format(loop)}; {DIE_ONCE}").code == 0
    assert local.lines("log") == ["alice", "bob"]


@pytest.mark.parametrize("between", ["", "sort -r |"])
def test_a_step_that_was_fed_by_a_writer_which_failed_halfway_stops_the_run(local, between):
    writer = """agentrun step list -- sh -c 'echo alice; [ $AGENTRUN_ATTEMPT != 1 ] || exit 7; echo bob'"""
    script = f"set -eo pipefail; {writer} | {between} agentrun step count -- wc -l >>log"
    assert run(local, script).code == ESCALATED
    assert '"count" was recorded for another input' in local.status()["message"]
    local.decide("retry")
    assert (run(local, script).code, local.lines("log")) == (0, ["1", "1"])


def test_another_input_alone_stops_nothing(local):
    script = 'echo $AGENTRUN_ATTEMPT | agentrun step first -- cat >>log; [ "$AGENTRUN_ATTEMPT" != 1 ]'
    assert (run(local, script).code, local.lines("log")) == (0, ["1", "1"])
