"""The main promises of both adapters. tests/frameworks/adapters has the rest."""

import json

import pytest
from gateway.world import RESULT

from agentrun_client.pydantic_ai import ToolEffect

from .kits import refund

ONCE = {"refund": ToolEffect("once")}


def test_a_resumed_agent_repeats_no_model_call_and_no_tool_and_counts_tokens_once(kit, run, world):
    run.kill_at("model", 4)
    assert run.go(lambda: kit.run_sync(kit.agent(effects=ONCE))).outputs == RESULT
    assert sorted(name for name, _ in world.performed) == ["lookup", "lookup", "note", "refund"]
    assert (len(world.answered), len(run.endings())) == (4, 2)
    usage = run.usage()
    assert usage["tokens"] == usage["inputTokens"] + usage["outputTokens"] == world.tokens


def test_a_person_sees_the_tool_and_its_arguments_and_the_approved_call_is_made_once(kit, run, world):
    def main():
        return kit.run(kit.agent(effects=ONCE, approval=[refund]))

    [subject] = run.waits(main)
    assert json.loads(subject) == {"tool": "refund", "arguments": {"order": "A-17", "cents": 4500}}
    assert world.did("refund") == []
    run.decide("approve")
    assert run.go(main).outputs == RESULT
    assert (len(world.did("refund")), len(world.answered)) == (1, 4)


def test_an_effect_that_was_cut_short_is_put_to_a_person_whose_result_reaches_the_model(kit, run, world):
    def main():
        return kit.run(kit.agent(effects=ONCE))

    run.kill_at("did refund")
    assert run.escalates(main).startswith("EffectOutcomeUnknown")
    run.decide("resolve", "--applied", "--value", '"receipt 7"')
    assert "| receipt 7 |" in run.go(main).outputs
    assert len(world.did("refund")) == 1


def test_a_misspelt_tool_is_refused_before_any_model_call(kit, run, world):
    message = run.escalates(lambda: kit.run(kit.agent(effects={"refnud": ToolEffect()})))
    assert "effects names 'refnud', which is no tool of the agent. Did you mean 'refund'?" in message
    assert world.seen == []


@pytest.mark.parametrize(
    ("declare", "complaint"),
    [
        (lambda: ToolEffect("twice"), "kind must be"),
        (lambda: ToolEffect("reconcile", timeout="5s"), "needs a probe"),
        (lambda: ToolEffect("reconcile", probe=print), "needs a timeout"),
        (lambda: ToolEffect("once", probe=print), "no other takes one"),
    ],
)
def test_a_wrong_declaration_is_refused(declare, complaint):
    with pytest.raises(ValueError, match=complaint):
        declare()
