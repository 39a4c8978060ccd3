"""Functions that share a name do not share their results."""

import asyncio
import hashlib
import sqlite3
import threading
import uuid
from pathlib import Path

import pytest

import agentrun_client as agentrun


def translator(language, ran, **options):
    @agentrun.step(**options)
    def translate(text):
        ran.append(language)
        return f"{text} in {language}"

    return translate


def test_steps_from_one_factory_have_their_own_results_in_any_order(local):
    ran = []
    with local.attempt():
        assert [translator(it, ran)("hi") for it in ("fr", "de", "fr")] == [
            "hi in fr",
            "hi in de",
            "hi in fr",
        ]
    with local.attempt():
        assert [translator(it, ran)("hi") for it in ("de", "fr")] == ["hi in de", "hi in fr"]
        assert translator("it", ran)("hi") == "hi in it"
        assert translator("de", ran)("hi") == "hi in de"
    assert ran == ["fr", "de", "it"]


def test_captured_containers_and_functions_count_too(live):
    def durable(function):
        @agentrun.step
        async def call():
            return function()

        return call

    def answer(state):
        return lambda: state["question"]

    async def all_at_once():
        functions = [answer({"question": 1}), answer({"question": 2}), lambda: 3, lambda: 4]
        return await asyncio.gather(*(durable(it)() for it in functions))

    assert asyncio.run(all_at_once()) == [1, 2, 3, 4]


def test_a_key_from_before_captured_data_counted_replays_for_the_first_to_call(local):
    ran, given = [], b'{"text":"hi"}'
    key = f"client.test_closures.translator.<locals>.translate/{hashlib.sha256(given).hexdigest()[:32]}"
    with local.attempt():
        agentrun.step(key.replace("{", "{{"))(lambda text: "as recorded")("hi")
    with local.attempt():
        assert [translator(it, ran)("hi") for it in ("fr", "de")] == ["as recorded", "hi in de"]
    assert ran == ["de"]


def test_what_changes_between_attempts_without_being_input_still_replays(local):
    ended = local.run("""
        import os, time
        import agentrun_client as agentrun

        class Client:
            def __init__(self):
                self.opened = time.time()

        def make(client, api_key, started):
            counts, calls = {"n": 0}, 0

            @agentrun.step(ignore=["started"])
            def ask():
                nonlocal calls
                calls += 1
                counts["n"] += 1
                return [client.opened, api_key, started]

            return ask

        def main():
            now = time.time()

            @agentrun.step
            def stamp():
                return now

            print(stamp(), make(Client(), str(now), now)(), file=open("seen", "a"), flush=True)
            if agentrun.info().attempt == 1:
                os._exit(1)

        agentrun.run(main)
    """)
    assert ended.code == 0, ended.stderr
    first, second = local.lines("seen")
    assert first == second


class Model:
    def __init__(self, name):
        self.name, self.lock = name, threading.Lock()

    @agentrun.step
    def ask(self):
        return self.name


def asker(model, **options):
    @agentrun.step(**options)
    def ask():
        return str(getattr(model, "name", None))

    return ask


def payer(account):
    @agentrun.effect("pay/{order}")
    def pay(order):
        return account

    return lambda: pay(17)


CLASHES = {
    "client": (lambda name: asker(Model(name)), "the captured variable 'model'"),
    "connection": (lambda name: asker(sqlite3.connect(f"file:{name}?mode=memory", uri=True)), "'model'"),
    "instance": (lambda name: Model(name).ask, "their instance"),
    "template": (lambda name: asker(Path(name), key="ask"), "'model'"),
    "effect": (payer, "'account'"),
}


@pytest.mark.parametrize("kind", CLASHES)
def test_a_clash_that_no_key_can_settle_is_refused(live, kind):
    make, cause = CLASHES[kind]
    first = make("a")
    assert first() == first()
    with pytest.raises(agentrun.Permanent, match=f"{cause}.*share one result.*ignore="):
        make("b")()


def test_equal_or_ignored_objects_share_a_result(live):
    assert [Model("a").ask(), Model("a").ask(), asker(Model("a"))(), asker(Model("a"))()] == ["a"] * 4
    assert [asker(Model(name), key="shared", ignore=["model"])() for name in "bc"] == ["b", "b"]


def test_call_refuses_one_key_for_functions_that_hold_different_things(live):
    def summarise(page):
        return agentrun.call("summary", lambda: page["text"].upper())

    assert summarise({"text": "a"}) == summarise({"text": "a"}) == "A"
    with pytest.raises(agentrun.Permanent, match=r"'page'.*in the key or by an argument$"):
        summarise({"text": "b"})

    assert agentrun.call("name", Path("a").as_posix) == "a"
    with pytest.raises(agentrun.Permanent, match="their instance"):
        agentrun.call("name", Path("b").as_posix)


def test_a_repeated_call_that_is_likely_meant_to_run_again_is_warned_of_once(live, capsys):
    class Agent:
        @agentrun.step("think")
        def think(self):
            return 1

    agent = Agent()
    for _ in range(3):
        agent.think()
        agentrun.call("cached", int)
    for turn in range(25):
        agentrun.call("poll", int)
        agentrun.call("turn", int, turn)
    warned = [line.split("'")[1] for line in capsys.readouterr().err.splitlines()]
    assert warned == ["think", "poll"]


class Planner:
    def __init__(self, name):
        self.name = name

    @agentrun.step
    def plan(self):
        return self.name


@pytest.mark.parametrize("names", [("first", "second"), (1, 2)])
def test_another_instance_is_refused_after_a_checkpoint_too_but_one_that_has_changed_is_not(local, names):
    first, second = map(Planner, names)
    with local.attempt():
        agentrun.checkpoint("planned", agentrun.state() or first.plan())
    with local.attempt():
        assert agentrun.state() == names[0]
        with pytest.raises(agentrun.Permanent, match="differ in their instance"):
            second.plan()
        first = Planner(names[0])
        first.history, first.session = ["restored"], uuid.uuid4().hex
        assert first.plan() == names[0]


@pytest.mark.parametrize(
    "plan", [lambda name: Planner(name).plan(), lambda name: agentrun.call("plan", lambda: name)]
)
def test_a_namesake_is_refused_though_the_first_no_longer_exists(local, plan):
    with local.attempt():
        agentrun.checkpoint("planned", agentrun.state() or plan("writer"))
    with local.attempt():
        assert agentrun.state() == "writer"
        with pytest.raises(agentrun.Permanent, match="would share one result"):
            plan("critic")
