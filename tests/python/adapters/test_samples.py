"""Journals that a release stored, which every later one must resume. Never regenerate a released sample.

In each, `program` has had its chat and its stream answered, changed its context and paid a refund. It waits
for the approval of another refund.
"""

import shutil
from pathlib import Path

import pytest
from gateway.world import REFUND, Say, in_turn

from agentrun_client.pydantic_ai import ToolEffect

from .kits import KITS, refund


def script(moves):
    paying = in_turn([("note", {"text": "seen"})], [REFUND], [REFUND])
    return paying(moves) if moves[0] == ("user", "pay") else Say(f"answer {len(moves)}")


def program(kit):
    def note(ctx: kit.Context, text: str) -> str:
        kit.data(ctx)["notes"].append(text)
        return text

    async def main():
        agent = kit.agent(
            [note, refund], approval=[refund], effects={"refund": ToolEffect()}, instructions="Hi."
        )
        said = [*await kit.chat(agent, ["a", "b"]), "".join(await kit.stream(agent, "c"))]
        return [*said, await kit.run(agent, "pay", context := {"user": 7, "notes": []}), context]

    return main


@pytest.mark.parametrize("name", KITS)
def test_a_stored_run_resumes(name, run, world):
    shutil.copytree(Path(__file__).parent / "samples" / f"{name}-1", run.directory / ".agentrun")
    world.script = script
    run.waits(main := program(KITS[name]))
    run.decide("approve")
    assert run.go(main).outputs == [
        *("answer 1", "answer 3", "answer 1"),
        "seen | refund A-17 4500 | refund A-17 4500",
        {"user": 7, "notes": ["seen"]},
    ]
    assert (len(world.answered), len(world.performed)) == (1, 1)
