"""Forks of a run that had unread messages or unfinished children at the checkpoint."""

from local.agents import WAITING, expect

from .test_local import CHILDREN, shop

__all__ = ["shop"]


def test_messages_that_were_queued_but_not_taken_at_the_checkpoint_are_dropped(shop):
    script = """
    one=$(agentrun receive chat 1); reach 1 heard
    two=$(agentrun receive chat 2); agentrun complete "[$one, $two]"
    """
    expect(shop.run("source", script), WAITING)
    for text in "ab":
        shop.source.decide("send", text)
    assert [it["value"] for it in shop.run("source", script).outputs] == ["a", "b"]
    shop.fork(1)
    expect(shop.run("fork", script), WAITING)
    shop["fork"].decide("send", "c")
    assert [it["value"] for it in shop.run("fork", script).outputs] == ["a", "c"]


def test_a_first_that_was_settled_before_the_checkpoint_needs_no_unfinished_loser(shop):
    script = """
    case $(agentrun input) in
    1) agentrun approval never; exit;;
    2) agentrun complete 2; exit;;
    esac
    agentrun spawn slow --input 1; agentrun spawn fast --input 2
    winner=$(agentrun join --first slow fast); reach 1 won
    agentrun approval go; agentrun complete "$winner"
    """
    expect(shop.run("source", script, *CHILDREN), WAITING)
    shop.fork(1)
    expect(shop.run("fork", script, *CHILDREN), WAITING)
    shop["fork"].decide("approve", "go")
    assert shop.run("fork", script, *CHILDREN).outputs["key"] == "fast"
