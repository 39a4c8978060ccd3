"""The client as people get it: from a tarball or a git URL, and through a bundler."""

import json
import shutil

import pytest
from support.local import ROOT, Local
from typescript.client import succeed

NPM = ("npm", "--no-audit", "--no-fund", "--no-update-notifier", "--prefer-offline")
AGENT = """
import { approval, run, step } from "agentrun-client";
import { durableModel } from "agentrun-client/ai";
import { testRun } from "agentrun-client/testing";
import required from "./required.cjs";

const draw = step("draw", (_: number) => Math.random());
await run(async () => {
  const drawn: number = await draw(1);
  await approval("go", drawn);
  return [await required.double(21), typeof durableModel, typeof testRun];
});
"""
REQUIRED = 'exports.double = require("agentrun-client").step("double", (number) => number * 2);'
OUTPUTS = [42, "function", "function"]


@pytest.fixture
def local(tmp_path):
    with Local(tmp_path / "project") as run:
        yield run


@pytest.fixture
def repository(tmp_path):
    """A repository with what git would hold of the client, so with nothing built."""
    folder = tmp_path / "repository"
    listed = ("ls-files", "--cached", "--others", "--exclude-standard", "package.json", ".gitignore", "sdk")
    for name in succeed("git", *listed).splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgSign=false")
    for words in (["init"], ["add", "."], ["commit", "--message", "The client"]):
        succeed(*git, *words, cwd=folder)
    return folder


def tarball(repository):
    client = repository / "sdk/typescript"
    succeed(*NPM, "ci", cwd=client)
    return client / succeed(*NPM, "pack", cwd=client).split()[-1]


def write_agent(folder):
    (folder / "package.json").write_text('{"type": "module"}')
    (folder / "agent.ts").write_text(AGENT)
    (folder / "required.cjs").write_text(REQUIRED)


def approve_between(local, first, second):
    assert local.run(first, "--no-wait").code == 4
    local.decide("approve")
    return local.run(second, "--no-wait").outputs


@pytest.mark.parametrize("source", [tarball, lambda it: f"git+file://{it}"], ids=["tarball", "git"])
def test_it_installs_alone_and_works_with_import_and_require(local, repository, source):
    project = local.directory
    write_agent(project)
    succeed(*NPM, "install", source(repository), cwd=project)
    assert [path.name for path in (project / "node_modules").glob("[!.]*")] == ["agentrun-client"]
    assert approve_between(local, ["node", "agent.ts"], ["node", "agent.ts"]) == OUTPUTS

    options = {"strict": True, "noEmit": True, "allowJs": True, "module": "nodenext", "types": ["node"]}
    options["typeRoots"] = [str(ROOT / "sdk/typescript/node_modules/@types")]
    (project / "tsconfig.json").write_text(json.dumps({"compilerOptions": options, "files": ["agent.ts"]}))
    succeed(ROOT / "sdk/typescript/node_modules/.bin/tsc", cwd=project)


def test_a_minified_bundle_resumes_what_the_source_began(local):
    project = local.directory
    write_agent(project)
    (project / "node_modules").symlink_to(ROOT / "node_modules")
    options = ("--bundle", "--minify", "--platform=node", "--format=esm", "--outfile=bundle.mjs")
    succeed(ROOT / "node_modules/.bin/esbuild", "agent.ts", *options, cwd=project)
    assert approve_between(local, ["node", "agent.ts"], ["node", "bundle.mjs"]) == OUTPUTS
