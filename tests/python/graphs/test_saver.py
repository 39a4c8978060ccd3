"""The saver by itself, with this process as the agent."""

import random
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.conformance.test_utils import generate_checkpoint, generate_config
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import END, MessagesState
from pydantic import TypeAdapter

import agentrun_client as agentrun
from agentrun_client import values
from agentrun_client.langgraph import AgentRunSaver
from agentrun_client.langgraph._base.private import HANDLED

from .harness import chain

THREAD = {"configurable": {"thread_id": "t"}}


def put(saver, config, **channels):
    versions = dict.fromkeys(channels, 1)
    return saver.put(
        config, generate_checkpoint(channel_values=channels, channel_versions=versions), {}, versions
    )


def channels(config):
    """As a new process would find them."""
    return AgentRunSaver().get(config)["channel_values"]


def stored_bytes():
    return sum(item.size for item in values.page("langgraph/1/v/").items)


def spy_on(monkeypatch, name):
    calls, real = [], getattr(values, name)
    monkeypatch.setattr(values, name, lambda *args, **options: calls.append(args) or real(*args, **options))
    return calls


def looping(schema, node, until):
    return chain(schema, node=node).add_conditional_edges(
        "node", lambda state: END if until(state) else "node"
    )


def extend(items, updates):
    return items + [item for update in updates for item in update]


def counting(limit, frequency=1000):
    class State(TypedDict):
        items: Annotated[list, DeltaChannel(extend, snapshot_frequency=frequency)]

    builder = looping(
        State, lambda state: {"items": [len(state["items"])]}, lambda state: len(state["items"]) >= limit
    )
    return builder.compile(AgentRunSaver())


def test_threads_namespaces_and_channels_may_have_any_name(live):
    names = ["a", "a/b", "a/", "..", "~", "a%2Fb", "\0\n", "é😀", "x" * 5000, "x" * 5000 + "y"]
    saver = AgentRunSaver()
    for name in names:
        for namespace in ("", name):
            config = put(saver, generate_config(name, checkpoint_ns=namespace), **{name: [name, namespace]})
            saver.put_writes(config, [("__error__", name)], name)
    saver.delete_thread("a")

    found = {
        (it.config["configurable"]["thread_id"], it.config["configurable"]["checkpoint_ns"]): it
        for it in saver.list(None)
    }
    assert found.keys() == {(name, namespace) for name in names[1:] for namespace in ("", name)}
    for (name, namespace), it in found.items():
        assert channels(it.config) == {name: [name, namespace]}
        assert it.pending_writes == [(name, "__error__", name)]


def test_a_checkpoint_too_large_for_one_batch_shows_whole_or_not_at_all(live, monkeypatch):
    saver, wide = AgentRunSaver(), {f"c{number}": [str(number)] for number in range(1200)}
    first, write = put(saver, THREAD, small=1), values.write

    def only_full_batches(puts, **options):
        if len(puts) < 1000:
            raise ConnectionError("cut short")
        return write(puts, **options)

    with monkeypatch.context() as patch:
        patch.setattr(values, "write", only_full_batches)
        with pytest.raises(ConnectionError):
            put(saver, first, **wide)
    assert channels(THREAD) == {"small": 1}
    put(saver, first, **wide)
    assert channels(THREAD) == wide
    saver.delete_thread("t")
    assert values.page("langgraph/").items == []


def test_puts_and_writes_from_many_threads_all_land(live):
    saver = AgentRunSaver()
    parent = put(saver, THREAD, items=["root"])

    def branch(number):
        saver.put_writes(parent, [("out", number)], f"task-{number:02}")
        return put(saver, parent, items=["root", f"branch {number}"])

    with ThreadPoolExecutor(16) as pool:
        children = list(pool.map(branch, range(48)))

    assert [channels(child)["items"] for child in children] == [["root", f"branch {n}"] for n in range(48)]
    assert [value for _, _, value in saver.get_tuple(parent).pending_writes] == list(range(48))


def test_every_version_of_a_list_reads_back_whatever_was_done_to_it_in_place(live):
    chance = random.Random(4)

    def message():
        call = {"name": "tool", "args": {"flag": 1}, "id": "call"}
        return AIMessage(f"text {chance.random()}", tool_calls=[call], additional_kwargs={"notes": []})

    def retype(arguments):
        arguments["flag"] = {int: True, bool: 1.0, float: 1}[type(arguments["flag"])]

    edits = [
        lambda items, at: items.extend([message(), message()]),
        lambda items, at: items.insert(at, items[-1]),
        lambda items, at: items.__setitem__(at, message()),
        lambda items, at: len(items) > 1 and items.pop(at),
        lambda items, at: chance.shuffle(items),
        lambda items, at: setattr(items[at], "content", items[at].content + "!"),
        lambda items, at: setattr(items[at], "extra", chance.random()),
        lambda items, at: items[at].additional_kwargs["notes"].append(chance.choice(["text", {1}])),
        lambda items, at: retype(items[at].tool_calls[0]["args"]),
    ]
    saver, config, items, versions = AgentRunSaver(), THREAD, [message() for _ in range(20)], []
    for number in range(60):
        chance.choice(edits)(items, chance.randrange(len(items)))
        config = put(saver, config, items=items)
        versions.append(repr(items))
        if number % 20 == 19:
            saver = AgentRunSaver()
            items = saver.get(config)["channel_values"]["items"]

    history = [repr(it.checkpoint["channel_values"]["items"]) for it in AgentRunSaver().list(THREAD)]
    assert history[::-1] == versions


def test_a_change_in_place_is_saved_even_if_the_node_does_not_write_that_channel(live):
    def redact(state):
        state["messages"][0].content = "redacted"

    chain(MessagesState, redact=redact).compile(AgentRunSaver()).invoke(
        {"messages": [HumanMessage("secret")]}, THREAD, durability="sync"
    )
    assert channels(THREAD)["messages"][0].content == "redacted"


def test_a_message_is_sent_once_also_across_a_resume_and_into_a_subgraph(live):
    def speak(state):
        return {"messages": [AIMessage("x" * 10_000)]}

    builder = looping(MessagesState, speak, lambda state: len(state["messages"]) % 10 == 0)
    for _ in range(2):
        builder.compile(AgentRunSaver()).invoke({"messages": []}, THREAD, durability="sync")
    assert len(channels(THREAD)["messages"]) == 20
    assert 200_000 < stored_bytes() < 210_000

    chain(MessagesState, inner=chain(MessagesState, speak=speak).compile()).compile(AgentRunSaver()).invoke(
        {"messages": []}, THREAD, durability="sync"
    )
    assert sum(item.size for item in values.page("langgraph/1/v/t/messages/").items) < 230_000


class Transcript(TypedDict):
    messages: Annotated[list, TranscriptChannel]


@pytest.mark.parametrize("state", [MessagesState, Transcript])
def test_history_edits_and_forks_match_those_of_langgraphs_own_saver(live, state):
    builder = chain(
        state,
        add=lambda state: {"messages": [AIMessage("one", id="1"), AIMessage("two", id="2")]},
        edit=lambda state: {"messages": [AIMessage("edited", id="1"), AIMessage("three", id="3")]},
        remove=lambda state: {"messages": [RemoveMessage("2")]},
    )

    def history(savers):
        builder.compile(savers()).invoke({"messages": [HumanMessage("hi", id="0")]}, THREAD)
        graph = builder.compile(savers())
        before_edit = next(it for it in graph.get_state_history(THREAD) if it.next == ("edit",))
        graph.invoke(None, graph.update_state(before_edit.config, {"messages": [AIMessage("fork", id="4")]}))
        return [
            (it.next, it.values, it.metadata["step"])
            for it in builder.compile(savers()).get_state_history(THREAD)
        ]

    memory = InMemorySaver()
    expected = deepcopy(history(lambda: memory))
    assert [message.content for message in expected[0][1]["messages"]] == ["hi", "edited", "fork", "three"]
    assert history(AgentRunSaver) == expected


def test_a_delta_channel_is_rebuilt_in_a_few_requests_however_many_ancestors_it_has(live, monkeypatch):
    counting(150).invoke({"items": []}, THREAD)
    pages, gets = spy_on(monkeypatch, "page"), spy_on(monkeypatch, "get")
    assert counting(150).get_state(THREAD).values == {"items": list(range(150))}
    assert len(pages) + len(gets) <= 10


@pytest.mark.parametrize("frequency", [4, 1000])
def test_pruning_copying_and_deleting_runs_keep_a_delta_channel_whole(live, frequency):
    counting(5, frequency).invoke({"items": []}, {**THREAD, "metadata": {"run_id": "first"}})
    graph = counting(10, frequency)
    graph.invoke({"items": []}, {**THREAD, "metadata": {"run_id": "second"}})
    whole, saver = {"items": list(range(10))}, graph.checkpointer

    saver.delete_for_runs(["first"])
    assert {it.metadata["run_id"] for it in saver.list(THREAD)} == {"second"}
    assert graph.get_state(THREAD).values == whole
    saver.prune(["t"])
    assert [it.values for it in graph.get_state_history(THREAD)] == [whole]
    assert len(values.page("langgraph/1/c/").items) <= frequency
    saver.copy_thread("t", "copy")
    saver.delete_thread("t")
    copy = {"configurable": {"thread_id": "copy"}}
    assert counting(12, frequency).invoke({"items": []}, copy) == {"items": list(range(12))}


def test_pruning_frees_what_only_older_checkpoints_held(live):
    saver = AgentRunSaver()
    config = put(saver, THREAD, items=["kept" * 100], text="old" * 10_000)
    saver.put_writes(config, [("text", "old")], "task")
    put(saver, config, items=["kept" * 100, "new"], text="new")
    saver.prune(["t"])
    assert channels(THREAD) == {"items": ["kept" * 100, "new"], "text": "new"}
    assert stored_bytes() < 1000
    assert values.page("langgraph/1/w/").items == []


def test_a_missing_chunk_is_an_error_and_not_a_shorter_list(live):
    saver = AgentRunSaver()
    put(saver, put(saver, THREAD, items=["a"]), items=["a", "b"])
    values.write(deletes=[values.page("langgraph/1/v/").items[0].key])
    with pytest.raises(agentrun.UnreadableValue, match="'items'"):
        channels(THREAD)


@pytest.mark.parametrize("serde", [None, JsonPlusSerializer(pickle_fallback=True)])
def test_a_value_that_only_pickle_could_store_is_refused_by_name(live, serde):
    with pytest.raises(agentrun.UnstorableValue, match="the channel 'odd'"):
        put(AgentRunSaver(serde=serde), THREAD, odd=object())
    assert values.page("langgraph/").items == []


def test_a_cipher_hides_the_state_and_does_not_make_it_be_sent_again(live):
    class Cipher:
        def encrypt(self, plain):
            return "reversed", random.randbytes(8) + plain[::-1]

        def decrypt(self, name, sealed):
            return sealed[8:][::-1]

    saver, config = AgentRunSaver(serde=EncryptedSerializer(Cipher())), THREAD
    for _ in range(5):
        config = put(saver, config, items=["secret" * 1000])
    assert saver.get(THREAD)["channel_values"] == {"items": ["secret" * 1000]}
    assert stored_bytes() < 7000
    assert not any(b"secret" in item.value for item in values.page(values=True).items)


def test_bad_arguments_are_named(live):
    saver = AgentRunSaver()
    put(saver, THREAD)
    with pytest.raises(ValueError, match="thread_id"):
        saver.get_tuple({"configurable": {}})
    with pytest.raises(ValueError, match="checkpoint id 'a b'"):
        saver.get_tuple(generate_config("t", checkpoint_id="a b"))
    with pytest.raises(ValueError, match="'newest'"):
        saver.prune(["t"], strategy="newest")
    with pytest.raises(ValueError, match="already has checkpoints"):
        saver.copy_thread("other", "t")


@pytest.mark.parametrize("is_handled", [False, True])
def test_an_error_that_cannot_be_rebuilt_is_stored_as_text_and_keeps_the_thread_readable(live, is_handled):
    with pytest.raises(ValueError, match="validation error") as raised:
        TypeAdapter(int).validate_python("x")
    saver = AgentRunSaver()
    config = saver.put(generate_config("t"), generate_checkpoint(), {}, {})
    saver.put_writes(config, [("__error__", raised.value), *[(HANDLED, "node")] * is_handled], "task")
    writes = {channel: value for _, channel, value in saver.get_tuple(config).pending_writes}
    assert writes["__error__"] == repr(raised.value)
