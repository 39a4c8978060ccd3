"""A rewind or a fork forgets the model's answers, and the keys of a tool's effects come from those."""

from gateway.world import RESULT

from agentrun_client.pydantic_ai import ToolEffect


def test_a_fork_replays_a_payment_and_escalates_before_it_pays_under_a_new_key(kit, run, world):
    def main(prompt="Refund my order"):
        return kit.run(kit.agent(effects={"refund": ToolEffect()}), prompt)

    def fork(run_id, *options):
        run.run_id = "test"
        run.decide("fork", "0", "--as", run_id, "--yes", *options)
        run.run_id = run_id

    events = []
    world.hook = events.append
    assert run.go(main).outputs == RESULT
    fork("same")
    assert run.go(main).outputs == RESULT
    fork("other", "--input", '"Refund it, please"')
    assert "/tool/refund/1', so" in run.escalates(main)
    assert events.count("did refund") == 1
    run.decide("retry")
    assert run.go(main).outputs == RESULT
    assert events.count("did refund") == 2
