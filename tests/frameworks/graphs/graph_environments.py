"""Runs pytest with a set of pinned packages in front of those of target/venv."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support.local import ROOT

HERE = Path(__file__).parent
FOLDER = ROOT / "target/frameworks/graphs"
PIP_SECONDS, SUITE_SECONDS = 600, 2400


def pip(*words):
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *words, "--no-deps"]
    subprocess.run(command, check=True, timeout=PIP_SECONDS)


def made(name, make):
    """A folder under target/, which `make` fills on first use."""
    folder, draft = FOLDER / name, FOLDER / f"{name}.new"
    if not folder.exists():
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        make(draft)
        draft.rename(folder)
    return folder


def installed(name):
    pins = HERE / f"requirements/{name}.txt"
    digest = hashlib.sha256(pins.read_bytes()).hexdigest()[:8]
    return made(f"{name}-{digest}", lambda folder: pip("install", "--target", folder, "--requirement", pins))


def python_with(packages, *words, cwd=ROOT, code=0, **variables):
    """Gives what Python printed, and fails unless it ends with `code`. LangSmith's tracing is off."""
    inherited = {
        name: it for name, it in os.environ.items() if not name.startswith(("LANGSMITH_", "LANGCHAIN_"))
    }
    path = os.pathsep.join(map(str, [installed(packages), HERE, ROOT / "tests/python"]))
    done = subprocess.run(
        [sys.executable, *map(str, words)],
        cwd=cwd,
        env={**inherited, "PYTHONPATH": path, "AWS_EC2_METADATA_DISABLED": "true", **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=SUITE_SECONDS,
    )
    print(done.stdout[-30_000:])
    assert done.returncode == code
    return done.stdout


def pytest_with(packages, *words, **options):
    """Gives the counts of pytest's last line, such as {"passed": 3}."""
    output = python_with(
        packages, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *words, **options
    )
    [*_, summary] = re.findall(r"^\d+ \w+.* in [\d.]+s", output, re.MULTILINE)
    counts = {what: int(count) for count, what in re.findall(r"(\d+) (\w+)", summary)}
    return {what: count for what, count in counts.items() if not what.startswith("warning")}
