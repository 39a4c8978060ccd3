"""`agentrun rehearse` of a parent, whose children really run."""

import pytest
from local.agents import expect
from support.rehearsal import assert_passes, rehearse, shell

from .agents import family

CHILDREN = ("--set", "children={}")


def test_a_sound_parent_passes(local):
    agent = family("spawn a; report a", a="agentrun complete 1")
    assert_passes(rehearse(local, shell(agent), *CHILDREN))


@pytest.mark.parametrize(
    ("parent", "told"),
    [
        ("agentrun spawn a/$$ --input 1; agentrun join a/$$", 'It last asked for the wait for children "a/'),
        ("agentrun spawn a --input $$; agentrun join a", '"child:a" has happened, and the agent now asks'),
    ],
    ids=["in a key", "in an input"],
)
def test_a_process_id_in_a_spawn_is_found_as_soon_as_the_parent_resumes(local, parent, told):
    expect(rehearse(local, shell(family(parent)), *CHILDREN, "--max-attempts", "3"), 1, told)
