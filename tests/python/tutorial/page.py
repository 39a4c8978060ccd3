"""Reads docs/tutorial.md, and follows it as a reader would.

- A block after "Save this as `NAME`:" is a file.
- A `console` block has commands after `$ `, each followed by all that it prints, on either stream.
- In that output, `...` matches any text within a line or, on a line of its own, any lines.
  The number of spaces between words does not matter.
- A line `^C` presses Ctrl-C once the lines above it have been printed.
- A command must exit with 0, unless the page shows another code with `echo $?` or interrupts it.
- An `sh` block installs things, and is left to the test.
"""

import re
import signal
from dataclasses import dataclass
from pathlib import Path

from support.local import ROOT, Started

CLUSTER_HEADING = "\n## Run it on a cluster\n"
CTRL_C = "^C\n"
# Longer than any --timeout on the page.
TIMEOUT = 180


@dataclass
class Command:
    line: str
    output: str
    code: int


def text() -> str:
    return (ROOT / "docs/tutorial.md").read_text()


def halves() -> tuple[str, str]:
    local, cluster = text().split(CLUSTER_HEADING)
    return local, cluster


def files(page: str) -> dict[str, str]:
    return dict(re.findall(r"Save this as `(\S+)`:\n\n```\w+\n(.*?)^```", page, re.M | re.S))


def commands(page: str) -> list[Command]:
    found: list[Command] = []
    session = "".join(re.findall(r"^```console\n(.*?)^```", page, re.M | re.S))
    for entry in re.split(r"^\$ ", session, flags=re.M)[1:]:
        line, _, output = entry.partition("\n")
        if line == "echo $?":
            found[-1].code = int(output)
        else:
            found.append(Command(line, output, 128 + signal.SIGINT if CTRL_C in output else 0))
    return found


def matches(shown: str, printed: str) -> bool:
    def lines(output: str) -> list[str]:
        return [" ".join(line.split()) + "\n" for line in output.splitlines()]

    pattern = "".join(
        r"(?:.*\n)*" if line == "...\n" else ".*".join(map(re.escape, line.split("...")))
        for line in lines(shown)
    )
    return re.fullmatch(pattern, "".join(lines(printed))) is not None


def run(command: Command, folder: Path, env: dict[str, str]) -> None:
    log = folder.parent / "command"  # Outside the folder, since a rehearsal watches that.
    # With `exec`, the signal reaches the command and not its shell.
    started = Started(["sh", "-c", f"exec 2>&1; exec {command.line}"], log, cwd=folder, env=env)
    before, interrupts, after = command.output.partition(CTRL_C)
    try:
        if interrupts:
            started.wait_until(lambda: matches(before, started.stdout), f"it printed:\n{before}")
            started.process.send_signal(signal.SIGINT)
        ended = started.wait(TIMEOUT)
    finally:
        started.kill()
        print(f"$ {command.line}\n{started.stdout}{started.stderr}")
    assert matches(before + after, ended.stdout), f"for `{command.line}`, the page shows:\n{command.output}"
    assert ended.code == command.code, command.line


def follow(half: str, folder: Path, env: dict[str, str]) -> None:
    """Saves the files of the whole page in `folder`, and runs the commands of one half there."""
    for name, content in files(text()).items():
        (folder / name).write_text(content)
    to_run = commands(half)
    assert to_run, "the page has no commands here"
    for command in to_run:
        run(command, folder, env)
