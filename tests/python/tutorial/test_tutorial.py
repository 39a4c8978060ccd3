"""The tutorial's files and commands, unchanged. The tests supply only what it says to install first."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import cluster
from support.local import binary

from . import page

LOCAL_HALF, CLUSTER_HALF = page.halves()


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    (tmp_path / "report").mkdir()
    return tmp_path / "report"


@pytest.fixture
def env() -> dict[str, str]:
    """In place of `cargo install` and `pip install`: the built programs, and the tests' Python."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("AGENTRUN_", "AWS_"))}
    path = [str(Path(binary()).parent), str(Path(sys.executable).parent), os.environ["PATH"]]
    return {**kept, "PATH": os.pathsep.join(path), "AWS_EC2_METADATA_DISABLED": "true"}


def test_the_local_half_prints_what_the_page_shows(folder: Path, env: dict[str, str]) -> None:
    page.follow(LOCAL_HALF, folder, env)


@pytest.mark.cluster
def test_the_cluster_half_prints_what_the_page_shows(
    tmp_path: Path, folder: Path, env: dict[str, str]
) -> None:
    cluster.examples_image()
    with cluster.namespace("tutorial") as namespace:
        # The page uses the current namespace. Other tests share the kubeconfig, so it is set in a copy.
        kubeconfig = str(shutil.copy(os.environ["KUBECONFIG"], tmp_path / "kubeconfig"))
        cluster.command(
            *("kubectl", "--kubeconfig", kubeconfig),
            *("config", "set-context", "--current", "--namespace", namespace.name),
        )
        page.follow(CLUSTER_HALF, folder, {**env, "KUBECONFIG": kubeconfig})


@pytest.mark.parametrize(
    ("shown", "printed", "expected"),
    [
        ("a   b\n", "a b", True),
        ("a ... d\n", "a b c d\n", True),
        ("a\n...\nd\n", "a\nb\nc\nd\n", True),
        ("a ... d\n", "a b\nc d\n", False),
        ("a\n", "a\na\n", False),
        ("a.c\n", "abc\n", False),
        ("", "a warning\n", False),
    ],
)
def test_only_dots_and_spacing_excuse_a_difference(shown: str, printed: str, expected: bool) -> None:
    assert page.matches(shown, printed) is expected
