"""The agent that wrote this sample, up to its approval."""

import os
from pathlib import Path

import agentrun_client as agentrun

FILES = Path(os.environ["AGENTRUN_WORKSPACE"])


class Linker:
    def __init__(self, name):
        self.name = name

    @agentrun.step
    def link(self):
        (FILES / "first").write_text("text")
        (FILES / self.name).hardlink_to(FILES / "first")
        return os.environ["AGENTRUN_ATTEMPT"]


def main():
    linker, twin = Linker("second"), Linker("third")
    attempt = agentrun.state() or linker.link()
    agentrun.checkpoint("linked", attempt)
    agentrun.approval("go")
    try:
        answer = twin.link()
    except agentrun.Permanent:
        answer = "refused"
    return {"linked_in": attempt, "same_file": (FILES / "first").samefile(FILES / "second"), "twin": answer}


agentrun.run(main)
