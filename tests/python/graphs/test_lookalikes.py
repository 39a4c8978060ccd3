"""Sequential calls that differ only in a closure or a context, and tasks that change their arguments."""

import pandas as pd
import pytest
from langgraph.func import entrypoint, task
from langgraph.types import interrupt

import agentrun_client as agentrun
from agentrun_client.langgraph import invoke

from .harness import asked, attempt, chain, die_once, drive, escalation, note


def named(name):
    return pd.DataFrame({"name": [name]})


def work(held):
    name = held if isinstance(held, str) else held.name[0]
    return note(name) or {"log": [name]}


def capturing(held):
    return chain(n=lambda _: work(held)).compile()


READER = chain(
    n=lambda _, config, runtime: work((runtime.context or config["configurable"])["it"]),
).compile()
IN_NODE = {
    "a task's text": lambda name: task(lambda: work(name))().result(),
    "a task's frame": lambda name: (lambda frame: task(lambda: work(frame)))(named(name))().result(),
    "a subgraph's context": lambda name: READER.invoke({}, context={"it": name}),
}
IN_PROGRAM = {
    "a frame in the context": lambda name: invoke(READER, {}, context={"it": named(name)}),
    "a frame in the config": lambda name: invoke(READER, {}, {"configurable": {"it": named(name)}}),
    "a captured frame": lambda name: invoke(capturing(named(name)), {}),
}
CALLS = IN_NODE | IN_PROGRAM


def agent_of(body, *, in_node=True):
    return lambda: agentrun.run(lambda: invoke(entrypoint()(lambda _: body()), {}) if in_node else body())


def looping(call, names, after_each=lambda: None):
    def body():
        results = {}
        for name in names[attempt() > 1]:
            [results[name]] = CALLS[call](name)["log"]
            after_each()
        return die_once("end") or results

    return agent_of(body, in_node=call in IN_NODE)


@pytest.mark.parametrize("call", CALLS)
def test_calls_in_a_new_order_keep_their_own_results(local, call):
    assert drive(local, looping(call, ["abc", "cab"])).outputs == {it: it for it in "abc"}
    assert local.lines("ran") == ["a", "b", "c"]


@pytest.mark.parametrize("call", ["a task's text", "a subgraph's context", "a captured frame"])
def test_a_new_call_that_took_anothers_result_escalates_and_a_retry_sets_it_right(local, call):
    agent = looping(call, ["ab", "ba"], lambda: die_once("first"))
    assert "differ only in" in escalation(local, agent)
    local.decide("retry")
    assert drive(local, agent).outputs == {"a": "a", "b": "b"}
    assert local.lines("ran").count("b") == 1


def test_a_call_with_a_new_frame_in_its_context_is_not_given_anothers_result(local):
    assert "another input" in escalation(local, looping("a frame in the context", ["ab", "cb"]))


@pytest.mark.parametrize("callee", ["task", "graph"])
def test_calls_whose_closure_counts_them_keep_their_order(local, callee):
    def body():
        seen = []

        def count(state):
            seen.append(1)
            note("count")
            return {"log": [len(open("ran").readlines())]}

        results = []
        for number, given in enumerate("yxxxx"):
            state = {"log": [given]}
            result = task(count)(state).result() if callee == "task" else invoke(chain(n=count), state)
            results.append(result["log"][-1])
            if number in (1, 3, 4):
                die_once(str(number))
        return results

    assert drive(local, agent_of(body, in_node=callee == "task")).outputs == [1, 2, 3, 4, 5]


def test_a_closure_that_outlasts_an_answer_does_not_reorder_its_tasks(local):
    def agent():
        seen = []
        count = task(lambda: seen.append(1) or (interrupt("?") if len(seen) > 1 else "first"))
        flow = entrypoint()(lambda _: [count().result(), count().result()])
        agentrun.run(lambda: invoke(flow, {}))

    asked(local, agent)
    local.decide("approve")
    assert drive(local, agent).outputs[0] == "first"


CHANGES = {
    "list": (lambda: [1], lambda it: it.append(2), sum),
    "frame": (lambda: pd.Series([1, None]), lambda it: it.fillna(2, inplace=True), lambda it: int(it.sum())),
}


@pytest.mark.parametrize("kind", CHANGES)
@pytest.mark.parametrize("returns_it", [True, False])
def test_a_tasks_change_to_its_argument_is_replayed_or_escalates(local, kind, returns_it):
    make, change, total = CHANGES[kind]

    def changing(value):
        change(value)
        return value if returns_it else None

    def body():
        task(changing)(value := make()).result()
        return die_once("end") or {"total": total(value)}

    if not returns_it:
        assert "changed while it ran" in escalation(local, agent_of(body))
        local.decide("retry")
    assert drive(local, agent_of(body)).outputs == {"total": 3 if returns_it else 1}


def test_a_frame_in_the_context_is_restored_in_place_only_if_it_was_changed_so(local):
    def node(_, runtime):
        runtime.context["changed"]["name"] = "new"
        runtime.context["replaced"] = named("new")

    def main():
        changed, replaced = named("old"), named("old")
        context = {"changed": changed, "replaced": replaced}
        for _ in range(2):
            invoke(chain(node=node), {}, context=context)
        return die_once("end") or [it.name[0] for it in (changed, replaced, context["replaced"])]

    assert drive(local, lambda: agentrun.run(main)).outputs == ["new", "old", "new"]
