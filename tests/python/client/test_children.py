"""Spawning children and waiting for them, under `agentrun local`."""

import textwrap
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest

import agentrun_client as agentrun
from agentrun_client import aio
from agentrun_client._api import children
from agentrun_client.testing import AgentTest

CHILDREN = ("--set", "children={}")
WITH_CHILDREN = {"children": {}}
PRELUDE = """
import asyncio, os, signal, time
import agentrun_client as agentrun
from agentrun_client import aio

def note(line):
    with open("log", "a") as log:
        print(line, file=log)
"""


def agent(source):
    return PRELUDE + textwrap.dedent(source)


@dataclass
class Invoice:
    due: date
    amount: Decimal
    lines: tuple[int, ...]


def family(parent):
    """An agent whose children fail if their input is "fail", wait if it is "wait", and else return it."""

    def main(given=None):
        if not agentrun.info().parent:
            return parent()
        if given == "fail":
            raise agentrun.Final("out of paper")
        return agentrun.signal("never") if given == "wait" else given

    return main


def run_family(parent, **options):
    return AgentTest().run(family(parent), spec=WITH_CHILDREN, **options)


def test_map_runs_each_child_once_within_its_limit_and_shares_the_budget_through_a_kill(local):
    source = agent("""
        def items():
            for n in range(4):
                yield n

        def main(n=None):
            run = agentrun.info()
            if run.parent:
                note(f"begin {n}")
                # The first ends last.
                while n == 0 and "end 3" not in open("log").read():
                    time.sleep(0.01)
                note(f"end {n}")
                return [n, run.parent.run_id, run.parent.key, run.parent.depth, run.budget["usage"]["tokens"]]
            if run.attempt == 1:
                agentrun.spawn("page/0", 0, among=4, limit=2, group="page")
                os.kill(os.getpid(), signal.SIGKILL)
            return agentrun.map("page", items(), limit=2)

        agentrun.run(main)
    """)
    outputs = local.run(source, *CHILDREN, "--set", "budget.usage.tokens=500").outputs
    assert outputs == [[n, "test", f"page/{n}", 1, 100] for n in range(4)]
    others = [line for line in local.lines("log") if line != "begin 0"]
    assert others == [*(f"{event} {n}" for n in (1, 2, 3) for event in ("begin", "end")), "end 0"]
    assert local.lines("log").count("begin 0") == 1


def test_inputs_and_outputs_keep_their_types_under_asyncio():
    invoice = Invoice(date(2030, 1, 2), Decimal("1.10"), (1, 2))

    async def main(given: Invoice | None = None):
        if given:
            assert given == invoice
            return given
        child = await aio.spawn("one", invoice)
        mapped = await aio.map("each", [invoice], Invoice, key=lambda it: it.due.year)
        return [await child.aresult(Invoice), *mapped, *await aio.join([child, "one"], Invoice)]

    run = AgentTest().run(main, spec=WITH_CHILDREN)
    assert run.returned == [invoice] * 4
    assert [child.key for child in run.children] == ["one", "each/2030"]


def test_a_failed_child_raises_unless_it_is_asked_for_as_a_value():
    def parent():
        bad, good = both = agentrun.spawn_each("job", ["fail", None])
        failed, succeeded = agentrun.settle(both)
        assert (bool(failed), failed.phase, failed.run_id) == (False, "Failed", bad.run_id)
        assert (bool(succeeded), succeeded.outputs, good.result()) == (True, None, None)
        assert agentrun.first([bad], check=False) == failed
        for read in (lambda: failed.outputs, bad.result, lambda: agentrun.race([bad])):
            with pytest.raises(agentrun.ChildFailed) as raised:
                read()
            assert raised.value.results == (failed,)
        return agentrun.join(both)

    run = run_family(parent, expect="PermanentFailure")
    assert "the child 'job/0'" in run.message
    assert "out of paper" in run.message


def test_first_leaves_the_others_running_and_race_and_cancel_end_them():
    def parent():
        slow, slower, quick = agentrun.spawn_each("try", ["wait", "wait", 3])
        winners = [agentrun.first([slow, slower, quick]), agentrun.race([slow, quick])]
        return [(it.key, it.outputs) for it in winners], [
            it.phase for it in agentrun.cancel([slower, quick, slow])
        ]

    assert run_family(parent).returned == ([("try/2", 3)] * 2, ["Cancelled", "Succeeded", "Cancelled"])


def test_a_step_may_spawn_and_wait_and_a_checkpoint_may_hold_a_handle():
    @agentrun.step("delegate/{given}")
    def delegate(given):
        return agentrun.spawn(f"inner/{given}", given).result()

    def parent():
        if not (child := agentrun.state()):
            agentrun.checkpoint("spawned", child := agentrun.spawn("outer", 1))
        with pytest.raises(agentrun.ChildFailed) as raised:
            delegate("fail")
        return child.result(), raised.value.results[0].phase, delegate(2)

    run = run_family(parent)
    assert run.returned == (1, "Failed", 2)
    assert run.status["children"]["spawned"] == 3


def test_more_children_than_one_wait_takes_are_waited_for_in_several(monkeypatch):
    monkeypatch.setattr(children, "_MAX_AWAITED", 2)

    def parent():
        idle = agentrun.spawn_each("idle", ["wait"] * 3, limit=1)
        with pytest.raises(ValueError, match="first takes 1 to 2 children, not 3"):
            agentrun.first(idle)
        return [it.phase for it in agentrun.cancel(idle)], agentrun.map("n", range(3))

    run = run_family(parent)
    assert run.returned == (["Cancelled"] * 3, [0, 1, 2])
    assert [wait.key for wait in run.waits] == ["idle/0 and 1 more", "idle/2", "n/0 and 1 more", "n/2"]


def test_a_child_with_another_input_in_a_later_attempt_escalates():
    run_family(lambda: agentrun.map("n", [agentrun.info().attempt]), expect="ReplayDiverged")


def test_a_child_that_answers_a_caught_failure_is_a_compensation():
    @agentrun.step
    def ship():
        raise OSError("no lorry")

    def parent():
        agentrun.spawn("charge")
        try:
            ship()
        except OSError:
            agentrun.spawn("refund")
            raise

    run = run_family(parent, expect="ReplayDiverged")
    assert len(run.ran(ship)) == 1


def test_mistakes_are_refused_before_any_child_is_spawned(local):
    mistakes = [
        (lambda: agentrun.map("n", {1, 2}), TypeError, "is a set"),
        (lambda: agentrun.map("n", "ab"), TypeError, "not a str"),
        (lambda: agentrun.map("n", {"a": 1}), TypeError, "not a dict"),
        (
            lambda: agentrun.map("n", [1, "1"], key=lambda it: it),
            ValueError,
            "several items have the key 'n/1'",
        ),
        (lambda: agentrun.map("n", [1], key=lambda _: object()), TypeError, "a str or an int"),
        (lambda: agentrun.map("n", [1, object()]), agentrun.UnstorableValue, "the child 'n/1'"),
        (lambda: agentrun.map("n", [1, float("nan")]), agentrun.UnstorableValue, "not finite"),
        (lambda: agentrun.map("n", [1, "x" * (257 << 10)]), agentrun.UnstorableValue, "the child 'n/1'"),
        (lambda: agentrun.map("n", [1], limit=0), ValueError, "limit must be"),
        (lambda: agentrun.spawn("n", budget=1), TypeError, "no argument 'budget'"),
        (lambda: agentrun.spawn("n", template="other"), agentrun.Refused, "'n' was refused.*templates"),
        (lambda: agentrun.join(["n"]), agentrun.Refused, "no child has been spawned"),
        (lambda: agentrun.join("n"), TypeError, "not a str"),
        (lambda: agentrun.race([]), ValueError, "not 0"),
    ]
    with local.attempt(*CHILDREN):
        for call, error, text in mistakes:
            with pytest.raises(error, match=text):
                call()
        assert (agentrun.map("n", []), agentrun.cancel([]), agentrun.info().parent) == ([], [], None)
        agentrun.checkpoint("end", None)
    assert "children" not in local.status()


def test_importing_everything_leaves_the_built_in_map_alone():
    assert "map" not in {*agentrun.__all__, *aio.__all__}
