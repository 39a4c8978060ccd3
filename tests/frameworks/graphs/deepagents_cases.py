"""A deep agent. test_langgraph_versions.py runs these with deepagents installed."""

import pytest
from deepagents import create_deep_agent
from graphs.agents import TASK, answer, calling, pay, payments
from graphs.harness import Model, asked, die_once, drive, note, on
from langchain_core.messages import AIMessage, ToolMessage
from support.local import Local

import agentrun_client as agentrun
from agentrun_client.langgraph import invoke, run, stream

PLAN = [
    ("write_file", {"file_path": "/notes.txt", "content": "ann is owed 5"}),
    ("task", {"subagent_type": "payer", "description": "pay ann"}),
    ("read_file", {"file_path": "/notes.txt"}),
]


@pytest.fixture
def local(tmp_path):
    with Local(tmp_path) as run:
        yield run


def lead(messages):
    """Follows the plan, and dies once before each of its moves."""
    results = [it.text for it in messages if isinstance(it, ToolMessage)]
    die_once(f"move {len(results)}")
    note("lead")
    if len(results) == len(PLAN):
        return AIMessage(" | ".join(results[1:]))
    name, arguments = PLAN[len(results)]
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": name}])


def deep_agent():
    payer = {
        "name": "payer",
        "description": "Pays.",
        "system_prompt": "Pay.",
        "model": calling("pay", {"to": "ann", "amount": 5}),
        "tools": [pay],
        "interrupt_on": {"pay": True},
    }
    return create_deep_agent(Model(reply=lead), subagents=[payer])


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_files_and_a_sub_agents_reviewed_payment_survive_kills(local, decision):
    def agent():
        run(deep_agent(), TASK, outputs=answer)

    [request] = asked(local, agent).values()
    assert '"to":"ann"' in request["subject"]
    local.decide(decision)
    said = drive(local, agent).outputs
    assert "ann is owed 5" in said
    assert ("paid ann 5" if decision == "approve" else "rejected") in said
    assert payments(local) == ["paid ann 5"] * (decision == "approve")
    assert [local.lines("ran").count(it) for it in ("lead", "model for pay")] == [4, 2]


def test_its_stream_has_each_message_once_and_its_thread_goes_on(local):
    def main():
        agent = deep_agent()
        chunks = list(stream(agent, TASK, on("t"), stream_mode=["messages", "values"], subgraphs=True))
        tools = [data[0].name for _, mode, data in chunks if mode == "messages" and data[0].type == "tool"]
        state = invoke(agent, {"messages": [("user", "thanks")]}, on("t"))
        return die_once("end") or [
            tools,
            len(chunks[-1][2]["messages"]),
            len(state["messages"]),
            list(state["files"]),
        ]

    asked(local, lambda: agentrun.run(main))
    local.decide("approve")
    tools = ["write_file", "pay", "task", "read_file"]
    assert drive(local, lambda: agentrun.run(main)).outputs == [tools, 8, 10, ["/notes.txt"]]
