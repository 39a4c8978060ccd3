"""hack/check-layers notices each kind of violation."""

import shutil
import subprocess
import sys

import pytest
from support.local import ROOT


def check(source):
    return subprocess.run(
        [sys.executable, ROOT / "hack/check-layers", source], capture_output=True, text=True
    )


def test_the_source_keeps_its_layers():
    assert check(ROOT / "src").returncode == 0


@pytest.mark.parametrize(
    ("file", "line", "complaint"),
    [
        ("plan/start.rs", "use crate::{api::Phase, runtime::Session};", "plan::start imports runtime"),
        ("local/child.rs", "fn f() { crate::operator::run(); }", "local::child imports operator"),
        ("journal/numbers.rs", "use super::Record;", "import cycle: journal::"),
        ("plan/observed.rs", "fn f() { super::gate::g(); }", "import cycle: plan::"),
        ("store/probe.rs", "use crate::deprecated::store::Patient;", "imports deprecated"),
        ("helpers.rs", "", "src/helpers.rs is not a folder"),
    ],
)
def test_a_violation_is_named(tmp_path, file, line, complaint):
    source = shutil.copytree(ROOT / "src", tmp_path / "src")
    changed = source / file
    changed.write_text(line + "\n" + (changed.read_text() if changed.exists() else ""))
    done = check(source)
    assert done.returncode == 1
    assert complaint in done.stderr
