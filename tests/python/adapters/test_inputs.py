"""What people see of an agent's steps."""

import json

from client.recorded import inputs, is_stored
from gateway.world import KEY, RESULT

from agentrun_client.pydantic_ai import ToolEffect


def test_a_tool_shows_its_arguments_and_a_model_call_its_new_messages_and_nothing_else(kit, run):
    def main():
        agent = kit.agent(effects={"refund": ToolEffect()}, instructions="the house rules")
        return kit.run(agent, "Refund my order", context={"customer": "only in the context"})

    assert run.go(main).outputs == RESULT
    found = {key.split("/", 2)[2]: value for key, value in inputs(run).items()}
    assert found["tool/refund/1"] == {"order": "A-17", "cents": 4500}
    first, third = (json.dumps(found[f"model/{turn}"]) for turn in (1, 3))
    assert "Refund my order" in first
    assert "refund A-17 4500" in third
    assert "Refund my order" not in third
    assert is_stored(run, "Refund my order")
    assert not any(is_stored(run, text) for text in (KEY, "the house rules", "only in the context"))
