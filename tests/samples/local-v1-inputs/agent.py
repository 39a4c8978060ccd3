"""The agent that wrote this sample, in one attempt that failed."""

import os
import subprocess
from multiprocessing.pool import ThreadPool

import agentrun_client as agentrun

SCRIPT = """
printf 'name\\nalice\\n' >list
{ agentrun step header -- sh -c 'read -r _'; cat; } <list
seq $AGENTRUN_ATTEMPT | agentrun step count -- wc -l
"""


@agentrun.effect("{name}")
def book(name):
    if name == "hotel" and os.environ["AGENTRUN_ATTEMPT"] == "1":
        raise agentrun.NotApplied("sold out")


def main():
    read = subprocess.check_output(SCRIPT, shell=True, text=True).split()
    with ThreadPool(1) as pool, ThreadPool(1) as undoer:
        pool.apply(book, ["flight"])
        try:
            pool.apply(book, ["hotel"])
        except agentrun.NotApplied:
            undoer.apply(book, ["cancel"])
            raise
    return read


agentrun.run(main)
