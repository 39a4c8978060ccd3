"""What is judged of gateway agents, graphs, workspaces and children beyond what is of every run."""

import pytest
from tests.chaos.judge import FAMILY, FENCED, FILES, LOST, PAID, STUCK
from tests.chaos.ledger import Order, child_of

from .story import RUN, Story, assert_finds, taken_over


def conversation():
    """A correct one, whose second agent is given the payment's call again, and never sees the first turn."""
    story = Story(Order(("once",), payer="gateway", lags=True))
    for turn in ("turn-1", "turn-2", "turn-3"):
        story.provider.note(RUN, 0, "said", turn, f"nonce-{turn}")
    story.send(1, "acked", "turn-1", "nonce-turn-1")
    story.step(1, "before-once", "a")
    story.send(1, "acked", "turn-2", "nonce-turn-2")
    story.send(2, "acked", "turn-2", "nonce-turn-2")
    story.send(2, "acked", "pay-once", receipt := story.pay(2, "pay-once"))
    story.step(2, "after-once", "b")
    story.succeed()
    return story, f"before-once=a,pay-once={receipt},after-once=b"


def test_a_correct_conversation_passes():
    story, conclusion = conversation()
    story.send(2, "concluded", "", conclusion)
    story.send(3, "concluded", "", conclusion)
    assert story.faults_found() == []


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("before-once=a,", "", "have None for before-once"),
        ("=a", "=c", "have c for before-once"),
        ("before-once=a,", "before-once=a,before-once=a,", "a turn twice"),
    ],
)
def test_the_model_must_be_shown_the_true_conversation(old, new, words):
    story, conclusion = conversation()
    story.send(2, "concluded", "", conclusion.replace(old, new))
    assert_finds(story, LOST, words)


def test_a_conversation_may_not_succeed_without_its_end():
    assert_finds(conversation()[0], LOST, "have None for after-once")


def test_no_lag_excuses_a_lost_answer_or_a_finished_tool_that_runs_again():
    story, _ = conversation()
    story.provider.note(RUN, 0, "said", "turn-2", "another")
    story.send(3, "acked", "turn-2", "another")
    story.send(3, "ran", "after-once", "c")
    assert_finds(story, LOST, "turn-2 was nonce-turn-2 in attempt 1, and another in 3")
    assert_finds(story, LOST, "after-once, acknowledged in attempt 2, ran in 3")


def test_a_payment_may_not_be_released_again_or_to_an_old_agent():
    story, _ = conversation()
    story.begin(1, "pay-once")
    assert_finds(story, FENCED, "wrote pay-once")
    assert_finds(story, PAID, "told to pay it again")


def test_a_graph_may_not_run_a_finished_node_again():
    story = taken_over(payer="LangGraph")
    assert story.faults_found() == []
    story.step(3, "after-idempotent", "c")
    assert_finds(story, LOST, "ran in 3")


def workspace(**order):
    """Its first agent is lost in its second step, after the edit."""
    story = Story(Order(("once",), payer="workspace", **order))
    story.send(1, "found")
    story.step(1, "before-once", "a")
    story.send(1, "ran", "after-once", "b")
    return story


def test_files_may_have_or_lack_a_step_that_was_never_acknowledged():
    kept, lost = workspace(), workspace()
    kept.send(2, "found", "b", "before-once=a,after-once=b,")
    kept.send(2, "acked", "after-once", "b")
    lost.send(2, "found", "a", "before-once=a,")
    lost.send(2, "acked", "before-once", "a")
    lost.step(2, "after-once", "c")
    lost.send(2, "left", "c", "before-once=a,after-once=c,")
    assert kept.findings(FILES) == lost.findings(FILES) == []


@pytest.mark.parametrize(
    ("words", "notes"),
    [
        ("no edit of before-once", [("found",)]),
        ("no edit of after-once", [("found", "a", "before-once=a,"), ("acked", "after-once", "b")]),
        (
            "an edit of after-once",
            [("found", "b", "before-once=a,after-once=b,"), ("ran", "after-once", "c")],
        ),
        ("an edit of after-once", [("found", "c", "before-once=a,after-once=c,")]),
        ("an edit of before-once", [("found", "a", "before-once=a,before-once=a,")]),
        ("of different steps", [("found", "b", "before-once=a,")]),
        ("left the log", [("acked", "before-once", "a"), ("left", "b", "before-once=a,after-once=b,")]),
    ],
)
def test_files_that_disagree_with_the_steps_are_found(words, notes):
    story = workspace()
    for note in notes:
        story.send(2, *note)
    assert_finds(story, FILES, words)


def test_a_lag_may_lose_an_edit_only_with_its_step():
    story = workspace(lags=True)
    story.send(2, "found")
    assert story.findings(FILES) == []
    story.send(2, "acked", "before-once", "a")
    assert_finds(story, FILES, "no edit of before-once")


def test_a_workspace_that_is_never_shown_does_not_pass():
    assert_finds(taken_over(payer="workspace"), FILES, "never showed its files")


@pytest.fixture
def family():
    story = taken_over(payer="parent", children=("once",))
    story.child = story.ledger.outcomes[child_of(RUN, "once")]
    story.child.status = {"runId": "once-1f", "outputs": {"after-once": "z"}}
    story.child.objects, story.child.succeeded_at = ["uid"], 0
    story.send(1, "spawned", "once", "once-1f")
    return story


def test_a_parent_has_to_join_its_child(family):
    assert_finds(family, FAMILY, "succeeded without the child once")
    family.send(2, "joined", "once", "z")
    assert family.findings(FAMILY) == []


def test_a_second_child_or_another_result_is_found(family):
    family.send(2, "spawned", "once", "once-2e")
    family.send(2, "joined", "once", "y")
    family.child.objects.append("another")
    for words in ("the run ids ['once-1f', 'once-2e']", "got y from the child once", "had 2 AgentRuns"):
        assert_finds(family, FAMILY, words)


def test_a_child_is_judged_as_a_run_of_its_own(family):
    assert_finds(family, PAID, "pay-once was charged 0 times")
    family.child.succeeded_at = None
    assert_finds(family, STUCK, "it is still")
