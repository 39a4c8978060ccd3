"""The workload as an ordinary LangGraph graph, which knows nothing of where it is saved."""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph

from .. import workload


def build(schema: type = MessagesState, flush: Callable[[], None] = lambda: None) -> CompiledStateGraph[Any]:
    """Starts the clock, once the graph is compiled. `flush` waits for steps that are not yet durable."""
    texts = workload.texts()

    # LangGraph would take the class in an annotation for a further schema.
    def speak(state: Any) -> dict[str, Any]:
        clock.step_begins()
        return {"messages": [AIMessage(texts[len(state["messages"])])]}

    def finish(state: Any) -> dict[str, Any]:
        flush()
        clock.all_saved([message.content for message in state["messages"]])
        return {}

    def route(state: Any) -> str:
        return "speak" if len(state["messages"]) < len(texts) else "finish"

    builder: StateGraph[Any] = StateGraph(schema)
    builder.add_node("speak", speak)
    builder.add_node("finish", finish)
    builder.add_edge(START, "speak")
    builder.add_conditional_edges("speak", route, ["speak", "finish"])
    builder.add_edge("finish", END)
    graph = builder.compile()
    late = ("prompt_values", "tracers.context", "tracers.run_collector", "tracers.stdout")
    clock = workload.Clock(*(f"langchain_core.{name}" for name in late))
    return graph
