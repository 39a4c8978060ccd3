"""The parts of the chaos driver that the verdicts rest on."""

from itertools import islice

import pytest
from tests.chaos import schedule
from tests.chaos.aiming import SILENCE, aim
from tests.chaos.ledger import EFFECT_TIMEOUT, FAULTS, PAYERS, Hit, Ledger, Order
from tests.chaos.person import Person, is_expected

from .story import RUN, Story

DOUBT = {"id": "a", "kind": "unknownEffect", "key": "pay-once"}


def test_the_person_says_not_applied_only_once_no_ticket_can_be_used():
    story = Story(Order(("once",)))
    person, ticket = Person(story.provider), story.begin(1, "pay-once")
    assert person.answer(RUN, story.order, DOUBT) is None
    story.now += EFFECT_TIMEOUT
    assert person.answer(RUN, story.order, DOUBT) == {"action": "MarkNotApplied"}
    assert story.send(1, "pay", "pay-once", ticket) == "expired"


def test_the_person_finds_a_payment_that_arrives_after_the_question():
    story = Story(Order(("once",)))
    person, ticket = Person(story.provider), story.begin(1, "pay-once")
    assert person.answer(RUN, story.order, DOUBT) is None
    receipt = story.send(1, "pay", "pay-once", ticket)
    assert person.answer(RUN, story.order, DOUBT) == {"action": "MarkApplied", "value": receipt}


def test_the_person_settles_no_doubt_but_that_about_a_once_payment():
    assert is_expected({**DOUBT, "key": "tool:pay/1f"})
    for kind, key in (("unknownEffect", "pay-reconcile"), ("divergedEffect", "tool:pay/1f")):
        assert not is_expected({"kind": kind, "key": key})


def test_a_seed_gives_each_kind_of_fault_both_shorter_and_longer_than_the_lease():
    first, again, other = (list(islice(schedule.faults(seed, lease=6), 24)) for seed in (7, 7, 8))
    assert first == again != other
    assert {fault.kind for fault in first[: len(FAULTS)]} == set(FAULTS)
    dealt = {(fault.kind, fault.seconds > 6) for fault in first}
    assert dealt == {(kind, longer) for kind in FAULTS for longer in (False, True)}


def test_each_kind_of_payer_comes_with_and_without_a_lag():
    ledger = Ledger(settling=1)
    for number in range(1, 22):
        ledger.add(f"run-{number}", schedule.order(7, number))
    dealt = {(order.payer, order.lags) for order in ledger.orders.values()}
    assert dealt == {(payer, lags) for payer in PAYERS for lags in (False, True)}


@pytest.mark.parametrize(
    ("kind", "silence", "before", "target"),
    [
        ("freeze", SILENCE, None, "n2"),
        ("freeze", SILENCE + 1, None, None),
        ("S3 outage", SILENCE + 1, None, None),
        ("freeze", SILENCE + 1, Hit("S3 outage", "s3", [], began=10), "n2"),
        ("freeze", 1, Hit("partition s3", "n2", [], began=9), None),
        ("freeze", 1, Hit("power cut", "n2", [], began=10.1, ended=10.9), None),
        ("freeze", 1, Hit("API outage", "apiserver", [], began=9), "n2"),
        ("drain", 1, Hit("API outage", "apiserver", [], began=9), None),
    ],
)
def test_a_fault_strikes_only_where_an_agent_is_at_work(kind, silence, before, target):
    story = Story(Order(("once",)))
    story.now = 10
    story.start(1)
    story.now += silence
    story.ledger.hits += [before] if before else []
    hit = aim(schedule.Fault(kind, after=1, seconds=1, aim=0.5), story.provider)
    assert (hit and (hit.target, hit.met)) == (target and (target, [RUN]))


@pytest.mark.parametrize(("pods", "is_struck"), [(1, True), (2, False)])
def test_a_node_is_spared_while_most_of_its_pods_are_starting(pods, is_struck):
    story = Story(Order(("once",)))
    story.ledger.hits.clear()
    story.start(1)
    for number in range(pods):
        story.ledger.add(f"other-{number}", story.order)
    for outcome in story.ledger.outcomes.values():
        outcome.status = {"attempts": [{"number": 1, "node": "n2"}]}
    assert bool(aim(schedule.Fault("freeze", after=1, seconds=1, aim=0), story.provider)) == is_struck
