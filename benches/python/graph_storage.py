"""Prints what a long conversation of a LangChain agent stores, and fails if that is over the target.

Usage: AGENTRUN_BINARY=... python -m benches.python.graph_storage [--turns N] [--shape tools|chat]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult

import agentrun_client as agentrun
from agentrun_client.langgraph import invoke

from . import servers, workload
from .gateway import systems
from .table import Target, markdown

SHAPES = {"tools": "each a tool call in one call of the graph", "chat": "each a call of the graph"}
_BYTES_A_TURN = 5000
_PATIENCE_SECONDS = 1200


class Script(BaseChatModel):
    """Reads `pages` pages, one a turn, and then answers."""

    pages: int

    @property
    def _llm_type(self) -> str:
        return "script"

    def bind_tools(self, *_: Any, **__: Any) -> "Script":
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        page = len(messages) // 2
        call = {"name": "read", "args": {"page": page}, "id": f"call_{os.urandom(12).hex()}"}
        reply = AIMessage("", tool_calls=[call]) if page < self.pages else AIMessage("Noted.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def converse(shape: str, turns: int) -> dict[str, int]:
    texts = workload.texts()[:turns]

    def read(page: int) -> str:
        """Gives a page."""
        return texts[page]

    agent = create_agent(Script(pages=turns if shape == "tools" else 0), [read])
    for text in ["Read it all."] if shape == "tools" else texts:
        given = {"messages": [("user", text)]}
        state = invoke(
            agent, given, {"configurable": {"thread_id": "main"}, "recursion_limit": 3 * turns + 3}
        )
    return {"kept": len({it.content for it in state["messages"]}.intersection(texts))}


def measure(turns: int, shape: str, bucket: servers.Bucket) -> Target:
    agent = [sys.executable, "-m", __spec__.name, "--agent", f"--shape={shape}", f"--turns={turns}"]
    with tempfile.TemporaryDirectory(prefix="agentrun-bench-") as home:
        root = str(Path(__file__).resolve().parents[2])
        done = subprocess.run(
            [servers.setting("AGENTRUN_BINARY"), "local", "--store", f"s3://{bucket.name}", "--", *agent],
            cwd=home,
            env={"PATH": os.environ["PATH"], "HOME": home, "PYTHONPATH": root, **servers.s3_environment()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_PATIENCE_SECONDS,
        )
        if done.returncode or json.loads(done.stdout) != {"kept": turns}:
            raise SystemExit(f"the agent did not keep its {turns} turns: {done.stdout}{done.stderr[-3000:]}")
        what = f"Stored by {turns:,} turns of 2 KiB through LangGraph, {SHAPES[shape]}"
        return Target(what, bucket.stored_bytes() / 1e6, turns * _BYTES_A_TURN / 1e6, " MB")


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--turns", type=int, default=workload.STEPS, help=f"at most {workload.STEPS}")
    parser.add_argument("--shape", action="append", choices=SHAPES, help="the default is both")
    parser.add_argument("--agent", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not 0 < options.turns <= workload.STEPS:
        parser.error(f"--turns must be from 1 to {workload.STEPS}")
    if options.agent:
        agentrun.run(lambda: converse(options.shape[0], options.turns))
        return 0
    # Nothing is timed, so the shapes run side by side.
    with systems.minio(), servers.bucket() as one, servers.bucket() as other, ThreadPoolExecutor() as pool:
        targets = list(pool.map(partial(measure, options.turns), options.shape or SHAPES, (one, other)))
    print(markdown(["Target", "Measured", "At most", "Met"], [target.cells() for target in targets]))
    return 0 if all(target.is_met for target in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
