"""An agent on the gateway, forked to try another model."""

import pytest
from gateway.conftest import run, world
from gateway.run import WAITING, GatewayRun
from gateway.world import LOOKUP, REFUND, RESULT, in_turn
from local.reading import read

__all__ = ["run", "world"]

AGENT = """
import subprocess
MODEL = os.environ.get("MODEL", "old")
def talk(prompt, model): return converse(prompt, ask=lambda messages: ask(messages, model))
"""
PLAIN = f"{AGENT}print(talk('Refund A-17', MODEL))"
STAGED = f"""{AGENT}
talk("Refund A-17", os.environ.get("FIRST_MODEL", "old"))
if not subprocess.check_output(["agentrun", "state"]):
    subprocess.run(["agentrun", "checkpoint", "refunded"], input=b"1", check=True)
print(talk("Refund B-2", MODEL))
"""
NEW = ("-e", "MODEL=new")


@pytest.fixture
def fork(run, world):
    """Forks `run`, after which the provider has seen nothing."""
    with GatewayRun(run.directory, world) as forked:
        forked.run_id = "fork"

        def make(checkpoint, *flags):
            read(run, "fork", checkpoint, "--run-id", run.run_id, "--as", "fork", "--yes", *flags)
            world.seen.clear()
            return forked

        yield make


def models(world):
    return {seen.body["model"] for seen in world.seen}


def refunding_the_first(moves):
    return in_turn([REFUND if ("user", "Refund A-17") in moves else LOOKUP])(moves)


def test_the_new_model_is_asked_and_its_refund_is_not_paid_again(run, world, fork):
    assert run.prints(PLAIN) == RESULT
    forked, world.script = fork(0), in_turn([REFUND], [LOOKUP])
    assert "with the same arguments" in forked.escalates(PLAIN, "ReplayDiverged", *NEW)
    forked.decide("resolve", "--applied")
    assert forked.prints(PLAIN, *NEW) == "refund A-17 4500 | lookup A-17"
    assert (models(world), len(world.did("refund"))) == ({"new"}, 1)


def test_a_refund_in_other_words_is_put_to_a_person(run, world, fork):
    run.prints(PLAIN)
    forked, world.script = fork(0), in_turn([("refund", {"order": "a-17", "cents": 4500})])
    assert forked.go(PLAIN, *NEW).code == WAITING
    assert len(world.did("refund")) == 1


def test_a_tool_that_is_to_be_repeated_runs_again(run, world, fork):
    run.prints(PLAIN)
    assert fork(0, "--repeat", "tool:refund*").prints(PLAIN, *NEW) == RESULT
    assert (models(world), len(world.did("refund"))) == ({"new"}, 2)


def test_the_old_models_answers_after_the_checkpoint_are_not_replayed(run, world, fork):
    world.script = refunding_the_first
    assert run.prints(STAGED) == "lookup A-17"
    forked, world.script = fork(1), in_turn([("lookup", {"order": "B-2"})])
    assert forked.prints(STAGED, *NEW) == "lookup B-2"
    assert (models(world), len(world.did("refund"))) == ({"new"}, 1)


def test_another_model_for_the_turns_before_the_checkpoint_stops_the_run(run, world, fork):
    world.script = refunding_the_first
    run.prints(STAGED)
    assert "model" in fork(1).escalates(STAGED, "ReplayDiverged", "-e", "FIRST_MODEL=new")
    assert (world.seen, len(world.did("refund"))) == ([], 1)
