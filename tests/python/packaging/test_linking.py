"""Which builds are static, seen on a trivial crate that has the checkout's Cargo settings."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from support.local import PATIENCE, ROOT


@pytest.fixture
def crate(tmp_path: Path) -> Path:
    shutil.copytree(ROOT / ".cargo", tmp_path / ".cargo")
    (tmp_path / "Cargo.toml").write_text('[package]\nname = "agentrun"\nedition = "2024"\n')
    (tmp_path / "src").mkdir()
    (tmp_path / "src/main.rs").write_text("fn main() {}\n")
    shell(tmp_path, "cargo generate-lockfile --offline")
    return tmp_path


def shell(folder: Path, script: str) -> str:
    """Runs as in a new terminal, without the settings that `make test` has exported."""
    env = {name: value for name, value in os.environ.items() if not re.match("CARGO_(BUILD|TARGET)_", name)}
    command = ["bash", "-euc", script]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done.stdout


def is_static(folder: Path, program: str) -> bool:
    return "INTERP" not in shell(folder, f"readelf --program-headers {program}")


def test_cargo_install_gives_a_dynamic_program(crate: Path) -> None:
    shell(crate, "cargo install --locked --offline --path . --root installed")
    assert not is_static(crate, "installed/bin/agentrun")


def test_the_development_scripts_build_a_static_program(crate: Path) -> None:
    common = shlex.quote(str(ROOT / "hack/lib/common.sh"))
    shell(crate, f"source {common}; link_statically; cargo build --offline")
    assert is_static(crate, "target/$(rustc --print host-tuple)/debug/agentrun")


def test_the_dockerfile_builds_a_static_program(crate: Path) -> None:
    [command] = re.findall(r"^RUN (.*)", (ROOT / "Dockerfile").read_text().replace("\\\n", ""), re.MULTILINE)
    (crate / "src/bin").mkdir()
    (crate / "src/bin/agentrun-verbs.rs").write_text("fn main() {}\n")
    shell(crate, command.replace(" /agentrun-", " agentrun-"))
    assert is_static(crate, "agentrun-bin")
    assert is_static(crate, "agentrun-verbs")
