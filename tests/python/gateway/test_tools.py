"""Approvals, and calls that must happen only once."""

import json

import pytest
from support.local import wait_until

from .kills import PYTHON_AGENTS
from .run import WAITING
from .test_resuming import PLAIN
from .world import LOOKUP, REFUND, RESULT, Say, in_turn


@pytest.fixture
def guarded(run):
    run.gateway["tools"][0]["approval"] = True
    return run


def asked(run, agent):
    ended = run.go(agent)
    assert ended.code == WAITING, ended.stderr
    [request] = run.pending().values()
    return request


@pytest.mark.parametrize("agent", ["openai responses-stream", "anthropic stream"])
def test_an_answer_is_withheld_until_its_call_is_approved(guarded, world, agent):
    request = asked(guarded, PYTHON_AGENTS[agent])
    assert json.loads(request["subject"]) == {"tool": "refund", "arguments": REFUND[1]}
    assert (world.did("refund"), guarded.calls()[-1]["withheld"]) == ([], True)
    guarded.decide("approve")
    assert guarded.prints(PYTHON_AGENTS[agent]) == RESULT
    assert (world.did("refund"), len(world.answered)) == ([REFUND[1]], 4)


def test_the_agent_gets_exactly_the_arguments_that_were_approved(guarded, world):
    arguments = {"z": 123456789012345678901234567890, "a": 0.1234567890123456}
    world.script = in_turn([("refund", arguments)])
    assert json.dumps(arguments) in asked(guarded, PYTHON_AGENTS["anthropic stream"])["subject"]
    guarded.decide("approve")
    guarded.prints(PYTHON_AGENTS["anthropic stream"])
    assert [list(call.items()) for call in world.did("refund")] == [list(arguments.items())]


def test_an_approval_covers_one_call(run, world):
    world.script = in_turn([LOOKUP], [LOOKUP])
    run.gateway["tools"][1]["approval"] = True
    keys = []
    for done in range(2):
        keys.append(asked(run, PLAIN)["key"])
        assert len(world.did("lookup")) == done
        run.decide("approve")
    run.prints(PLAIN)
    assert keys[1] == keys[0] + "#2"


def test_a_rejection_escalates_or_is_told(guarded, world):
    asked(guarded, PLAIN)
    guarded.decide("reject", "--comment", "too much")
    assert "onReject: Tell" in guarded.escalates(PLAIN, "PermanentFailure")
    guarded.gateway["tools"][0]["onReject"] = "Tell"
    assert (
        guarded.prints(PLAIN)
        == "A person has rejected the call of refund, so it was not made. Their comment: too much"
    )
    assert not world.did("refund")


@pytest.mark.parametrize(("finding", "refunds"), [("--applied", 1), ("--not-applied", 2)])
def test_a_repeat_with_another_id_and_spelling_is_put_to_a_person(run, world, finding, refunds):
    world.script = in_turn([REFUND], [("refund", '{"cents": 4500.0, "order": "A-17"}')])
    run.escalates(PLAIN, "ReplayDiverged")
    assert len(world.did("refund")) == 1
    run.decide("resolve", finding)
    assert run.prints(PLAIN).startswith("refund A-17 4500 | refund ")
    assert len(world.did("refund")) == refunds


def test_the_same_call_twice_in_one_answer_is_put_to_a_person(run, world):
    world.script = in_turn([REFUND, REFUND])
    assert asked(run, PLAIN)["key"].endswith("#2")
    assert not world.did("refund")


def test_a_run_does_not_succeed_with_a_once_call_whose_result_never_came(run, world):
    world.script = in_turn([REFUND])
    run.escalates("ask([user(PROMPT)])", "EffectOutcomeUnknown")


def test_nothing_is_released_to_an_agent_that_has_hung_up_and_its_retry_is_not_paid_for(run, world):
    with run.clients() as clients:
        world.script = lambda _: wait_until(lambda: run.calls()[0].get("error")) and Say("", [REFUND])
        with pytest.raises(Exception, match="timed out"):
            clients.chat(timeout=0.5)
        assert wait_until(lambda: run.calls()[0].get("withheld"))
        assert clients.chat().choices[0].message.tool_calls[0].function.name == "refund"
    assert len(world.seen) == 1


def test_once_and_approval_are_refused_for_a_run_that_nothing_resumes(run):
    run.gateway["resume"] = False
    assert "once and approval need gateway.resume or a resumeCommand" in run.go(PLAIN).stderr
