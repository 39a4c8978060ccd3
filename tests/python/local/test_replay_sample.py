"""A stored run with caught failures, notes, a changed argument and a graph's tasks resumes as it went."""

import shutil

from support.local import ROOT

from .agents import WAITING, expect

SAMPLE = ROOT / "tests/samples/local-v1-replays"


def test_the_stored_sample_resumes(local):
    store = shutil.copytree(SAMPLE / "store", local.directory / "stored")
    agent, options = (SAMPLE / "agent.py").read_text(), ("--store", store, "--no-wait")
    expect(local.run(agent, *options), WAITING)
    local.decide("approve")
    assert local.run(agent, *options).outputs == ["1", "7", 0.1, 0.4, "declined", "wallet", 0.1, 0.4]
