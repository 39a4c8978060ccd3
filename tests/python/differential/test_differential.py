"""With any kills, a generated agent gives the result and the effects of an uninterrupted run, or escalates.

DIFFERENTIAL_SEEDS=FIRST:COUNT chooses other programs, with a quarter as many graphs.
"""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.local import PATIENCE

from . import programs, world

FIRST, COUNT = map(int, os.environ.get("DIFFERENTIAL_SEEDS", "0:24").split(":"))
CASES = [(programs.program, seed) for seed in range(FIRST, FIRST + COUNT)]
CASES += [(programs.graph, seed) for seed in range(FIRST, FIRST + COUNT // 4)]
ESCALATED, WAITING = 3, 4
MAX_STARTS = 30


def furnish(folder):
    (folder / "flags").mkdir(parents=True)
    (folder / "payments").touch()
    for module in ("world.py", "reference.py"):
        shutil.copy(Path(__file__).with_name(module), folder)


def payments(folder):
    return sorted((folder / "payments").read_text().splitlines())


def uninterrupted(folder, source):
    furnish(folder)
    (folder / "agent.py").write_text(source)
    done = subprocess.run(
        [sys.executable, "agent.py"], cwd=folder, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), payments(folder)


def answer(local, request):
    """As a person would who can look at the ledger."""
    if request["kind"] == "approval":
        is_yes = world.number(request.get("subject") or request["key"]) % 3
        local.decide("approve" if is_yes else "reject", request["id"])
        return
    assert request["kind"] == "unknownEffect"
    kind, _, op = request["key"].partition("/")
    assert kind in ("once", "charge"), "only these can be in doubt"
    if op in payments(local.directory):
        local.decide("resolve", request["id"], "--applied", "--value", json.dumps(f"paid {op}"))
    else:
        local.decide("resolve", request["id"], "--not-applied")


@pytest.mark.parametrize(("generate", "seed"), CASES, ids=lambda it: getattr(it, "__name__", it))
def test_kills_change_neither_the_result_nor_the_effects(local, generate, seed):
    dice = random.Random(f"kills {seed}")
    change = dice.choice(programs.CHANGES) if seed % 3 == 2 else None
    outputs, paid = uninterrupted(local.directory / "reference", generate(seed))
    furnish(local.directory)
    local.script(generate(seed), "before.py")
    local.script(generate(seed, change), "after.py")
    # Each attempt may get further than the last. The code changes at one of the first few.
    kills = " ".join(str(dice.randrange(25 * attempt)) for attempt in range(1, dice.randint(3, 6)))
    choose = f'[ "$AGENTRUN_ATTEMPT" -lt {dice.randint(2, 4)} ] && exec "$0" before.py || exec "$0" after.py'
    options = ("--no-wait", "--set", "budget.failures=60", "-e", f"KILL_AT={kills}")

    for _ in range(MAX_STARTS):
        ended = local.run(["sh", "-c", choose, sys.executable], *options)
        status = local.status()
        is_in_doubt = status.get("reason") == "EffectOutcomeUnknown"
        if ended.code != WAITING and not is_in_doubt:
            break
        for request in status["pending"]:
            if request["kind"] in ("approval", "unknownEffect"):
                answer(local, request)

    made = payments(local.directory)
    if ended.code == ESCALATED and change:
        assert status["reason"] in ("ReplayDiverged", "PermanentFailure"), ended.stderr
        assert len(set(made)) == len(made)
        assert set(made) <= set(paid)
    else:
        assert (ended.outputs, made) == (outputs, paid)
