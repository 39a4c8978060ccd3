"""`make try`, and `make demo` where it falls back to it, on a machine that has next to no tools.

This folder has no __init__.py, which would make it hide the `packaging` library.
"""

import json
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.local import PATIENCE, ROOT, binary

# The copy has no hack/cluster, so no test here can start a cluster.
PARTS = [
    "hack/try",
    "hack/demo",
    "hack/lib",
    "examples/api-tests",
    "examples/gateway",
    "sdk/python/src",
    "Makefile",
]
STORY = [
    "| Reading ",
    "| Generated ",
    "Killing it with SIGKILL, in the middle of test case 6.",
    "It did not read or generate again, and went on with test case 6.",
    "It waits for approval, with no process running: Save 29 cases and 1 finding(s)",
    "Approving",
    "The run has succeeded. Its suite of 29 cases begins:",
    "| POST /orders: body.items[0].quantity is beyond its maximum: expected one of [400], got 201",
    "The service answered 30 requests for 30 test cases",
    "The kill was charged to none of the run's budgets.",
    "| Calling lookup ",
    "The gateway withholds the model's answer until a person approves",
    "| Calling refund ",
    "The refund is paid. Killing it with SIGKILL",
    "| Sorry about the teapot. We have refunded $45.00, as refund-1.",
    '|   call: refund {"order": "order-17", "cents": 4500}',
    "| In all: ",
    "The shop paid one refund, and the model gave 3 answers for 3 turns.",
]


class Machine:
    """A copy of the checkout, and a PATH with only the programs that a test puts there."""

    def __init__(self, folder: Path) -> None:
        self.checkout, self.bin, self.tmp = folder / "a checkout", folder / "bin", folder / "tmp"
        for part in PARTS:
            (self.checkout / part).parent.mkdir(parents=True, exist_ok=True)
            if (ROOT / part).is_dir():
                shutil.copytree(ROOT / part, self.checkout / part, ignore=lambda *_: ["__pycache__"])
            else:
                shutil.copy(ROOT / part, self.checkout / part)
        self.bin.mkdir()
        self.tmp.mkdir()
        for name in ("make", "bash", "dirname"):
            (self.bin / name).symlink_to(shutil.which(name) or name)
        # Outside its virtual environment, Python has no client installed.
        (self.bin / "python3").symlink_to(Path(sys.executable).resolve())
        self.env = {
            "PATH": str(self.bin),
            "HOME": str(folder),
            "TMPDIR": str(self.tmp),
            "AGENTRUN_BINARY": str(Path(binary()).resolve()),
        }

    def fake(self, program: str, script: str) -> None:
        """`program` is a name on PATH, or a full path."""
        path = self.bin / program
        path.unlink(missing_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def wrap_agentrun(self, before: str) -> None:
        self.fake("wrapper", f'{before}\nexec {shlex.quote(self.env["AGENTRUN_BINARY"])} "$@"')
        self.env["AGENTRUN_BINARY"] = str(self.bin / "wrapper")

    def make(self, target: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["make", target],
            cwd=self.checkout,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )


@pytest.fixture
def machine(tmp_path: Path) -> Machine:
    return Machine(tmp_path)


def assert_tells_the_story(done: subprocess.CompletedProcess[str]) -> None:
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stdout + done.stderr
    rest = done.stdout
    for sentence in STORY:
        _, found, rest = rest.partition(sentence)
        assert found, f"missing or out of order: {sentence}\n{done.stdout}"


def assert_fails(done: subprocess.CompletedProcess[str], complaint: str) -> None:
    assert done.returncode != 0, done.stdout
    assert complaint in done.stderr


def test_it_tells_the_story_with_no_model_or_proxy_and_leaves_nothing_behind(machine: Machine) -> None:
    machine.env |= {"OPENAI_BASE_URL": "unusable", "http_proxy": "unusable://"}
    before = set(machine.checkout.rglob("*"))
    assert_tells_the_story(machine.make("try"))
    assert set(machine.checkout.rglob("*")) == before
    assert not list(machine.tmp.iterdir())


def test_it_builds_only_local_mode_and_runs_what_cargo_built(machine: Machine, tmp_path: Path) -> None:
    messages = [json.dumps({"executable": path}) for path in (None, machine.env.pop("AGENTRUN_BINARY"))]
    machine.fake("cargo", f'echo "$@" >"$HOME/asked"; printf "%s\\n" {shlex.join(messages)}')
    assert_tells_the_story(machine.make("try"))
    asked = (tmp_path / "asked").read_text()
    assert asked.startswith("build --locked --profile try --no-default-features --bin agentrun ")


def test_it_fails_if_the_run_starts_over(machine: Machine) -> None:
    machine.wrap_agentrun('shift; set -- local --fresh "$@"')
    assert_fails(machine.make("try"), "the second attempt read or generated again")


def test_it_fails_if_the_approval_is_lost(machine: Machine) -> None:
    machine.wrap_agentrun('[ "$2" != approve ] || exit 0')
    assert_fails(machine.make("try"), "agentrun local exited with 4, and not with 0")


def test_it_fails_if_the_gateways_run_forgets_its_refund(machine: Machine) -> None:
    """The third start, which follows the kill, loses the journal. The agent then wants to refund again."""
    machine.wrap_agentrun("""
if [ "$2 $3" = "--run-id gateway" ]; then
  if [ -e "$HOME/second" ]; then shift; set -- local --fresh "$@"; fi
  if [ -e "$HOME/first" ]; then : >"$HOME/second"; fi
  : >"$HOME/first"
fi""")
    done = machine.make("try")
    assert "The refund is paid." in done.stdout
    assert_fails(done, "agentrun local exited with 4, and not with 0")


def test_it_fails_if_nothing_runs(machine: Machine) -> None:
    machine.wrap_agentrun("exit 0")
    assert_fails(machine.make("try"), "the run did not get to test case 6")


def test_it_names_what_is_missing(machine: Machine) -> None:
    machine.env["AGENTRUN_BINARY"] = "nowhere"
    assert_fails(machine.make("try"), "nowhere is not a program")
    del machine.env["AGENTRUN_BINARY"]
    assert_fails(machine.make("try"), "cargo is missing")
    machine.fake("cargo", "exit 101")
    assert_fails(machine.make("try"), "the build failed")
    machine.fake("python3", "exit 1")
    assert_fails(machine.make("try"), "Python 3.10 or later is missing")


def test_ctrl_c_ends_it_quietly_and_leaves_nothing_behind(machine: Machine) -> None:
    command = [machine.checkout / "hack/try"]
    with subprocess.Popen(command, env=machine.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as story:
        assert any(b"agrees" in line for line in story.stdout or ())
        story.send_signal(signal.SIGINT)
        _, complaints = story.communicate(timeout=PATIENCE)
    assert (story.returncode, complaints) == (130, b"")
    assert not list(machine.tmp.iterdir())


def test_on_macos_the_demo_tells_the_story_in_local_mode(machine: Machine) -> None:
    machine.fake("uname", "echo Darwin")
    done = machine.make("demo")
    assert "The demo cannot start a cluster here: that needs Linux." in done.stderr
    assert_tells_the_story(done)


@pytest.mark.parametrize(
    ("lacking", "reason"),
    [
        ("root", "that needs root"),
        ("namespaces", "that needs the right to make network namespaces"),
    ],
)
def test_the_demo_says_which_right_it_lacks(machine: Machine, lacking: str, reason: str) -> None:
    machine.fake("uname", "echo Linux")
    machine.fake("id", "echo 1000" if lacking == "root" else "echo 0")
    machine.fake("unshare", "exit 1")
    assert_falls_back(machine, reason)


@pytest.mark.parametrize(
    ("lacking", "reason"),
    [
        ("apt-get", "that needs apt-get"),
        ("micromamba", "that needs micromamba"),
        ("packages", "its programs could not be installed"),
        ("nothing", "it failed to start, as shown above"),
    ],
)
def test_as_root_the_demo_says_what_else_is_wrong(machine: Machine, lacking: str, reason: str) -> None:
    libraries = machine.checkout / "hack/lib"
    with (libraries / "common.sh").open("a") as common:
        common.write("cluster_obstacle() { :; }\n")
    with (libraries / "disposable-cluster.sh").open("a") as disposable:
        disposable.write("claim_cluster() { :; }\n")
    for program in {"apt-get", "micromamba"} - {lacking}:
        machine.fake(program, "exit 1")
    machine.fake(str(machine.checkout / "hack/tools"), "exit 1" if lacking == "packages" else "exit 0")
    machine.fake(str(machine.checkout / "hack/cluster"), 'echo "cluster $1" >&2; [ "$1" = down ]')
    said = assert_falls_back(machine, reason)
    assert ("cluster down" in said) == (lacking == "nothing")


def assert_falls_back(machine: Machine, reason: str) -> str:
    """Returns what the demo said. Its exit status must be the story's."""
    machine.fake(str(machine.checkout / "hack/try"), "echo the story; exit 7")
    done = machine.make("demo")
    assert f"The demo cannot start a cluster here: {reason}." in done.stderr
    assert (done.stdout, "Error 7" in done.stderr) == ("the story\n", True)
    return done.stderr
