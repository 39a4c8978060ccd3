"""The names of the client's own modules and classes that are part of stored data.

The sample was written by the client when its files still had those names. Never regenerate it.
"""

import base64
import json
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

import agentrun_client as agentrun
from agentrun_client import aio, langgraph, values
from agentrun_client._base.exits import EarlyExit, Terminated
from agentrun_client._codec.decoder import decode, round_trip
from agentrun_client._failures import stored_errors
from agentrun_client._http.transport import Carried
from agentrun_client._inputs.keys import Naming
from agentrun_client.langgraph._base import identity
from agentrun_client.langgraph._codec.blobs import dump, load

SAMPLE = json.loads(Path(__file__).with_name("sample-names-1.json").read_text())
SERDE = JsonPlusSerializer()
VALUES = {
    "answer": agentrun.Answer(True, "ann", None, 1),
    "info": agentrun.Info("run", 2, None, None, None, None, 0.0, {}, False),
    "status": agentrun.RunStatus("Running"),
    "approval": langgraph.Approval(subject="x"),
    "signal": langgraph.Signal("paid"),
}
ERRORS = {
    "limited": agentrun.RateLimited("slow down", retry_after=3),
    "not applied": agentrun.NotApplied("no"),
    "refused": agentrun.Refused("no", "tooLarge"),
    "failed": agentrun.RunFailed("it failed"),
    "early exit": EarlyExit("the step 'a'", 0),
    "terminated": Terminated(143),
    "carried": Carried(StopIteration()),
}


def public_names():
    return {
        f"{module.__name__}.{name}": f"{thing.__module__}:{thing.__qualname__}"
        for module in (agentrun, aio, values, langgraph)
        for name in module.__all__
        if callable(thing := getattr(module, name))
    }


@agentrun.effect("pay/{order}")
def pay(order):
    return order


def capturing(held):
    def function():
        return held

    return function


def digests():
    """Keys and digests of functions that have captured a part of the client."""
    held = {
        "function": agentrun.approval,
        "class": agentrun.Permanent,
        "method": langgraph.AgentRunSaver.put,
        "step": pay,
        "retried": agentrun.retry_stale(pay),
    }
    found = {name: Naming(capturing(it), None, ()).captures.suffix for name, it in held.items()}
    return found | {
        "graph's input": identity.digest(pay),
        "subgraph's input": identity.digest([pay, langgraph.AgentRunSaver()], into_objects=True),
        "node": identity.captured(identity.variables(capturing(pay))),
    }


def stand_in_as_stored():
    error = stored_errors.rebuild(json.loads(stored_errors.store(ValueError(json))), pytest.fail)
    return json.loads(stored_errors.store(error))["args"][0]["object"]


def test_public_classes_and_functions_keep_their_stored_names():
    assert public_names().items() >= SAMPLE["names"].items()


def test_keys_and_digests_that_cover_the_clients_names_stay_the_same():
    assert digests() == SAMPLE["digests"]


def test_a_stand_in_is_stored_under_the_same_name():
    assert stand_in_as_stored() == SAMPLE["stand-in"]


@pytest.mark.parametrize("name", VALUES)
def test_the_clients_own_values_are_read_and_stored_as_before(name):
    value, stored = VALUES[name], SAMPLE["values"][name]
    assert round_trip(value, Any, "", "", None)[0].decode() == stored
    assert decode(json.loads(stored), Any, "", "") == value
    blob = tuple(base64.b64decode(it) if at % 2 else it for at, it in enumerate(SAMPLE["blobs"][name]))
    assert dump(SERDE, value, "it") == blob
    assert load(SERDE, blob) == value
    assert type(load(SERDE, blob[:2])) is type(value)


@pytest.mark.parametrize("name", ERRORS)
def test_the_clients_own_errors_are_read_and_stored_as_before(name):
    error, stored = ERRORS[name], SAMPLE["errors"][name]
    assert stored_errors.store(error).decode() == stored
    assert type(stored_errors.rebuild(json.loads(stored), pytest.fail)) is type(error)


def test_a_pickled_error_loads_in_a_process_that_has_not_imported_the_client():
    stored = base64.b64decode(SAMPLE["pickle"])
    assert pickle.dumps(ERRORS["limited"], 4) == stored
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer).failure_class)"
    done = subprocess.run([sys.executable, "-c", program], input=stored, capture_output=True, timeout=60)
    assert done.stdout == b"rateLimited\n", done.stderr
