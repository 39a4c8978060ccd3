"""A replay does to an array or a frame what the step did in place, or stops. Captured ones count too."""

import asyncio
import dataclasses
import hashlib
import json
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pydantic
import pytest

import agentrun_client as agentrun
from agentrun_client._inputs import argument_changes, attribute_changes, content_changes

from .arrays import assert_same, sales

# Never regenerate it: add a file for a new form.
SAMPLE = json.loads(Path(__file__).with_name("sample-changed-arrays-1.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")


def rework(frame):
    frame["x"] = frame.n * 1.5
    frame.loc[0, "n"] = 9
    frame.drop(index=1, columns="day", inplace=True)
    frame.index.name, frame.attrs["clean"] = "row", True


def mask(array):
    array[0], array[1], array.fill_value = np.ma.masked, 7, 3


def move(state):
    state["clean"] = state.pop("raw")
    state["clean"].sort_values("n", ascending=False, inplace=True)


CHANGES = {
    "frame": (sales, rework),
    "cell": (lambda: pd.DataFrame({"tags": [["a"]]}), lambda it: it.tags[0].append("b")),
    "series": (lambda: pd.Series([1, None], name="s"), lambda it: it.dropna(inplace=True)),
    "array": (lambda: np.arange(6).reshape(2, 3).T, lambda it: it.__imul__(2)),
    "masked": (lambda: np.ma.array([1, 2], mask=[0, 1]), mask),
    "index": (lambda: pd.Index([1]), lambda it: it.rename("i", inplace=True)),
    "categorical": (lambda: pd.Categorical([1, 2]), lambda it: it.__setitem__(0, 2)),
    "inside": (lambda: {"raw": sales(), "b": (np.zeros(1),)}, move),
    "replaced": (lambda: [np.zeros(2)], lambda it: it.__setitem__(0, np.ones(3))),
    "untouched": (sales, lambda it: it.describe()),
}


class Holder:
    def __init__(self, value):
        self.value = value

    @agentrun.step("self/{name}", ignore=["change"])
    def change(self, name, change):
        change(self.value)

    @agentrun.step("think")
    async def think(self):
        await asyncio.sleep(0)
        self.value += 1

    @agentrun.step("load")
    def load(self):
        self.value = pd.DataFrame({"n": np.arange(200_000)})


def test_changes_to_arguments_and_to_self_are_repeated(local, capsys):
    for is_replay in (False, True):
        with local.attempt():
            for name, (make, change) in CHANGES.items():
                expected, argument, attribute = make(), make(), make()
                change(expected)
                work = pytest.fail if is_replay else change
                step = agentrun.step(name, ignore=["work"])(lambda value, work: work(value) is None)
                step(argument, work)
                Holder(attribute).change(name, work)
                assert_same([argument, attribute], [expected, expected])
    assert "warning" not in capsys.readouterr().err


def test_a_frame_that_has_moved_stays_the_same_object(local):
    for _ in range(2):
        with local.attempt():
            frame = sales()
            agentrun.call("move", move, state := {"raw": frame})
            assert state["clean"] is frame
            assert frame.n.tolist() == [3, 2, 1]


def test_a_change_reaches_what_the_argument_is_a_view_of_exactly_if_it_did(local):
    def write(part):
        part.iloc[0, 0] = 9

    def replace(part):
        part["n"] = 0

    seen = []
    for _ in range(2):
        with local.attempt(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            array, written, replaced = np.arange(4), sales()[["n"]], sales()[["n"]]
            agentrun.call("array", np.ndarray.fill, array[2:], 0)
            agentrun.call("write", write, written.iloc[:2])
            agentrun.call("replace", replace, replaced.iloc[:2])
            seen.append([array.tolist(), written.n.tolist(), replaced.n.tolist()])
    assert seen[0] == seen[1]
    assert seen[0][0] == [0, 1, 0, 0]


@dataclasses.dataclass
class Ledger:
    rows: pd.DataFrame

    @agentrun.step
    def clean(self):
        rework(self.rows)


class Weights(pydantic.BaseModel, arbitrary_types_allowed=True):
    values: np.ndarray


def test_fields_of_dataclasses_and_models_and_large_attributes_are_repeated(local):
    expected = sales()
    rework(expected)
    for _ in range(2):
        with local.attempt():
            ledger, weights, holder = Ledger(sales()), Weights(values=np.zeros(2)), Holder(None)
            ledger.clean()
            agentrun.call("train", lambda it: setattr(it, "values", it.values + 1), weights)
            holder.load()
            assert_same([ledger.rows, weights.values, len(holder.value)], [expected, np.ones(2), 200_000])


@dataclasses.dataclass
class Loaded:
    rounds: int = 0

    def __post_init__(self):
        self._rows = sales()

    @agentrun.step
    def clean(self):
        self.rounds += 1
        rework(self._rows)


class Private(pydantic.BaseModel):
    rounds: int = 0
    _rows: pd.DataFrame = pydantic.PrivateAttr(default_factory=sales)

    @agentrun.step
    def clean(self):
        self.rounds += 1
        rework(self._rows)


def test_attributes_of_a_dataclass_or_a_model_that_are_no_fields_are_repeated(local):
    rework(expected := sales())
    for _ in range(2):
        with local.attempt():
            for instance in (Loaded(), Private()):
                instance.clean()
                assert_same([instance.rounds, instance._rows], [1, expected])


def test_an_async_step_that_is_alone_with_its_array_is_repeated(local):
    async def double(array):
        await asyncio.sleep(0)
        array *= 2

    for _ in range(2):
        with local.attempt():
            array, holder = np.ones(2), Holder(np.ones(2))
            asyncio.run(agentrun.aio.call("double", double, array))
            asyncio.run(holder.think())
            assert_same([array, holder.value], [np.full(2, 2.0)] * 2)


def resized():
    agentrun.call("grow", lambda it: it.resize(4, refcheck=False), np.zeros(2))


def unstorable():
    agentrun.call("open", lambda it: it.insert(0, "file", object()), sales())


def by_another_task():
    async def wait(array):
        asyncio.get_running_loop().call_soon(array.fill, 1)
        await asyncio.sleep(0)

    asyncio.run(agentrun.aio.call("wait", wait, np.zeros(2)))


def after_the_watch_has_ended():
    async def double(array):
        await asyncio.sleep(0)
        array *= 2

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(content_changes, "_MAX_WATCH_SECONDS", 0)
        asyncio.run(agentrun.aio.call("double", double, np.ones(2)))


def in_a_subclass():
    Holder(type("Table", (pd.DataFrame,), {})(sales())).change("subclass", rework)


def beside_an_unstorable_cell():
    Holder(sales().assign(kind=[int] * 3)).change("cell", rework)


def beside_a_cycle():
    circle = {}
    circle["again"] = circle
    Holder(sales().assign(circle=[circle] * 3)).change("cycle", rework)


def off_the_main_thread():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(Holder(sales()).change, "thread", rework).result()


def in_another_frame():
    Holder(sales().assign(attempt=agentrun.info().attempt)).change("other", rework)


def test_a_change_that_cannot_be_repeated_stops_only_the_replay(local):
    agents = [resized, unstorable, by_another_task, after_the_watch_has_ended]
    agents += [
        in_a_subclass,
        beside_an_unstorable_cell,
        beside_a_cycle,
        off_the_main_thread,
        in_another_frame,
    ]
    with local.attempt():
        for agent in agents:
            agent()
    with local.attempt():
        for agent in agents:
            with pytest.raises(agentrun.Permanent, match=r"changed .*a replay cannot repeat that"):
                agent()


def test_an_instance_that_has_the_change_already_does_not_get_it_twice(local):
    for start in (1, 2):
        with local.attempt():
            holder = Holder(np.array([start]))
            holder.change("add", lambda it: it.__iadd__(1))
            assert holder.value.tolist() == [2]


def test_the_frozen_sample_is_repeated():
    given, holder = {"state": {"raw": np.zeros(2)}}, Holder(np.zeros(2))
    assert argument_changes.replay(SAMPLE["argument"], given, SAMPLE["input"].encode(), "step") == 1
    attribute_changes.replay(attribute_changes.unwrap(SAMPLE["self"])[1], holder, "step", set())
    assert_same([given, holder.value], [{"state": {"clean": np.ones(2)}}, np.ones(2)])


def totaller(frame, column, key=None):
    @agentrun.step(key)
    def total():
        return frame[column].sum()

    return total


def test_closures_over_different_frames_have_their_own_results(local):
    for order in ([1, 2], [2, 1]):
        with local.attempt():
            assert [totaller(sales()[:rows], "n")() for rows in order] == [rows * 2 - 1 for rows in order]


def test_closures_and_instances_that_share_a_key_clash_if_their_frames_differ(live):
    for name, make in {"plain": sales, "unstorable": lambda: sales().assign(kind=[int] * 3)}.items():
        assert totaller(make(), "n", name)() == totaller(make(), "n", name)() == 6
        with pytest.raises(agentrun.Permanent, match="differ in the captured variable 'frame'"):
            totaller(make().replace(3, 4), "n", name)()
        Holder(make()).change(name, len)
        with pytest.raises(agentrun.Permanent, match="differ in their instance"):
            Holder(make().replace(3, 4)).change(name, len)


def test_a_result_from_before_captured_frames_counted_is_still_replayed(local):
    def digest(text):
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    captured = json.dumps({"column": digest('"n"')}, separators=(",", ":"))
    with local.attempt():
        agentrun.step(f"{__name__}.totaller.<locals>.total/{digest(captured)}")(lambda: "as recorded")()
    with local.attempt():
        assert [totaller(sales()[:rows], "n")() for rows in (1, 2)] == ["as recorded", 3]
