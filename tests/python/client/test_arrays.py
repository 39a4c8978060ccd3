"""Values of NumPy and pandas come back as themselves, or are refused with their place.

tests/frameworks/values runs this file and the next with older versions of the libraries.
"""

import dataclasses
import datetime as dt
import json
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pydantic
import pytest

import agentrun_client as agentrun
from agentrun_client._codec.decoder import decode, round_trip
from agentrun_client._codec.encoder import INPUT, OUTPUTS, encode

from .arrays import ARRAYS, BERLIN, FROZEN, NANO, NESTED, arrow, assert_same, hours, objects, sales, table

# Never regenerate it: add a file for a new form.
SAMPLE = json.loads(Path(__file__).with_name("sample-arrays-1.json").read_text())


def as_input(value):
    return encode(value, INPUT, "the step", "input").decode()


def stored(value):
    return round_trip(value, Any, "the step", "result", None)


@pytest.mark.parametrize("name", ARRAYS)
def test_a_value_comes_back_as_itself_and_is_the_same_input(name):
    text, copy = stored(ARRAYS[name])
    assert_same(copy, ARRAYS[name])
    assert as_input(copy) == as_input(ARRAYS[name])
    assert stored(copy)[0] == text


@pytest.mark.parametrize("name", SAMPLE)
def test_the_frozen_sample_is_read_and_has_the_same_input(name):
    assert_same(decode(SAMPLE[name]["stored"], Any, "the step", "result"), FROZEN[name])
    assert as_input(FROZEN[name]) == SAMPLE[name]["input"]


@dataclasses.dataclass
class Report:
    table: pd.DataFrame
    total: int


class Scores(pydantic.BaseModel, arbitrary_types_allowed=True):
    values: np.ndarray
    at: dt.datetime


def test_results_arguments_fields_and_states_survive_an_attempt(local):
    ran = []

    @agentrun.step
    def give(name):
        ran.append(name)
        return ARRAYS[name]

    @agentrun.step
    def wrap(values):
        ran.append("wrap")
        return Report(sales(), sales().n.sum()), Scores(values=np.arange(2), at=pd.Timestamp(NANO))

    for attempt in range(2):
        with local.attempt():
            results = {name: give(name) for name in ARRAYS}
            assert_same(results, ARRAYS)
            report, scores = wrap(results)
            assert_same([vars(report), vars(scores)], [
                {"table": sales(), "total": np.int64(6)}, {"values": np.arange(2), "at": pd.Timestamp(NANO)}
            ])  # fmt: skip
            if attempt == 0:
                agentrun.checkpoint("all", ARRAYS)
            assert_same(agentrun.state(), ARRAYS)
    assert ran == [*ARRAYS, "wrap"]


def test_a_frame_that_a_state_holds_twice_stays_one_and_others_stay_apart(live):
    frame, column = sales(), np.arange(2)
    agentrun.checkpoint("one", [frame, frame, column, pd.Series(column, copy=False)])
    first, second, column, series = agentrun.state()
    assert first is second
    column[0] = first.loc[0, "n"] = 9
    assert series[0] == 0


def test_equal_values_are_one_input_however_they_lie_in_memory():
    padded = np.frombuffer(bytearray(b"\xff" * 16), np.dtype("u1,f8", align=True))
    padded[0] = (0, 0)
    with np.errstate(invalid="ignore"):
        other_nan = np.array([np.inf]) * 0
    grid = np.arange(6).reshape(2, 3)
    pairs = [
        (grid, np.asfortranarray(grid)),
        (padded, np.zeros(1, padded.dtype)),
        (other_nan, np.array([np.nan])),
        (-np.array([np.nan], "c8"), np.array([complex(np.nan, -0.0)], "c8")),
        (pd.arrays.IntegerArray(np.array([5]), np.array([True])), pd.array([None], "Int64")),
        (pd.DataFrame(grid), table(*grid.T)),
        (arrow(["a", "b"], pa.string()), pd.Series(["a", "b", None], dtype=pd.ArrowDtype(pa.string()))),
    ]
    assert [as_input(one) == as_input(other) for one, other in pairs] == [True] * len(pairs)


def test_different_values_are_different_inputs():
    long = pd.DataFrame({"n": range(1000)})
    values = [
        *(value for name, value in ARRAYS.items() if not name.endswith((">i4", ">f8"))),
        *(np.zeros(shape, code) for shape in (4, (2, 2)) for code in ("<i4", ">i4", "f4")),
        *(pd.Series(objects(it)) for it in (None, np.nan, pd.NA, pd.NaT, "nan", 1, True, 1.0)),
        *(pd.Timestamp(NANO, tz=zone) for zone in (BERLIN, "dateutil/Europe/Rome", "dateutil/Europe/Paris")),
        *(long, long.replace(500, 0), long[::-1], long.rename_axis("i"), long.set_axis(["m"], axis=1)),
        *(hours(), hours().shift(1, pd.offsets.Nano()), pd.DatetimeIndex(hours(), freq=None)),
    ]
    assert len(set(map(as_input, values))) == len(values)


def test_inputs_that_the_first_client_took_stay_as_they_were():
    assert (
        as_input([np.float64(1.5), np.str_("a"), np.float64("nan")])
        == '[1.5,"a",{"$py":"float","value":"nan"}]'
    )

    class Event(pydantic.BaseModel):
        at: dt.datetime

    event = Event(at=pd.Timestamp("2027-01-01", tz="UTC"))
    assert (
        as_input(event) == '{"$py":"model","class":"Event","json":{"at":"2027-01-01T00:00:00Z"},"value":{}}'
    )
    assert encode(event, OUTPUTS, "", "") == b'{"at":"2027-01-01T00:00:00Z"}'
    assert as_input(Event(at=pd.Timestamp(NANO))) != as_input(Event(at=pd.Timestamp(NANO[:-1])))


def test_a_scalar_can_be_part_of_a_key_and_an_array_cannot(live):
    @agentrun.step("row/{n}/{day:%F}")
    def row(n, day):
        return object()

    with pytest.raises(ValueError, match="a ndarray cannot be part of a key"):
        row(np.arange(2), pd.Timestamp(NANO))
    with pytest.raises(agentrun.UnstorableValue, match="'row/3/2027-03-28'"):
        row(np.int8(3), pd.Timestamp(NANO))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (
            pd.DataFrame({"x": [np.nan], "s": pd.Series([None], dtype="category")}),
            {"columns": ["x", "s"], "index": [0], "data": [[None, None]]},
        ),
        (pd.Series([np.nan, 1.5]), {"name": None, "index": [0, 1], "data": [None, 1.5]}),
        ([np.int64(3), np.bool_(1), np.float32(0.1), np.float32("nan")], [3, True, 0.1, "nan"]),
        (np.array([[0.1], [2]], "f4"), [[0.1], [2.0]]),
        (np.array([NANO, "NaT"], "M8[ns]"), [NANO, None]),
        (np.ma.array([(1, 2.5)], mask=[(1, 0)], dtype=[("a", "i4"), ("b", "f4")]), [{"a": None, "b": 2.5}]),
        (np.ma.array([1, 2], mask=[0, 1], dtype="f4"), [1.0, None]),
        ({np.int8(1): [pd.NA, pd.NaT, pd.Timedelta("1.5s")]}, {"1": [None, None, 1.5]}),
        ([pd.Timestamp(NANO, tz="UTC"), pd.Period("2027-03")], [f"{NANO}+00:00", "2027-03"]),
        (sales().shop.value_counts(), {"name": "count", "index": ["b", "a"], "data": [2, 1]}),
        (
            sales()[2:],
            {"columns": ["shop", "n", "day"], "index": [2], "data": [["b", 3, "2027-01-03T00:00:00"]]},
        ),
    ],
)
def test_people_get_plain_json(value, expected):
    assert json.loads(encode(value, OUTPUTS, "", "")) == expected


def test_every_value_can_be_a_subject_and_an_output(local):
    for name, value in ARRAYS.items():
        assert b"$py" not in encode(value, OUTPUTS, name, "outputs")
    agent = """
        import pandas as pd
        import agentrun_client as agentrun

        def main():
            frame = pd.DataFrame({"a": [1, 2]})
            counted = agentrun.call("count", lambda: {"n": frame.a.sum()})
            agentrun.approval("send", counted, details=frame)
            return counted

        agentrun.run(main)
    """
    local.run(agent, "--no-wait")
    assert json.loads(local.pending()["send"]["subject"]) == {"n": 3}
    local.decide("approve", "send")
    assert local.run(agent, "--no-wait").outputs == {"n": 3}


class Table(pd.DataFrame):
    pass


def with_attrs():
    frame = sales()
    frame.attrs["lock"] = threading.Lock()
    return frame


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        (sales().assign(x=[1, object(), 3]), r"\['x'\]\[1\] is of the type builtins.object"),
        (pd.Series([1], index=[object()]), r"\.index\[0\] is of the type"),
        (with_attrs(), r"\.attrs\['lock'\] is of the type"),
        (np.array([(1, ([1, 2], object()), "")], NESTED), r"\['b'\]\['d'\]\[0\] is of the type"),
        (Table(), " is of the type client.test_arrays.Table"),
        (np.arange(2).view(type("Units", (np.ndarray,), {})), " is of the type .*Units"),
        (type("Score", (np.float64,), {})(1), " is of the type .*Score"),
        (type("Moment", (pd.Timedelta,), {"__module__": "mine"})(1), " is of the type mine.Moment"),
        (sales()[["n"]].to_records(), " is of the type numpy.*recarray"),
        (np.zeros(1, np.dtype("i4", metadata={"unit": "m"})), " has the dtype .* metadata"),
        (pd.DataFrame({"s": pd.arrays.SparseArray([1])}), r"\['s'\] is of the type .*SparseArray"),
        (np.broadcast_to(0.0, 10**12), " is too large: arrays may have 235,929,600 bytes"),
        (sales().groupby("shop"), " is of the type .*DataFrameGroupBy"),
        (
            pd.offsets.CDay(calendar=np.busdaycalendar("1000000")),
            " is .* which its arguments do not describe",
        ),
        (
            arrow([(1, 2, 3)], pa.list_(pa.dictionary(pa.int8(), pa.int8()))),
            " has an Arrow dictionary inside",
        ),
    ],
    ids=lambda it: type(it).__name__,
)
def test_what_cannot_be_exact_is_refused_with_its_place(value, complaint):
    with pytest.raises(agentrun.UnstorableValue, match=rf"result\[0\]{complaint}"):
        stored([value])


@pytest.mark.parametrize(
    "tree",
    [
        {"$py": "numpy.array", "dtype": "<i8", "shape": [2], "value": "AAAA"},
        {"$py": "numpy.array", "dtype": "O,O", "shape": [], "value": "A" * 24},
        {"$py": "numpy.tensor", "value": 1},
        {"$py": "pandas.offset", "value": "__builtins__", "n": 1, "normalize": False, "with": {}},
        {"$py": "pandas.dtype", "value": "arrow", "type": {"memory_map": ["file"]}},
    ],
)
def test_a_damaged_value_is_a_clear_error(tree):
    with pytest.raises(agentrun.UnreadableValue, match=r"result\[0\] "):
        decode([tree], Any, "the step", "result")


def test_the_libraries_are_imported_only_for_a_value_that_needs_them():
    program = f"""if True:
        import sys, typing
        import agentrun_client
        from agentrun_client._codec.decoder import decode, round_trip

        def loaded(): print([name for name in ("numpy", "pandas", "pickle") if sys.modules.get(name)][:2])
        round_trip([(1.5, b"", agentrun_client.Answer(True, "", "", 1))], typing.Any, "", "", None)
        loaded()
        sys.modules["pandas"] = None
        print(decode({json.loads(stored(np.int8(3))[0])}, typing.Any, "", ""))
        try:
            decode({json.loads(stored([pd.NA])[0])}, typing.Any, "the step", "result")
        except agentrun_client.UnreadableValue as error:
            print(error)
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    before, number, missing = done.stdout.splitlines()
    assert (before, number) == ("[]", "3"), done.stderr
    assert "result[0] is a pandas.missing, and needs a package that cannot be imported" in missing


def test_a_caught_error_that_holds_a_large_frame_is_still_replayed(local):
    ran = []

    def fail():
        ran.append(1)
        error = ValueError("no rows")
        error.count, error.frame = np.int64(0), pd.DataFrame({"n": np.arange(200_000)})
        raise error

    for _ in range(2):
        with local.attempt():
            with pytest.raises(ValueError, match="no rows") as caught:
                agentrun.call("fail", fail)
            agentrun.call("next", int)
            assert_same(caught.value.count, np.int64(0))
    assert ran == [1]
