"""Values come back as themselves, or are refused at once."""

import dataclasses
import datetime as dt
import enum
import json
import subprocess
import sys
import threading
from decimal import Decimal
from pathlib import Path
from typing import Any, TypedDict

import pydantic
import pytest
from dateutil import tz

import agentrun_client as agentrun
from agentrun_client._api.calls import encode_state
from agentrun_client._codec.decoder import decode, round_trip
from agentrun_client._codec.encoder import DETAILED, INPUT, STORED, encode

from .shapes import DETAILED_VALUES, VALUES, Animal, Colour, Doubling, Line, Order, Point

# Written once by the first release. Never regenerate it: add a file for a new form.
SAMPLE = json.loads((Path(__file__).parent / "sample-1.json").read_text())
DETAILED_SAMPLE = json.loads((Path(__file__).parent / "sample-1-detailed.json").read_text())


def read(tree, hint=Any):
    return decode(json.loads(json.dumps(tree)), hint, "the step", "result")


def stored(value):
    return json.loads(encode(value, STORED, "the step", "result"))


def test_values_come_back_as_themselves_on_the_first_run_and_on_replay(live):
    ran = []

    @agentrun.step
    def give(name):
        ran.append(name)
        return VALUES[name]

    for name, value in VALUES.items():
        assert [repr(give(name)), repr(give(name))] == [repr(value)] * 2
    assert ran == list(VALUES)
    assert give("model") == VALUES["model"]
    assert give("model").pet.model_dump(exclude_unset=True) == {"name": "Rex!", "tricks": {"sit"}}
    assert vars(give("post_init")) == {"amount": 4, "original": 2}


@pytest.mark.parametrize("name", VALUES)
def test_the_frozen_sample_is_read_and_written_as_it_was(name):
    assert repr(read(SAMPLE[name]["stored"])) == repr(VALUES[name])
    assert stored(VALUES[name]) == SAMPLE[name]["stored"]
    assert encode(VALUES[name], INPUT, "the step", "input").decode() == SAMPLE[name]["input"]


def test_a_state_is_written_like_any_value_whatever_was_saved_before():
    long = [text * 300 for text in ("a", '"\\\n', "\0", "é😀")]
    states = [*VALUES.values(), *long, long, long[::-1] * 2, {text: (text, "\0") for text in long}, []]
    for state in states * 2:
        assert b"".join(encode_state("one", state)) == encode(state, DETAILED, "the step", "result")


def test_a_state_that_is_changed_in_place_is_saved_as_it_is_now(live):
    state = {"messages": [{"text": "a" * 1000}], "order": Order(1, [])}
    agentrun.checkpoint("one", state)
    state["messages"][0]["text"] = "b" * 1000
    state["messages"].insert(0, "a" * 1000)
    before = repr(state)
    agentrun.checkpoint("two", state)
    assert repr(agentrun.state()) == repr(state) == before


def test_a_state_that_could_not_come_back_or_is_too_large_is_refused(monkeypatch):
    class Odd(enum.Enum):
        ONE = 1

    odd = object.__new__(Odd)
    odd._name_, odd._value_ = "TWO", 2
    with pytest.raises(agentrun.UnstorableValue, match=r"'one' cannot be stored: state\[0\] is 'TWO'"):
        encode_state("one", [odd])
    monkeypatch.setattr("agentrun_client._codec.encoder.STORED", STORED._replace(max_bytes=1000))
    with pytest.raises(agentrun.UnstorableValue, match=r"state\[1\] is too large: the whole has 1,006 bytes"):
        encode_state("one", [1, "a" * 1000])


def test_plain_json_is_stored_as_it_is():
    assert json.dumps(stored(VALUES["json"])) == json.dumps(VALUES["json"])


def test_subclasses_of_text_and_numbers_are_stored_as_their_base():
    class Text(str):
        def __str__(self):
            return "other"

    given = [Text("a"), type("Count", (int,), {})(1), type("Score", (float,), {})(0.5)]
    assert encode(given, STORED, "the step", "result") == b'["a",1,0.5]'


@pytest.mark.parametrize("name", DETAILED_VALUES)
def test_a_result_keeps_its_subclasses_and_its_time_zones(name):
    def shown(values):
        return [(type(it), repr(it), getattr(it, "__dict__", None)) for it in values]

    text, copy = round_trip(DETAILED_VALUES[name], Any, "the step", "result", None)
    assert json.loads(text) == DETAILED_SAMPLE[name]
    assert shown(copy) == shown(read(DETAILED_SAMPLE[name])) == shown(DETAILED_VALUES[name])


def test_an_offset_keeps_the_class_that_its_parser_gave_it():
    parsed = pydantic.TypeAdapter(dt.datetime).validate_python("2027-01-01T00:00:00+01:00")
    for moment in (parsed, parsed.replace(tzinfo=tz.tzoffset(None, 3600))):
        assert repr(round_trip(moment, Any, "the step", "result", None)[1]) == repr(moment)


def test_a_time_zone_keeps_its_rules_or_is_refused():
    class Seasonal(dt.tzinfo):
        def utcoffset(self, moment):
            return dt.timedelta(hours=moment.month // 7)

    before = dt.datetime(2027, 3, 27, 9, tzinfo=tz.gettz("Europe/Berlin"))
    _, copy = round_trip(before, Any, "the step", "result", None)
    assert (copy + dt.timedelta(days=1)).isoformat() == "2027-03-28T09:00:00+02:00"
    with pytest.raises(agentrun.UnstorableValue, match=r"result\[0\] has a time zone of the type .*Seasonal"):
        round_trip([before.replace(tzinfo=Seasonal())], Any, "the step", "result", None)


def test_text_that_holds_what_cannot_be_stored_is_refused_unless_only_text_was_promised():
    text = type("Parsed", (str,), {})("title")
    text.document = threading.Lock()
    assert round_trip(text, str, "the step", "result", None)[0] == b'"title"'
    with pytest.raises(agentrun.UnstorableValue, match=r"result\.document is of the type"):
        round_trip(text, Any, "the step", "result", None)


def test_classes_of_the_main_module_and_of_functions_come_back_in_another_process(local):
    ended = local.run("""
        import dataclasses, os, typing, pydantic
        import agentrun_client as agentrun

        @dataclasses.dataclass
        class Top:
            n: int

        T = typing.TypeVar("T")
        class Page(pydantic.BaseModel, typing.Generic[T]):
            items: list[T]

        def main():
            @dataclasses.dataclass
            class Inner:
                n: int

            @agentrun.step
            def make(tags):
                print(tags, file=open("ran", "a"))
                return Top(1), Inner(2), Page[Top](items=[Top(3)])

            words = "one two three four five six".split()
            got = make({"set": set(words), "keys": {(word,): 1 for word in set(words)}})
            assert got == (Top(1), Inner(2), Page(items=[Top(3)])), got
            if agentrun.info().attempt == 1:
                os._exit(1)
            return got

        agentrun.run(main)
    """, "--set", "budget.failures=1", env={"PYTHONHASHSEED": "random"})  # fmt: skip
    assert ended.outputs == [{"n": 1}, {"n": 2}, {"items": [{"n": 3}]}]
    assert len(local.lines("ran")) == 1


@pytest.mark.parametrize(
    "arguments",
    ["Order", "list[Order]", "Union[Point, NoneType]", "Page[Literal['a']]", "Decimal"],
)
def test_a_generic_model_keeps_its_arguments_though_this_process_never_wrote_them(arguments):
    tree = {
        "$py": "model",
        "class": f"client.shapes:Page[{arguments}]",
        "misfits": [],
        "value": {"items": []},
    }
    assert repr(read(tree)) == f"Page[{arguments}](items=[])"
    with pytest.raises(agentrun.UnreadableValue, match=r"Page\[NeverDefined\], which cannot be made"):
        read(renamed(tree, "client.shapes:Page[NeverDefined]"))


def test_a_result_that_belies_its_annotation_comes_back_as_it_was_returned(live):
    @agentrun.step
    def lie(value) -> Point:
        return value

    for value in ([1, 2], {"other": 1}):
        assert [repr(lie(value)), repr(lie(value))] == [repr(value)] * 2


class Shipment(TypedDict):
    line: Line


@pytest.mark.parametrize(
    ("given", "hint", "expected"),
    [
        (
            {
                "id": 1,
                "lines": [{"sku": "a", "price": 2.5}],
                "colour": "red",
                "placed": "2024-01-01T00:00:00Z",
            },
            Order,
            Order(
                1, [Line("a", Decimal("2.5"))], Colour.RED, dt.datetime(2024, 1, 1, tzinfo=dt.timezone.utc)
            ),
        ),
        ([{"Name": "Rex"}], list[Animal] | None, [Animal(Name="Rex")]),
        ({"1": [1, "red"]}, dict[int, tuple[int, Colour]], {1: (1, Colour.RED)}),
        ({"line": {"sku": "a", "price": "1"}}, Shipment, {"line": Line("a", Decimal(1))}),
        ({"x": 1}, Point | dict[str, int], {"x": 1}),
        ({"x": 1}, Line | Point, Point(1, 0)),
        ({"amount": 2}, Doubling, Doubling(2)),
        (None, Order, None),
        (["-inf", 1.5], list[float], [float("-inf"), 1.5]),
    ],
)
def test_plain_json_becomes_the_annotated_type(given, hint, expected):
    assert repr(read(given, hint)) == repr(expected)


def test_plain_json_that_does_not_fit_is_named():
    with pytest.raises(agentrun.UnreadableValue, match=r"result\.lines\[0\] is no Line.*price"):
        read({"id": 1, "lines": [{"sku": "a"}]}, Order)


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


def cycle():
    value = {"a": []}
    value["a"].append(value)
    return value


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (
            lambda: {"a": [Order(1, [threading.Lock()])]},
            r"result\['a'\]\[0\]\.lines\[0\] is of the type _thread",
        ),
        (cycle, r"result\['a'\]\[0\] contains itself"),
        (lambda: nested(5000), "nested too deeply"),
        (lambda: ["a\ud800"], r"result\[0\] has a lone surrogate at position 1"),
        (lambda: {"\udc00": 1}, "has a lone surrogate"),
        (lambda: [Path("\udc80")], r"result\[0\] has a lone surrogate"),
        (lambda: (n for n in ()), "builtins.generator"),
        (lambda: Login(password="p"), r"result\.password is of the type pydantic.types.SecretStr"),
    ],
)
def test_a_value_that_cannot_be_stored_is_named_with_its_place(make, complaint):
    with pytest.raises(agentrun.UnstorableValue, match=complaint):
        stored(make())


def test_an_unstorable_result_names_its_step(live):
    @agentrun.step("inner")
    def inner():
        @dataclasses.dataclass
        class Unreplayable:
            n: int

        return Unreplayable(1)

    with pytest.raises(agentrun.UnstorableValue, match=r"step 'inner'.*defined inside the step"):
        inner()
    with pytest.raises(agentrun.UnstorableValue, match=r"step 'lock'.*result is of the type"):
        agentrun.call("lock", threading.Lock)
    with pytest.raises(agentrun.UnstorableValue, match=r"checkpoint 'c'.*state\[0\]"):
        agentrun.checkpoint("c", [object()])
    with pytest.raises(agentrun.UnstorableValue, match=r"outputs\['report'\] is too large.*314,507,264"):
        agentrun.complete({"n": 1, "report": "x" * (300 << 20)})


def test_an_unstorable_input_fails_before_the_body_runs(live):
    ran = []

    @agentrun.effect("send")
    def send(what):
        ran.append(what)

    with pytest.raises(agentrun.UnstorableValue, match=r"'send'.*\['what'\] is of the type.*ignore="):
        send(object())
    with pytest.raises(agentrun.UnstorableValue, match="too deeply"):
        send(nested(256))
    assert ran == []
    send(nested(255))
    assert len(ran) == 1


def renamed(tree, name):
    return {**tree, "class": name}


@dataclasses.dataclass
class Grown:
    sku: str
    price: Decimal
    notes: list = dataclasses.field(default_factory=list)


class GrownModel(pydantic.BaseModel):
    name: str
    notes: list = pydantic.Field(default_factory=list)


@pydantic.dataclasses.dataclass
class GrownChecked:
    sku: str
    price: Decimal
    count: int = pydantic.Field(default=1, gt=0)


class Plain(enum.Enum):
    ONE = 1


LINE = stored(Line("a", Decimal(1)))
ANIMAL = stored(Animal(Name="Rex"))


def test_a_class_may_gain_fields_with_defaults_or_move_to_another_module():
    assert read(renamed(LINE, f"{__name__}:Grown")) == Grown("a", Decimal(1))
    assert read(renamed(LINE, f"{__name__}:GrownChecked")) == GrownChecked("a", Decimal(1))
    assert read(renamed(ANIMAL, f"{__name__}:GrownModel")) == GrownModel(name="Rex!")
    assert read([renamed(LINE, "gone:Line")], list[Line]) == [Line("a", Decimal(1))]


@pytest.mark.parametrize(
    ("tree", "complaint"),
    [
        (renamed(LINE, "client.shapes:Row"), "client.shapes:Row, and no such class"),
        (renamed(LINE, "client.shapes:Order"), "has the field 'sku', which client.shapes:Order does not"),
        ({**LINE, "value": {"sku": "a"}}, "lacks the field 'price'"),
        ({**ANIMAL, "value": {}}, "lacks the field 'name'"),
        (renamed(LINE, "client.shapes:Animal"), "stored as a dataclass and is not one now"),
        ({**stored(Plain.ONE), "value": "TWO"}, "'TWO', which is no member"),
        ({"$py": "tensor", "value": 1}, "does not know"),
        ({"$py": "bytes", "value": "?"}, "not a valid 'bytes'"),
        ({"$py": []}, "not a valid"),
        ({**stored(Doubling(1)), "attributes": {"__class__": 1}}, "cannot take"),
    ],
)
def test_a_changed_class_or_a_damaged_value_is_a_clear_error(tree, complaint):
    with pytest.raises(
        agentrun.UnreadableValue, match=rf"the step cannot be read: result\[0\] .*{complaint}"
    ):
        read([tree])


def test_a_field_whose_type_has_changed_is_named_but_one_that_never_fitted_is_not():
    def detailed(value):
        return json.loads(encode(value, DETAILED, "the step", "result"))

    @dataclasses.dataclass
    class InCents:
        sku: str
        price: int

    assert read(detailed(Line(7, "free"))) == Line(7, "free")
    changed = {**detailed(Line("a", Decimal("2.50"))), "class": detailed(InCents("a", 1))["class"]}
    with pytest.raises(
        agentrun.UnreadableValue, match=r"result\.price is a Decimal .*InCents no longer allows"
    ):
        read(changed)


def test_stored_data_neither_imports_nor_calls(tmp_path):
    (tmp_path / "unloaded.py").write_text("print('imported')")
    program = """if True:
        import dataclasses, typing
        from agentrun_client import UnreadableValue
        from agentrun_client._codec.decoder import decode

        def __getattr__(name): print("looked up")
        def function(*args, **kwargs): print("called")
        class Ordinary:
            def __new__(cls, *args, **kwargs): print("made")
        @dataclasses.dataclass
        class Finalized:
            def __del__(self): print("finalized")
        @dataclasses.dataclass
        class Data:
            def __post_init__(self): print("initialised")

        for name in "unloaded:A __main__:function __main__:Ordinary __main__:Finalized __main__:Lazy".split():
            for tag in "dataclass model enum namedtuple".split():
                try:
                    decode({"$py": tag, "class": name, "value": {}}, typing.Any, "", "")
                    print("accepted", name, tag)
                except UnreadableValue:
                    pass
        print(decode({"$py": "dataclass", "class": "__main__:Data", "value": {}}, typing.Any, "", ""))
    """
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Data()\n", "")
