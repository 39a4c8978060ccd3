"""What a caller gives arrives as it was given, and a result belongs to its input."""

import json
import shutil
import sys

import pytest
from support.local import ROOT, Local

from .agents import ESCALATED, WAITING, agentrun, expect, follow_advice, manifest, sh, step

ECHOES = sh('echo once >>ran; agentrun complete "$(agentrun input)"')
ASKS_FIRST = sh(step("a") + 'agentrun approval go; agentrun complete "$(agentrun input)"')
DOLLARS = ["pa$$word", "$(AGENTRUN_RUN_ID)", "$$(AGENTRUN_RUN_ID)", "$$$", "$é", "/agentrun/bin", "a,b=c", ""]


@pytest.mark.parametrize("with_manifest", [False, True])
def test_a_command_and_variables_arrive_unchanged(local, with_manifest):
    program = "import os, sys, agentrun_client as a; a.complete([sys.argv[1:], os.environ['V']])"
    flags = manifest(local, {"env": [{"name": "V", "value": "old"}]}) if with_manifest else ()
    value = " ".join(DOLLARS)
    ended = local.run([sys.executable, "-c", program, *DOLLARS], *flags, "-e", f"V={value}")
    assert ended.outputs == [DOLLARS, value]


@pytest.mark.parametrize("other", [["--input", "2"], ["--set", "input=2"], []])
def test_a_finished_run_refuses_another_input_and_stays_as_it_was(local, other):
    assert local.run(ECHOES, "--input", "1").outputs == 1
    refused = local.run(ECHOES, *other)
    expect(refused, 1, "InputConflict", "another --run-id, or --fresh")
    assert (refused.stdout, local.status()["phase"]) == ("", "Succeeded")
    assert local.run(ECHOES, "--input", "1.0").outputs == 1
    assert local.lines("ran") == ["once"]
    assert local.run(ECHOES, "--input", "2", "--fresh").outputs == 2


def test_another_folder_gets_a_finished_runs_outputs_only_for_its_input(local, tmp_path):
    store = ("--store", tmp_path / "shared")
    assert local.run(ECHOES, *store, "--input", "1").outputs == 1
    with Local(tmp_path / "elsewhere") as second:
        refused = second.run(ECHOES, *store, "--input", "2")
        expect(refused, ESCALATED, "InputConflict", "has finished with another input")
        assert refused.stdout == ""
        assert second.run(ECHOES, "--input", "1").outputs == 1
        assert second.lines("ran") == []


def test_another_folder_takes_unfinished_work_for_another_input_only_when_told_to(local, tmp_path):
    store = ("--store", tmp_path / "shared", "--no-wait")
    expect(local.run(ASKS_FIRST, *store, "--input", "1"), WAITING)
    with Local(tmp_path / "elsewhere") as second:
        refused = second.run(ASKS_FIRST, *store, "--input", "2")
        expect(refused, ESCALATED, "InputConflict", "unfinished work")
        follow_advice(second, refused)
        second.decide("approve")
        assert second.run(ASKS_FIRST, *store, "--input", "2").outputs == 2
        assert second.lines("ran") == []


def test_a_released_journal_is_known_to_have_had_no_input(local):
    store = shutil.copytree(ROOT / "tests/samples/local-v1/store", local.directory / "released")
    expect(local.run(ECHOES, "--store", store, "--input", "1"), ESCALATED, "InputConflict")
    expect(local.run(ECHOES, "--no-wait"), WAITING)
    assert "ship" in json.loads(agentrun(local, "status", "--json").stdout)["message"]
