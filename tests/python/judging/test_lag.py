"""A run with `durability.maxLag` may lose a suffix of its plain work, and nothing else."""

import pytest
from tests.chaos import lag
from tests.chaos.judge import FENCED, LOST
from tests.chaos.ledger import MAX_LAG, Order

from .story import RUN, Story, assert_finds


def plain_work(lags=True):
    story = Story(Order(("once", "idempotent"), lags=lags))
    story.start(1)
    story.step(1, "after-once", "a")
    story.save(1, "1", "x")
    story.step(1, "before-idempotent", "b")
    return story


def start_afresh(story):
    story.start(2)
    story.step(2, "after-once", "c")
    story.save(2, "1", "y")
    story.step(2, "before-idempotent", "d")


def test_a_suffix_may_be_lost_only_under_a_lag():
    lagging, strict = plain_work(), plain_work(lags=False)
    start_afresh(lagging)
    start_afresh(strict)
    assert lagging.findings(LOST) == []
    assert len(lag.lost(lagging.ledger.notes, lagging.order, lagging.outcome)) == 3
    assert_finds(strict, LOST, "after-once, acknowledged in attempt 1, ran in 2")


def test_a_gap_is_found():
    story = plain_work()
    story.start(2)
    story.send(2, "acked", "before-idempotent", "b")
    story.step(2, "after-once", "c")
    assert_finds(story, LOST, "without the checkpoint 1")
    assert_finds(story, LOST, "after-once, acknowledged in attempt 1, ran in 2")


def pass_the_lag(story):
    story.now += MAX_LAG + 0.1
    story.save(1, "2", "z")


FLUSHES = {
    "an intent": lambda story: story.begin(1, "pay-idempotent"),
    "a spawn": lambda story: story.send(1, "spawned", "once", "once-1f"),
    "a wait": lambda story: story.outcome.attempts.update({1: {"reason": "Stopped"}}),
    "a call after the lag": pass_the_lag,
}


@pytest.mark.parametrize("flush", FLUSHES)
def test_nothing_before_a_flush_may_be_lost(flush):
    story = plain_work()
    FLUSHES[flush](story)
    start_afresh(story)
    assert_finds(story, LOST, "before-idempotent, acknowledged in attempt 1, ran in 2")


def test_a_payment_s_result_may_not_be_lost():
    story = plain_work()
    story.send(1, "acked", "pay-idempotent", story.pay(1, "pay-idempotent"))
    story.pay(2, "pay-idempotent")
    assert_finds(story, LOST, "pay-idempotent, acknowledged in attempt 1, ran in 2")


def test_what_was_replayed_may_not_be_lost():
    story = plain_work()
    story.send(2, "acked", "after-once", "a")
    story.provider.note(RUN, 3, "ran", "after-once", "c")
    assert_finds(story, LOST, "ran in 3")


def test_an_old_attempt_s_plain_write_may_be_acknowledged_but_not_kept():
    story = plain_work()
    story.start(2, "1", "x")
    story.step(1, "after-idempotent", "e")
    assert story.findings(FENCED) == []
    story.send(3, "acked", "after-idempotent", "e")
    assert_finds(story, FENCED, "wrote after-idempotent")
