"""An object that is in a checkpoint's state twice comes back as one."""

import json
from dataclasses import dataclass
from pathlib import Path

import pydantic
import pytest

import agentrun_client as agentrun
from agentrun_client._api.calls import encode_state
from agentrun_client._codec.decoder import decode

SAMPLE = Path(__file__).with_name("sample-shared-1.json")


@dataclass
class Task:
    notes: list[str]


class Plan(pydantic.BaseModel):
    tasks: list[Task]


def make_state():
    task, counts = Task([]), {1: 2}
    return {"plan": Plan(tasks=[Task([]), task]), "now": task, "pair": (task.notes, counts), "counts": counts}


def assert_shares(state):
    assert state == make_state()
    assert state["now"] is state["plan"].tasks[1] is not state["plan"].tasks[0]
    assert state["pair"][0] is state["now"].notes
    assert state["pair"][1] is state["counts"]


def test_a_change_through_one_place_still_shows_in_the_other(live):
    agentrun.checkpoint("one", make_state())
    assert_shares(agentrun.state({}))


def test_the_frozen_sample_is_read_and_written_as_it_was():
    assert json.loads(b"".join(encode_state("one", make_state()))) == json.loads(SAMPLE.read_text())
    assert_shares(decode(json.loads(SAMPLE.read_text()), dict, "the checkpoint", "state"))


def test_what_cannot_change_is_stored_plainly():
    pair = (1, "a")
    assert "shared" not in json.loads(b"".join(encode_state("one", {"a": pair, "b": pair})))


@pytest.mark.parametrize("shared", [[[["a"], ["b", 3]]], [[["a"], []]], [7], None])
def test_places_that_do_not_exist_are_named(shared):
    with pytest.raises(agentrun.UnreadableValue, match="names a shared part"):
        decode(
            {"$py": "exact", "shared": shared, "value": {"a": [], "b": []}}, dict, "the checkpoint", "state"
        )
