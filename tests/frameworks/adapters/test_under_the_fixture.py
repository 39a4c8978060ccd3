"""An adapter's agent inside a test's own process."""

import pytest
from gateway.world import NOTE, in_turn

from agentrun_client.testing import AgentTest


def test_a_failed_assertion_in_a_tool_fails_the_test(kit, run, world, monkeypatch):
    def note(text: str) -> str:
        raise AssertionError("the wrong note")

    async def main():
        return await kit.run(kit.agent([note]))

    for name, value in run.env.items():
        monkeypatch.setenv(name, value)
    world.script = in_turn([NOTE])
    with pytest.raises(AssertionError, match="the wrong note"):
        AgentTest().run(main, spec={"budget.failures": 0})
