"""Children and messages in a tested run."""

import pytest

import agentrun_client as agentrun


def main(n=None):
    if n is not None:
        return n * n
    agentrun.spawn("unawaited", 5)
    return agentrun.map("square", agentrun.receive("jobs", 1, reply="Which?").value)


def test_the_result_has_the_children_and_what_the_parent_has_returned(agent_test):
    agent_test.message("jobs", [2, 3])
    run = agent_test.run(main, spec={"children": {}})
    assert run.returned == [4, 9]
    found = [(child.key, child.input, child.result and child.result.outputs) for child in run.children]
    assert found == [("unawaited", 5, None), ("square/0", 2, 4), ("square/1", 3, 9)]
    assert run.children[1].run_id.startswith("square-0-")
    assert (run.replies("jobs"), run.waits[0].result["value"]) == (["Which?"], [2, 3])


def test_a_message_that_the_agent_never_takes_fails_the_test(agent_test):
    agent_test.message("jobs", 1)
    agent_test.message("jobs", 2)
    with pytest.raises(AssertionError, match="never came to: message jobs"):
        agent_test.run(lambda: agentrun.receive("jobs", 1).value)
