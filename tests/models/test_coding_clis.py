"""Claude Code and Codex are interrupted in a series of appends, and make each once."""

import shutil
import signal

import pytest
from gateway.run import ESCALATED, WAITING

from .clis import EDITS, SHELL_CALLS, CodingRun

POINTS = [(moment, edit) for edit in EDITS for moment in ("asking", "streaming", "editing")]
POINTS += [("asking", "end"), ("streaming", "end")]
PAIRS = [
    (("editing", "1"), ("editing", "1")),
    (("editing", "2"), ("editing", "2")),
    (("editing", "2"), ("asking", "2")),
    (("editing", "2"), ("editing", "3")),
    (("asking", "3"), ("editing", "2")),
    (("asking", "2"), ("streaming", "4")),
    (("streaming", "3"), ("editing", "4")),
    (("editing", "4"), ("asking", "end")),
]


@pytest.fixture(params=SHELL_CALLS)
def cli(request, tmp_path, world):
    with CodingRun(tmp_path, world, request.param) as run:
        yield run


def test_an_uninterrupted_run_is_metered_and_never_has_the_key(cli, world):
    cli.finishes()
    assert cli.edits_asked_for() == [1, 1, 1, 1]
    assert cli.usage()["tokens"] == world.tokens
    assert len(cli.calls()) == len(world.answered)
    assert cli.files_with_the_key() == []


@pytest.mark.parametrize("point", POINTS, ids="-".join)
def test_each_edit_is_made_once_after_a_kill(cli, point):
    cli.interrupt(*point)
    cli.finishes()
    # It has gone on from its session: files are saved with each answer, so at most two are asked for again.
    assert sum(cli.edits_asked_for()) <= len(EDITS) + (1 if point[0] == "editing" else 2)


@pytest.mark.parametrize(("first", "second"), PAIRS, ids="-".join)
def test_each_edit_is_made_once_after_two_kills(cli, first, second):
    cli.interrupt(*first)
    cli.interrupt(*second)
    cli.finishes()


@pytest.mark.parametrize("point", [("asking", "3"), ("editing", "2")], ids="-".join)
def test_each_edit_is_made_once_after_a_termination(cli, point):
    """With SIGTERM, as in an eviction, the CLI has time to write the interruption into its session."""
    cli.spec["template.spec.terminationGracePeriodSeconds"] = 3
    cli.interrupt(*point, signal.SIGTERM)
    cli.finishes()


def test_each_edit_waits_for_its_approval_and_is_not_asked_for_again(cli):
    tool, _ = cli.shell_call("")
    cli.gateway["tools"] = [{"match": tool, "kind": "repeatable", "approval": True}]
    for made, edit in enumerate(EDITS):
        ended = cli.begin().wait()
        assert ended.code == WAITING, ended.stderr
        [request] = cli.pending().values()
        assert f"echo {edit} " in str(request["subject"])
        assert cli.numbers() == EDITS[:made]
        cli.decide("approve")
    cli.finishes()
    assert cli.edits_asked_for() == [1, 1, 1, 1]


def test_a_session_that_was_lost_with_the_pod_stops_the_run_before_any_edit_is_doubled(cli):
    outside = cli.directory / "session"
    cli.providers += ["-e", f"CLAUDE_CONFIG_DIR={outside}", "-e", f"CODEX_HOME={outside}"]
    cli.interrupt("editing", "3")
    shutil.rmtree(outside)
    ended = cli.begin().wait()
    assert (ended.code, cli.status()["reason"]) == (ESCALATED, "ReplayDiverged"), ended.stderr
    assert "Keep its session's folder in the workspace" in cli.status()["message"]
    assert cli.numbers() == EDITS[:2]
