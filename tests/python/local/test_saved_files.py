"""files and cp."""

import os
import stat
import subprocess

import pytest
from support.local import PATIENCE, Local, binary

from .agents import WAITING, expect, sh
from .reading import HOSTILE, data, read

ODD = b"odd/a\nb \x1b[2J\xff\xe2\x80\xae"
# It writes the checkpoints 1 and 2, and after a rewind to the first, 3.
EDITS = f"""
outside=$PWD/outside; cd "$AGENTRUN_WORKSPACE"
if [ "$AGENTRUN_ATTEMPT" = 1 ]; then
  echo one >>note; echo old >gone; mkdir odd empty
  printf '{HOSTILE}\\n' >"$(printf 'odd/a\\nb \\033[2J\\377\\342\\200\\256')"
  head -c 300000 /dev/urandom | tee "$outside.bin" >tool; chmod 4750 tool
  ln -s "$outside" out; ln note twin
  echo 1 | agentrun checkpoint first
  echo two >>note; rm gone; echo discarded >draft; echo more >>tool
  echo 2 | agentrun checkpoint second
else
  echo three >>note
  echo 3 | agentrun checkpoint third
fi
agentrun approval go
"""


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    with Local(tmp_path_factory.mktemp("edited")) as local:
        for folder in ("seed", "outside"):
            (local.directory / folder).mkdir()
        (local.directory / "seed/note").write_text("seed\n")
        line = (sh(EDITS), "--workspace", "seed", "--no-wait")
        expect(local.run(*line), WAITING)
        local.decide("rewind", 1)
        expect(local.run(*line), WAITING)
        yield local


def test_every_checkpoint_has_its_files_even_one_that_was_rewound_over(edited):
    notes = [read(edited, "cp", "note", "-", "--at", at).stdout.split() for at in (1, 2, 3, "latest")]
    assert notes == [["seed", "one"], ["seed", "one", "two"], *[["seed", "one", "three"]] * 2]
    listed = [{it["path"] for it in data(edited, "files", "--at", at)["files"]} for at in (1, 2, 3)]
    assert [names & {"gone", "draft"} for names in listed] == [{"gone"}, {"draft"}, {"gone"}]


def test_a_diff_has_each_change_and_its_lines(edited):
    changes = {it["path"]: it["change"] for it in data(edited, "files", "--at", 2, "--diff", 1)["files"]}
    assert changes == {"draft": "added", "gone": "removed"} | dict.fromkeys(
        ["note", "twin", "tool"], "changed"
    )
    assert "tool is not compared" in read(edited, "files", "tool", "--at", 2, "--diff", 1).stdout
    lines = read(edited, "files", "note", "--diff", 2).stdout.splitlines()
    assert lines[-3:] == [" one", "-two", "+three"]


def test_a_diff_shows_carriage_returns_and_modes(local):
    script = r"""
    cd "$AGENTRUN_WORKSPACE"
    printf 'a\rb\nc\r\n' >bar; chmod 644 bar; echo 1 | agentrun checkpoint first
    printf 'a\rd\nc\n' >bar; chmod 755 bar; echo 2 | agentrun checkpoint second
    """
    expect(local.run(sh(script), "--set", "workspace.path=/workspace"), 0)
    lines = read(local, "files", "--diff", 1).stdout.splitlines()
    assert lines[1:3] == ["old mode 0644", "new mode 0755"]
    assert lines[-4:] == ["-a\u240db", "-c\u240d", "+a\u240dd", "+c"]


def test_odd_names_and_contents_stay_text_with_one_row_each(edited):
    heading, folder, file = read(edited, "files", "odd").stdout.splitlines()
    assert (heading.split()[-1], folder.split()[-1]) == ("PATH", "odd/")
    assert "odd/a\\nb " in file
    assert bytes.fromhex(data(edited, "files", "./odd/")["files"][1]["id"]) == ODD
    assert "gnp.exe" in read(edited, "files", "--diff", 0).stdout
    assert f"out -> {edited.directory}/outside" in read(edited, "files", "out").stdout


def test_a_copy_has_the_bytes_and_modes_with_links_as_links_and_no_set_user_id(edited, tmp_path):
    read(edited, "cp", ".", tmp_path / "all", "--at", 1)
    copy, tool = tmp_path / "all", (edited.directory / "outside.bin").read_bytes()
    assert sorted(os.listdir(copy)) == ["empty", "gone", "note", "odd", "out", "tool", "twin"]
    assert ((copy / "tool").read_bytes(), stat.S_IMODE((copy / "tool").stat().st_mode)) == (tool, 0o750)
    assert (copy / "out").readlink() == edited.directory / "outside"
    assert (copy / "twin").read_text() == "seed\none\n"
    line = [binary(), "local", "cp", ODD, "-"]
    piped = subprocess.run(line, cwd=edited.directory, capture_output=True, check=True, timeout=PATIENCE)
    assert piped.stdout == (copy / os.fsdecode(ODD)).read_bytes()
    assert piped.stdout.startswith(b"\x1b[2J")


def test_a_copy_overwrites_nothing_and_writes_nowhere_else(edited, tmp_path):
    (tmp_path / "note").write_text("mine")
    (tmp_path / "trap").symlink_to(tmp_path / "sprung")
    mode = tmp_path.stat().st_mode
    for path, target, cause in [
        ("note", tmp_path, "exists already"),
        ("gone", tmp_path / "note", "exists already"),
        ("gone", tmp_path / "trap", "exists already"),
        (".", tmp_path, "is not empty"),
        (".", tmp_path / "note", "cannot make"),
        ("../run.json", tmp_path, "has no"),
        ("out/anything", tmp_path, "has no"),
        ("out", "-", "a folder or a link"),
    ]:
        assert cause in read(edited, "cp", path, target, code=1).stderr
    read(edited, "cp", "odd", tmp_path)
    read(edited, "cp", "twin", tmp_path / "renamed")
    assert sorted(os.listdir(tmp_path)) == ["note", "odd", "renamed", "trap"]
    assert ((tmp_path / "note").read_text(), tmp_path.stat().st_mode) == ("mine", mode)
    assert os.listdir(edited.directory / "outside") == []
