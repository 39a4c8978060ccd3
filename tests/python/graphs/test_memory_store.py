"""The graph's InMemoryStore is saved with its checkpoints."""

import uuid

import pytest
from langgraph.config import get_store
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore
from langgraph.types import interrupt

import agentrun_client as agentrun
from agentrun_client.langgraph import invoke, run

from .harness import asked, chain, die, drive, escalation, first_time, note

SPACE = ("user", "1")


def contents(_=None):
    return {"log": [[item.key, item.value] for item in get_store().search(SPACE)]}


def count(_):
    item = get_store().get(SPACE, "count")
    get_store().put(SPACE, "count", {"n": item.value["n"] + 1 if item else 1})


def crash(name):
    return lambda _: die() if first_time(name) else {}


def test_a_node_that_runs_again_finds_the_store_as_it_did_the_first_time(local, runner):
    def count_and_crash(state):
        count(state)
        crash("in the node")(state)

    inner = chain(b=count, c=crash("in the subgraph")).compile()
    graph = chain(a=count, inner=inner, d=count_and_crash, show=contents)
    assert drive(local, lambda: runner(graph.compile(store=InMemoryStore()))).outputs == {
        "log": [["count", {"n": 3}]]
    }


def test_batches_deletions_changes_in_place_order_and_the_index_survive_a_kill(local):
    def embed(texts):
        note(texts)
        return [[float("tea" in text), float("cake" in text)] for text in texts]

    async def fill(_):
        texts = {"z": "cake", "gone": "water", "m": "tea", "a": "tea and cake"}
        await store.abatch([PutOp(SPACE, key, {"text": text}) for key, text in texts.items()])
        await store.adelete(SPACE, "gone")

    def edit(_):
        store.get(SPACE, "z").value["eaten"] = True

    def search(_):
        return {"log": [store.search(SPACE, query="tea", limit=1)[0].key]}

    store = InMemoryStore(index={"dims": 2, "embed": embed, "fields": ["text"]})
    graph = chain(fill=fill, edit=edit, crash=crash("once"), show=contents, search=search)
    assert drive(local, lambda: run(graph.compile(store=store))).outputs["log"] == [
        ["z", {"text": "cake", "eaten": True}],
        ["m", {"text": "tea"}],
        ["a", {"text": "tea and cake"}],
        "m",
    ]
    assert len(local.lines("ran")) == 2


def test_seeds_are_not_doubled_and_do_not_undo_what_the_graph_did_to_them(local):
    def agent():
        store = InMemoryStore()
        for key, value in [("count", {"n": 10}), ("gone", {}), (str(uuid.uuid4()), {"likes": "tea"})]:
            store.put(SPACE, key, value)
        graph = chain(a=count, b=lambda _: store.delete(SPACE, "gone"), c=crash("once"), show=contents)
        run(graph.compile(store=store))

    assert [value for _, value in drive(local, agent).outputs["log"]] == [{"n": 11}, {"likes": "tea"}]


def test_a_change_inside_a_step_is_kept_though_the_step_replays(local):
    def node(state):
        agentrun.call("count", lambda: count(state))
        crash("once")(state)

    graph = chain(node=node, show=contents)
    assert drive(local, lambda: run(graph.compile(store=InMemoryStore()))).outputs["log"] == [
        ["count", {"n": 1}]
    ]


def test_a_store_that_only_a_subgraph_was_compiled_with_is_saved(local):
    store = InMemoryStore()
    inner = chain(a=lambda _: store.put(SPACE, "k", {"n": 1}), crash=crash("once")).compile(store=store)
    graph = chain(inner=inner, show=lambda _: {"log": [store.get(SPACE, "k").value]})
    assert drive(local, lambda: run(graph)).outputs == {"log": [{"n": 1}]}


def test_a_rewind_takes_the_store_back(local):
    def agent():
        graph = chain(a=count, b=count, ask=lambda _: {"log": [interrupt(contents()["log"][0][1]["n"])]})
        run(graph.compile(store=InMemoryStore()))

    asked(local, agent)
    local.decide("rewind", local.status()["lastCheckpoint"]["number"] - 1)
    assert [request["subject"] for request in asked(local, agent).values()] == ["2"]


def test_the_program_sees_each_calls_changes_when_it_did_before(local):
    def main():
        store, seen = InMemoryStore(), []
        for _ in range(2):
            invoke(chain(a=count).compile(store=store))
            seen.append(store.get(SPACE, "count").value["n"])
            store.put(SPACE, "count", {"n": 10 * seen[-1]})
        return die() if first_time() else seen

    assert drive(local, lambda: agentrun.run(main)).outputs == [1, 11]


def test_an_item_that_cannot_be_stored_is_named(local):
    graph = chain(a=lambda _: get_store().put(SPACE, "odd", {"it": object()})).compile(store=InMemoryStore())
    assert "the item 'odd'" in escalation(local, lambda: run(graph))


READS = {"get": lambda memory: memory.get(SPACE, "a"), "search": lambda memory: memory.search(SPACE[:1])}


@pytest.mark.parametrize("read", READS)
def test_reading_what_an_unsaved_store_has_lost_escalates_once(local, read):
    memory = InMemoryStore()
    graph = chain(
        put=lambda _: memory.put(SPACE, "a", {}),
        crash=crash("once"),
        read=lambda _: {"log": [bool(READS[read](memory))]},
    )
    assert "compile(store=" in escalation(local, lambda: run(graph))
    local.decide("retry")
    assert drive(local, lambda: run(graph)).outputs == {"log": [False]}


def test_an_unsaved_store_stops_nothing_if_no_lost_item_is_read(local):
    memory = InMemoryStore()

    def scratch(_):
        own = InMemoryStore()
        own.search(SPACE)
        own.put(SPACE, "scratch", {})

    def again(state):
        found = memory.get(SPACE, "again")
        memory.put(SPACE, "again", {})
        return crash("once")(state) or {"log": [found]}

    graph = chain(put=lambda _: memory.put(SPACE, "unread", {}), a=scratch, again=again, b=scratch)
    assert drive(local, lambda: run(graph)).outputs == {"log": [None]}
