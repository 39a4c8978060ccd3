import os
import shutil
import subprocess

import pytest
from typescript.client import built


@pytest.fixture(scope="session", autouse=True)
def packages():
    built("frameworks")


@pytest.fixture(scope="session")
def nodes():
    """The first Node of each major version on PATH."""
    found = filter(None, (shutil.which("node", path=folder) for folder in reversed(os.get_exec_path())))
    return {subprocess.check_output([node, "--version"], text=True).split(".")[0]: node for node in found}
