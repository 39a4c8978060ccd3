"""A run in local mode with its web view, for what needs a browser and no pod."""

import os
from pathlib import Path

from support.local import binary

from . import viewer

NO_RETRY = ("--set", "budget.failures=0")


def shell(script):
    """The command of a shell agent."""
    return ["sh", "-euc", f"PATH={Path(binary()).parent}{os.pathsep}$PATH\n{script}"]


def until_there_is(name):
    """Shell text that waits for the test to create a file."""
    return f"until [ -e {name} ]; do sleep 0.05; done"


def view_of(local):
    return viewer.serve([binary(), "local", "ui", "--no-open", "--dir", str(local.directory / ".agentrun")])
