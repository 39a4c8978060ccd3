"""Keys, inputs and replay, under threads, tasks and fork."""

import asyncio
import dataclasses
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

import agentrun_client as agentrun
from agentrun_client import aio, values
from agentrun_client._inputs.keys import Naming

from .shapes import Colour, Line, Order


def test_a_bare_step_runs_once_for_each_set_of_arguments_across_attempts(local):
    ran = []

    @agentrun.step
    def add(a, b=1):
        ran.append((a, b))
        return a + b

    with local.attempt():
        assert [add(1), add(2), add(1), add(b=1, a=1)] == [2, 3, 2, 2]
    with local.attempt():
        assert [add(2), add(1), add(1, 2)] == [3, 2, 3]
    assert ran == [(1, 1), (2, 1), (1, 2)]


def sample(order, *rest, tags=frozenset("ab"), **more):
    pass


def test_keys_and_inputs_are_frozen():
    def identify(template, *args, **kwargs):
        naming = Naming(sample, template, ["client"])
        return naming.identify(naming.bind(args, kwargs))[:2]

    assert identify(None, 1, 2, z=3, client=object()) == (
        "client.test_steps.sample/391a958f82cc21c07a9e9daba48807bd",
        b'{"more":{"z":3},"order":1,"rest":{"$py":"tuple","value":[2]},'
        b'"tags":{"$py":"frozenset","value":["a","b"]}}',
    )
    assert identify("o/{order.id:03}/{order.colour}", Order(7, [], Colour.RED))[0] == "o/007/red"


def test_a_keyed_step_runs_again_when_its_input_changes_and_not_for_what_it_ignores(live):
    ran = []

    @agentrun.step("summary/{name}", ignore=["client"])
    def summarise(client, name, text):
        ran.append(text)
        return text.upper()

    assert [summarise(object(), "a", text) for text in "xxy"] == ["X", "X", "Y"]
    assert ran == ["x", "y"]


def test_an_instance_counts_as_input_only_if_it_is_data(live):
    ran = []

    class Agent:
        lock = threading.Lock()

        @agentrun.step
        def name(self):
            ran.append(self)
            return type(self).__name__

        @classmethod
        @agentrun.step("version")
        def version(cls):
            return 3

    class Critic(Agent):
        pass

    @dataclasses.dataclass
    class Account:
        id: int

        @agentrun.step
        def number(self):
            return self.id

    assert [Agent().name(), Agent().name(), Critic().name()] == ["Agent", "Agent", "Critic"]
    assert len(ran) == 2
    assert [Account(1).number(), Account(2).number(), Agent.version()] == [1, 2, 3]


def test_inner_steps_replay_when_the_step_around_them_failed(live):
    ran = []

    @agentrun.step
    def outer():
        number = agentrun.call("inner/{not a template}", lambda n: ran.append("inner") or n, 5)
        ran.append("outer")
        if len(ran) == 2:
            raise StopIteration("the step's own")
        return number

    with pytest.raises(StopIteration, match="own"):
        outer()
    assert [outer(), outer()] == [5, 5]
    assert ran == ["inner", "outer", "outer"]


def test_threads_tasks_and_several_event_loops_share_the_client(live):
    ran = []

    @agentrun.step
    async def square(n):
        ran.append(n)
        await asyncio.sleep(0)
        return n * n

    async def batch(start):
        numbers = range(start, start + 25)
        return await asyncio.gather(*(aio.call(f"n/{n}", square, n) for n in numbers))

    def work(start):
        return agentrun.call(f"batch/{start}", lambda: asyncio.run(batch(start)))

    with ThreadPoolExecutor(4) as pool:
        squares = [n for found in pool.map(work, range(0, 200, 25)) for n in found]
    assert squares == [n * n for n in range(200)]
    assert asyncio.run(batch(0)) == squares[:25]
    assert sorted(ran) == list(range(200))


def test_two_runs_of_one_step_agree_on_the_first_result(live):
    both = threading.Barrier(2, timeout=60)

    @agentrun.step
    def race():
        return both.wait()

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.submit(race), pool.submit(race)
    assert first.result() == second.result() == race()


def test_forked_children_do_not_share_the_parents_connection(local):
    ended = local.run("""
        import multiprocessing
        import agentrun_client as agentrun

        @agentrun.step
        def double(n):
            return 2 * n

        def child(n):
            agentrun.usage(children=1)
            return double(n)

        @agentrun.step
        def fan_out():
            with multiprocessing.get_context("fork").Pool(3) as pool:
                return pool.map(child, range(30), 1)

        agentrun.run(lambda: fan_out())
    """)
    assert ended.outputs == list(range(0, 60, 2))
    assert "Traceback" not in ended.stderr
    assert local.status()["spent"]["usage"] == {"children": 30}


def test_usage_counts_once_wherever_it_is_reported(local):
    ended = local.run("""
        import asyncio, threading
        import agentrun_client as agentrun

        @agentrun.step
        def think():
            agentrun.usage(done=1)
            agentrun.usage(done=2)
            helper = threading.Thread(target=lambda: agentrun.usage(thread=1))
            helper.start()
            helper.join()

        @agentrun.step
        def stumble():
            agentrun.usage(failed=4)
            raise ValueError

        @agentrun.step("spawn", ignore=["tasks"])
        async def spawn(tasks):
            async def late():
                await tasks[0].wait()
                await agentrun.aio.usage(late=5)
            tasks.append(asyncio.create_task(late()))

        async def main():
            think(), think()
            try:
                stumble()
            except ValueError:
                pass
            tasks = [asyncio.Event()]
            await spawn(tasks)
            tasks[0].set()
            await tasks[1]
            agentrun.usage(outside=0.5)

        agentrun.run(main)
    """)
    assert ended.code == 0, ended.stderr
    assert local.status()["spent"]["usage"] == {
        "done": 3,
        "thread": 1,
        "failed": 4,
        "late": 5,
        "outside": 0.5,
    }


def test_usage_that_is_refused_does_not_cost_an_effect_its_result(live):
    @agentrun.effect("pay")
    def pay():
        agentrun.usage(**{f"counter{n}": 1 for n in range(33)})
        return "paid"

    with pytest.raises(agentrun.Refused, match=r"'pay'.*too many counters"):
        pay()
    assert pay() == "paid"
    for amount in (-1, float("nan"), "1", None):
        with pytest.raises(ValueError, match="tokens"):
            agentrun.usage(tokens=amount)


async def test_a_checkpoint_is_the_next_attempts_state(local):
    order = Order(1, [Line("a", Decimal(1))])
    with local.attempt("--input", '{"n": 1}'):
        assert (agentrun.state(), agentrun.state([]), agentrun.info().resume_reason) == (None, [], None)
        assert [agentrun.checkpoint("one", 1), await aio.checkpoint("two", order)] == [1, 2]
    with local.attempt("--input", '{"n": 1}'):
        assert agentrun.state() == await aio.state() == order
        info = await aio.info()
        assert (info.run_id, info.attempt, info.input) == ("test", 2, {"n": 1})
        assert (info.checkpoint, info.checkpoint_step) == (2, "two")
        assert info.resume_reason
        assert (agentrun.heartbeat(), await aio.heartbeat()) == (False, False)


async def test_values_hold_any_bytes_under_any_key(live):
    odd, large = "a/../b c?d=%2F&é+#", bytes(range(256)) * 20_000
    assert values.write({odd: b"\xff", "a/1": b"", "b": large}) is False
    assert [values.get(odd), await values.aget("a/1"), values.get("c")] == [b"\xff", b"", None]
    assert await values.aget("b") == large
    assert values.page("a/", limit=1, values=True) == ([(odd, 1, b"\xff")], True)
    assert await values.apage("a/", after=odd) == ([("a/1", 0, None)], False)
    await values.awrite({"c": large}, deletes=[odd, "b"], checkpoint=("saved", (1,)))
    assert (agentrun.info().checkpoint_step, agentrun.state()) == ("saved", (1,))
    assert [item.key for item in values.page(reverse=True).items] == ["c", "a/1"]
    with pytest.raises(agentrun.Stop):
        agentrun.signal("go")
    assert values.write({"d": b"1"}) is True
    assert values.get("d") == b"1"


def test_decorated_functions_keep_their_name_signature_and_kind():
    @agentrun.effect("pay/{order}")
    async def pay(order: int, *, note: str = "") -> bool:
        """Pays."""

    assert (pay.__name__, pay.__doc__) == ("pay", "Pays.")
    assert str(inspect.signature(pay)) == "(order: int, *, note: str = '') -> bool"
    assert inspect.iscoroutinefunction(pay)


def generator():
    yield


async def async_generator():
    yield


@pytest.mark.parametrize(
    ("decorate", "complaint"),
    [
        (lambda: agentrun.step(generator), "is a generator"),
        (lambda: agentrun.step("k")(async_generator), "is a generator"),
        (lambda: agentrun.step(lambda: 1), "needs a key"),
        (lambda: agentrun.step(staticmethod(sample)), "put @staticmethod above"),
        (lambda: agentrun.step("k/{ordr}")(sample), "'ordr', which is no parameter"),
        (lambda: agentrun.step("")(sample), "1 to 512 bytes"),
        (lambda: agentrun.step("k", ignore=["b"])(lambda a: 1), "'b', which is no parameter"),
        (lambda: agentrun.observation("k", max_age=-1), "max_age must be"),
        (lambda: agentrun.effect(sample), "needs a key that names what it does"),
        (lambda: agentrun.effect("k", kind="twice"), "kind must be"),
        (lambda: agentrun.effect("k", kind="reconcile"), "needs a timeout"),
        (lambda: agentrun.effect("k", idempotent_for="1h"), "idempotent_for is for"),
        (lambda: agentrun.effect("k", uses=["q/{x}"])(sample), "'x', which is no parameter"),
        (lambda: agentrun.effect("k")(sample).probe(sample), "would never be probed"),
    ],
)
def test_a_mistaken_declaration_is_refused_where_it_is_made(decorate, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        decorate()


def test_a_mistaken_call_names_its_cause(live):
    keyed = agentrun.step("k/{order}")(sample)
    with pytest.raises(ValueError, match="a set cannot be part of a key"):
        keyed({1})
    with pytest.raises(ValueError, match="no control characters"):
        keyed("a\nb")
    with pytest.raises(TypeError, match=r"sample\(\): missing a required argument: 'order'"):
        keyed()
    with pytest.raises(TypeError, match=r"aio\.call"):
        agentrun.call("k", asyncio.sleep, 0)
    with pytest.raises(agentrun.UnstorableValue, match="is awaitable"):
        agentrun.call("k", lambda: asyncio.sleep(0))
    with pytest.raises(agentrun.Refused, match=r"'k'.*maxAge.*soon"):
        agentrun.observation("k", max_age="soon")(sample)(1)
    with pytest.raises(TypeError, match=r"needs a @sample\.probe"):
        agentrun.effect("k", kind="reconcile", timeout=1)(sample)(1)
    with pytest.raises(agentrun.Error, match="only inside an effect"):
        agentrun.idempotency_key()
