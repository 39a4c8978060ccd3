"""Prints the krew manifest of kubectl-agentrun, for the archives of a release."""

import argparse
import hashlib
from pathlib import Path

PLATFORMS = [("linux", "amd64"), ("linux", "arm64"), ("darwin", "amd64"), ("darwin", "arm64")]

PLUGIN = """\
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: agentrun
spec:
  version: v{version}
  homepage: {repository}
  shortDescription: See and steer AgentRuns
  description: |
    Submits, lists and follows the runs of agentrun-operator, shows their
    history, and answers their approvals and signals.
  platforms:
"""

PLATFORM = """\
    - selector:
        matchLabels:
          os: {os}
          arch: {arch}
      uri: {uri}
      sha256: "{sha256}"
      bin: kubectl-agentrun
"""


def manifest(repository: str, version: str, folder: Path) -> str:
    text = PLUGIN.format(repository=repository, version=version)
    for os, arch in PLATFORMS:
        archive = folder / f"agentrun-{version}-{os}-{arch}.tar.gz"
        uri = f"{repository}/releases/download/v{version}/{archive.name}"
        sha256 = hashlib.sha256(archive.read_bytes()).hexdigest()
        text += PLATFORM.format(os=os, arch=arch, uri=uri, sha256=sha256)
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", help="the URL of the repository on GitHub")
    parser.add_argument("version", help="such as 0.1.0")
    parser.add_argument("folder", type=Path, help="holds the archive of every platform")
    options = parser.parse_args()
    try:
        print(manifest(options.repository, options.version, options.folder), end="")
    except OSError as error:
        parser.exit(1, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
