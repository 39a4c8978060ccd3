"""Messages, children and forks from outside, with the operator and real pods."""

import asyncio

import pytest
from support.cluster import until

import agentrun_client as agentrun

from .conftest import idle, shell

pytestmark = pytest.mark.cluster


def test_messages_arrive_in_order_and_one_with_an_id_once(submit, kubeconfig, run_id):
    script = """
        a=$(agentrun receive chat 1); b=$(agentrun receive chat 2); c=$(agentrun receive chat 3)
        agentrun complete "[$a, $b, $c]"
    """
    submit(**shell(script), spec={"linger": "5m"})
    run = agentrun.find(run_id, kubeconfig=kubeconfig)
    for _ in range(2):
        run.send({"text": "one", "to": None}, key="chat", id="first")
    until("the queue", lambda: run.status().messages)
    run.send("two")
    asyncio.run(run.send_async("two"))
    assert [it["value"] for it in run.wait(120)] == [{"text": "one", "to": None}, "two", "two"]
    assert run.status().messages == {"chat": {"accepted": 3, "taken": 3}}
    run.send({"text": "one", "to": None}, id="first")
    with pytest.raises(agentrun.MessageRefused, match=run_id):
        run.send("late")


def test_a_parent_lists_its_children_and_its_fork_has_its_spec(submit, kubeconfig, run_id):
    script = """
        if [ "$(agentrun input)" = 7 ]; then agentrun complete 49; exit; fi
        agentrun spawn square --input 7; agentrun join square
        agentrun complete "[$(agentrun input), \\"$MODEL\\"]"
    """
    source = submit(**shell(script), input=1, env={"MODEL": "small"}, spec={"children": {}})
    assert source.wait(180) == [1, "small"]
    [child] = source.children()
    assert (child.wait(0), source.status().children["succeeded"]) == (49, 1)

    options = {"input": 2, "env": {"MODEL": "large"}, "kubeconfig": kubeconfig}
    fork = agentrun.fork(run_id, 0, f"{run_id}-b", **options)
    assert fork.wait(120) == [2, "large"]
    # The source's child has ended, so its result is replayed.
    assert asyncio.run(fork.children_async()) == []
    assert not asyncio.run(agentrun.fork_async(run_id, 0, f"{run_id}-b", **options)).created
    with pytest.raises(agentrun.RunConflict, match="is not this fork"):
        agentrun.fork(run_id, 0, f"{run_id}-b", repeat=["child:*"], **options)


def test_mistakes_are_explained(submit, kubeconfig, run_id):
    with pytest.raises(agentrun.RunNotFound, match=run_id):
        asyncio.run(agentrun.find_async(run_id, kubeconfig=kubeconfig))
    run = submit(**idle())
    with pytest.raises(ValueError, match="has not waited for a message yet"):
        run.send("hello")
    with pytest.raises(ValueError, match="beyond 64 bits"):
        run.send([2**64], key="chat")
    with pytest.raises(TypeError, match="list of keys"):
        agentrun.fork(run_id, 0, "other", repeat="pay/*", kubeconfig=kubeconfig)
    with pytest.raises(agentrun.RunConflict, match="is not this fork"):
        agentrun.fork(run_id, 0, run_id, kubeconfig=kubeconfig)
