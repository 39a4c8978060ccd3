"""Kills an unmodified agent, and checks that it finishes as if it had not been."""

import json
import sys

from .run import AGENTS, ESCALATED, KILLED
from .world import LOOKUP, NOTE, REFUND, RESULT

PYTHON_AGENTS = {
    f"{name} {style}": [sys.executable, AGENTS / f"on_{name}.py", style]
    for name, styles in {
        "openai": ["chat", "chat-stream", "responses", "responses-stream", "linked"],
        "anthropic": ["plain", "stream"],
        "agents_sdk": ["plain", "stream"],
        "pydantic_ai": ["openai-chat", "openai-responses", "anthropic"],
        "langchain": ["openai", "anthropic"],
    }.items()
    for style in styles
}
# An uninterrupted run has four calls to the model, and a point before and after each of four tools.
POINTS = 12
CONVERSATION = [
    ("user", "Refund A-17"),
    *[("said", "Step 1."), ("calls", [LOOKUP]), ("results", ["lookup A-17"])],
    *[("said", "Step 2."), ("calls", [REFUND]), ("results", ["refund A-17 4500"])],
    *[("said", "Step 3."), ("calls", [NOTE, LOOKUP]), ("results", ["note paid", "lookup A-17"])],
]


def survives(run, agent, *points):
    """Each point counts the world's events from the start of its attempt. Returns the number of kills."""
    world, kills, points = run.world, 0, [*points]
    while True:
        seen = len(world.seen), len(world.performed)
        ended = run.go_until(agent, None, points[0]) if points else run.go(agent)
        if ended.code == KILLED:
            kills, points = kills + 1, points[1:]
            was_in_refund = run.killed_at in ("tool refund", "did refund")
        elif ended.code == ESCALATED:
            # Only the refund that was under way is in doubt, and a person looks it up.
            assert (run.status()["reason"], kills and was_in_refund) == ("EffectOutcomeUnknown", True), (
                ended.stderr
            )
            assert seen == (len(world.seen), len(world.performed))
            paid = (
                ["--applied", "--value", json.dumps("refund A-17 4500")]
                if world.did("refund")
                else ["--not-applied"]
            )
            run.decide("resolve", *paid)
        else:
            break
    assert (ended.code, ended.stdout.splitlines()[-1:]) == (0, [RESULT]), ended.stderr
    assert world.did("refund") == [REFUND[1]]
    assert world.answered == [CONVERSATION[:length] for length in (1, 4, 7, 10)]
    assert run.usage()["tokens"] == world.tokens
    return kills
