"""Which writes share a batch, and so a PUT."""

from langgraph.graph import END

from agentrun_client import values
from agentrun_client.langgraph import ainvoke
from agentrun_client.langgraph._storage import outbox

from .harness import chain


async def test_a_super_step_is_one_batch_with_its_writes_and_the_runs_checkpoint(live, monkeypatch):
    batches, write = [], values.write

    def counted(puts, checkpoint=None):
        batches.append((sorted({key.split("/")[2] for key in puts}), checkpoint and checkpoint[0]))
        return write(puts, checkpoint=checkpoint)

    monkeypatch.setattr(values, "write", counted)
    # So that a slow machine cannot part them.
    monkeypatch.setattr(outbox, "_LINGER_SECONDS", 60)
    graph = chain(a=lambda _: {"log": ["a"]})
    await ainvoke(graph.add_conditional_edges("a", lambda state: "a" if len(state["log"]) < 3 else END))

    steps = ["step 1, before a", "step 2, before a", "step 3"]
    assert batches[-4][1] == "step 0, before a"
    assert batches[-3:] == [(["c", "v", "w"], step) for step in steps]
