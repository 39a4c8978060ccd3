"""The plugin's web view, and a real Chromium to look at it. The benchmark uses these too."""

import contextlib
import os
import select
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

PATIENCE_SECONDS = 120
STAYS_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def plugin() -> Path:
    binary = os.environ.get("AGENTRUN_BINARY")
    assert binary, "set AGENTRUN_BINARY to the agentrun binary, which has kubectl-agentrun beside it"
    return Path(binary).with_name("kubectl-agentrun")


@dataclass(frozen=True)
class View:
    origin: str
    token: str
    process: "subprocess.Popen[str]"

    @property
    def address(self) -> str:
        return f"{self.origin}/#token={self.token}"


def view(*options: str) -> contextlib.AbstractContextManager[View]:
    return serve([str(plugin()), "ui", "--no-open", *options])


def open_at(page: Page, served: View, fragment: str) -> None:
    """Opens the address that the command printed, and then a page of the view."""
    page.goto("about:blank")
    page.goto(served.address)
    page.goto(f"{served.origin}/#{fragment}")


@contextlib.contextmanager
def serve(command: list[str]) -> Iterator[View]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            assert select.select([process.stdout], [], [], PATIENCE_SECONDS)[0], "the command printed nothing"
            line = process.stdout.readline()
            origin, _, token = line.strip().partition("/#token=")
            assert token, f"the command printed {line!r} instead of its address"
            yield View(origin, token, process)
        finally:
            process.kill()


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    path = os.environ.get("AGENTRUN_CHROMIUM") or shutil.which("chromium")
    assert path, "install chromium, or set AGENTRUN_CHROMIUM"
    with (
        sync_playwright() as playwright,
        contextlib.closing(playwright.chromium.launch(executable_path=path, args=STAYS_OFFLINE)) as browser,
    ):
        yield browser
