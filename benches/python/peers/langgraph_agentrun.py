"""The graph under this project's runner, with every default."""

from agentrun_client.langgraph import run

from . import runtime
from .graph import build

if __name__ == "__main__":
    graph = build(flush=runtime.flush)
    runtime.start()
    run(graph, {"messages": []})
