"""The client as it is installed, type-checked and documented."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.local import ROOT

SDK = ROOT / "sdk/python"
AGENT = """
    import importlib.resources
    import agentrun_client as agentrun

    assert importlib.resources.files(agentrun).joinpath("py.typed").is_file()
    agentrun.run(lambda: [agentrun.call("sum", sum, (1, 2)), agentrun.__file__])
"""


def shell(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_it_works_from_a_wheel_from_a_git_url_and_from_the_wheel_on_the_path(local, tmp_path):
    repository, venv = tmp_path / "repository", tmp_path / "venv"
    shutil.copytree(SDK, repository / "sdk/python", ignore=shutil.ignore_patterns("__pycache__", "dist"))
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], [*author, "commit", "--message", "Copy"]):
        shell("git", *words, cwd=repository)
    shell(sys.executable, "-m", "venv", "--without-pip", venv)
    python = venv / "bin/python"
    shell(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, repository / "sdk/python")
    (wheel,) = tmp_path.glob("agentrun_client-*-py3-none-any.whl")

    def imported_from(path=""):
        total, file = local.run([python, local.script(AGENT)[1]], "--fresh", env={"PYTHONPATH": path}).outputs
        assert total == 3
        return Path(file)

    assert imported_from(str(wheel)).is_relative_to(wheel)
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-index", "--no-compile"]
    shell(*pip, wheel, env={**os.environ, "PYTHONPATH": ""})
    installed = imported_from()
    assert installed.is_relative_to(venv)

    for directory in installed.parent.parent.glob("agentrun_client*"):
        shutil.rmtree(directory)
    # The build borrows this environment's hatchling, so that the test needs no package index.
    tools = str(Path(pytest.__file__).parent.parent)
    url = f"git+file://{repository}#subdirectory=sdk/python"
    shell(*pip, "--no-build-isolation", url, env={**os.environ, "PYTHONPATH": tools})
    assert imported_from() == installed


TYPED = """
import agentrun_client as agentrun

@agentrun.step
def bare(n: int, *, unit: str = "") -> str: return ""

@agentrun.observation("quote/{n}", max_age="5m")
async def quote(n: int) -> float: return 1

@agentrun.effect("pay/{n}", kind="reconcile", timeout=3)
def pay(n: int) -> bytes: return b""

@pay.probe
def find(n: int) -> bytes: return b""

class Shop:
    @agentrun.step("count")
    def count(self, n: int) -> int: return n

    @agentrun.effect("ship/{n}", kind="reconcile", timeout=3)
    def ship(self, n: int) -> bool: return True

    @ship.probe
    def shipped(self, n: int) -> bool: return True

async def main() -> None:
    a: tuple[str, float, bytes, int, bool] = bare(1), await quote(1), pay(1), Shop().count(1), Shop().ship(1)
    b: tuple[str, float] = agentrun.call("k", bare, 1), await agentrun.aio.call("k", quote, 1)
    bare("1")  # wrong
    await quote()  # wrong
    pay(1).real  # wrong
    Shop().count("1")  # wrong
    Shop().ship("1")  # wrong
    Shop().ship(1).upper()  # wrong
    agentrun.call("k", bare, "1")  # wrong
    agentrun.signal("k", int).upper()  # wrong
    c: list[int] = agentrun.map("k", ["a"], int, key=lambda it: it.upper(), template="large")
    agentrun.settle(["k"], int)[0].outputs.upper()  # wrong
    agentrun.Inbox("k").receive(int).value.upper()  # wrong

agentrun.run(main)
"""


def test_a_type_checker_sees_through_the_decorators(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "typed.py"]
    # The extras' libraries would take most of the time.
    command += ["--no-site-packages", "--cache-dir", "target/mypy-client"]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    wrong = {number for number, line in enumerate(TYPED.splitlines(), 1) if line.endswith("# wrong")}
    assert {int(line) for line in re.findall(r"typed\.py:(\d+): error", report)} == wrong, report


def examples():
    pages = "".join(
        page.read_text()
        for page in (
            ROOT / "README.md",
            ROOT / "docs/python.md",
            ROOT / "docs/values.md",
            ROOT / "docs/failures.md",
            SDK / "README.md",
        )
    )
    return re.findall(r"```python\n(.*?)```", pages, re.DOTALL)


@pytest.mark.parametrize("source", examples(), ids=lambda source: re.search(r"def (\w+)", source)[1])
def test_each_example_in_the_docs_runs_to_its_end(local, source):
    options = ("--no-wait", "--set", "budget.failures=0", "--set", "children={}")
    ended = local.run(source, *options)
    if ended.code == 4:
        for key, request in local.pending().items():
            if request["kind"] == "message":
                local.decide("send", "hello")
                local.decide("send", "bye")
            else:
                local.decide("approve", key)
        ended = local.run(source, *options)
    assert ended.outputs
