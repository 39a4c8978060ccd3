import secrets

import pytest
from support import cluster
from support.rehearsal import assert_passes, rehearse

import agentrun_client as agentrun

from .example import WAITING
from .provider import completion, model

EXAMPLE = "chat-agent"


def test_it_remembers_across_attempts_and_asks_the_model_once_for_each_message(run):
    with model(run, lambda messages: completion(content=f"re: {messages[-1]['content']}")) as requests:
        lingering = run.start(None, "-f", "examples/chat-agent/run.yaml")
        lingering.wait_until(run.pending, "the greeting")
        for text in ("one", "two"):
            run.decide("send", text, "--wait")
        lingering.wait_until(lambda: run.pending().get("chat", {}).get("subject") == "re: two", "the reply")
        assert run.status()["attempt"] == 1
        lingering.kill()
        for words in (["--value", "{}"], ["three"], ["/bye"]):
            run.decide("send", *words)
        assert run.go().outputs == {"turns": 4}
    assert len(requests) == 3
    assert [it["content"] for it in requests[2]["messages"][1:]] == [
        "one",
        "re: one",
        "two",
        "re: two",
        "three",
    ]


def test_a_late_turn_stores_no_more_than_an_early_one(run):
    def stored_after(turns):
        for _ in range(turns):
            run.decide("send", "--key", "chat", secrets.token_hex(2000))
        assert run.go("--set", "linger=0s").code == WAITING
        return sum(it.stat().st_size for it in (run.directory / ".agentrun").rglob("*") if it.is_file())

    start, early, late = stored_after(0), stored_after(25), stored_after(25)
    assert run.status()["messages"] == [{"key": "chat", "accepted": 50, "taken": 50}]
    # It would be three times as much if each turn stored all before it.
    assert late - early < 1.5 * (early - start)


def test_it_passes_a_rehearsal(run):
    messages = [f'--message=chat="{text}"' for text in ("one", "/bye")]
    assert_passes(rehearse(run, None, "-f", "examples/chat-agent/run.yaml", "--sample", "1", *messages))


@pytest.mark.cluster
def test_on_the_cluster_a_new_pod_goes_on_with_the_chat(namespace):
    def reply_to(text):
        def shown():
            return [it["subject"] for it in chat.status().pending if repr(text) in it["subject"]]

        chat.send(text, key="chat")
        return cluster.until("the reply", shown)[0]

    cluster.examples_image()
    namespace.kubectl("apply", "--filename", "examples/chat-agent/run.yaml")
    chat = agentrun.find("chat-agent", namespace=namespace.name)
    reply_to("one")
    reply_to("two")
    assert chat.status().attempt == 1
    namespace.kubectl("delete", "pod", chat.status().raw["podName"])
    assert reply_to("three").endswith("and before that 'two'.")
    chat.send("/bye")
    assert chat.wait(120) == {"turns": 3}
    assert chat.status().attempt == 2
