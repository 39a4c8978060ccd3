"""Stored runs with caught failures, notes, changed arguments, graphs and hard links resume as they went."""

import json
import shutil

from support.local import ROOT

from .agents import ESCALATED, WAITING, expect, sh
from .reading import data, read, texts

SAMPLE = ROOT / "tests/samples/local-v1-replays"


def test_the_stored_sample_resumes(local):
    store = shutil.copytree(SAMPLE / "store", local.directory / "stored")
    agent, options = (SAMPLE / "agent.py").read_text(), ("--store", store, "--no-wait")
    expect(local.run(agent, *options), WAITING)
    local.decide("approve")
    assert local.run(agent, *options).outputs == ["1", "7", 0.1, 0.4, "declined", "wallet", 0.1, 0.4]


def test_the_stored_sample_with_hard_links_and_a_methods_note_resumes(local):
    sample = ROOT / "tests/samples/local-v1-links"
    store = shutil.copytree(sample / "store", local.directory / "stored")
    (local.directory / "empty").mkdir()
    agent, options = (
        (sample / "agent.py").read_text(),
        ("--store", store, "--workspace", "empty", "--no-wait"),
    )
    expect(local.run(agent, *options), WAITING)
    local.decide("approve")
    assert local.run(agent, *options).outputs == {"linked_in": "1", "same_file": True, "twin": "refused"}


def test_the_stored_sample_with_a_graphs_context_and_an_unsaved_store_resumes(local):
    sample = ROOT / "tests/samples/local-v1-context"
    store = shutil.copytree(sample / "store", local.directory / "stored")
    agent = (sample / "agent.py").read_text()
    options = ("--store", store, "--input", '{"seen":[]}', "--no-wait")
    expect(local.run(agent, *options), WAITING)
    local.decide("approve")
    expect(local.run(agent, *options), ESCALATED, "compile(store=")
    local.decide("retry")
    assert local.run(agent, *options).outputs == {"seen": ["timed out", "1", "1"]}


def test_the_stored_sample_with_read_input_and_an_effect_to_revisit_resumes(local):
    sample = ROOT / "tests/samples/local-v1-inputs"
    store = shutil.copytree(sample / "store", local.directory / "stored")
    agent, options = (sample / "agent.py").read_text(), ("--store", store, "--no-wait")
    expect(local.run(agent, *options), ESCALATED, '"count" was recorded for another input')
    local.decide("retry")
    expect(local.run(agent, *options), ESCALATED, '"cancel" was made after "hotel" had failed')
    local.decide("retry")
    assert local.run(agent, *options).outputs == ["alice", "1"]


def test_a_folder_and_an_export_from_before_inputs_were_recorded_are_read_and_replayed(local):
    stored = shutil.copytree(ROOT / "tests/samples/local-v1", local.directory / ".agentrun")
    [paid] = data(local, "show", "pay")["entries"]
    assert texts(paid["details"]) == {"input": None, "result": "7\n"}
    assert "earlier release" in paid["details"]["parts"][0]["note"]
    assert data(local, "state") == {"order": 17}
    assert "Ship order 17" in read(local, "request").stdout
    assert read(local, "cp", "note", "-").stdout.strip() == '"kept"'
    assert "keeps no output" in read(local, "logs").stderr

    # An export is the same store, beside the bare AgentRun.
    export = shutil.copytree(stored / "store", local.directory / "export/store").parent
    (export / "run.json").write_text(
        json.dumps(json.loads((stored / "runs/test/run.json").read_text())["run"])
    )
    agent = sh('agentrun complete "$(agentrun step pay --effect once -- false)"')
    for name in ("test", export):
        assert read(local, "--replay", name, "--", *agent).outputs == 7


def test_the_stored_sample_with_children_messages_and_a_fork_resumes(local):
    sample = ROOT / "tests/samples/local-v1-family"
    shutil.copytree(sample, local.directory / ".agentrun")
    agent = ("--no-wait", "--set", "children={}", "--", "sh", sample / "agent.sh")
    [slow] = [folder.name for folder in (sample / "runs").glob("slow-*")]

    read(local, "--run-id", slow, "approve")
    length, first, paid, child, second = read(local, "--run-id", "test", *agent).outputs
    assert length > 70_000
    assert (first["value"], paid, child["outputs"], second["value"]) == ("one", 7, "slow", "two")

    # The fork has neither the unfinished child nor the second message of its source.
    read(local, "--run-id", "fork", *agent, code=ESCALATED)
    read(local, "--run-id", "fork", "resolve", "--applied", "--value", '"given"')
    read(local, "--run-id", "fork", "send", "three")
    length, first, paid, child, second = read(local, "--run-id", "fork", *agent).outputs
    assert length > 70_000
    assert (first["value"], paid, child["outputs"], second["value"]) == ("one", 7, "given", "three")
    assert local.lines("ledger") == []
