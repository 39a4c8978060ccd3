"""A child's key that is spawned again with another input."""

from local.agents import ESCALATED, WAITING, agentrun, expect, sh
from support.local import Local

FLAGS = ("--set", "children={}", "--no-wait")


def agent(parent):
    """`ask N` prints the outputs of the child "c" with the input N, which are that input."""
    return sh(f"""
    given=$(agentrun input)
    case $given in [0-9]) agentrun complete "$given"; exit;; esac
    ask() {{ agentrun spawn c --input "$1" >/dev/null && agentrun join c; }}
    {parent}
    """)


def allow_another_child(run, source, *flags):
    expect(run.run(source, *FLAGS, *flags), ESCALATED, "ReplayDiverged")
    run.decide("resolve", "--not-applied")


def test_a_key_that_is_reused_in_a_loop_never_gives_the_later_child_for_the_earlier_input(local):
    source = agent('one=$(ask 1); two=$(ask 2); agentrun complete "[$one, $two]"')
    allow_another_child(local, source)
    expect(local.run(source, *FLAGS), ESCALATED, "would name two children")


def test_a_fork_of_a_fork_does_not_get_the_later_child_for_the_earlier_input(local):
    source = agent('end=$(ask "$(echo "$given" | tr -dc 0-9)"); agentrun complete "$end"')

    def fork(of, to, given):
        expect(agentrun(local, "fork", "0", "--run-id", of, "--as", to, "--input", given, "--yes"), 0)
        return Local(local.directory, to)

    assert local.run(source, *FLAGS, "--input", "[1]").outputs["outputs"] == 1
    with fork(local.run_id, "second", "[2]") as second:
        allow_another_child(second, source)
        assert second.run(source, *FLAGS).outputs["outputs"] == 2
    with fork("second", "third", "[1]") as third:
        expect(third.run(source, *FLAGS), ESCALATED, "would name two children")


def test_a_changed_input_gets_a_new_child_once_a_person_allows_it(local):
    source = agent('end=$(ask "$N"); agentrun approval go >/dev/null; agentrun complete "$end"')
    expect(local.run(source, *FLAGS, "-e", "N=1"), WAITING)
    local.decide("approve", "go")
    allow_another_child(local, source, "-e", "N=2")
    assert local.run(source, *FLAGS, "-e", "N=2").outputs["outputs"] == 2
