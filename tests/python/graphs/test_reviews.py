"""`HumanInTheLoopMiddleware` takes a plain approve, reject or edit."""

import json

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.types import interrupt

import agentrun_client as agentrun
from agentrun_client.langgraph import Approval, run

from .agents import TASK, answer, payer, payments
from .harness import FAILED, asked, attempt, chain, drive, escalation, note

ONLY_AT_FIRST = {"allowed_decisions": ["approve", "reject"], "when": lambda _: attempt() == 1}


@pytest.fixture(params=["batched", "per_call"])
def reviewed(request):
    """Makes the program of an agent that pays each payee 5, after a review."""
    mode = {"interrupt_mode": "per_call"} if request.param == "per_call" else {}

    def program(*payees, rule=True, **options):
        agent = payer(*payees, middleware=[HumanInTheLoopMiddleware({"pay": rule}, **mode)])
        return lambda: run(agent, TASK, outputs=answer, **options)

    return program


def approve(local, value, *key):
    local.decide("approve", *key, "--value", json.dumps(value))


def test_the_call_is_shown_and_an_approval_runs_it(local, reviewed):
    [request] = asked(local, reviewed("ann")).values()
    assert all(part in request["subject"] for part in ('"pay"', '"to":"ann"', '"amount":5'))
    assert payments(local) == []
    local.decide("approve")
    assert drive(local, reviewed("ann")).outputs == "paid ann 5"
    assert payments(local) == ["paid ann 5"]


def test_a_rejection_runs_nothing_whatever_its_value_and_the_model_hears_why(local, reviewed):
    for key in asked(local, reviewed("ann", "bob")):
        local.decide("reject", key, "--comment", "too dear", "--value", '{"type": "approve"}')
    assert drive(local, reviewed("ann", "bob")).outputs.count("too dear") == 2
    assert payments(local) == []


def test_an_edit_changes_the_named_arguments_and_a_bad_answer_is_asked_for_again(local, reviewed):
    [key] = asked(local, reviewed("ann"))
    approve(local, {"amount": 3})
    assert list(asked(local, reviewed("ann"))) == [f"{key}/2"]
    assert payments(local) == []
    approve(local, {"args": {"amount": 3}})
    assert drive(local, reviewed("ann")).code == 0
    assert payments(local) == ["paid ann 3"]


def test_each_of_several_calls_gets_its_own_decision(local, reviewed):
    agent = reviewed("ann", "bob", "cy")
    edit = {"type": "edit", "edited_action": {"name": "pay", "args": {"to": "cy", "amount": 1}}}
    decisions = {"ann": True, "bob": False, "cy": edit}
    pending = asked(local, agent)
    if len(pending) == 1:
        approve(local, {"decisions": list(decisions.values())})
    for key, request in pending.items() if len(pending) > 1 else ():
        approve(local, next(it for to, it in decisions.items() if f'"{to}"' in request["subject"]), key)
    assert drive(local, agent).code == 0
    assert payments(local) == ["paid ann 5", "paid cy 1"]


def test_a_decision_that_the_tool_does_not_allow_runs_nothing(local, reviewed):
    agent = reviewed("ann", rule={"allowed_decisions": ["approve"]})
    asked(local, agent)
    approve(local, {"args": {"amount": 500}})
    asked(local, agent)
    local.decide("reject")
    assert drive(local, agent).code == FAILED
    assert "no place for a rejection" in local.status()["message"]
    assert payments(local) == []


def test_a_resume_that_would_take_a_rejection_for_a_yes_escalates(local, reviewed):
    careless = reviewed("ann", on_interrupt=lambda _: Approval(resume=lambda _: {"type": "approve"}))
    asked(local, careless)
    local.decide("reject")
    assert "would run a tool" in escalation(local, careless)
    local.decide("retry")
    assert drive(local, reviewed("ann", on_interrupt=lambda _: Approval(resume=bool))).code == 0
    assert payments(local) == []


def test_a_rejected_call_does_not_run_when_the_middleware_stops_asking(local, reviewed):
    agent = reviewed("ann", rule=ONLY_AT_FIRST)
    asked(local, agent)
    local.decide("reject")
    assert "no longer asks" in escalation(local, agent)
    assert payments(local) == []


def test_nor_does_it_run_in_a_sub_agent_inside_a_step_whose_middleware_stops_asking(local):
    inner = payer("ann", middleware=[HumanInTheLoopMiddleware({"pay": ONLY_AT_FIRST})])
    graph = chain(node=lambda _: {"log": [agentrun.call("delegate", lambda: answer(inner.invoke(TASK)))]})
    asked(local, lambda: run(graph))
    local.decide("reject")
    assert "no longer asks" in escalation(local, lambda: run(graph))
    assert payments(local) == []


def test_a_node_that_only_copies_the_shape_of_a_review_is_not_given_a_rejection_as_a_dict(local):
    request = {"action_requests": [{"name": "pay", "args": {}}], "review_configs": []}
    graph = chain(node=lambda _: interrupt(request) and note("paid"))
    asked(local, lambda: run(graph))
    local.decide("reject")
    assert "was not resumed" in escalation(local, lambda: run(graph))
    assert payments(local) == []
