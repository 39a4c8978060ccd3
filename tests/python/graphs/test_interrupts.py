"""Interrupts and breakpoints, as approvals and signals."""

import json

import pytest
from langgraph.graph import END
from langgraph.types import RetryPolicy, interrupt
from pydantic import BaseModel

from agentrun_client import values
from agentrun_client.langgraph import Approval, Signal, run

from .harness import ESCALATED, FAILED, asked, chain, die, drive, first_time, logs, note, side_by_side, throw


def asks(question):
    return lambda state: {"log": [interrupt(question)]}


def die_after_checkpoint(condition):
    write = values.write

    def fatal(puts, **options):
        stopped = write(puts, **options)
        if condition() and any("/c/" in key for key in puts) and first_time():
            die()
        return stopped

    values.write = fatal


def yes_or_no(_):
    return Approval(resume=bool)


def subjects(pending):
    return {request["subject"]: key for key, request in pending.items()}


def only_subject(pending):
    [request] = pending.values()
    return json.loads(request["subject"]) if request["subject"].startswith("{") else request["subject"]


@pytest.mark.parametrize(
    ("decision", "returned"),
    [
        (["approve"], True),
        (["approve", "--value", '{"limit": 5}'], {"limit": 5}),
    ],
)
def test_an_interrupt_waits_with_no_agent_and_returns_the_decision(local, decision, returned):
    graph = chain(a=logs("a"), ask=asks({"pay": 5}))
    assert only_subject(asked(local, lambda: run(graph))) == {"pay": 5}
    assert (local.status()["phase"], local.status()["reason"]) == ("Waiting", "AwaitingApproval")
    local.decide(*decision)
    assert drive(local, lambda: run(graph)).outputs == {"log": ["a", returned]}
    assert local.lines("ran") == ["a"]


def test_a_rejection_reaches_no_graph_that_has_not_said_how_it_takes_one(local):
    graph = chain(
        ask=lambda state: {"log": ["kept"]} if interrupt("delete?") == "no" else logs("deleted")(state)
    )
    asked(local, lambda: run(graph))
    local.decide("reject", "--comment", "not today")
    assert drive(local, lambda: run(graph)).code == ESCALATED
    assert all(words in local.status()["message"] for words in ("not today", "resume=bool"))

    local.decide("retry")
    in_words = Approval(resume=lambda answer: "yes" if answer else "no")
    assert drive(local, lambda: run(graph, on_interrupt=lambda _: in_words)).outputs == {"log": ["kept"]}
    assert local.lines("ran") == []


def test_parallel_interrupts_are_asked_together_and_keep_their_requests(local, runner):
    graph = side_by_side(a=asks("a"), b=chain(inner=asks("b")).compile(), c=logs("c"))
    first = asked(local, lambda: runner(graph))
    keys = subjects(first)
    assert keys.keys() == {"a", "b"}
    local.decide("reject", keys["b"])
    second = asked(local, lambda: runner(graph, on_interrupt=yes_or_no))
    assert [request["id"] for request in second.values()] == [first[keys["a"]]["id"]]
    local.decide("approve", keys["a"])
    assert drive(local, lambda: runner(graph, on_interrupt=yes_or_no)).outputs == {"log": [True, False, "c"]}
    assert local.lines("ran") == ["c"]


def test_more_interrupts_than_may_be_pending_wait_their_turn(local):
    graph = side_by_side(**{f"n{number}": asks(number) for number in range(66)})
    first = asked(local, lambda: run(graph))
    local.decide("approve", next(iter(first)))
    second = asked(local, lambda: run(graph))
    assert (len(first), len(second), len(second.keys() - first.keys())) == (64, 64, 1)


@pytest.mark.parametrize(
    ("trouble", "nested"),
    [("none", False), ("error", False), ("retry", False), ("error", True), ("kill", True)],
)
def test_the_answer_to_a_nodes_first_interrupt_never_answers_its_second(local, trouble, nested):
    def twice(state):
        first = interrupt("first")
        if trouble != "none" and first_time():
            die() if trouble == "kill" else throw()
        return {"log": [first, interrupt("second")]}

    policy = (
        RetryPolicy(initial_interval=0, jitter=False, retry_on=RuntimeError) if trouble == "retry" else None
    )
    graph = chain(start=lambda _: {}).add_edge("start", "node")
    graph.add_node("node", chain(twice=twice).compile() if nested else twice, retry_policy=policy)

    assert only_subject(asked(local, lambda: run(graph))) == "first"
    local.decide("approve")
    assert only_subject(asked(local, lambda: run(graph))) == "second"
    local.decide("reject")
    assert drive(local, lambda: run(graph, on_interrupt=yes_or_no)).outputs == {"log": [True, False]}


def test_each_round_of_a_loop_is_asked_anew_though_its_subject_is_the_same(local):
    graph = chain(ask=asks("again?"))
    graph.add_conditional_edges("ask", lambda state: "ask" if state["log"][-1] else END)
    for decision in ("approve", "approve", "reject"):
        assert only_subject(asked(local, lambda: run(graph))) == "again?"
        local.decide(decision)
    assert drive(local, lambda: run(graph, on_interrupt=yes_or_no)).outputs == {"log": [True, True, False]}


def test_a_signal_may_come_early_and_serves_one_interrupt(local):
    graph = chain(gate=asks("approve"), a=asks("reply"), b=asks("reply"))

    def agent():
        run(graph, on_interrupt=lambda it: Signal("reply") if it.value == "reply" else None)

    asked(local, agent)
    local.decide("signal", "reply", "--value", '"early"')
    local.decide("approve")
    assert list(asked(local, agent)) == ["reply/2"]
    local.decide("signal", "reply/2")
    assert drive(local, agent).outputs == {"log": [True, "early", None]}


def test_an_approval_can_have_its_own_subject_and_the_graphs_own_words(local):
    def choose(it):
        return Approval(
            subject=it.value["tool"], resume=lambda answer: "go" if answer else f"no: {answer.comment}"
        )

    def agent():
        run(chain(ask=asks({"tool": "delete", "at": 17})), on_interrupt=choose)

    assert only_subject(asked(local, agent)) == "delete"
    local.decide("reject", "--comment", "too risky")
    assert drive(local, agent).outputs == {"log": ["no: too risky"]}


def test_a_huge_or_sensitive_subject_can_be_asked_about(local):
    def agent():
        run(chain(ask=asks("secret" * 400_000)), on_interrupt=lambda _: Approval(sensitive=True))

    assert len(asked(local, agent)) == 1
    assert "secret" not in json.dumps(local.status())


class Limit(BaseModel):
    amount: int


@pytest.mark.parametrize("then", [["approve", "--value", '{"amount": 3}'], ["reject"]])
def test_an_answer_that_the_schema_refuses_is_asked_for_again(local, then):
    graph = chain(ask=lambda _: {"log": [interrupt("limit?", response_schema=Limit).amount]})
    [key] = asked(local, lambda: run(graph))
    local.decide("approve", "--value", '{"amount": "many"}')
    assert list(asked(local, lambda: run(graph))) == [f"{key}/2"]
    local.decide(*then)
    as_given = Approval(resume=lambda answer: answer.approved and answer.value)
    ended = drive(local, lambda: run(graph, on_interrupt=lambda _: as_given))
    if then == ["reject"]:
        assert (ended.code, local.status()["phase"]) == (FAILED, "Failed")
    else:
        assert ended.outputs == {"log": [3]}


@pytest.mark.parametrize("nested", [False, True])
def test_each_breakpoint_needs_an_approval_even_the_one_after_the_last_node(local, runner, nested):
    graph = chain(a=logs("a"), b=logs("b")).compile(interrupt_before=["b"], interrupt_after=["b"])
    graph = chain(inner=graph) if nested else graph
    for where, ran in (({"before": ["b"]}, ["a"]), ({"after": ["b"]}, ["a", "b"])):
        assert only_subject(asked(local, lambda: runner(graph))) == where
        assert local.lines("ran") == ran
        local.decide("approve")
    assert drive(local, lambda: runner(graph)).outputs == {"log": ["a", "b"]}


@pytest.mark.parametrize("point", [{"interrupt_before": ["b"]}, {"interrupt_after": "*"}])
def test_a_kill_at_a_breakpoint_does_not_pass_it_and_a_rejection_fails_the_run(local, point):
    def agent():
        die_after_checkpoint(lambda: local.lines("ran"))
        run(chain(a=logs("a"), b=logs("b")).compile(**point))

    assert len(asked(local, agent)) == 1
    assert local.status()["attempt"] == 2
    local.decide("reject", "--comment", "not today")
    assert drive(local, agent).code == FAILED
    assert "not today" in local.status()["message"]
    assert local.lines("ran") == ["a"]


def test_a_breakpoint_in_a_graph_that_langgraph_cannot_find_still_needs_an_approval(local):
    hidden = {"graph": chain(a=logs("a"), b=logs("b"), c=logs("c")).compile(interrupt_before=["b", "c"])}

    def call(state):
        note("call")
        return next(iter(hidden.values())).invoke(state)

    for ran in (["call", "a"], ["call", "a", "call", "b"]):
        assert only_subject(asked(local, lambda: run(chain(call=call)))) == {"inside": ["call"]}
        assert local.lines("ran") == ran
        local.decide("approve")
    assert drive(local, lambda: run(chain(call=call))).outputs == {"log": ["a", "b", "c"]}


@pytest.mark.parametrize("point", [{"interrupt_before": ["b"]}, {"interrupt_after": ["a"]}])
def test_a_kill_does_not_pass_a_breakpoint_in_a_graph_that_langgraph_cannot_find(local, point):
    hidden = {"graph": chain(a=logs("a"), b=logs("b")).compile(**point)}

    def agent():
        die_after_checkpoint(lambda: local.lines("ran"))
        run(chain(call=lambda state: next(iter(hidden.values())).invoke(state)))

    assert only_subject(asked(local, agent)) == {"inside": ["call"]}
    assert (local.status()["attempt"], local.lines("ran")) == (2, ["a"])
