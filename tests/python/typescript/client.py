"""Builds the TypeScript client, and runs its tests, which are written for node:test."""

import fcntl
import functools
import os
import subprocess
from pathlib import Path

from support.local import ROOT

SUITES = sorted(Path(__file__).parent.glob("*.test.mjs"))


def succeed(*command, cwd=ROOT, **variables):
    """Runs a program, and gives its standard output."""
    # A developer's own keys and providers must not be used.
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(("OPENAI_", "ANTHROPIC_"))
    }
    done = subprocess.run(command, cwd=cwd, env=kept | variables, capture_output=True, text=True, timeout=540)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@functools.cache
def built(verb="build"):
    """Runs hack/typescript, in one test process at a time."""
    with open(ROOT / "target/typescript.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        succeed(ROOT / "hack/typescript", verb)


def assert_suite_passes(suite, node="node"):
    report = succeed(node, "--test", "--test-reporter=tap", suite)
    assert "\n# skipped 0\n" in report, report
    assert "\n# pass 0\n" not in report, report
