"""Drives `agentrun rehearse` as a user would: by its command line only."""

import contextlib
import re
import signal

from .local import PATIENCE, Started, binary

DIFFERENT = 3


@contextlib.contextmanager
def started(local, command, *options):
    """`command` is a list, Python source, or None with `-f`. It runs in the directory of `local`."""
    command = local.script(command) if isinstance(command, str) else command
    line = [binary(), "rehearse", *options, *(["--", *command] if command else [])]
    log = local.directory / "rehearsal.log"
    rehearsal = Started(list(map(str, line)), log, cwd=local.directory, env=local.env)
    try:
        yield rehearsal
    finally:
        rehearsal.kill(signal.SIGTERM)


def rehearse(local, command, *options):
    with started(local, command, *options) as rehearsal:
        return rehearsal.wait(4 * PATIENCE)


def shell(script):
    return ["sh", "-euc", script]


def assert_passes(ended):
    assert (ended.code, ended.stdout[:13]) == (0, "No difference"), ended.stdout + ended.stderr


def differences(ended):
    """The first line of each, from a rehearsal that must have found some."""
    assert ended.code == DIFFERENT, ended.stdout + ended.stderr
    return re.findall(r"^Difference \d+: (.*)", ended.stdout, re.MULTILINE)


def runs(ended):
    return int(re.search(r"The agent was run (\d+) times", ended.stdout)[1])
