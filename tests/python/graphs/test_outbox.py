"""Which writes share a batch, and so a PUT, and that no read comes between them."""

from langgraph.func import task
from langgraph.graph import END

from agentrun_client import values
from agentrun_client._attempt import state as attempt_state
from agentrun_client.langgraph import ainvoke, invoke
from agentrun_client.langgraph._base.private import CHECKPOINTER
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


def test_new_tasks_read_nothing_for_their_subgraphs_and_tasks(live, monkeypatch):
    """Under `durability.maxLag`, each read would wait for a commit."""
    reads, send, marks = [], attempt_state.RuntimeLink.send, []

    async def noting(link, request):
        reads.extend([request] if request.startswith(b"GET") else [])
        return await send(link, request)

    monkeypatch.setattr(attempt_state.RuntimeLink, "send", noting)
    inner, echo = chain(a=lambda _: {"log": ["a"]}).compile(), task(lambda text: text)

    def calls(_):
        return {"log": [echo("b").result(), *inner.invoke({})["log"], *inner.invoke({})["log"]]}

    def mark(_):
        marks.append(len(reads))

    assert invoke(chain(first=mark, inner=inner, calls=calls, last=mark), {}) == {"log": list("abaa")}
    assert marks[0] == marks[1] > 0


def test_a_new_task_finds_what_its_subgraph_has_saved(live):
    inner = chain(a=lambda _: {"log": ["a"]}).compile()

    def calls(_, config):
        inner.invoke({})
        given = config["configurable"]
        where = {"configurable": {name: given[name] for name in ("thread_id", "checkpoint_ns")}}
        return {"log": given[CHECKPOINTER].get(where)["channel_values"]["log"]}

    assert invoke(chain(calls=calls), {}) == {"log": ["a"]}
