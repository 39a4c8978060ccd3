"""The workflows, and those steps of a release that need nothing from GitHub."""

import hashlib
import os
import re
import shutil
import tarfile
import zipfile

import pytest
import yaml
from support.local import ROOT

from .rendering import CHART, attempt, documents, of_kind, operator_container, render, tool

WORKFLOW = ROOT / ".github/workflows/release.yaml"
CI = WORKFLOW.with_name("ci.yaml")
REPOSITORY = {"GITHUB_SERVER_URL": "https://git.example.com", "GITHUB_REPOSITORY": "Team/AgentRun"}
VERSION = yaml.safe_load((CHART / "Chart.yaml").read_text())["version"]


def jobs():
    return yaml.safe_load(WORKFLOW.read_text())["jobs"]


def run_step(step_id, folder, **env):
    [script] = [step["run"] for job in jobs().values() for step in job["steps"] if step.get("id") == step_id]
    return attempt("bash", "-e", "-o", "pipefail", "-c", script, cwd=folder, env={**os.environ, **env})


@pytest.fixture
def tag(tmp_path):
    def check(name):
        output = tmp_path / "output"
        output.touch()
        env = {"GITHUB_REF_NAME": name, "GITHUB_REPOSITORY": "Team/AgentRun", "GITHUB_OUTPUT": str(output)}
        return run_step("names", ROOT, **env), dict(line.split("=") for line in output.read_text().split())

    return check


def test_actionlint_accepts_the_workflows():
    assert shutil.which("shellcheck"), "without shellcheck, actionlint passes over the scripts"
    tool("actionlint", WORKFLOW, CI)


@pytest.mark.parametrize("workflow", [WORKFLOW, CI], ids=["release", "ci"])
def test_every_action_of_others_is_pinned_to_a_commit(workflow):
    actions = re.findall(r"uses: ([^.\s]\S+)", workflow.read_text())
    assert actions
    assert [action for action in actions if not re.search("@[0-9a-f]{40}$", action)] == []


def test_a_pull_request_can_only_read_and_runs_targets_that_exist():
    workflow = yaml.safe_load(CI.read_text())
    assert workflow["permissions"] == {"contents": "read"}
    assert not any("permissions" in job for job in workflow["jobs"].values())
    debian, desktop = (workflow["jobs"][name]["strategy"]["matrix"] for name in ("debian", "desktop"))
    for target in [each["target"] for each in debian["include"]] + desktop["target"]:
        script = tool("make", "--dry-run", "--no-print-directory", *target.split(), cwd=ROOT).split()[0]
        assert os.access(ROOT / script, os.X_OK)


def test_no_job_that_can_write_checks_out_the_code():
    [writer] = [job for job in jobs().values() if "write" in job["permissions"].values()]
    assert not any("checkout" in step.get("uses", "") for step in writer["steps"])


def test_every_part_has_the_charts_version(tag):
    done, outputs = tag(f"v{VERSION}")
    assert done.returncode == 0, done.stdout
    assert outputs["version"] == VERSION
    assert outputs["image"].endswith("/team/agentrun")


def test_a_tag_of_another_version_is_refused(tag):
    done, outputs = tag("v99.0.0")
    assert (done.returncode, outputs) == (1, {})
    assert 'needs the line: version = "99.0.0"' in done.stdout


def test_the_packaged_chart_installs_the_releases_image(tmp_path):
    for folder in ("charts", "crds"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    done = run_step("chart", tmp_path, VERSION=VERSION, IMAGE="registry.example.com/team/agentrun")
    assert done.returncode == 0, done.stderr
    objects = render({"crds": {"install": True}}, chart=tmp_path / f"dist/agentrun-{VERSION}.tgz")
    assert operator_container(objects)["image"] == f"registry.example.com/team/agentrun:{VERSION}"
    apart = documents((tmp_path / "dist/crds.yaml").read_text())
    assert [crd["spec"] for crd in of_kind("CustomResourceDefinition", objects)] == [
        crd["spec"] for crd in apart
    ]


def test_an_archive_holds_the_programs_of_the_wheel(tmp_path):
    built = tmp_path / "target/dist"
    built.mkdir(parents=True)
    (built / f"agentrun_client-{VERSION}-py3-none-any.whl").touch()
    name = f"agentrun_operator-{VERSION}-py3-none-manylinux_2_17_x86_64.whl"
    with zipfile.ZipFile(built / name, "w") as wheel:
        for program in ("agentrun", "kubectl-agentrun"):
            wheel.writestr(f"agentrun_operator-{VERSION}.data/scripts/{program}", program)
    done = run_step("archive", tmp_path, ARCHIVE="dist/programs.tar.gz")
    assert done.returncode == 0, done.stderr
    assert sorted(os.listdir(tmp_path / "dist")) == [name, "programs.tar.gz"]
    with tarfile.open(tmp_path / "dist/programs.tar.gz") as archive:
        packed = {member.name: (member.mode, archive.extractfile(member).read()) for member in archive}
    assert packed == {"agentrun": (0o755, b"agentrun"), "kubectl-agentrun": (0o755, b"kubectl-agentrun")}


@pytest.fixture
def archives(tmp_path):
    """By platform, named as the workflow names them."""
    shutil.copytree(ROOT / "packaging", tmp_path / "packaging")
    (tmp_path / "dist").mkdir()
    programs = jobs()["programs"]
    [pattern] = [step["env"]["ARCHIVE"] for step in programs["steps"] if step.get("id") == "archive"]
    pattern = pattern.replace("${{ needs.packages.outputs.version }}", VERSION)
    paths = {}
    for platform in (each["platform"] for each in programs["strategy"]["matrix"]["include"]):
        paths[platform] = tmp_path / pattern.replace("${{ matrix.platform }}", platform)
        paths[platform].write_text(platform)
    return paths


def test_the_krew_manifest_has_the_url_and_sum_of_every_platforms_archive(tmp_path, archives):
    done = run_step("manifest", tmp_path, VERSION=VERSION, **REPOSITORY)
    assert done.returncode == 0, done.stderr
    plugin = yaml.safe_load((tmp_path / "agentrun.yaml").read_text())
    assert (plugin["kind"], plugin["metadata"]["name"]) == ("Plugin", "agentrun")
    assert plugin["spec"]["version"] == f"v{VERSION}"
    assert plugin["spec"]["platforms"] == [
        {
            "selector": {"matchLabels": dict(zip(("os", "arch"), platform.split("-"), strict=True))},
            "uri": f"https://git.example.com/Team/AgentRun/releases/download/v{VERSION}/{path.name}",
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
            "bin": "kubectl-agentrun",
        }
        for platform, path in archives.items()
    ]


def test_a_missing_archive_stops_the_release(tmp_path, archives):
    archives["darwin-amd64"].unlink()
    done = run_step("manifest", tmp_path, VERSION=VERSION, **REPOSITORY)
    assert done.returncode == 1
    assert archives["darwin-amd64"].name in done.stderr
    assert "krew" in jobs()["publish"]["needs"]
