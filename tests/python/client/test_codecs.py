"""An agent's own types are stored by the codecs that it registers."""

import dataclasses
import json
import threading
from pathlib import Path
from typing import Any

import pandas as pd
import pydantic
import pytest

import agentrun_client as agentrun
from agentrun_client._codec import registry
from agentrun_client._codec.decoder import decode, round_trip
from agentrun_client._codec.encoder import INPUT, OUTPUTS, encode

# Never regenerate it: add a file for a new form.
SAMPLE = json.loads(Path(__file__).with_name("sample-codec-1.json").read_text())


class Money:
    def __init__(self, cents):
        self.cents = cents

    def __eq__(self, other):
        return type(other) is Money and self.cents == other.cents


agentrun.register_codec(
    Money,
    "shop.Money",
    encode=lambda it: (it.cents,),
    decode=lambda parts: Money(*parts),
    plain=lambda it: f"{it.cents / 100:.2f}",
)


@pytest.fixture
def register(monkeypatch):
    """Registers a codec for this test only, and returns its class."""
    monkeypatch.setattr(registry, "by_type", dict(registry.by_type))
    monkeypatch.setattr(registry, "_by_name", dict(registry._by_name))

    def register(kind=None, name="thing", **functions):
        kind = kind or type("Thing", (), {})
        agentrun.register_codec(
            kind, name, **{"encode": lambda _: 1, "decode": lambda _: kind(), **functions}
        )
        return kind

    return register


def stored(value):
    return round_trip(value, Any, "the step", "result", None)


class Bill(pydantic.BaseModel, arbitrary_types_allowed=True):
    total: Money


def test_it_serves_results_arguments_captures_fields_and_states(local):
    ran = []

    def adder(fee):
        @agentrun.step
        def add(price):
            ran.append(price.cents)
            return Bill(total=Money(price.cents + fee.cents))

        return add

    for attempt in range(2):
        with local.attempt():
            bills = [adder(Money(fee))(Money(price)) for fee, price in [(1, 10), (1, 20), (2, 20)]]
            assert [bill.total for bill in bills] == [Money(11), Money(21), Money(22)]
            if attempt == 0:
                agentrun.checkpoint("one", [bills[0].total] * 2)
            first, second = agentrun.state()
            assert (first, first is second) == (Money(11), True)
    assert ran == [10, 20, 20]


def test_the_frozen_sample_is_read_and_written_as_it_was():
    assert json.loads(stored(Money(5))[0]) == SAMPLE["stored"]
    assert encode(Money(5), INPUT, "", "").decode() == SAMPLE["input"]
    assert decode(SAMPLE["stored"], Any, "", "") == Money(5)


def test_people_see_the_plain_form_and_their_json_is_decoded(register):
    assert encode([Money(5), register()()], OUTPUTS, "", "") == b'["0.05",1]'
    assert decode([[5]], list[Money], "", "", tagged=False) == [Money(5)]


def test_it_comes_before_the_form_of_a_dataclass_or_of_text_and_old_results_still_open(register):
    @dataclasses.dataclass
    class Session:
        lock: Any = None

    before = json.loads(stored(Session())[0])
    register(Session)
    tag = register(type("Tag", (str,), {}), "tag")
    assert stored(Session(threading.Lock()))[1] == decode(before, Any, "", "") == Session()
    assert encode(tag("a"), INPUT, "", "") == b'{"$py":"codec","name":"tag","value":1}'


def test_a_value_that_a_step_changes_in_place_stops_the_replay(local):
    def charge():
        agentrun.call("charge", setattr, Money(1), "cents", 2)

    with local.attempt():
        charge()
    with local.attempt(), pytest.raises(agentrun.Permanent, match="cannot be made to a Money in place"):
        charge()


@pytest.mark.parametrize(
    ("functions", "complaint"),
    [
        ({"encode": lambda _: 1 / 0}, " cannot be encoded: the codec 'thing' raised ZeroDivisionError"),
        ({"decode": lambda _: 1 / 0}, " cannot be decoded: the codec 'thing' raised ZeroDivisionError"),
        ({"decode": lambda _: None}, " is a .*Thing, but the codec 'thing' gave a builtins:NoneType"),
        ({"encode": lambda it: it}, " has the codec 'thing', which must return a value of another type"),
        ({"encode": lambda it: [type(it)()]}, ".* is nested too deeply"),
        ({"encode": lambda _: {"a": object()}}, r"<thing>\['a'\] is of the type builtins.object"),
    ],
)
def test_a_faulty_codec_is_named_before_anything_is_stored(register, functions, complaint):
    with pytest.raises(agentrun.UnstorableValue, match=rf"result\[0\]{complaint}"):
        stored([register(**functions)()])


def test_a_subclass_needs_a_codec_of_its_own(register):
    debt = type("Debt", (Money,), {})
    with pytest.raises(
        agentrun.UnstorableValue, match=r"Debt, and the codec 'shop.Money' is only for its base"
    ):
        stored(debt(1))
    register(debt, decode=debt)
    assert type(stored(debt(1))[1]) is debt


def test_it_serves_a_column_that_has_no_stored_form(register):
    sparse = pd.arrays.SparseArray
    register(sparse, encode=lambda it: it.to_dense(), decode=sparse)
    frame = pd.DataFrame({"s": sparse([0, 1])})
    pd.testing.assert_frame_equal(stored(frame)[1], frame)


def test_a_missing_codec_is_named():
    with pytest.raises(
        agentrun.UnreadableValue, match=r"result\[0\] was stored by the codec 'gone', which is not"
    ):
        decode([{**SAMPLE["stored"], "name": "gone"}], Any, "the step", "result")


def test_names_and_classes_do_not_clash_but_a_module_may_be_loaded_twice(register):
    with pytest.raises(ValueError, match=r"'shop.Money' is already registered for client.test_codecs:Money"):
        register(name="shop.Money")
    with pytest.raises(ValueError, match=r"Money already has the codec 'shop.Money'"):
        register(Money)
    register()
    again = register()
    assert type(stored(again())[1]) is again


@pytest.mark.parametrize(
    "arguments",
    [
        {"kind": dict},
        {"kind": Path},
        {"kind": pd.Series},
        {"kind": list[int]},
        {"name": ""},
        {"name": 1},
        {"decode": 1},
    ],
)
def test_a_bad_registration_is_refused(register, arguments):
    with pytest.raises((TypeError, ValueError), match="codec"):
        register(**arguments)
