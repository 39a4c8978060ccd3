"""Runs the tests of NumPy's and pandas' values on older versions. `make test` runs them on the newest."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.local import ROOT

TESTS = ["tests/python/client/test_arrays.py", "tests/python/client/test_changed_arrays.py"]


def python(*arguments, path=""):
    environment = {**os.environ, "PYTHONPATH": str(path)}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
    return done.stdout


@pytest.mark.parametrize("name", ["oldest.txt", "pandas-2.txt"])
def test_values_and_their_frozen_sample_work_with(name, tmp_path):
    requirements = Path(__file__).with_name(name)
    python("-m", "pip", "install", "--no-deps", "--no-compile", "--target", tmp_path, "-r", requirements)
    for pin in requirements.read_text().split():
        package, version = pin.split("==")
        assert (
            python("-c", f"import {package}; print({package}.__version__)", path=tmp_path) == f"{version}\n"
        )
    python("-m", "pytest", "--quiet", *TESTS, path=tmp_path)
