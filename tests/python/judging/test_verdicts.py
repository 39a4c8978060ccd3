"""Each verdict of `make chaos` fails on a ledger with its fault, and on no correct one."""

import pytest
from tests.chaos.judge import FENCED, LEFT, LOST, PAID, STUCK, TRIED, judge
from tests.chaos.ledger import EFFECT_TIMEOUT, PAYERS, Order
from tests.chaos.summary import Result, summary

from .story import RUN, Story, assert_finds, taken_over


@pytest.fixture
def story():
    return taken_over()


def test_a_correct_takeover_passes(story):
    assert story.faults_found() == []


def test_what_an_old_agent_tells_late_is_no_finding(story):
    story.send(1, "ran", "after-idempotent", "never recorded")
    story.send(1, "saving", "2", "never recorded")
    story.send(1, "ran", "before-idempotent", "a")
    assert story.faults_found() == []


def test_an_acknowledgement_that_is_told_late_is_no_finding():
    story = Story(Order(("once",)))
    story.send(1, "ran", "before-once", "a")
    story.start(2)
    story.send(2, "acked", "before-once", "a")
    story.send(1, "acked", "before-once", "a")
    assert story.findings(LOST) == story.findings(FENCED) == []


@pytest.mark.parametrize(
    ("verdict", "words", "notes"),
    [
        (LOST, "ran in 2", [(2, "ran", "before-idempotent", "c")]),
        (LOST, "in attempt 2, ran in 2", [(2, "ran", "after-idempotent", "c")]),
        (LOST, "probed in 3", [(3, "probe", "pay-idempotent")]),
        (LOST, "was a in attempt 1, and c in 3", [(3, "acked", "before-idempotent", "c")]),
        (LOST, "which nobody produced", [(2, "acked", "other", "c")]),
        (LOST, "without the checkpoint 1", [(3, "resumed", "0")]),
        (LOST, "without the checkpoint 1", [(2, "saving", "1", "y"), (3, "resumed", "1", "y")]),
        (LOST, "a state that nobody saved", [(3, "resumed", "2", "y")]),
        (LOST, "another followed", [(2, "completed"), (3, "started", "n3", "c")]),
        (FENCED, "wrote other", [(1, "ran", "other", "c"), (1, "acked", "other", "c")]),
        (FENCED, "wrote 2", [(1, "saving", "2", "y"), (1, "saved", "2", "y")]),
        (FENCED, "had 2 agents", [(2, "started", "n3", "c")]),
        (PAID, "of no charge", [(2, "acked", "pay-idempotent", "999")]),
    ],
)
def test_a_wrong_note_is_found(story, verdict, words, notes):
    for note in notes:
        story.send(*note)
    assert_finds(story, verdict, words)


def test_outputs_must_be_the_acknowledged_results(story):
    story.outcome.status["outputs"]["after-idempotent"] = "c"
    assert_finds(story, LOST, "the outputs have c")


def test_an_acknowledged_payment_is_not_put_to_a_person(story):
    story.provider.note(RUN, 0, "asked", "pay-idempotent", "unknownEffect")
    assert_finds(story, LOST, "put to a person")


def test_an_old_attempt_may_not_begin_a_payment(story):
    story.begin(1, "pay-idempotent")
    assert_finds(story, FENCED, "wrote pay-idempotent")


@pytest.mark.parametrize(("kind", "keys"), [("idempotent", "ab"), ("reconcile", "aa"), ("once", "aa")])
def test_a_second_payment_is_booked_and_found(kind, keys):
    story = Story(Order((kind,)))
    for attempt, key in enumerate(keys, 1):
        story.pay(attempt, f"pay-{kind}", key)
    assert_finds(story, PAID, "charged 2 times instead of 1")


def test_an_expired_ticket_does_not_hide_being_told_to_pay_again():
    story = Story(Order(("once",)))
    story.pay(1, "pay-once")
    ticket = story.begin(2, "pay-once")
    story.now += EFFECT_TIMEOUT
    assert story.send(2, "pay", "pay-once", ticket) == "expired"
    assert_finds(story, PAID, "told to pay it again")


def test_a_frozen_agent_s_payment_is_refused_after_the_probe():
    story = Story(Order(("reconcile",)))
    ticket = story.begin(1, "pay-reconcile")
    story.now += EFFECT_TIMEOUT
    assert story.send(2, "probe", "pay-reconcile") == ""
    story.pay(2, "pay-reconcile")
    assert story.send(1, "pay", "pay-reconcile", ticket) == "expired"
    assert story.findings(PAID) == []


def test_a_probe_within_the_timeout_is_found():
    story = Story(Order(("reconcile",)))
    story.begin(1, "pay-reconcile")
    story.now += EFFECT_TIMEOUT - 1
    story.send(2, "probe", "pay-reconcile")
    assert_finds(story, PAID, "within the timeout")


def test_a_run_that_succeeds_without_paying_is_found():
    story = Story(Order(("once",)))
    story.succeed()
    assert_finds(story, PAID, "charged 0 times instead of 1")


@pytest.mark.parametrize(
    ("answer", "words"), [("Approve", "without an approval"), ("Reject", "instead of 0")]
)
def test_a_payment_needs_its_approval_first(answer, words):
    story = Story(Order(("once",), needs_approval="once", answer=answer))
    story.pay(1, "pay-once")
    story.provider.note(RUN, 0, "answered", "approval", answer)
    assert_finds(story, PAID, words)


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("succeeded_at", None, "it is still"),
        ("succeeded_at", 103, "only 101 s after the last fault"),
        ("escalation", "Escalated (CheckpointCorrupt)", "CheckpointCorrupt"),
        ("status", {"spent": {"failures": 1}}, "charged 1 failures"),
    ],
)
def test_a_run_that_ends_badly_is_found(story, field, value, words):
    setattr(story.outcome, field, value)
    assert_finds(story, STUCK, words)


def test_a_session_that_is_cut_short_calls_a_run_stuck_only_once_it_has_had_its_time(story):
    story.outcome.succeeded_at, story.ledger.cut_short = None, "it passed its deadline"
    story.ledger.ended_at = 101
    assert story.findings(STUCK) == []
    story.ledger.ended_at = 102
    assert_finds(story, STUCK, "it is still")


def test_a_pod_left_running_fails_the_session_and_its_summary(story):
    story.ledger.left_running = ["the pod run-1-1 is Running"]
    report = summary([Result(1, story.ledger, judge(story.ledger))], lease=6)
    assert f"| {LEFT} | **No**: 1 |" in report
    assert f"| {LOST} | Yes |" in report
    assert "the pod run-1-1 is Running" in report


def test_the_summary_of_several_seeds_adds_them_up_and_keeps_each_one_s_findings(story):
    other = taken_over()
    other.outcome.escalation = "Escalated"
    report = summary([Result(1, story.ledger, []), Result(2, other.ledger, other.faults_found())], lease=6)
    assert "Seeds 1, 2, `leaseDuration` 6 s: 2 runs through 18 faults" in report
    assert "| Shell | 2 | 2 | 2 | 2 | 0 |" in report
    assert f"| {STUCK} | **No**: 1 |" in report
    assert "- Seed 2, run-1: it stopped as Escalated" in report


@pytest.mark.parametrize("payer", PAYERS)
@pytest.mark.parametrize("lags", [False, True])
def test_a_takeover_counts_only_for_its_own_kind_of_payer(payer, lags):
    missing = [other for other in PAYERS if other != payer] + ["`maxLag`"] * (not lags)
    story = taken_over(payer=payer, lags=lags)
    assert story.findings(TRIED) == [f"no {kind} run was taken over" for kind in missing]


def test_a_session_that_tried_too_little_fails():
    story = Story(Order(("once",)))
    story.ledger.hits.pop()
    story.ledger.cut_short = "it was interrupted"
    for words in ("no API outage", "no shell run was taken over", "no fault fell", "interrupted"):
        assert_finds(story, TRIED, words)
