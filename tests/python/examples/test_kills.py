"""$AGENTRUN_TEST_SEED repeats a session's choice of points."""

import collections
import itertools
import os
import random
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from .kills import MOMENTS, VICTIMS, Example, Trial, at_random, once_after_the_effect

# `make soak` asks for 100.
KILLS = int(os.environ.get("AGENTRUN_TEST_KILLS", "20"))
MAX_RUNS = 100
KILLS_A_RUN = 7
# At least so many kills fall between the effect and its record.
KILLS_IN_DOUBT = max(KILLS // 20, 2)
# A run in doubt idles until its effect's timeout has passed, so there are more than processors.
SIDE_BY_SIDE = 4

every_example = pytest.mark.parametrize(
    "example",
    [
        Example("api-tests", {"API_URL": "{}", "SAVE_TO": "{}/files/suite.json"}, "PUT /files/suite.json"),
        Example("refund-agent", {"PAYMENTS_URL": "{}"}, "POST /refunds"),
        Example("langgraph-agent", {"DEPLOYMENTS_URL": "{}"}, "POST /rollbacks"),
    ],
    ids=lambda example: example.name,
)


def in_doubt(kills):
    return sum(unrecorded for _, _, unrecorded in kills)


def are_of_every_kind(kills):
    victims, moments = {kill.victim for kill, *_ in kills}, {kill.moment for kill, *_ in kills}
    return (victims, moments) == (set(VICTIMS), set(MOMENTS))


def assert_undisturbed(outcome, reference):
    assert len(outcome.ledger) == 1, f"the effect happened {len(outcome.ledger)} times after {outcome.kills}"
    assert (outcome.outputs, outcome.ledger) == (reference.outputs, reference.ledger), outcome.kills


@every_example
@pytest.mark.timeout(1200)
def test_killed_at_random_points_it_ends_as_if_undisturbed(example, tmp_path):
    seed = os.environ.get("AGENTRUN_TEST_SEED") or secrets.token_hex(4)
    print(f"AGENTRUN_TEST_SEED={seed}")
    reference = Trial(example, tmp_path / "undisturbed", lambda *_: None).play()
    chance = min(KILLS_A_RUN / reference.calls, 0.4)
    numbers, trials, failed = itertools.count(), [], threading.Event()

    def so_far():
        return [kill for trial in trials for kill in trial.outcome.kills]

    def wanted(is_effect):
        kills = so_far()
        too_few = len(kills) < KILLS or not are_of_every_kind(kills)
        return not failed.is_set() and (too_few or (is_effect and in_doubt(kills) < KILLS_IN_DOUBT))

    def work():
        try:
            while wanted(is_effect=True):
                number = next(numbers)
                assert number < MAX_RUNS, "the kills miss the runs"
                aim = at_random(random.Random(f"{seed}/{number}"), chance, wanted)
                trials.append(trial := Trial(example, tmp_path / str(number), aim))
                assert_undisturbed(trial.play(), reference)
        except BaseException:
            failed.set()
            raise

    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        for worker in [pool.submit(work) for _ in range(SIDE_BY_SIDE)]:
            worker.result()

    kills = so_far()
    print(f"{len(kills)} kills in {len(trials)} runs, {in_doubt(kills)} between the effect and its record")
    print(collections.Counter(call.partition("?")[0] for _, call, _ in kills))


@every_example
def test_the_check_catches_an_effect_that_is_only_a_plain_step(example, tmp_path):
    wrapper = [Path(__file__).with_name("without_effects.py")]
    outcome = Trial(example, tmp_path, once_after_the_effect(), wrapper).play()
    with pytest.raises(AssertionError, match="the effect happened 2 times"):
        assert_undisturbed(outcome, outcome)
