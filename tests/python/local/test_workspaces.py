"""The agent's files, and the person's."""

import os
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.local import Local, binary

from .agents import HANG, agentrun, expect, hanging, in_attempt, manifest, sh

NOBODY = 65534


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in paths}


@pytest.fixture
def seed(local):
    folder = local.directory / "seed"
    (folder / "src").mkdir(parents=True)
    (folder / "src/kept").write_text("mine\n")
    (folder / "doomed").write_text("mine\n")
    return folder


@pytest.fixture
def workspace(local):
    return local.directory / ".agentrun/runs/test/workspace"


def test_a_kill_goes_back_to_the_saved_files_and_the_seed_never_changes(local, seed, workspace):
    before = contents(seed)
    agent = sh(
        'cd "$AGENTRUN_WORKSPACE"; agentrun step edit -- sh -c "echo edited >>src/kept; rm doomed"\n'
        + in_attempt(1, f'echo unsaved | tee stray >>src/kept; cd "$OLDPWD"; {HANG}')
    )
    hanging(local, agent, "--workspace", seed).kill()
    expect(local.run(agent, "--workspace", seed), 0, "relative paths lead to your own files")
    assert contents(workspace) == {"src/kept": "mine\nedited\n"}
    assert contents(seed) == before


def test_the_current_directory_is_a_seed_without_the_runs_in_it(local, seed):
    flags = ("--run-id", "a", "--workspace", ".", "--set", "template.spec.containers.0.workingDir=/workspace")
    ended = agentrun(local, *flags, "--", *sh("ls -A; rm doomed"), cwd=seed)
    assert (ended.code, ended.stdout.split()) == (0, ["doomed", "src"])
    assert "your own files" not in ended.stderr
    assert (seed / "doomed").exists()


def test_a_manifests_paths_lead_to_the_workspace(local, workspace):
    container = {
        "command": sh('echo "$OUT /repository http://host/repo" >/repo/seen; pwd -P >>../seen'),
        "env": [{"name": "OUT", "value": "/repo/out"}],
        "workingDir": "/repo/new",
    }
    expect(local.run(None, *manifest(local, container, workspace={"path": "/repo/"})), 0)
    seen = f"{workspace}/out /repository http://host/repo\n{workspace.resolve()}/new\n"
    assert contents(workspace) == {"seen": seen}


def test_this_machines_folder_at_the_manifests_path_is_not_taken_unasked(local, seed, workspace):
    expect(local.run(["true"], "--set", f"workspace.path={seed}"), 0)
    assert list(workspace.iterdir()) == []


def test_a_link_that_the_agent_leaves_is_not_followed_when_its_files_are_cleared(local, seed):
    before = contents(seed)
    swap = f'rmdir "$AGENTRUN_WORKSPACE"; ln -s {seed} "$AGENTRUN_WORKSPACE"; exit 1'
    inside = f'ln -s {seed} "$AGENTRUN_WORKSPACE/link"; exit 1'
    expect(local.run(sh(in_attempt(1, swap) + in_attempt(2, inside)), "--set", "workspace.path=/repo"), 0)
    assert contents(seed) == before


def test_git_does_not_find_the_persons_repository_or_see_the_runs(local, seed):
    subprocess.run(["git", "init", "--quiet", local.directory], check=True)
    agent = sh('git check-ignore .agentrun/runs; cd "$AGENTRUN_WORKSPACE"; ! git status')
    expect(local.run(agent, "--workspace", seed, "--set", "budget.failures=0"), 0, "not a git repository")


def test_without_a_workspace_that_of_an_outer_run_is_not_passed_on(local):
    ended = local.run(sh("echo ${AGENTRUN_WORKSPACE-unset}"), env={"AGENTRUN_WORKSPACE": "/outer"})
    assert ended.stdout == "unset\n"


def test_a_seed_must_be_a_folder_outside_the_runs(local, seed):
    expect(local.run(["true"], "--workspace", seed / "doomed"), 1, "is not a folder")
    expect(agentrun(local, "--dir", ".", "--workspace", seed, "--", "true"), 1, "may not be within --dir")


def test_a_user_without_privileges_resumes_read_only_files_and_keeps_the_run_private(monkeypatch):
    # pytest's own folders, and perhaps the binary's, are closed to other users.
    with tempfile.TemporaryDirectory() as name, Local(name) as local:
        home, user = Path(name), {}
        monkeypatch.setenv("AGENTRUN_BINARY", str(shutil.copy(binary(), home / "agentrun")))
        if os.geteuid() == 0:
            os.chown(home, NOBODY, NOBODY)
            user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        agent = sh(
            'cd "$AGENTRUN_WORKSPACE"\n'
            'agentrun step a -- sh -c "mkdir d; id -u >d/f; chmod 400 d/f; chmod 500 d"\n'
            + in_attempt(1, "exit 1")
            + 'agentrun complete "[$(cat d/f)]"'
        )
        ended = agentrun(
            local, "--set", "workspace.path=/repo", "--set", "backoff.initial=1ms", "--", *agent, **user
        )
        assert ended.outputs == [os.geteuid() or NOBODY]
        assert stat.S_IMODE((home / ".agentrun").stat().st_mode) == 0o700
        (home / "closed").mkdir(mode=0o555)
        expect(agentrun(local, "--dir", "closed/runs", "--", "true", **user), 1, "choose another --dir")


def test_hard_links_stay_one_file(local, seed, workspace):
    agent = sh(
        'cd "$AGENTRUN_WORKSPACE"\n'
        'agentrun step link -- sh -c "ln src/kept a; ln a b; ln a z; cp -p a copy"\n'
        'agentrun step unlink -- sh -c "rm a; cp -p z new; mv new z"\n'
        + in_attempt(1, "kill -9 $$")
        + "echo more >>b"
    )
    expect(local.run(agent, "--workspace", seed), 0)
    linked, apart = "mine\nmore\n", "mine\n"
    assert contents(workspace) == {
        "b": linked,
        "src/kept": linked,
        "z": apart,
        "copy": apart,
        "doomed": apart,
    }


WRITES = """
    import os, pathlib
    import agentrun_client as agentrun

    draft = pathlib.Path(os.environ["AGENTRUN_WORKSPACE"], "draft")
    {before}
    for turn in range(10):
        agentrun.call(f"edit/{{turn}}", draft.write_text, f"edit {{turn}}")
    {after}
    agentrun.approval("publish")
    draft.write_text("new work")
    agentrun.call("publish", int)
"""


@pytest.mark.parametrize(
    ("before", "after", "is_redone"),
    [
        ("draft.write_text('outline')", "", True),
        ("draft.unlink(missing_ok=True)", "", True),
        ("", "draft.open('a').write('signed')", True),
        ("draft.with_name('same').write_text('each time')", "draft.write_text('final')", False),
    ],
)
def test_an_edit_that_a_resume_makes_again_is_warned_of(local, seed, before, after, is_redone):
    agent, options = WRITES.format(before=before, after=after), ("--workspace", seed, "--no-wait")
    assert "has run again" not in local.run(agent, *options).stderr
    local.decide("approve")
    ended = local.run(agent, *options)
    expect(ended, 0)
    assert ('restored workspace, and has changed "draft".' in ended.stderr) == is_redone
    assert ended.stderr.count("has run again") == is_redone
