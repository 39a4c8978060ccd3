"""One set of scenarios, against each client."""

import json
import sys
from pathlib import Path

import pytest
import yaml
from typescript.client import built

HERE = Path(__file__).parent
SCENARIOS = yaml.safe_load((HERE / "scenarios.yaml").read_text())
COMMANDS = {
    "python": [sys.executable, HERE / "interpreter.py"],
    "typescript": ["node", HERE / "interpreter.mjs"],
}


def with_verbs(program):
    """Spells out each object's first name, since an input's names may be reordered on their way."""
    if isinstance(program, list):
        return [with_verbs(item) for item in program]
    if not isinstance(program, dict):
        return program
    parts = {name: part if name == "state" else with_verbs(part) for name, part in program.items()}
    return {**parts, "verb": next(iter(program))}


@pytest.mark.parametrize("client", COMMANDS)
@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(local, name, client):
    built()
    local.env.pop("PYTHONDONTWRITEBYTECODE", None)  # The interpreter starts many times.
    scenario = SCENARIOS[name]

    def go():
        return local.run(
            COMMANDS[client], "--no-wait", "--input", json.dumps(with_verbs(scenario["program"]))
        )

    for rest in scenario.get("rests", ()):
        [(reason, decisions)] = rest.items()
        ended = go()
        assert local.status()["reason"] == reason, ended.stderr
        for decision in decisions:
            local.decide(*decision)
    ended, status, ran = go(), local.status(), local.lines("ran")

    if "ends" in scenario:
        assert status["reason"] == scenario["ends"], ended.stderr
    else:
        assert ended.outputs == {"value": scenario["outputs"]}
    assert sorted(key for key in ran if key != scenario.get("mayRun")) == sorted(scenario["ran"])
    if "attempts" in scenario:
        assert [attempt["reason"] for attempt in status["attempts"]] == scenario["attempts"]
    assert status["spent"].get("usage", {}) == scenario.get("usage", {})
