"""A rule or a budget that is mistyped guards nothing, so it stops the run."""

import pytest

from .test_resuming import PLAIN
from .world import RESULT, in_turn

EVERY_TOOL = {"match": "*", "kind": "repeatable"}


@pytest.mark.parametrize(
    ("pattern", "tool"), [("refnud", "refund"), ("send_mail", "sendMail"), ("refund", "mcp__shop__refund")]
)
def test_a_tool_that_its_rule_just_misses_is_not_run(run, world, pattern, tool):
    world.script = in_turn([(tool, {})])
    rule = {"match": pattern, "kind": "once", "approval": True}
    run.gateway["tools"] = [rule, EVERY_TOOL]
    assert f'the tool "{tool}", which the rule for "{pattern}"' in run.escalates(PLAIN, "PermanentFailure")
    assert not world.performed
    run.gateway["tools"] = [{"match": tool, "kind": "once"}, rule]
    assert (run.prints(PLAIN), len(world.answered)) == (tool, 2)


def test_a_guard_behind_a_wider_rule_is_refused(run, world):
    run.gateway["tools"].insert(0, EVERY_TOOL)
    assert 'the rule for "refund" in spec.gateway.tools never applies' in run.escalates(
        PLAIN, "PermanentFailure"
    )
    assert not world.seen


@pytest.mark.parametrize(
    ("name", "meant"), [("token", "tokens"), ("costUSD", "costUsd"), ("prompt_tokens", "inputTokens")]
)
def test_a_budget_that_just_misses_a_counter_is_refused(run, world, name, meant):
    run.spec[f"budget.usage.{name}"] = 1
    assert f"Write {meant}," in run.escalates(PLAIN, "PermanentFailure")
    assert not world.seen
    run.spec = {"budget.usage.pages": 1}
    run.decide("retry")
    assert run.prints(PLAIN) == RESULT
