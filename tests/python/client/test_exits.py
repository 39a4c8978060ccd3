"""A library's `sys.exit(0)` inside a step is no success."""

import pytest

ESCALATED = 3
PRELUDE = """
import argparse, asyncio, sys
from concurrent.futures import ThreadPoolExecutor
import agentrun_client as agentrun

@agentrun.step
def tool():
    argparse.ArgumentParser().parse_args(["--help"])

async def in_task():
    await asyncio.gather(agentrun.aio.call("exit", sys.exit))
"""


@pytest.mark.parametrize(
    "program",
    [
        "agentrun.run(lambda: tool())",
        "agentrun.run(lambda: agentrun.call('outer', tool))",
        "agentrun.run(lambda: ThreadPoolExecutor().submit(tool).result())",
        "agentrun.run(in_task)",
        "tool()",
        "import os; agentrun.run(lambda: agentrun.call('hard', os._exit, 0))",
        "asyncio.run(in_task())",
        "import os; agentrun.run(lambda: agentrun.call('replaced', os.execlp, 'true', 'true'))",
        "import ctypes; agentrun.run(lambda: agentrun.call('native', lambda: ctypes.CDLL(None).exit(0)))",
    ],
)
def test_an_exit_inside_a_step_fails_the_attempt(local, program):
    ended = local.run(PRELUDE + program, "--set", "budget.failures=0")
    assert ended.code == ESCALATED, ended.stderr
    assert "was called inside the step" in ended.stderr


@pytest.mark.parametrize(
    ("program", "outputs"),
    [
        ("agentrun.run(lambda: sys.exit(0))", None),
        ("import os; agentrun.call('step', int); os.execlp('true', 'true')", None),
        ("import ctypes; agentrun.call('step', int); ctypes.CDLL(None).exit(0)", None),
        ("import os; agentrun.run(lambda: (agentrun.call('step', int), os._exit(0)))", None),
        ("agentrun.run(lambda: agentrun.call('last', lambda: (agentrun.complete(7), sys.exit(0))))", 7),
        ("try: tool()\nexcept SystemExit as exit: agentrun.complete(exit.code); sys.exit(exit.code)", 0),
    ],
)
def test_an_exit_that_is_meant_still_succeeds(local, program, outputs):
    assert local.run(PRELUDE + program, "--set", "budget.failures=0").code == 0
    assert local.status().get("outputs") == outputs
