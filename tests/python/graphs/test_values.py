"""A graph's values come back as themselves, or an error names them."""

import collections
import dataclasses
import datetime as dt
import ipaddress
import re
from copy import deepcopy
from typing import Any, TypedDict

import pydantic
import pytest
from client.shapes import DETAILED_VALUES, VALUES, Doubling, Line, Page
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START
from langgraph.types import Command, Send, interrupt

import agentrun_client as agentrun
from agentrun_client.langgraph import Approval, run
from agentrun_client.langgraph._base import store
from agentrun_client.langgraph._codec.blobs import dump, fingerprint, load

from .harness import asked, chain, drive, escalation, side_by_side

SERDE = JsonPlusSerializer()


@dataclasses.dataclass
class Invoice:
    net: int
    gross: int = dataclasses.field(init=False)

    def __post_init__(self):
        self.gross = 2 * self.net


class Login(pydantic.BaseModel):
    name: str
    password: pydantic.SecretStr


def without_its_tool_calls():
    call = {"id": "1", "type": "function", "function": {"name": "drop", "arguments": "{}"}}
    message = AIMessage("", additional_kwargs={"tool_calls": [call]})
    message.tool_calls = []
    return message


GRAPH_VALUES = {
    **VALUES,
    **DETAILED_VALUES,
    "computed": Invoice(10),
    "surrogate": {"cut \ud83d": "here \ud83d"},
    "in a message": ToolMessage(
        "", tool_call_id="1", artifact=[Invoice(1), collections.Counter("aab"), (1,)]
    ),
    "edited message": without_its_tool_calls(),
    "document": Document("text", metadata={"pages": (1, 2)}),
    "send": Send("node", {"page": Page[int](items=[1])}),
    "command": Command(update={"at": (1,)}, goto="node"),
    "errors": [KeyError("k"), FileNotFoundError(2, "missing", "a.txt")],
    "known to the serializer": [
        re.compile("a+"),
        ipaddress.ip_address("127.0.0.1"),
        Login(name="a", password="p"),
        dt.timezone.utc,
    ],
}


@pytest.mark.parametrize("name", GRAPH_VALUES)
def test_a_value_comes_back_as_itself(name):
    value = GRAPH_VALUES[name]
    copy = load(SERDE, dump(SERDE, value, "it"))
    assert ascii(copy) == ascii(value)
    assert fingerprint(SERDE, copy, "it") == fingerprint(SERDE, value, "it")


def test_the_serializers_own_form_is_kept_beside_the_exact_one_for_earlier_clients():
    assert SERDE.loads_typed(dump(SERDE, [Doubling(0), (1,)], "it")[:2]) == [Doubling(0), [1]]
    plain = [{"a": AIMessage("b")}]
    assert dump(SERDE, plain, "it") == SERDE.dumps_typed(plain)


def test_values_that_differ_only_in_type_have_other_fingerprints():
    alike = [{"a": [1]}, {"a": (1,)}, collections.OrderedDict(a=[1]), collections.defaultdict(list, a=[1])]
    assert len({fingerprint(SERDE, value, "it") for value in alike}) == len(alike)


def test_a_change_in_place_anywhere_in_an_instance_changes_its_fingerprint():
    home, invoice = deepcopy(VALUES["model"]), Invoice(1)
    edits = [
        lambda: None,
        lambda: setattr(home, "_visits", 9),
        lambda: setattr(home, "floor", 9),
        lambda: setattr(invoice, "gross", (9,)),
        lambda: setattr(invoice, "remark", "late"),
    ]
    home.site, home.pet = None, None
    assert len({edit() or fingerprint(SERDE, [home, invoice], "it") for edit in edits}) == len(edits)


def test_a_value_that_could_not_come_back_is_refused_with_its_place():
    with pytest.raises(agentrun.UnstorableValue, match=r"it cannot be stored: value\['a'\] is a defaultdict"):
        dump(SERDE, {"a": collections.defaultdict(lambda: 1)}, "it")


def test_what_only_the_serializer_stored_is_rebuilt_as_far_as_it_was_kept():
    for value in (Invoice(10), Page[int](items=[1]), without_its_tool_calls()):
        assert repr(load(SERDE, SERDE.dumps_typed([value]))) == repr([value])


@pytest.mark.parametrize(
    "write", [lambda it: dump(SERDE, it, "it"), SERDE.dumps_typed], ids=["exact", "rough"]
)
@pytest.mark.parametrize("make", [dataclasses.make_dataclass, pydantic.create_model])
@pytest.mark.parametrize(
    "now", [None, {"text": str}, {"size": int, "text": str, "more": int}, {"size": Line, "text": str}]
)
def test_a_class_that_is_gone_or_has_changed_is_named(monkeypatch, write, make, now):
    def define(fields):
        kind = make("Draft", **fields) if make is pydantic.create_model else make("Draft", fields.items())
        kind.__module__ = __name__
        monkeypatch.setitem(globals(), "Draft", kind)
        return kind

    blob = write({"drafts": [define({"size": int, "text": str})(size=1, text="a")]})
    forget_classes(monkeypatch)
    define(now) if now else monkeypatch.delitem(globals(), "Draft")
    with pytest.raises(agentrun.UnreadableValue, match=r"the channel 'x' cannot be read: .*Draft"):
        load(SERDE, blob, "the channel 'x'")


def forget_classes(monkeypatch):
    """As in a new process."""
    monkeypatch.setattr("agentrun_client._codec.classes._by_name", {})
    monkeypatch.setattr("agentrun_client._codec.classes._search_all_classes", lambda _: None)


def test_state_finished_writes_sends_and_answers_are_the_same_after_a_wait(local, runner):
    class State(TypedDict):
        stored: Any
        written: Any
        sent: Any
        answered: Any

    value = [Invoice(1), collections.Counter("aab"), VALUES["times"], VALUES["generic"], "\ud83d"]
    graph = side_by_side(State, write=lambda _: {"written": value})
    graph.add_node("ask", lambda sent: {"sent": sent, "answered": interrupt(value)})
    graph.add_conditional_edges(START, lambda _: Send("ask", value))
    graph.add_node("show", lambda state: {name: ascii(held) for name, held in state.items()})
    graph.add_edge("ask", "show")

    def agent():
        runner(graph, {"stored": value}, on_interrupt=lambda it: Approval(resume=lambda _: it.value))

    asked(local, agent)
    local.decide("approve")
    assert drive(local, agent).outputs == dict.fromkeys(State.__annotations__, ascii(value))


def test_a_value_over_the_limit_escalates_at_once_and_smaller_ones_are_sent_apart(local, monkeypatch):
    class State(TypedDict):
        a: str
        b: str

    monkeypatch.setattr(store, "MAX_BYTES", 10_000)
    graph = chain(
        State, a=lambda _: {"a": "a" * 6000}, b=lambda _: {"b": "b" * 6000}, c=lambda _: {"b": "c" * 10_001}
    )
    message = escalation(local, lambda: run(graph))
    assert "channel 'b' is too large" in message
    assert "limit is 10,000" in message
    assert (local.status()["attempt"], local.status()["lastCheckpoint"]["step"]) == (1, "step 2, before c")
