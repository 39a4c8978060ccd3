"""Outputs that are too large for a status."""

import json
import shutil

import pytest
from support import rehearsal
from support.local import ROOT

from .agents import ESCALATED, expect

FIELD = "agentrun.dev/outputsInJournal"
REPORT = """
    import agentrun_client as agentrun

    def main():
        text = agentrun.call("write", lambda: "".join(map(str, range(200_000))))
        return {"report": text, "wide": 2**70, "none": None}

    agentrun.run(main)
"""
OUTPUTS = {"report": "".join(map(str, range(200_000))), "wide": 2**70, "none": None}


def completing(local, outputs, *options):
    (local.directory / "outputs.json").write_text(json.dumps(outputs, separators=(",", ":")))
    return local.run(["sh", "-c", "agentrun complete - <outputs.json"], *options)


def test_they_are_printed_whole_each_time_and_the_status_has_a_placeholder(local):
    assert local.run(REPORT).outputs == OUTPUTS
    assert local.run(REPORT).outputs == OUTPUTS
    assert local.status()["outputs"][FIELD]["fields"] == ["report", "wide"]
    assert OUTPUTS["report"] in local._verb("status").stdout


@pytest.mark.parametrize(("size", "is_in_status"), [(64 << 10, True), ((64 << 10) + 1, False)])
def test_the_status_holds_64_kib(local, size, is_in_status):
    outputs = "o" * (size - 2)
    assert completing(local, outputs).outputs == outputs
    assert (local.status()["outputs"] == outputs) == is_in_status


def test_outputs_that_look_like_a_placeholder_come_back_as_they_were(local):
    outputs = {FIELD: {"bytes": 1, "digest": "0" * 32, "fields": ["report"]}, "n": 1}
    assert completing(local, outputs, "--set", 'outputs.required=["n"]').outputs == outputs


def test_required_fields_are_checked_and_a_later_attempt_does_not_see_the_value(local):
    required = ("--set", 'outputs.required=["report","none"]')
    expect(local.run(REPORT, *required), ESCALATED, "without the required outputs none")
    listing = ["sh", "-c", 'agentrun complete "{\\"report\\": \\"$(agentrun value list)\\", \\"none\\": 0}"']
    local.decide("retry")
    assert local.run(listing, *required).outputs == {"report": "", "none": 0}


def test_a_lost_blob_is_an_error_and_not_a_placeholder(local):
    assert completing(local, OUTPUTS).outputs == OUTPUTS
    for blob in local.directory.glob(".agentrun/store/*/*/*/blobs/*"):
        blob.unlink()
    ended = completing(local, OUTPUTS)
    expect(ended, 1, "cannot read the run's outputs")
    assert ended.stdout == ""


def test_a_rehearsal_compares_them_by_path(local):
    agent = """
        import time
        import agentrun_client as agentrun

        agentrun.run(lambda: {"report": agentrun.call("write", lambda: "x" * 70_000), "at": time.time()})
    """
    [difference] = rehearsal.differences(rehearsal.rehearse(local, agent, "--kill", "end"))
    assert FIELD not in difference
    rehearsal.assert_passes(rehearsal.rehearse(local, agent, "--kill", "end", "--ignore-output", "at"))


def test_the_stored_sample_opens(local):
    store = shutil.copytree(ROOT / "tests/samples/local-v1-large-outputs/store", local.directory / "stored")
    assert local.run(["false"], "--store", store).outputs == {"report": "0123456789" * 7000, "n": 1}
